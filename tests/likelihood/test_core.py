"""What later models build on: each subject's likelihood and score, purity, intervals, and named predictors."""

from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm

import jmsim
from jmsim.data.batch import FollowUp
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.model.component import Effect, Input
from jmsim.model.events.baselines import BASELINES
from jmsim.model.events.baselines.base import Baseline
from jmsim.model.markers.marker import LinearPredictor
from jmsim.model.parameters import Parameter, Role, positive
from jmsim.numerics.autodiff.jet import Jet
from tests.likelihood import support as core
from tests.likelihood.slow import Case
from tests.likelihood.test_likelihood import few_subjects

ONLY = np.arange(1)
CASES = [Case(), Case("poisson", "level", "aft", "lognormal"), Case("bernoulli"), Case(trajectory="level")]


def prepared(case, batch=None, nodes=30):
    batch = batch or core.batch_of(few_subjects(case))
    model = core.build(case.model(), core.batch_of(few_subjects(case)))
    likelihood, theta = MarginalLikelihood.of(model, batch), core.theta_of(model, case.truth())
    return likelihood, theta, likelihood.refined_in_time(theta, likelihood.coarsest(nodes=nodes), ONLY, 1e-10)


def log_likelihoods(case, batch):
    likelihood, theta, quadratures = prepared(case, batch)
    return likelihood.log_likelihoods(theta, quadratures, ONLY) + likelihood.constants()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_subjects_log_likelihood_is_the_slow_one(case):
    expected = [case.loglik(case.truth(), [subject]) for subject in few_subjects(case)]
    assert log_likelihoods(case, None) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_subjects_score_is_the_derivative_of_their_log_likelihood(case, late):
    batch = core.batch_of(few_subjects(case))
    likelihood, theta, quadratures = prepared(
        case, replace(batch, entry=batch.end * [0, 0.5, 0.3, 0.9] if late else None)
    )
    values, scores = likelihood.scores(theta, quadratures, ONLY)
    above, below = (
        np.array(
            [likelihood.log_likelihoods(theta + step[:, None], quadratures, ONLY) for step in side * np.eye(len(theta))]
        )
        for side in (1e-4, -1e-4)
    )
    np.testing.assert_allclose(scores, (above - below) / 2e-4, atol=1e-5)
    total, score, _ = likelihood.derivatives(theta, quadratures, ONLY)
    assert [values.sum(), *scores.sum(axis=1)] == pytest.approx([*total, *score[:, 0]], abs=1e-5)


def test_an_evaluation_changes_nothing_and_depends_on_no_earlier_one():
    likelihood, theta, quadratures = prepared(Case("bernoulli"), nodes=None)
    before, first = deepcopy(quadratures), likelihood.derivatives(theta, quadratures, ONLY)
    likelihood.derivatives(theta + 0.5, quadratures, ONLY)
    likelihood.refined_over_effects(theta + 0.5, quadratures, ONLY, 1e-8)
    likelihood.refined_in_time(theta + 0.5, quadratures, ONLY, 1e-14)
    np.testing.assert_equal(likelihood.derivatives(theta, quadratures, ONLY), first)
    np.testing.assert_equal(vars(quadratures[0]), vars(before[0]))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_subject_who_is_absent_adds_nothing(case):
    batch, absent = core.batch_of(few_subjects(case)), np.array([True, False, True, False])
    assert log_likelihoods(case, batch.without(absent)) == pytest.approx(
        log_likelihoods(case, batch) * ~absent, abs=1e-9
    )
    likelihood, theta, quadratures = prepared(case, batch.without(absent))
    assert likelihood.scores(theta, quadratures, ONLY)[1][:, absent] == pytest.approx(0, abs=1e-9)
    assert batch.without(absent).present.tolist() == (~absent).tolist()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_an_interval_cut_in_two_has_the_same_conditional_likelihood(case):
    batch = core.batch_of(few_subjects(case))
    model = core.build(case.model(), batch)
    values = model.values(core.theta_of(model, case.truth()), np.full((len(model.effects), 4), 0.3))
    (event,), whole, cut = model.events, batch.events["death"], batch.end * [0.4, 1, 0.7, 0]
    parts = whole, FollowUp.censored(cut), whole.starting(cut)
    together, first, second = (event.bind(replace(batch, events={"death": p}), values, 100)(values) for p in parts)
    np.testing.assert_allclose(np.ravel(first) + np.ravel(second), np.ravel(together), atol=1e-7)


