"""The two-step methods and the bootstrap do what their definitions say."""

from dataclasses import replace

import numpy as np
import pytest

from tests.likelihood import slow
from tests.likelihood import support as core
from tests.likelihood.slow import Case

VALUES = {"z.sigma": 0.3, "z.tau.t": 0.6}
COEFFICIENTS = ["death.coef.arm", "death.coef.value(z)"]


def model(baseline):
    spec = Case().model()
    spec["events"]["death"]["baseline"] = baseline
    return spec


@pytest.fixture(scope="module")
def subjects():
    return core.draw(core.scenario(values=VALUES, jitter=0.1, missed=0.2))


def stand_in(use, hold, values, subjects):
    """From times (subject,) to what the method puts in place of each subject's marker."""
    if use == "naive":
        return lambda t: np.array([s.y[s.t <= s.time][-1] for s in subjects])
    a, b = slow.predicted_lines(values, subjects)
    if use == "nts":
        return lambda t: a + b * core.follow_up(subjects)[0]
    if hold:
        return lambda t: a + b * [s.t[s.t < own].max() for s, own in zip(subjects, t, strict=True)]
    return lambda t: a + b * t


def assert_maximum(result, names, loglik):
    """The estimates maximise it, and the standard errors are those of its curvature."""
    at, se = (np.array([found[n] for n in names]) for found in (core.estimates(result), core.errors(result)))
    steps = 0.01 * np.eye(len(at))

    def slope(x):
        return np.array([loglik(at + se * (x + h)) - loglik(at + se * (x - h)) for h in steps]) / 0.02

    np.testing.assert_allclose(slope(0), 0, atol=2e-3)
    information = np.array([slope(-h) - slope(h) for h in steps]) / 0.02
    np.testing.assert_allclose(np.diag(np.linalg.inv(information)), 1, rtol=5e-3)


METHODS = [("naive", {}), ("nts", {}), ("two_stage", {}), ("two_stage", {"hold": True})]


@pytest.mark.parametrize(("use", "options"), METHODS)
def test_with_a_cox_baseline_each_maximises_its_partial_likelihood(subjects, use, options):
    result = core.fit(model("unspecified"), core.table(subjects), use, **options)
    marker, arm = stand_in(use, options, core.estimates(result), subjects), core.covariates(subjects)["arm"]
    time, observed = core.follow_up(subjects)
    x = {t: np.array([arm, marker(np.full(len(arm), t))]) for t in time}
    assert_maximum(result, COEFFICIENTS, lambda beta: slow.partial_loglik(beta, x.get, time, observed))


@pytest.mark.parametrize(("use", "options"), METHODS)
def test_with_a_weibull_baseline_each_maximises_its_likelihood(subjects, use, options):
    result = core.fit(model("weibull"), core.table(subjects), use, **options)
    marker, arm = stand_in(use, options, core.estimates(result), subjects), core.covariates(subjects)["arm"]
    time, observed = core.follow_up(subjects)
    # Fine steps, with an edge at every visit; the baseline's integral over each is exact.
    edges = np.array([np.sort([*s.t, *np.linspace(0, s.time, 300 - len(s.t))]) for s in subjects]).T
    middles, last = np.array([marker(t + 1e-12) for t in (edges[1:] + edges[:-1]) / 2]), marker(time)

    def loglik(x):
        gamma, beta, rate, shape = x
        log_h = np.log(rate * shape * time ** (shape - 1)) + gamma * arm + beta * last
        return observed @ log_h - (rate * np.diff(edges**shape, axis=0) * np.exp(gamma * arm + beta * middles)).sum()

    assert_maximum(result, [*COEFFICIENTS, "death.rate", "death.shape"], loglik)


def test_naive_ignores_measurements_after_follow_up():
    cut, whole = (core.run(core.scenario(truncation=flag), 5, methods=["naive"])["naive"] for flag in (True, False))
    assert (cut.status == "ok").all()
    np.testing.assert_allclose(whole.estimate, cut.estimate)


@pytest.mark.parametrize(
    ("event", "values"),
    [
        ({}, {}),
        ({}, {"death.shape": 0.2}),
        ({"baseline": "unspecified"}, {}),
        ({"form": "aft", "baseline": "lognormal"}, {}),
        ({"form": "aft", "baseline": "loglogistic"}, {"death.shape": 0.2}),
    ],
)
def test_naive_leaves_out_subjects_with_no_measurement_and_counts_them(event, values):
    subjects, spec = core.draw(core.scenario(values=values)), Case().model()
    spec["events"]["death"] |= event
    blank = [replace(s, y=s.y * np.nan) for s in subjects[:9]]
    result, expected = (core.fit(spec, core.table(group + subjects[9:]), "naive") for group in (blank, []))
    assert result.diagnostics["dropped"] == 9
    core.assert_within_se(result, core.estimates(expected), 1e-3)


