"""What the data cannot tell is a status, and what cannot be fitted is an error that names its key."""

from dataclasses import replace

import numpy as np
import pytest

from jmsim.errors import InputError
from jmsim.fitting.markers.marker import fit_marker, screened
from jmsim.fitting.results.estimates import USABLE
from tests.likelihood import support as core
from tests.likelihood.slow import Case

USES = ["jm", "jm_linear", "two_stage", "nts", "mts", "naive"]
PHASES = "log10(exp(a1 - a2*t) + exp(a3 - a4*t))"


@pytest.fixture(scope="module")
def columns():
    return core.table(core.draw(core.scenario(values={"z.sigma": 0.3, "z.tau.t": 0.6})))


def changed(marker=(), **event):
    model = Case().model()
    model["markers"]["z"] |= marker
    model["events"]["death"] |= event
    return model


def assert_fails(result, status, *blamed):
    assert result.status == status
    assert {x for p in result.parameters.values() for x in (p.estimate, p.se, p.lower, p.upper)} == {None}
    assert not blamed or result.diagnostics["unidentified"] in blamed


@pytest.mark.parametrize("baseline", ["weibull", "unspecified"])
def test_a_replicate_with_no_events_has_that_status_and_its_neighbours_go_on(baseline):
    document = core.scenario(N=30, censoring={"type": "administrative", "at": 0.2}, truncation=False)
    cox = baseline == "unspecified"
    methods = {use: {"model": core.COX} if cox else {} for use in [*USES, "oracle"]}
    cell = core.prepared(document, methods=methods | {"mts": methods["mts"] | {"bootstraps": 10}})
    outcome = cell.run(range(1, 61), list(methods))
    assert 0 < (outcome.events == 0).sum() < 60
    for found in outcome.estimates.values():
        np.testing.assert_array_equal(found.status == "no_events", outcome.events == 0)
        assert np.isnan(found.estimate[:, outcome.events == 0]).all()
    few = (outcome.events > 0) & (outcome.events <= (2 if cox else 4))  # the event's number of parameters
    np.testing.assert_array_equal(outcome.estimates["oracle"].status == "few_events", few)
    assert np.isin(outcome.estimates["oracle"].status, USABLE).any()


@pytest.mark.parametrize("name", ["area", "spline_trajectory", "delayed_entry"])
def test_an_unspecified_baseline_with_no_jumps_has_that_status_whatever_its_terms(name):
    settings = {"model.events.death.baseline": "unspecified", "generate.events.death.baseline": "weibull"}
    settings |= {"design.N": 10, "design.censoring": {"type": "administrative", "at": 0.7}}
    assert "no_events" in core.run(core.shipped(f"models/{name}"), 8, settings, methods=["jm"])["jm"].status


@pytest.mark.parametrize(
    ("use", "event"),
    [
        ("jm", {}),
        ("jm", {"form": "aft", "baseline": "lognormal"}),
        ("jm", {"form": "aft", "baseline": "loglogistic"}),
        ("naive", {}),
        ("two_stage", {"baseline": "unspecified"}),
    ],
)
def test_an_arm_with_no_events_is_unidentified(columns, use, event):
    result = core.fit(changed(**event), columns | {"status": columns["status"] * (columns["arm"] == 0)}, use)
    assert_fails(result, "unidentified", "death.coef.arm")


@pytest.mark.parametrize(
    ("use", "options"), [("jm", {}), ("nts", {}), ("jm_linear", {}), ("mixed", {"linearise": True})]
)
@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_marker_that_is_zero_throughout_an_arm_is_a_failure(family, use, options):
    case = Case(family, "level")
    data, model = core.table(core.draw(core.scenario(case, {"z.tau.Intercept": 1}))), case.model()
    model["markers"]["z"]["fixed"] = "arm"
    result = core.fit(model, data | {"z": data["z"] * (data["arm"] == 0)}, use, **options)
    assert result.status in ("unidentified", "not_converged")


