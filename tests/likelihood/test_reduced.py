"""Gaussian markers in closed form give what quadrature over every effect gives, and what a slow version gives."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from scipy.special import logsumexp

import jmsim
from jmsim.api.layout import table_layout
from jmsim.data.reading.table import read_table
from jmsim.likelihood.marginal.integral import Integral
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.likelihood.marginal.reduced.integral import ReducedIntegral
from jmsim.model.effects.rotation import without_rotation_in_score
from jmsim.numerics.quadrature.sampled import sampled_points
from jmsim.spec.study.model_file import load_model
from tests.likelihood import support as core

ONLY = np.arange(1)
LINE, LEVEL = {"fixed": "1 + t + x", "random": "1 + t"}, {"fixed": "1 + t", "random": "1"}
TWO_LINES = (
    "model.markers.lesions={fixed: 1 + t, random: 1 + t}",
    "truth.lesions={coef: {Intercept: 0.5, t: -0.1}, tau: {Intercept: 0.7, t: 0.2}, sigma: 0.5}",
)


def case(markers, terms="", dimensions=2, event=None, **others):
    events = {"death": {"baseline": "weibull", "terms": terms, **(event or {})}} if terms else {}
    return {"markers": dict(zip("abc", markers, strict=False)), "events": events, **others}, dimensions


CASES = {
    "lines": case([LINE, LINE], "x + value(a) + value(b):x"),
    "levels": case([LEVEL] * 3, "value(a) + value(b) + value(c)", 1),
    "slope": case([LINE], "slope(a)", 1),
    "unassociated": case([LINE, LEVEL], "x", 0),
    "markers alone": case([LINE, LEVEL], dimensions=0),
    "one of two": case([LINE, LINE], "value(a) + area(a) + value(a, lag=0.3)"),
    "bare effects": case([LINE, LEVEL], "random(a) + effect(b.Intercept)"),
    "frailty": case([LINE], "value(a)", event={"random": "1"}),
    "accelerated": case([LINE, LEVEL], "value(a) + value(b)", event={"form": "aft", "baseline": "lognormal"}),
    "counts": case([LEVEL, LEVEL, LEVEL | {"family": "poisson"}], "value(a) + value(b) + value(c)"),
    "no effect": case([LEVEL, LEVEL, {"fixed": "1 + t", "random": "0"}], "value(a) + value(b) + value(c)", 1),
    "uncorrelated": case([LINE, LEVEL], "value(a) + value(b)", correlated=[["a"], ["b"]]),
    "curve": case(
        [LEVEL, LEVEL, {"curve": "k * exp(-t / 2)", "parameters": {"k": 1}, "random": "k"}],
        "value(a) + value(b) + value(c)",
    ),
}


def columns(markers, subjects=5, late=False):
    """Subject i has i + 1 visits, so the first cannot show a slope."""
    rng, owner = np.random.default_rng(1), np.repeat(np.arange(subjects), np.arange(subjects) + 1)
    t = np.concatenate([0.1 + 0.25 * np.arange(visits + 1) for visits in range(subjects)])
    table = {"id": owner, "t": t, "x": np.cos(owner), "time": 0.6 + 0.3 * owner, "status": (owner + 1) % 2}
    table |= {"entry": 0.1 * (owner % 2)} if late else {}
    return table | {name: rng.poisson(2, len(t)) * 1.0 for name in markers}


def bound(spec, late=False):
    file = load_model({"model": spec, "data": {"entry": "entry"} if late else {}})
    table = pa.table(columns(spec["markers"], late=late))
    batch, _ = read_table(table, table_layout(file.method.model, file.data))
    model = core.build(spec, batch)
    theta = np.random.default_rng(2).uniform(-0.3, 0.4, (model.size, 1))
    theta[[label.endswith("shape") for label in model.labels]] = 1.3
    return model, batch, theta


def unreduced(likelihood):
    return MarginalLikelihood(tuple(Integral.of(i.model, i.batch) for i in likelihood.integrals))


def evaluated(likelihood, theta, nodes):
    quadratures = likelihood.refined_in_time(theta, likelihood.coarsest(nodes=nodes), ONLY, 1e-10)
    each = likelihood.log_likelihoods(theta, quadratures, ONLY), *likelihood.scores(theta, quadratures, ONLY)
    return *each, *likelihood.derivatives(theta, quadratures, ONLY)


def assert_same_as_unreduced(model, batch, theta):
    likelihood = MarginalLikelihood.of(model, batch)
    for ours, whole in zip(evaluated(likelihood, theta, 15), evaluated(unreduced(likelihood), theta, 9), strict=True):
        np.testing.assert_allclose(ours, whole, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_the_value_scores_and_hessian_are_those_of_quadrature_over_every_effect(name):
    spec, dimensions = CASES[name]
    model, batch, theta = bound(spec)
    (integral,) = MarginalLikelihood.of(model, batch).integrals
    assert isinstance(integral, ReducedIntegral)
    assert integral.integrand.dimensions == dimensions
    assert_same_as_unreduced(model, batch, theta)


@pytest.mark.parametrize("name", ["levels", "counts", "curve"])
def test_so_they_are_under_delayed_entry(name):
    assert_same_as_unreduced(*bound(CASES[name][0], late=True))


@pytest.mark.parametrize("zeros", ["death.coef.value", "a.tau", "tau"])
def test_so_they_are_where_associations_or_variances_are_zero(zeros):
    model, batch, theta = bound(case([LINE, LEVEL], "value(a) + value(b)")[0])
    theta[[zeros in label for label in model.labels]] = 0.0
    assert_same_as_unreduced(model, batch, theta)


def test_twelve_markers_have_the_likelihood_of_a_slow_version():
    names = [f"m{k}" for k in range(12)]
    event = {"baseline": "exponential", "terms": " + ".join(f"value({name})" for name in names)}
    spec = {"markers": {name: {"fixed": "1 + t", "random": "1 + t"} for name in names}, "events": {"death": event}}
    model, batch, theta = bound(spec)
    theta[["value" in label for label in model.labels]] /= 4
    table, value = columns(names), dict(zip(model.labels, theta[:, 0], strict=True))
    factor = model.covariance_factor(theta)[..., 0]
    beta = np.array([value[f"{name}.coef.{term}"] for name in names for term in ("Intercept", "t")])
    to_line = np.kron([value[f"death.coef.value({name})"] for name in names], np.eye(2))
    grid, expected = np.array(np.meshgrid(*[np.linspace(-7, 7, 120)] * 2)).reshape(2, -1), []
    for subject in range(batch.size):
        rows = table["id"] == subject
        z = np.kron(np.eye(12), np.c_[np.ones(rows.sum()), table["t"][rows]])
        y, d = np.concatenate([table[name][rows] for name in names]), factor @ factor.T
        v = z @ d @ z.T + np.diag(np.repeat([np.exp(2 * value[f"{name}.sigma"]) for name in names], rows.sum()))
        gain = d @ z.T @ np.linalg.inv(v)
        mean, covariance = to_line @ (beta + gain @ (y - z @ beta)), to_line @ (d - gain @ z @ d) @ to_line.T
        level, slope = mean[:, None] + np.linalg.cholesky(covariance) @ grid
        level, time, died = level + value["death.rate"], table["time"][rows][0], table["status"][rows][0]
        event = died * (level + slope * time) - np.exp(level) * np.expm1(slope * time) / slope
        prior = -(grid**2).sum(axis=0) / 2
        expected.append(stats.multivariate_normal.logpdf(y, z @ beta, v) + logsumexp(event + prior) - logsumexp(prior))
    likelihood = MarginalLikelihood.of(model, batch)
    np.testing.assert_allclose(evaluated(likelihood, theta, 15)[0] + likelihood.constants(), expected, atol=1e-7)


def test_sampled_points_match_gauss_hermite_in_five_dimensions():
    """The Hessian rests on fourth moments, which five subjects' points give to about 1%."""
    counts = {"family": "poisson", "fixed": "1 + t", "random": "1 + t"}
    spec = case([counts, counts, LEVEL | {"limit": 0.5}], "value(a) + value(b) + value(c)")[0]
    model, batch, theta = bound(spec)
    likelihood = MarginalLikelihood.of(model, batch)
    quadratures = likelihood.refined_in_time(theta, likelihood.coarsest(), ONLY, 1e-8)
    quadratures, _ = likelihood.refined_over_effects(theta, quadratures, ONLY, 1e-5)
    assert quadratures[0].rules[0].sampled
    sampled, exact = likelihood.derivatives(theta, quadratures, ONLY), evaluated(likelihood, theta, 7)[-3:]
    for ours, reference, tolerance in zip(sampled, exact, (1e-4, 1e-3, 1e-2), strict=True):
        np.testing.assert_allclose(ours, reference, atol=tolerance * np.abs(reference).max())