@pytest.mark.parametrize("limit", [None, 0.0])
def test_a_familys_parameter_may_have_a_linear_predictor_of_its_own(limit):
    """The location-scale model: log sigma = gamma_0 + c + gamma_1 t, with a random c beside the random intercept."""
    subjects = few_subjects(Case())[:3]
    batch = core.batch_of(subjects)
    plain = core.build({"markers": {"z": {"fixed": "1 + t", "random": "1", "limit": limit}}}, batch)
    (marker,) = plain.markers
    gammas = (
        Input(Parameter("z.gamma0", Role.DISPERSION, "z"), Effect("z", "c")),
        Input(Parameter("z.gamma1", Role.DISPERSION, "z")),
    )
    model = replace(plain, markers=(replace(marker, modelled=(LinearPredictor("sigma", marker.trajectory, gammas),)),))
    beta, gamma, factor = (0.2, -0.3), (-0.4, 0.5), np.array([[0.8, 0], [0.1, 0.3]])
    theta = model.pack([*beta, *gamma], factor)[:, None]
    u = np.array(list(product(np.linspace(-6, 6, 121), repeat=2))).T
    (b, c), weights, expected = factor @ u, np.exp(-(u**2).sum(axis=0) / 2), 0.0
    for subject in subjects:
        t, y = subject.t[:, None], subject.y[:, None]
        errors = norm(beta[0] + b + beta[1] * t, np.exp(gamma[0] + c + gamma[1] * t))
        each = errors.pdf(y) if limit is None else np.where(y > limit, errors.pdf(y), errors.cdf(limit))
        expected += np.log(each.prod(axis=0) @ weights / weights.sum())
    function = core.fine_likelihood(model, batch, theta)
    assert function(theta)[0].item() == pytest.approx(expected, abs=1e-5)
    core.assert_derivatives(function, theta, tolerance=1e-4)


@pytest.mark.parametrize("name", [name for name, kind in BASELINES["ph"].items() if not kind.only_for])
def test_a_baselines_levels_shift_its_log_hazard_by_a_constant(name):
    """Centring a covariate relies on it."""
    baseline, t = BASELINES["ph"][name].from_knots((0.5, 1.0, 2.0, 3.0)), np.array([0.2, 1.3, 2.7])[:, None, None]
    values = np.linspace(0.5, 0.9, len(baseline.parameters))[:, None]
    raised = values + 2.0 * np.array([parameter in baseline.levels for parameter in baseline.parameters])[:, None]
    before, after = (baseline.bind_log_hazard(t)(list(x)).evaluate() for x in (values, raised))
    np.testing.assert_allclose(after - before, 0.0 if baseline.unspecified else 2.0)


def test_every_parameter_knows_its_owner_role_and_null_value():
    model = core.build(Case().model(), core.batch_of(few_subjects(Case())))
    described = {p.name: (p.owner, p.role, p.null_value) for p in model.reported}
    assert described == {
        "z.coef.Intercept": ("z", Role.COEFFICIENT, 0),
        "z.coef.t": ("z", Role.COEFFICIENT, 0),
        "z.tau.Intercept": ("z", Role.STANDARD_DEVIATION, 0),
        "z.tau.t": ("z", Role.STANDARD_DEVIATION, 0),
        "z.sigma": ("z", Role.DISPERSION, None),
        "rho(z.Intercept, z.t)": ("", Role.CORRELATION, 0),
        "death.coef.arm": ("death", Role.COEFFICIENT, 0),
        "death.coef.value(z)": ("death", Role.COEFFICIENT, 0),
        "death.rate": ("death", Role.BASELINE, None),
        "death.shape": ("death", Role.BASELINE, None),
    }


class Makeham(Baseline):
    """h0(t) = constant + rate exp(shape t): no one parameter multiplies it."""

    @property
    def parameters(self):
        return Parameter("shape"), positive("constant"), positive("rate")

    def log_hazard(self, values, t):
        shape, log_constant, log_rate = values
        return np.logaddexp(log_constant, log_rate + shape * t)


def test_a_new_baseline_is_reported_rightly_beside_a_covariate_far_from_zero(monkeypatch):
    monkeypatch.setattr("jmsim.model.events.baselines.BASELINES", {"ph": {"makeham": Makeham}})
    rng = np.random.default_rng(1)
    x = rng.normal(size=3000)
    early, late = rng.exponential(size=(2, len(x))) * np.exp(-0.3 * x)
    time = np.minimum(early / 0.1, np.log1p(late / 0.01))  # the first of two causes
    model = {"model": {"events": {"death": {"baseline": "makeham", "terms": "x"}}}}
    table = {"id": np.arange(len(x)), "time": time, "status": np.ones(len(x), int)}
    near, far = (jmsim.fit(model, pa.table({**table, "x": x + shift})).parameters for shift in (0, 25))
    for name, truth in {"death.constant": 0.1, "death.rate": 0.01}.items():
        assert abs(near[name].estimate - truth) < 4 * near[name].se
        expected = near[name].estimate * np.exp(-25 * near["death.coef.x"].estimate)
        assert far[name].estimate == pytest.approx(expected, rel=1e-4)


def test_a_baseline_that_nothing_multiplies_is_refused():
    class Unscaled(Makeham):
        def log_hazard(self, values, t):
            return sum(values) * t

    with pytest.raises(TypeError, match="no parameters of Unscaled multiply its hazard"):
        _ = Unscaled().levels


def test_a_function_that_jets_lack_is_named():
    with pytest.raises(TypeError, match="no derivative for arctan"):
        np.arctan(Jet.variable(np.ones(1), 0))
