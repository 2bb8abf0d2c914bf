"""A cell's results depend on the replicate alone, and are scored against truths that mean the same."""

import json
import pickle

import numpy as np
import pytest

from jmsim.errors import InputError
from jmsim.fitting.results.estimates import STATUSES, USABLE
from tests.likelihood import support as core
from tests.likelihood.slow import Case

METHODS = {use: {} for use in ("jm", "jm_linear", "two_stage", "nts", "naive", "oracle", "mixed")} | {
    "mts": {"bootstraps": 10},
    "held": {"use": "two_stage", "hold": True},
    "cox": {"use": "two_stage", "model": core.COX},
    "mts_cox": {"use": "mts", "bootstraps": 10, "model": core.COX},
}


@pytest.mark.parametrize(
    "document",
    [
        core.scenario(values={"z.sigma": 0.3}, jitter=0.1, missed=0.3),
        core.scenario(Case("bernoulli", "level", "aft", "loglogistic"), {"z.tau.Intercept": 2}, truncation=False),
        core.scenario(Case(trajectory="curve"), {"z.sigma": 0.1, "z.tau.k": 0.5}, N=30),
    ],
    ids=["line", "binary", "curve"],
)
def test_results_do_not_depend_on_how_replicates_and_methods_are_grouped(document):
    cell = core.prepared(document, methods=METHODS)
    together, copy = cell.run([4, 1, 3], list(METHODS)).estimates, pickle.loads(pickle.dumps(cell))
    for label, among in together.items():
        alone = copy.run([3], [label]).estimates[label]
        assert alone.status[0] == among.status[2], label
        for name in "estimate", "se", "loglik":
            ours, theirs = getattr(alone, name)[..., 0], getattr(among, name)[..., 2]
            np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-8, err_msg=label)


def test_a_long_run_equals_its_parts():
    cell = core.prepared(core.scenario(N=6000), methods=["naive"])
    whole, part = cell.run(range(1, 11), ["naive"]), cell.run([2, 10], ["naive"])
    np.testing.assert_allclose(whole.estimates["naive"].estimate[:, [1, 9]], part.estimates["naive"].estimate)
    np.testing.assert_array_equal(whole.events[[1, 9]], part.events)


def test_the_tallies_are_those_of_the_simulated_data():
    cell = core.prepared(core.scenario(missed=0.2))
    outcome, subjects = cell.run([5], []), core.subjects_of(cell.simulate([5]))
    events, visits = sum(s.observed for s in subjects), np.mean([len(s.t) for s in subjects])
    assert [*outcome.events, *outcome.censored, *outcome.visits] == pytest.approx([events, 1 - events / 60, visits])


@pytest.mark.parametrize("independent", [False, True])
def test_cells_share_random_numbers_unless_told_not_to(independent):
    small, large = (core.draw(core.scenario(N=size) | {"independent_cells": independent}) for size in (20, 40))
    assert np.allclose([s.y[0] for s in small], [s.y[0] for s in large[:20]]) != independent


def test_only_the_plugin_sampler_has_a_note():
    exact, plugin = (core.prepared(core.scenario(sampler=name)).notes for name in ("exact", "plugin"))
    assert not exact
    assert "not the true one" in plugin[0]


def test_a_fingerprint_changes_with_what_changes_the_results():
    def fingerprint(settings):
        return json.dumps(core.prepared(core.scenario(), settings, methods={"mts": {}}).methods["mts"].fingerprint)

    changes = [{}, {"level": 0.9}, {"methods.mts.bootstraps": 7}, {"methods.mts.model": core.COX}]
    assert len({fingerprint(settings) for settings in changes}) == len(changes)
    assert fingerprint({"replicates": 3}) == fingerprint({})


def truths(case, use="jm", **method):
    prepared = core.prepared(core.scenario(case), methods={use: method}).methods[use]
    return dict(zip(prepared.parameters, prepared.truths, strict=True))


def event(**changes):
    return {"events": {"death": changes}}


