"""Residuals and checks of clustered fits, against slow sums over pairs and under right and wrong models."""

from functools import cache

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import gammaln

import jmsim
from jmsim.diagnostics.cluster_checks import FittedClusters
from jmsim.diagnostics.diagnose import method_to_diagnose
from jmsim.diagnostics.fitted import FittedData
from jmsim.prediction.restore import restored
from tests.diagnostics.support import columns

NODES, WEIGHTS = hermegauss(40)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
EFFECTS = {"normal": {"random": "1"}, "gamma": {"random": "1"}, "twins": {"twins": {"zygosity": "mz"}}}


def simulated(kind, clusters, size, selects=None, curvature=0.0, seed=1):
    """Columns (cluster, member), with the cumulative hazard 0.15 t^1.5 exp(0.4 x + curvature x^2 + b)."""
    rng, shape = np.random.default_rng(seed), (clusters, size)
    cluster, x = np.indices(shape)[0], rng.normal(size=shape)
    shared, genetic = rng.normal(size=(2, clusters, 1))
    genetic = np.where(cluster % 2, genetic, (genetic + rng.normal(size=shape)) / np.sqrt(2))
    b = {"normal": 0.8 * shared, "gamma": np.log(rng.gamma(1.5, 1 / 1.5, (clusters, 1)))}
    b["twins"] = 0.6 * shared + 0.8 * genetic
    rate, exposure = 0.15 * np.exp(0.4 * x + curvature * x**2 + b[kind]), rng.exponential(size=shape)
    entry = rng.uniform(0, 2.5, shape) * bool(selects)
    time = (exposure / rate + entry**1.5 * (selects == "members")) ** (1 / 1.5)
    end = entry + rng.uniform(2, 6, shape)
    data = {"c": cluster, "mz": cluster % 2, "x": x, "entry": entry}
    data |= {"time": np.minimum(time, end), "status": (time <= end).astype(int)}
    seen = (time > entry).all(axis=1)
    return {name: values[seen] for name, values in data.items()}


def fit(kind, data, selects=None, **event):
    event = {"baseline": "weibull", "terms": "x", "cluster": "c"} | EFFECTS[kind] | event
    method = "gamma_frailty" if kind == "gamma" else "phmm"
    document = {
        "model": {"events": {"e": event | ({"entry_selects": selects} if selects else {})}},
        "data": {"entry": "entry"} if selects else {},
        "methods": {method: {"intervals": "wald"}},
    }
    return jmsim.fit(document, {name: values.ravel() for name, values in data.items()}, method=method)


@cache
def pairs(kind, selects):
    data = simulated(kind, 400, 2, selects)
    result = fit(kind, data, selects)
    return data, result, {name: p.estimate for name, p in result.parameters.items() if ".share." not in name}


def hazard(p, data, t):
    return p["e.rate"] * t ** p["e.shape"] * np.exp(p["e.coef.x"] * data["x"])


def log_integral(p, data, events, hazards):
    """(pair,) log E[product of r^d exp(-H r)]."""
    if v := p.get("e.frailty_variance"):
        d, total = events.sum(axis=1), hazards.sum(axis=1)
        return d * np.log(v) + gammaln(1 / v + d) - gammaln(1 / v) - (d + 1 / v) * np.log1p(v * total)
    alone = p.get("e.genetic", 0) * (1 - data["mz"][:, :1]) / 2
    shared = p.get("e.tau.Intercept", 0) ** 2 + p.get("e.genetic", 0) + p.get("e.common", 0) - alone
    b = np.sqrt(shared) * NODES[:, None, None, None] + np.sqrt(alone) * NODES[:, None, None]
    return np.log(WEIGHTS @ np.einsum("j,ijcm->icm", WEIGHTS, np.exp(events * b - hazards * np.exp(b))).prod(axis=-1))