@pytest.mark.parametrize(
    ("model", "use", "owner"),
    [
        (changed({"fixed": "t + arm + twice"}), "jm", "z"),
        (changed(terms="arm + twice + value(z)"), "jm", "death"),
        (changed(terms="arm + twice + value(z)", form="aft"), "nts", "death"),
        (changed(terms="arm + twice + value(z)", baseline="unspecified"), "two_stage", "death"),
    ],
)
def test_collinearity_names_a_parameter(columns, model, use, owner):
    result = core.fit(model, columns | {"twice": 2 * columns["arm"]}, use)
    assert_fails(result, "unidentified", f"{owner}.coef.arm", f"{owner}.coef.twice")


@pytest.mark.parametrize("terms", ["value(z)", "arm + value(z)"])
def test_cox_cannot_estimate_a_term_that_all_at_risk_share(terms):
    model = changed({"random": "0"}, baseline="unspecified", terms=terms)
    found = core.run(core.scenario(), 20, methods={"two_stage": {"model": model}})["two_stage"]
    assert set(found.status) == {"unidentified"}


def test_cox_leaves_a_term_in_time_alone_to_its_baseline():
    models = {
        label: changed({}, baseline="unspecified", terms=terms) for label, terms in [("a", "arm"), ("b", "arm + t")]
    }
    found = core.run(core.scenario(), 5, methods={label: {"use": "cox", "model": m} for label, m in models.items()})
    assert found["b"].parameters == ("death.coef.arm",)
    assert found["b"].estimate.tolist() == found["a"].estimate.tolist()


def test_one_visit_each_cannot_tell_tau_from_sigma():
    found = core.run(core.scenario(Case(trajectory="level"), visits=[0]), 20, methods=["mixed", "nts"])
    assert {status for each in found.values() for status in each.status} == {"unidentified"}


@pytest.mark.parametrize("sigma", [1e-3, 1e-4, 1e-5])
def test_a_very_precise_marker_is_fitted(sigma):
    found = core.run(core.shipped("lme_cox"), 20, {"truth.z.sigma": sigma}, methods=["jm"])["jm"]
    assert set(found.status) == {"ok"}
    np.testing.assert_allclose(found.estimate[found.parameters.index("z.sigma")], sigma, rtol=0.2)


@pytest.mark.parametrize("use", ["jm", "jm_linear", "nts"])
def test_a_decay_that_is_over_by_the_second_visit_is_never_a_huge_usable_number(use):
    marker = {"curve": "a + b*exp(-k*t)", "parameters": {"a": 0, "b": 1, "k": 10}, "random": "a"}
    document = core.scenario(Case(trajectory="curve"), {"z.coef.k": 200, "z.sigma": 0.3}, N=30)
    found = core.run(document, 12, methods={use: {"model": {"markers": {"z": marker}}}})[use]
    usable, row = np.isin(found.status, USABLE), found.parameters.index("z.coef.k")
    assert not usable.all()
    assert (found.estimate[row, usable] < 40).all()  # beyond which under 1e-4 of it is left at t = 0.25


@pytest.mark.parametrize("starts", [(12, 25, 7, 1), (7, 1, 12, 25), (9, 8, 9, 6)])
def test_phases_keep_the_order_of_their_starts_or_the_fit_says_so(starts):
    marker = {"parameters": dict(zip(["a1", "a2", "a3", "a4"], starts, strict=True))}
    found = core.run(core.shipped("nlme_aft"), 4, methods={"nts": {"model": {"markers": {"z": marker}}}})["nts"]
    usable = np.isin(found.status, USABLE)
    assert usable.any()
    assert ((found.estimate[1] > found.estimate[3]) == (starts[1] > starts[3]))[usable].all()


