"""The partial likelihood against a loop over the event times."""

from dataclasses import replace
from math import log

import numpy as np
import pytest

from jmsim.likelihood.partial.likelihood import PartialLikelihood
from tests.likelihood import slow
from tests.likelihood import support as core

TERMS = {
    "arm + x": lambda c, t: np.array([c["arm"], c["x"]]),
    "arm + x:t": lambda c, t: np.array([c["arm"], c["x"] * t]),
}


def subjects_at(times, observed, arm, x):
    blank = slow.Subject(np.zeros(1), np.zeros(1), 0, False)
    return [
        replace(blank, time=t, observed=d, covariates={"arm": a, "x": b})
        for t, d, a, b in zip(times, observed, arm, x, strict=True)
    ]


def partial(terms, subjects, efron):
    batch = core.batch_of(subjects)
    (event,) = core.build({"events": {"death": {"baseline": "unspecified", "terms": terms}}}, batch).events

    def function(points):
        every = np.arange(points.shape[1])
        return PartialLikelihood(event, batch.take(0 * every), efron)(points, every)

    return function


@pytest.mark.parametrize(("efron", "expected"), [(True, 2 / (5 * 3.5)), (False, 2 / (5 * 5))])
def test_a_tie_worked_by_hand(efron, expected):
    # Risks 2 and 1 die together, beside a risk of 2 that is censored at that very time.
    function = partial("arm", subjects_at([1, 1, 1], [True, True, False], [1, 0, 1], [0] * 3), efron)
    assert function(np.array([[log(2)]]))[0].item() == pytest.approx(log(expected))


@pytest.mark.parametrize("efron", [True, False])
@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("terms", TERMS)
def test_it_and_its_derivatives_are_right_with_ties_and_moving_terms(terms, decimals, efron):
    rng, beta = np.random.default_rng(decimals), np.array([0.4, -0.3])
    times, observed = 0.5 + rng.exponential(size=40).round(decimals), rng.random(40) < 0.7
    subjects = subjects_at(times, observed, rng.random(40) < 0.5, rng.normal(size=40))
    function, known = partial(terms, subjects, efron), core.covariates(subjects)
    expected = slow.partial_loglik(beta, lambda t: TERMS[terms](known, t), times, observed, efron)
    assert function(beta[:, None])[0].item() == pytest.approx(expected, abs=1e-9)
    core.assert_derivatives(function, beta)


@pytest.mark.parametrize(
    ("terms", "column"),
    [("x:t", lambda t: t), ("x:sin(9 * t)", lambda t: np.sin(9 * t)), ("x:sqrt((t - 1)^2)", lambda t: abs(t - 1))],
)
def test_it_is_as_exact_where_there_are_enough_subjects_to_interpolate(terms, column):
    rng, beta = np.random.default_rng(1), np.array([0.4, -0.3])
    times, observed = rng.exponential(size=900).round(3) + 0.01, rng.random(900) < 0.7
    subjects = subjects_at(times, observed, rng.random(900) < 0.5, rng.normal(size=900))
    function, c = partial(f"arm + {terms}", subjects, True), core.covariates(subjects)
    expected = slow.partial_loglik(beta, lambda t: np.array([c["arm"], c["x"] * column(t)]), times, observed, True)
    assert function(beta[:, None])[0].item() == pytest.approx(expected, abs=1e-8)
    core.assert_derivatives(function, beta)
