"""`jm` is accurate, finds the truth, and does not care how the data are written down."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from jmsim.fitting.maximum_likelihood import maximum_likelihood
from tests.likelihood import support as core
from tests.likelihood.slow import Case

VARIED = [Case(), Case("poisson", "level", "aft", "lognormal"), Case("gaussian", "curve", "aft", "loglogistic")]
CLEAR = {"z.sigma": 0.15, "z.tau.t": 0.5, "z.tau.k": 0.5}
WALD = {"intervals": "wald"}  # spares the profile likelihood where no variance's limits are looked at

# Each subject's counts fix their level so well that little is left to tell the arms apart.
BUSY_COUNTS = {
    "model.markers.z": {"family": "poisson", "fixed": "1 + t + arm + I(t^2)", "random": "1 + t + I(t^2)"},
    "truth.z": {
        "coef": {"Intercept": 3, "t": 0.1, "arm": 0.3, "I(t^2)": 0},
        "tau": {"Intercept": 0.8, "t": 0.25, "I(t^2)": 0.05},
    },
    "truth.death.rate": 0.002,
}


def unspecified(event):
    return {f"model.events.{event}.baseline": "unspecified", f"generate.events.{event}.baseline": "weibull"}


def clear(case, **design):
    """A scenario whose random effects the data can tell apart."""
    return core.scenario(case, {name: x for name, x in CLEAR.items() if name in case.truth()}, **design)


@pytest.mark.parametrize(
    ("name", "settings", "nodes", "replicates"),
    [
        ("lme_cox", {"design.truncation": True}, 21, 10),
        ("poisson_aft", {}, 40, 20),
        ("bernoulli_aft", {}, 200, 20),
        ("bernoulli_aft", {"design.truncation": True}, 200, 20),
        ("nlme_aft", {"design.N": 25}, 10, 1),
        ("models/recurrent_terminal", {"design.N": 200}, 9, 3),
        ("trial", {"design.N": 150, "truth.z.sigma": 1.5, "truth.death.coef.value(z)": 1.5}, 34, 4),
        ("trial", BUSY_COUNTS, 8, 2),
        ("models/recurrent", {"truth.relapse.rate": 15}, 21, 3),
        ("models/recurrent", {"truth.relapse.rate": 15, "design.N": 60} | unspecified("relapse"), 21, 2),
    ],
)
def test_far_more_nodes_move_no_estimate_by_two_percent_of_its_se(name, settings, nodes, replicates):
    methods = {"jm": WALD, "fine": {"use": "jm", "nodes": nodes} | WALD}
    usual, fine = core.run(core.shipped(name), replicates, settings, methods=methods).values()
    known = np.isfinite(usual.se + fine.se)
    assert known.mean() > 0.8
    assert (np.abs(usual.estimate - fine.estimate) / fine.se)[known].max() < 0.02
    np.testing.assert_allclose(usual.se[known], fine.se[known], rtol=0.05)


@pytest.mark.parametrize(
    "name", ["delayed_entry", "spline_trajectory", "strata", "changing_covariate", "recurrent_terminal"]
)
def test_jumps_summed_by_blocks_give_the_fit_of_jumps_summed_one_by_one(name, monkeypatch):
    def fit():
        return core.run(core.shipped(f"models/{name}"), 1, unspecified("death"), methods={"jm": WALD})["jm"]

    blocked = fit()
    for module in "numerics.quadrature.blocks", "model.events.baselines.unspecified":
        monkeypatch.setattr(f"jmsim.{module}.FEW", 10_000)
    single = fit()
    assert 0 < (np.abs(blocked.estimate - single.estimate) / single.se).max() < 1e-3
    np.testing.assert_allclose(blocked.se, single.se, rtol=1e-3)


@pytest.mark.parametrize(
    ("case", "label"),
    [
        (Case(), "jm"),
        (Case(), "oracle"),
        (Case("poisson", "level", "aft", "lognormal"), "jm"),
        (Case("binomial", "level", "aft", "loglogistic"), "jm"),
        (Case("gaussian", "curve", "aft"), "oracle"),
    ],
    ids=str,
)
def test_the_truth_is_recovered_and_covered(case, label):
    count = 200
    found = core.run(clear(case, N=200), count, methods=[label])[label]
    truth = np.array([[(case.truth() | CLEAR)[name]] for name in found.parameters])
    assert (found.status == "ok").all()
    spread = found.estimate.std(axis=1, ddof=1)
    # Maximum likelihood has a small bias of its own at this size: allow a tenth of an SD for it.
    assert (np.abs((found.estimate - truth).mean(axis=1)) < spread * (0.1 + 3.5 / np.sqrt(count))).all()
    np.testing.assert_allclose(np.sqrt((found.se**2).mean(axis=1)), spread, rtol=3.5 / np.sqrt(2 * count))
    covered = ((found.lower < truth) & (truth < found.upper)).mean(axis=1)
    np.testing.assert_allclose(covered, 0.95, atol=3.5 * np.sqrt(0.95 * 0.05 / count))


def coefficients(name, count, settings=()):
    """A shipped study's `jm` estimates, the rows of its coefficients, and their true values."""
    document = core.shipped(name)
    found = core.run(document, count, settings, methods={"jm": WALD})["jm"]
    rows = [row for row, parameter in enumerate(found.parameters) if ".coef." in parameter]
    paths = [found.parameters[row].split(".") for row in rows]
    return found, rows, np.array([[document["truth"][owner]["coef"][term]] for owner, _, term in paths])


