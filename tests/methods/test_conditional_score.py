"""The conditional score with much noise, and the continuation that finds its root."""

import numpy as np
import pytest

from jmsim.numerics.optimise.continuation import follow_root
from jmsim.numerics.optimise.newton import Outcome
from tests.likelihood import support as core


def cubic(strength):
    """U = 1 - x + s strength x^3. Its root rises from 1 to 3/2, where it meets another at s strength = 4/27."""
    return lambda x, s: (1 - x + s * strength * x**3, (3 * s * strength * x**2 - 1)[None], strength * x**3)


def test_the_root_that_continues_the_simple_one_is_found_up_to_the_fold():
    found = follow_root(cubic(0.145), np.zeros(1))
    assert found.outcome[0] == Outcome.CONVERGED
    assert found.x[0, 0] == pytest.approx(np.sort(np.roots([0.145, 0, -1, 1]))[1])


def test_past_the_fold_the_distant_root_is_not_returned():
    assert follow_root(cubic(0.16), np.zeros(1)).outcome[0] == Outcome.UNFINISHED


def test_with_much_noise_and_random_visits_no_fit_is_wild_and_intervals_cover():
    settings = {"truth.z.sigma": 1.2, "design.N": 250, "design.visits": {"rate": 2.5, "to": 5}}
    found = core.run(core.shipped("robustness"), 120, settings, methods=["conditional_score"])["conditional_score"]
    usable, row = found.status == "ok", found.parameters.index("death.coef.value(z)")
    estimate, lower, upper = (values[row, usable] for values in (found.estimate, found.lower, found.upper))
    assert usable.mean() > 0.9
    assert 0.2 < estimate.min() < estimate.max() < 2.5
    assert np.mean((lower < 0.8) & (upper > 0.8)) > 0.92 - 2 * np.sqrt(0.92 * 0.08 / usable.sum())