@pytest.mark.parametrize(
    ("case", "use", "model", "null"),
    [
        (Case(), "jm", {}, []),
        (Case(), "naive", {}, []),
        (Case(), "two_stage", core.COX, []),
        (Case(), "jm", event(form="aft"), ["death"]),
        (Case(form="aft"), "two_stage", core.COX, ["death"]),
        (Case(form="aft"), "jm", event(baseline="lognormal"), ["death.coef.Intercept", "death.scale"]),
        (Case(), "jm", event(terms="arm + arm:t + value(z)"), ["death.coef.arm:t"]),
        (Case("poisson"), "jm", {"markers": {"z": {"family": "gaussian"}}}, ["z", "rho", "death"]),
        (Case("poisson"), "oracle", {"markers": {"z": {"family": "gaussian"}}}, []),
        (Case("poisson"), "naive", {}, ["death"]),
        (Case("poisson"), "jm_linear", {}, ["z.sigma"]),
    ],
    ids=str,
)
def test_a_truth_carries_over_only_where_the_parameter_means_the_same(case, use, model, null):
    found = truths(case, use, model=model)
    expected = {name: None if name.startswith(tuple(null)) else case.truth()[name] for name in found}
    assert found == pytest.approx(expected)


def test_a_method_may_state_its_own_truth():
    found = truths(Case(), model=event(form="aft"), truth={"death": {"scale": 0.7}})
    assert (found["death.scale"], found["death.coef.arm"]) == (0.7, None)


def test_a_covariance_is_scored_as_sds_and_a_correlation():
    settings = {"truth.z.tau": None, "truth.rho": None, "truth.covariance": [[4, -3], [-3, 9]]}
    method = core.prepared(core.scenario(), settings).methods["jm"]
    assert method.truths[2:4] == (2, 3)
    assert method.truths[method.parameters.index("rho(z.Intercept, z.t)")] == -0.5


@pytest.mark.parametrize(
    ("case", "methods", "words"),
    [
        (Case(), {"two_stag": {}}, "did you mean 'two_stage'"),
        (Case(), {"mts": {"bootstrap": 5}}, "did you mean 'bootstraps'"),
        (Case(), {"mts": {"bootstraps": 1}}, "methods.mts.bootstraps"),
        (Case(), {"jm": {"truth": {"death": {"shap": 1}}}}, "did you mean 'death.shape'"),
        (Case(), {"jm": {"model": {"markers": {"z": {"family": "poisson"}}}}}, "whole number"),
        (Case("poisson"), {"nts": {"reml": True}}, "methods.nts.reml"),
    ],
)
def test_a_bad_method_is_refused_before_any_work(case, methods, words):
    with pytest.raises(InputError, match=words):
        core.prepared(core.scenario(case), methods=methods)


NO_EFFECTS = {"model.markers.z.random": "0", "truth.z.tau": None}
LEVEL = Case(trajectory="level")
HARD = {
    "twenty subjects": (core.scenario(N=20), {}),
    "few events": (core.scenario(LEVEL, N=20, censoring={"type": "exponential", "fraction": 0.85}), {}),
    "huge sigma": (core.scenario(LEVEL, {"z.sigma": 50}, N=30), {}),
    "one visit": (core.scenario(visits=[0]), {}),
    "no random effects": (core.scenario(Case("poisson", "level")), NO_EFFECTS),
    "subjects never measured": (core.scenario(LEVEL, visits=[0.8, 1, 1.5]), {}),
    "nobody measured": (core.scenario(LEVEL, visits=[3, 4]), {}),
    "counts on a curve": (core.scenario(Case("poisson", "curve"), {"z.coef.a": 2}, N=20), {}),
    "trials and an offset": (core.scenario(Case("binomial", "level")), {"model.markers.z.offset": "arm - t"}),
}


@pytest.mark.parametrize("name", HARD)
def test_a_hard_study_gives_each_replicate_estimates_or_a_reason(name):
    document, settings = HARD[name]
    for label, found in core.run(document, 3, settings, methods=METHODS).items():
        usable, ok = np.isin(found.status, USABLE), found.status == "ok"
        assert set(found.status) <= set(STATUSES), label
        assert np.isnan(found.estimate[:, ~usable]).all(), label
        assert (found.se[:, ok] > 0).all(), label
        assert ((found.lower <= found.estimate) & (found.estimate <= found.upper))[:, ok].all(), label
        rows = [".coef." in parameter for parameter in found.parameters]
        assert (found.se[rows][:, usable] < 1e4).all(), label


def test_a_marker_alone_and_an_event_alone_are_studies_too():
    document = core.scenario(LEVEL, N=3000, truncation=False)
    marker = {"model.events": None, "truth.death": None, "design.censoring": []}
    alone = {"model.markers": None, "truth.z": None, "model.events.death.terms": "arm"}
    for settings in marker, alone | {"truth.death.coef.value(z)": None}:
        (found,) = core.run(document, 2, settings).values()
        truth = np.array([[LEVEL.truth()[name]] for name in found.parameters])
        assert (np.abs(found.estimate - truth) < 4 * found.se).all()
