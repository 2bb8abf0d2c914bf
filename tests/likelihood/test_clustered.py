"""Clusters with delayed entry, changing covariates and recurrences, against a slow likelihood and the truth."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import gammaln, logsumexp

import jmsim
from tests.likelihood import support as core
from tests.methods.witness import assert_maximum

CLUSTERS, SIZE, END = 90, 4, 6


def intervals(late, recurrent, size=SIZE, clusters=CLUSTERS):
    """Arrays (cluster, member, unit of time). Times are whole, so that there are few jumps to differentiate."""
    rng, shape = np.random.default_rng(3), (clusters, size, END)
    stop = np.broadcast_to(np.arange(1.0, END + 1), shape)
    x = (stop > rng.integers(0, END + 2, (*shape[:2], 1))).astype(float)
    a, b = rng.normal(size=(2, clusters, 1, 1))
    event = rng.random(shape) < 1 - np.exp(-0.12 * np.exp(0.9 * a + (0.5 + 0.9 * b) * x))
    entered = stop > rng.integers(0, 3, (*shape[:2], 1)) * late
    x = np.where(entered, x, np.take_along_axis(x, entered.argmax(axis=2)[..., None], axis=2))
    event &= entered
    at_risk = entered & (recurrent | (event.cumsum(axis=2) - event == 0))
    return {"stop": stop, "x": x, "status": (event & at_risk).astype(int), "at_risk": at_risk, "before": ~entered}


def table(data):
    shape = data["x"].shape
    columns = {name: data[name] for name in ("stop", "x", "status")} | {"start": data["stop"] - 1}
    columns |= {"c": np.arange(shape[0])[:, None, None], "id": np.arange(shape[0] * shape[1]).reshape(*shape[:2], 1)}
    columns |= {"zygosity": columns["c"] % 2}
    return pa.table({name: np.broadcast_to(x, shape)[data["at_risk"]] for name, x in columns.items()})


def fit(data, method="phmm", **event):
    event = {"time": "stop", "status": "status", "cluster": "c", "terms": "x"} | event
    methods = {method: {"ties": "breslow"} | ({} if method == "cox_robust" else {"intervals": "wald"})}
    return jmsim.fit({"data": {"entry": "start"}, "model": {"events": {"e": event}}, "methods": methods}, table(data))


def hazards(data, values, jumps):
    """The log hazard at the end of each unit of time and the cumulative hazard over it, where the effects are zero."""
    t = data["stop"]
    eta = (values["e.coef.x"] + values.get("e.coef.x:log(t)", 0.0) * np.log(t)) * data["x"]
    if jumps:
        return np.log(jumps["e"]) + eta, jumps["e"] * np.exp(eta)
    rate, shape = values["e.rate"], values["e.shape"]
    return np.log(rate * shape * t ** (shape - 1)) + eta, rate * (t**shape - (t - 1) ** shape) * np.exp(eta)


def slow(data, log_integral, selects):
    """`log_integral` takes the values, and the events and cumulative hazards (cluster, member, unit)."""

    def loglik(values, jumps):
        log_hazard, hazard = hazards(data, values, jumps)
        total = np.sum(data["status"] * log_hazard)
        if selects == "members":
            return total + log_integral(values, data["status"], hazard * data["at_risk"])
        whole = log_integral(values, data["status"], hazard * (data["at_risk"] | data["before"]))
        return total + whole - log_integral(values, 0 * hazard, hazard * data["before"])

    return loglik


def on_grid(loadings, events, hazard, nodes=36):
    """Effects are `loadings` (group, factor) times standard normals; events and hazard are (cluster, group)."""
    points = np.linspace(-5.6, 5.6, nodes)
    grid = np.array(list(product(points, repeat=loadings.shape[1]))).T
    log_weights = -(grid**2).sum(axis=0) / 2
    b = loadings @ grid
    return (logsumexp(events @ b - hazard @ np.exp(b) + log_weights, axis=1) - logsumexp(log_weights)).sum()


def normal(data):
    def log_integral(values, events, hazard):
        first, second, rho = (values.get(n, 0.0) for n in ("e.tau.Intercept", "e.tau.x", "rho(e.Intercept, e.x)"))
        loadings = np.array([[first, 0], [first + rho * second, np.sqrt(1 - rho**2) * second]])
        by_x = [np.stack([(v * (data["x"] == x)).sum(axis=(1, 2)) for x in (0, 1)], axis=1) for v in (events, hazard)]
        return on_grid(loadings[:, : 1 + bool(second)], *by_x)

    return log_integral


def gamma(values, events, hazard):
    k, d = 1 / values["e.frailty_variance"], events.sum(axis=(1, 2))
    return np.sum(gammaln(k + d) - gammaln(k) + k * np.log(k) - (k + d) * np.log(k + hazard.sum(axis=(1, 2))))


FOLLOW_UP = [(False, False, "members"), (True, False, "members"), (True, False, "clusters"), (True, True, "members")]


@pytest.mark.parametrize(("late", "recurrent", "selects"), FOLLOW_UP)
@pytest.mark.parametrize("baseline", ["weibull", "unspecified"])
@pytest.mark.parametrize("effects", ["1", "1 + x", "gamma"])
def test_a_fit_maximises_the_slow_likelihood_and_has_its_errors(late, recurrent, selects, baseline, effects):
    data, event = intervals(late, recurrent), {"baseline": baseline, "recurrent": recurrent, "entry_selects": selects}
    if effects == "gamma":
        assert_maximum(fit(data, "gamma_frailty", **event), slow(data, gamma, selects))
    else:
        assert_maximum(fit(data, random=effects, **event), slow(data, normal(data), selects))


def test_an_effect_may_change_smoothly_under_an_unspecified_baseline():
    data = intervals(True, False)
    assert_maximum(fit(data, baseline="unspecified", terms="x + x:log(t)"), slow(data, normal(data), "members"))


@pytest.mark.parametrize("baseline", ["weibull", "unspecified"])
def test_twins_are_seen_only_if_both_live_to_enter(baseline):
    data = intervals(True, False, size=2, clusters=1000)

    def log_integral(values, events, hazard):
        genetic, common, total = values["e.genetic"], values["e.common"], 0.0
        for monozygotic, shared in enumerate([genetic / 2 + common, genetic + common]):
            sizes, axes = np.linalg.eigh([[genetic + common, shared], [shared, genetic + common]])
            by_twin = (x[monozygotic::2].sum(axis=2) for x in (events, hazard))
            total += on_grid(axes * np.sqrt(sizes.clip(0)), *by_twin, nodes=24)
        return total

    result, loglik = fit(data, baseline=baseline, twins={}), slow(data, log_integral, "clusters")
    values = {name: parameter.estimate for name, parameter in result.parameters.items()}
    jumps = {name: np.array(steps.jumps) for name, steps in result.baselines.items()}
    assert result.loglik == pytest.approx(loglik(values, jumps), abs=2e-3)
    for name in values.keys() - {name for name in values if ".share." in name}:
        steps = [step for step in (-0.02, 0.02) if name == "e.coef.x" or values[name] + step >= 0]
        assert all(loglik(values | {name: values[name] + step}, jumps) < result.loglik + 2e-3 for step in steps)


@pytest.mark.parametrize(
    ("recurrent", "terms", "estimates", "errors"),
    # coxph(Surv(start, stop, status) ~ ..., cluster = c, ties = "breslow") in R's survival, on the same table.
    [
        (False, "x", [0.5859851], [0.1581266]),
        (True, "x", [0.7308502], [0.1518359]),
        (False, "x + x:log(t)", [0.9614036, -0.3231869], [0.3633008, 0.2748261]),
    ],
)
def test_cox_with_robust_errors_agrees_with_r(recurrent, terms, estimates, errors):
    result = fit(intervals(True, recurrent), "cox_robust", recurrent=recurrent, terms=terms)
    assert [p.estimate for p in result.parameters.values()] == pytest.approx(estimates, abs=1e-6)
    assert [p.se for p in result.parameters.values()] == pytest.approx(errors, abs=1e-6)


ENTRY = {"type": "uniform", "max": 1.5}
STUDIES = {
    "members": ({}, {"clusters": {"count": 60, "size": 10}, "entry": ENTRY}),
    "clusters": (
        {"entry_selects": "clusters"},
        {"clusters": {"count": 300, "size": 3}, "entry": ENTRY | {"per": "cluster"}},
    ),
    "recurrent": ({"recurrent": True}, {"clusters": {"count": 60, "size": 4}, "entry": ENTRY}),
    "origin": ({"origin": 0.5}, {"clusters": {"count": 60, "size": 10}, "entry": ENTRY}),
    "twins": ({"twins": {}}, {"twins": {"mz": 700, "dz": 700}, "entry": ENTRY | {"per": "cluster"}}),
}


@pytest.mark.parametrize("name", STUDIES)
def test_generated_data_give_back_the_truth(name):
    event, design = STUDIES[name]
    variances = {"genetic": 0.5, "common": 0.4} if "twins" in event else {"tau": {"Intercept": 0.8}}
    scenario = {
        "model": {"events": {"e": {"cluster": "c", "terms": "x"} | event}},
        "truth": {"e": {"rate": 0.3, "shape": 1.3, "coef": {"x": 0.5}} | variances},
        "design": design
        | {"covariates": {"x": {"type": "switch", "rate": 0.5}}, "censoring": {"type": "administrative", "at": 2}},
        "methods": {"phmm": {"intervals": "wald"}},
    }
    estimates, truth = core.run(scenario, 12)["phmm"], core.prepared(scenario).population.truth
    assert set(estimates.status) <= {"ok", "boundary"}
    for name, estimate, se in zip(estimates.parameters, estimates.estimate, estimates.se, strict=True):
        assert abs(estimate.mean() - truth[name]) < 3.5 * np.nanmean(se) / np.sqrt(12), name