def test_two_stage_becomes_the_oracle_as_the_error_vanishes():
    document = core.scenario(values={"z.sigma": 1e-3}, truncation=False)
    two_stage, oracle = core.run(document, 5, methods=["two_stage", "oracle"]).values()
    np.testing.assert_allclose(two_stage.estimate[-4:], oracle.estimate, atol=0.01, equal_nan=False)


def baseline_of(values, subjects):
    """The fitted cumulative baseline hazard, and the time at which it ends."""
    if "death.rate" in values:
        return lambda t: values["death.rate"] * t ** values["death.shape"], np.inf
    (time, observed), arm = core.follow_up(subjects), core.covariates(subjects)["arm"]
    x = np.array([arm, stand_in("nts", False, values, subjects)(None)])
    risk, knots = np.exp([values[name] for name in COEFFICIENTS] @ x), np.sort(time[observed])
    breslow = np.cumsum([1 / risk[time >= t].sum() for t in knots])
    return lambda t: np.interp(t, [0, *knots], [0, *breslow]), knots[-1]


def bootstrap_sample(rng, values, subjects, baseline, visits, truncation):
    """New effects, events, censoring and measurements from the fitted models."""
    (time, observed), arm = core.follow_up(subjects), core.covariates(subjects)["arm"]
    (cumulative, last), count = baseline, len(subjects)
    mean = [values["z.coef.Intercept"], values["z.coef.t"]]
    a, b = rng.multivariate_normal(mean, slow.line_covariance(values), count).T[..., None]
    grid = np.linspace(0, time.max(), 400)
    eta = values[COEFFICIENTS[0]] * arm[:, None] + values[COEFFICIENTS[1]] * (a + b * (grid[1:] + grid[:-1]) / 2)
    hazards = np.cumsum(np.exp(eta) * np.diff(cumulative(grid)), axis=1)
    events = [np.interp(rng.exponential(), np.append(0, own), grid, right=np.inf) for own in hazards]
    order = np.argsort(time)
    staying = np.cumprod(1 - ~observed[order] / np.arange(count, 0, -1))
    censoring = time[order][np.searchsorted(1 - staying[:-1], rng.random(count))].clip(max=last)
    y = a + b * visits + values["z.sigma"] * rng.normal(size=(count, len(visits)))
    for subject, event, limit, own in zip(subjects, events, censoring, y, strict=True):
        kept = (visits <= min(event, limit)) | (not truncation)
        yield slow.Subject(visits[kept], own[kept], min(event, limit), event < limit, subject.covariates)


@pytest.mark.parametrize("truncation", [False, True])
@pytest.mark.parametrize("baseline", ["weibull", "unspecified"])
def test_mts_is_nts_with_the_spread_of_nts_on_data_from_the_fitted_models(baseline, truncation):
    count, rng, visits = 600, np.random.default_rng(1), np.array([0, 0.25, 0.5, 1, 1.5])
    subjects = core.draw(core.scenario(values=VALUES, truncation=truncation))
    settings = {"data.after_event": "error" if truncation else "keep"}
    nts, mts = (
        core.fit(model(baseline), core.table(subjects), use, settings, **options)
        for use, options in (("nts", {}), ("mts", {"bootstraps": 2000}))
    )
    values = core.estimates(nts)
    assert core.estimates(mts) == values
    fitted = baseline_of(values, subjects)
    samples = [s for _ in range(count) for s in bootstrap_sample(rng, values, subjects, fitted, visits, truncation)]
    refits = core.fit_each(model(baseline), samples, count, "nts")
    spread = dict(zip(refits.parameters, np.nanstd(refits.estimate, axis=1), strict=True))
    assert core.errors(mts) == pytest.approx(spread, rel=0.14)  # four Monte Carlo SEs


def test_mts_finds_the_true_sampling_sd_where_nts_is_sound():
    """With a marker that is constant and precise, the end of follow-up is as good a time as any."""
    document = core.scenario(Case(trajectory="level"), {"z.sigma": 0.1}, N=100, truncation=False)
    nts = core.run(document, 1500, methods=["nts"])["nts"]
    mts = core.run(document, 40, methods={"mts": {"bootstraps": 100}})["mts"]
    np.testing.assert_allclose(np.sqrt((mts.se**2).mean(axis=1)), nts.estimate.std(axis=1), rtol=0.12)