@pytest.mark.parametrize(
    ("name", "count", "failures"),
    [("lme_cox", 3000, 0.005), ("poisson_aft", 1000, 0.01), ("bernoulli_aft", 1000, 0.01)],
)
def test_a_shipped_study_covers_every_coefficient(name, count, failures):
    found, rows, truth = coefficients(name, count)
    assert np.isnan(found.estimate[0]).mean() < failures
    covered = ((found.lower[rows] < truth) & (truth < found.upper[rows])).mean(axis=1)
    np.testing.assert_allclose(covered, 0.95, atol=0.02 + 2 * np.sqrt(0.95 * 0.05 / count))


@pytest.mark.parametrize("truncation", [False, True])
def test_bias_vanishes_in_a_large_study(truncation):
    count = 100
    found, rows, truth = coefficients("lme_cox", count, {"design.N": 2000, "design.truncation": truncation})
    errors = found.estimate[rows] - truth
    np.testing.assert_allclose(errors.mean(axis=1) / errors.std(axis=1), 0, atol=0.1 + 3 / np.sqrt(count))


@pytest.mark.parametrize("use", ["jm", "jm_linear", "two_stage", "nts", "naive"])
@pytest.mark.parametrize("case", VARIED, ids=str)
def test_the_order_of_rows_and_the_names_of_subjects_do_not_matter(case, use):
    columns, rng = core.table(core.draw(clear(case, missed=0.2))), np.random.default_rng(1)
    order = rng.permutation(len(columns["t"]))
    shuffled = {name: x[order] for name, x in columns.items()} | {"id": rng.permutation(60)[columns["id"][order]]}
    before, after = (core.fit(case.model(), data, use) for data in (columns, shuffled))
    assert core.estimates(after) == pytest.approx(core.estimates(before), rel=1e-6)
    np.testing.assert_allclose(*(np.array([*core.errors(x).values()], float) for x in (after, before)), rtol=1e-6)


@cache
def in_usual_units(use, form, baseline):
    columns, model = core.table(core.draw(clear(Case()))), Case(form=form).model()
    model["events"]["death"]["baseline"] = baseline
    return model, columns, core.fit(model, columns, use)