@pytest.mark.parametrize("use", ["mixed", "jm"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_variance_at_zero_is_kept_with_no_se_while_the_others_keep_theirs(family, use):
    document = core.scenario(Case(family, "level"), {"z.tau.Intercept": 0})
    found = core.run(document, 30, methods={use: {"model": {"events": {"death": {"terms": "arm"}}}}})[use]
    edge, row = found.status == "boundary", found.parameters.index("z.tau.Intercept")
    assert set(found.status) == {"ok", "boundary"}
    np.testing.assert_array_equal(found.estimate[row] == 0, edge)
    np.testing.assert_array_equal(np.isnan(found.se[row]), edge)
    assert np.isfinite(np.delete(found.se, row, axis=0)).all()
    assert np.isfinite([found.lower, found.upper]).all()
    assert (found.lower[row, edge] == 0).all()
    assert (found.upper[row] > found.estimate[row]).all()


def test_a_correlation_at_one_is_kept_with_no_se():
    found = core.run(core.scenario(values={"rho(z.Intercept, z.t)": 0.99}), 30, methods=["mixed"])["mixed"]
    row, edge = found.parameters.index("rho(z.Intercept, z.t)"), found.status == "boundary"
    assert set(found.status) == {"ok", "boundary"}
    np.testing.assert_array_equal(np.abs(found.estimate[row]) == 1, edge)
    np.testing.assert_array_equal(np.isnan(found.se[row]), edge)
    assert np.isfinite(found.se[:2]).all()


def test_over_a_tenth_of_bootstraps_failing_is_a_status():
    document = core.scenario(N=20, censoring={"type": "administrative", "at": 0.6}, truncation=False)
    nts, mts = core.run(document, 30, methods={"nts": {}, "mts": {"bootstraps": 40}}).values()
    fitted, failed = np.isin(nts.status, USABLE), mts.diagnostics["failed_bootstraps"] > 4
    assert 0 < failed.sum() < fitted.sum()
    np.testing.assert_array_equal(mts.status, np.where(fitted & failed, "bootstrap_failed", nts.status))


def curve(text, **starts):
    return changed({"fixed": None, "random": None, "curve": text, "parameters": starts})


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (changed({"family": "poison"}), "z.family: .*did you mean 'poisson'"),
        (changed({"family": "binomial"}), "trials"),
        (changed({"fixed": "t + amr"}), "z.fixed: .*did you mean 'arm'"),
        (changed({"fixed": "log(t)"}), "z.fixed: .*not finite at t = 0"),
        (changed(form="atf"), "death.form: .*did you mean 'aft'"),
        (changed(baseline="weibul"), "death.baseline: .*did you mean 'weibull'"),
        (changed(baseline="lognormal"), "death.baseline: .*form: aft"),
        (curve("a*exp(-q*t)", a=1), "z.curve: 'q' is not a known name"),
        (curve("a*expp(t)", a=1), "expp"),
        (curve("log(a - t)", a=1), "z.parameters: .*not finite"),
        (curve(PHASES, a1=1, a2=2, a3=1, a4=2), "z.parameters: .*start them apart"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused_by_name(model, words):
    with pytest.raises(InputError, match=words):
        core.prepared(core.scenario(), methods={"jm": {"model": model}})


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("poisson", 1.5), ("bernoulli", 2), ("binomial", 5)])
def test_an_impossible_measurement_is_refused_by_name(family, value):
    case = Case(family)
    data = core.table(core.draw(core.scenario(case)))
    data["z"][7] = value
    with pytest.raises(InputError, match=rf"\bz\b.*{value}|{value}.*\bz\b"):
        core.fit(case.model(), data)


def test_the_oracle_is_refused_on_real_data(columns):
    with pytest.raises(InputError, match="true trajectories"):
        core.fit(Case().model(), columns, "oracle")


def test_phases_that_change_places_during_a_fit_are_a_status():
    document = core.shipped("nlme_aft")
    cell = core.prepared(document, methods=["nts"])
    batch, model = cell.simulate([1, 2]), replace(cell.methods["nts"].estimator.model, events=())
    with np.errstate(all="ignore"):
        fit = fit_marker(model, batch)
        fit.theta[:4, 1] = fit.theta[[2, 3, 0, 1], 1]
        assert list(screened(fit, batch).status) == ["ok", "labels_swapped"]