@pytest.mark.parametrize("selects", [None, "clusters"])
@pytest.mark.parametrize("kind", EFFECTS)
def test_the_scores_of_clusters_span_those_of_a_slow_likelihood(kind, selects):
    data, result, estimates = pairs(kind, selects)

    def log_likelihoods(p):
        whole, before = hazard(p, data, data["time"]), hazard(p, data, data["entry"])
        at_events = (data["status"] * np.log(whole * p["e.shape"] / data["time"])).sum(axis=1)
        return at_events + log_integral(p, data, data["status"], whole) - log_integral(p, data, 0 * whole, before)

    model, state = restored(result)
    ours = FittedClusters.of(method_to_diagnose(result), FittedData(model, result.batch, state, 1)).scores()
    labels = [int(label) for label in result.batch.levels["c"]]
    order, at_estimates = np.searchsorted(data["c"][:, 0], labels), log_likelihoods(estimates)
    for name in (name for name, value in estimates.items() if value):
        slow = (log_likelihoods(estimates | {name: estimates[name] * (1 + 1e-6)}) - at_estimates)[order]
        assert np.linalg.norm(slow - ours.T @ np.linalg.lstsq(ours.T, slow)[0]) < 5e-3 * np.linalg.norm(slow)


@pytest.mark.parametrize(("selects", "tolerance"), [(None, 1e-5), ("clusters", 0.02)])
def test_a_twins_residual_is_minus_the_log_of_their_marginal_survival(selects, tolerance):
    data, result, p = pairs("twins", selects)
    before = hazard(p, data, data["entry"])
    after = np.column_stack([hazard(p, data, data["time"])[:, 0], before[:, 1]])
    slow = log_integral(p, data, 0 * before, before) - log_integral(p, data, 0 * before, after)
    ours = columns(jmsim.diagnose(result).residuals, part="event")["cox_snell"]
    assert ours[::2] == pytest.approx(slow, rel=tolerance, abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "size", "selects", "baseline"),
    [
        ("normal", 4, "members", "weibull"),
        ("normal", 4, "clusters", "unspecified"),
        ("gamma", 4, None, "unspecified"),
        ("gamma", 4, "clusters", "weibull"),
        ("twins", 2, None, "weibull"),
        ("twins", 2, "clusters", "weibull"),
    ],
)
def test_a_correct_model_passes_and_its_survival_follows_kaplan_meier(kind, size, selects, baseline):
    data = simulated(kind, 6000 // size, size, selects)
    diagnosis = jmsim.diagnose(fit(kind, data, selects, baseline=baseline), level=0.999)
    assert [check.kind for check in diagnosis.findings.checks] == ["baseline", "risk"][baseline != "weibull" :]
    assert not diagnosis.flagged
    (curve,) = diagnosis.findings.survival
    busy = (curve.t > 1) & (curve.t < 6)  # Few are at risk before or after.
    observed, model = curve.observed[busy], curve.fitted[busy]
    assert observed / observed[0] == pytest.approx(model / model[0], abs=0.035)


@pytest.mark.parametrize(("kind", "size"), [("normal", 10), ("gamma", 10), ("twins", 2)])
def test_a_wrong_baseline_and_a_missed_curve_are_each_flagged(kind, size):
    flat = fit(kind, simulated(kind, 3000 // size, size), baseline="exponential")
    assert ("e", "baseline") in jmsim.diagnose(flat, level=0.999).flagged
    straight = fit(kind, simulated(kind, 3000 // size, size, curvature=0.25))
    assert ("e", "risk") in jmsim.diagnose(straight, level=0.999).flagged


def test_false_alarms_are_no_more_than_stated_though_members_are_dependent():
    fits = (fit("gamma", simulated("gamma", 100, 6, seed=seed)) for seed in range(60))
    p = [check.p for result in fits for check in jmsim.diagnose(result).findings.checks]
    assert np.mean(np.less(p, 0.05)) < 0.12  # of 120 at 5%, exceeded about once in 1,000
    assert 0.25 < np.mean(np.less(p, 0.5)) < 0.65


def test_few_clusters_get_no_bands_however_many_their_members():
    diagnosis = jmsim.diagnose(fit("gamma", simulated("gamma", 20, 30)))
    assert not diagnosis.findings.checks
    assert "at least 30 clusters" in diagnosis.html()