@pytest.mark.parametrize(
    ("time", "marker", "origin"), [(365.25, 1, 0), (1e-3, 1, 0), (1, 1e5, 0), (1, 1e-5, 0), (1, 1, 500), (1, 1, -500)]
)
@pytest.mark.parametrize(
    ("use", "form", "baseline"),
    [("jm", "ph", "weibull"), ("jm", "aft", "lognormal"), ("two_stage", "ph", "unspecified"), ("nts", "ph", "weibull")],
)
def test_units_and_a_marker_far_from_zero_do_not_matter(use, form, baseline, time, marker, origin):
    model, columns, before = in_usual_units(use, form, baseline)
    changed = {"t": columns["t"] * time, "time": columns["time"] * time, "z": columns["z"] * marker + origin}
    after = core.fit(model, columns | changed, use)
    factors = {"z.coef.t": marker / time, "z.tau.t": marker / time, "z.sigma": marker}
    factors |= {"rho(z.Intercept, z.t)": 1, "death.coef.value(z)": 1 / marker, "death.coef.arm": 1}
    core.assert_within_se(after, {name: core.estimates(before)[name] * x for name, x in factors.items()}, 5e-3)
    for name, factor in factors.items():
        assert core.errors(after)[name] == pytest.approx(core.errors(before)[name] * factor, rel=5e-3)
    if use == "jm":
        jacobian = len(columns["t"]) * np.log(marker) + columns["status"][columns["t"] == 0].sum() * np.log(time)
        assert after.loglik == pytest.approx(before.loglik - jacobian, abs=2e-3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_subject_with_500_visits_is_fitted_like_any_other(family):
    case = Case(family, "level")
    subjects = core.draw(core.scenario(case, {"z.tau.Intercept": 1}, N=30))
    t = np.linspace(0, subjects[3].time, 500, endpoint=False)
    subjects[3] = replace(subjects[3], t=t, y=np.random.default_rng(1).poisson(1.3, 500))
    model = case.model()
    result, batch = core.fit(model, core.table(subjects)), core.batch_of(subjects)
    built = core.build(model, batch)
    theta = core.theta_of(built, core.estimates(result))
    value, gradient, hessian = (x[..., 0] for x in core.fine_likelihood(built, batch, theta)(theta))
    assert result.loglik == pytest.approx(value, abs=1e-3)
    assert gradient @ np.linalg.solve(-hessian, gradient) < 0.02**2


def test_linearising_changes_nothing_for_a_curve_that_is_a_line():
    columns, model = core.table(core.draw(clear(Case()))), Case().model()
    exact = core.fit(model, columns)
    model["markers"]["z"] = {"curve": "a + b*t", "parameters": {"a": 0, "b": 0}}
    for use in "jm", "jm_linear":
        result = core.fit(model, columns, use)
        renamed = dict(zip(result.parameters, core.estimates(exact).values(), strict=True))
        core.assert_within_se(result, renamed, 0.01)
        assert result.loglik == pytest.approx(exact.loglik, abs=2e-3)


def test_events_can_show_a_variance_that_the_marker_alone_puts_at_zero():
    case = Case(trajectory="level")
    document = core.scenario(case, {"z.tau.Intercept": 0.25, "death.coef.value(z)": 2}, N=50)
    cell = core.prepared(document, methods=["mixed", "jm"])
    alone, joint = cell.run(range(1, 41), ["mixed", "jm"]).estimates.values()
    edge = np.flatnonzero(alone.status == "boundary")
    model, batch = cell.methods["jm"].estimator.model, cell.simulate(edge + 1)
    with np.errstate(all="ignore"):
        from_truth = maximum_likelihood(model, batch, cell.population.theta[:, 0 * edge])
    # Leave out maxima so far along the ridge towards tau = 0 that they are hardly maxima at all.
    plain = from_truth.ok & (np.abs(from_truth.theta[model.labels.index("death.coef.value(z)")]) < 5)
    assert plain.any()
    assert set(joint.status[edge[plain]]) == {"ok"}