@pytest.mark.parametrize("dimensions", [7, 60])
def test_each_subjects_sampled_points_have_the_first_three_moments_of_a_normal(dimensions):
    z = sampled_points(dimensions, 256, np.arange(3.0))
    np.testing.assert_allclose([z.mean(axis=1), (z**3).mean(axis=1)], 0, atol=1e-12)
    np.testing.assert_allclose(np.einsum("ins,jns->sij", z, z) / 256, [np.eye(dimensions)] * 3, atol=1e-10)
    assert np.abs(z[..., 0] - z[..., 1]).mean() > 0.5


def test_predictions_are_those_of_quadrature_over_every_effect(monkeypatch):
    file, settings = core.CONFIGS / "models/two_markers.yaml", ["design.N=80", *TWO_LINES]
    table = jmsim.simulate(file, settings=settings)
    fit = jmsim.fit(file, table, settings=settings)

    def predicted():
        curves = jmsim.predict(fit, table.slice(0, 60), landmark=1, times=[2, 4], draws=0).table.to_pydict()
        return [curves[name] for name in ("survival", "lesions.value")]

    reduced = predicted()
    monkeypatch.setattr("jmsim.prediction.shared_effects.smallest_integral", Integral.of)
    np.testing.assert_allclose(reduced, predicted(), atol=3e-4)


def test_the_part_of_a_score_along_the_rotations_is_removed_and_a_true_score_is_kept():
    rng, loadings = np.random.default_rng(1), [(j, k) for j in range(3) for k in range(3)]
    factor, noise, half = rng.normal(size=(3, 3, 3))
    true = (half + half.T) @ factor  # that of any function of L L'

    def kept(score):
        hessian = -np.diag(np.arange(1.0, 10))[..., None]
        objective = without_rotation_in_score(lambda *_: (np.zeros(1), score.reshape(9, 1), hessian), loadings)
        return objective(factor.reshape(9, 1), ONLY)[1].reshape(3, 3)

    np.testing.assert_allclose(kept(true), true, atol=1e-9)
    moment = factor.T @ kept(true + noise)
    np.testing.assert_allclose(moment, moment.T, atol=1e-6)
