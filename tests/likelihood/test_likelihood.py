"""The joint likelihood is the one on paper, and its derivatives are its own."""

from dataclasses import replace
from math import exp, log, pi

import numpy as np
import pytest

from jmsim.model.associations import ASSOCIATIONS
from jmsim.model.events.baselines import BASELINES
from jmsim.model.markers.families import FAMILIES
from tests.likelihood import slow
from tests.likelihood import support as core
from tests.likelihood.slow import CASES, Case, Subject


def few_subjects(case):
    """An event, a censoring, a lone visit and no visit at all."""
    y = {"gaussian": [0.7, -0.4, 1.3], "bernoulli": [1, 0, 1]}.get(case.family, [2, 0, 3])
    return [
        Subject(np.array([0, 0.4, 0.9]), np.array(y), 1.1, True, {"arm": 1}),
        Subject(np.array([0.1, 1.2]), np.array(y[1:]), 1.7, False, {"arm": 0}),
        Subject(np.array([0.0]), np.array(y[:1]), 0.05, True, {"arm": 0}),
        Subject(np.array([]), np.array([]), 0.6, False, {"arm": 1}),
    ]


def bound(spec, subjects, values, nodes=40):
    batch = core.batch_of(subjects)
    model = core.build(spec, batch)
    theta = core.theta_of(model, values)
    return core.fine_likelihood(model, batch, theta, nodes), theta


def loglik(spec, subjects, values):
    function, theta = bound(spec, subjects, values)
    return function(theta)[0].item()


def test_everything_registered_has_a_slow_version():
    # Jumps are in test_features.py, and the harmonic process gives no subject a hazard of their own.
    others = {("ph", "unspecified"), ("ph", "harmonic")}
    parametric = {(form, name) for form in BASELINES for name in BASELINES[form]} - others
    assert (set(FAMILIES), parametric) == (set(slow.FAMILIES), set(slow.BASELINES))
    assert set(ASSOCIATIONS) <= set(slow.ASSOCIATIONS)


def test_a_case_with_no_association_worked_by_hand():
    values = Case(trajectory="level").truth() | {"z.coef.Intercept": 1, "z.tau.Intercept": 1, "z.sigma": 1}
    values |= {"death.rate": 0.5, "death.shape": 2, "death.coef.arm": log(3), "death.coef.value(z)": 0}
    subject = Subject(np.array([0, 1]), np.array([2, 3]), 2, True, {"arm": 1})
    # Residuals (1, 2) have covariance [[2, 1], [1, 2]]: determinant 3, quadratic form 2.
    marker = -log(2 * pi) - log(3) / 2 - 1
    # h(2) = 0.5 * 2 * 2 * 3 and H(2) = 0.5 * 4 * 3.
    assert loglik(Case(trajectory="level").model(), [subject], values) == pytest.approx(marker + log(6) - 6)


def test_a_case_with_a_moving_marker_worked_by_hand():
    model = {"markers": {"z": {"fixed": "t", "random": "0"}}, "events": {"death": {"terms": "value(z)"}}}
    values = {"z.coef.Intercept": 0, "z.coef.t": 2, "z.sigma": 1}
    values |= {"death.rate": 1, "death.shape": 2, "death.coef.value(z)": 0.5}
    subject = Subject(np.array([1]), np.array([3]), 2, True)
    # h(t) = 2 t e^t, so H(t) = 2 (t - 1) e^t + 2.
    expected = -log(2 * pi) / 2 - 0.5 + log(4) + 2 - (2 * exp(2) + 2)
    assert loglik(model, [subject], values) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_it_equals_the_slow_version(case):
    subjects = few_subjects(case)
    expected = case.loglik(case.truth(), subjects)
    assert loglik(case.model(), subjects, case.truth()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_its_derivatives_equal_finite_differences(case):
    nodes = 18 if case.family == "gaussian" else 40
    core.assert_derivatives(*bound(case.model(), few_subjects(case), case.truth(), nodes))


@pytest.mark.parametrize("shape", [0.2, 0.6, 1, 5])
def test_it_holds_for_hazards_that_start_at_infinity_or_rise_steeply(shape):
    case, values = Case(), Case().truth() | {"death.shape": shape}
    subjects = few_subjects(case)
    assert loglik(case.model(), subjects, values) == pytest.approx(case.loglik(values, subjects), abs=1e-6)
    core.assert_derivatives(*bound(case.model(), subjects, values))


def test_an_offset_moves_the_counts_but_not_the_hazard():
    case = Case("poisson")
    model, values = case.model(), case.truth()
    model["markers"]["z"]["offset"] = "log(3) + 0.5*t"
    shifted = values | {"z.coef.Intercept": 0.3 - log(3), "z.coef.t": -0.9, "death.coef.t": 0.25}
    model["events"]["death"]["terms"] += " + t"
    shifted["death.rate"] *= 3**0.5
    subjects = few_subjects(case)
    assert loglik(model, subjects, shifted) == pytest.approx(case.loglik(values, subjects), abs=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_one_subject_with_500_visits_adds_only_their_own_term(family):
    case, rng = Case(family), np.random.default_rng(1)
    others = few_subjects(case) * 3
    long = replace(others[0], t=np.linspace(0, 1, 500), y=rng.poisson(1.2, 500))
    parts = [loglik(case.model(), group, case.truth()) for group in (others, [long])]
    together = [*others[:5], long, *others[5:]]
    assert loglik(case.model(), together, case.truth()) == pytest.approx(sum(parts), abs=1e-7)


@pytest.mark.parametrize("case", [Case(), Case("poisson", "level", "aft", "lognormal")], ids=str)
def test_a_fit_reports_the_slow_likelihood_at_its_estimates(case):
    subjects = core.draw(core.scenario(case, {"z.tau.Intercept": 0.7}, N=30))
    result = core.fit(case.model(), core.table(subjects))
    assert result.loglik == pytest.approx(case.loglik(core.estimates(result), subjects), abs=2e-3)
    assert result.loglik > case.loglik(case.truth(), subjects)
