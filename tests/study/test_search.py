"""The search on curves that are known, with binomial draws in place of a study."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

from jmsim.study.power.axis import SearchRange
from jmsim.study.power.curve import NORMAL, ProbitLine
from jmsim.study.power.search import PowerSearch
from jmsim.study.power.tally import Tally

SIZES = SearchRange(10, 20_000, whole=True, size=True)
CURVES = {  # Each gives the test statistic's mean.
    "size": (lambda n: 0.064 * n**0.5, SIZES),
    "effect": (lambda b: -8 * b, SearchRange(-0.8, 0.0, whole=False, size=False)),
    "noise": (lambda s: 4.5 / (1 + s * s) ** 0.5, SearchRange(0.125, 8, whole=False, size=False)),
    "visits": (lambda n: 4 * (n / (n + 2)) ** 0.5, SearchRange(1, 44, whole=True, size=False)),
}


def search(power, axis, rng):
    def simulate(counts):
        assert all(axis.low <= value <= axis.high for value in counts)
        return {value: Tally(n, int(rng.binomial(n, power(value)))) for value, n in counts.items()}

    found = PowerSearch(simulate, axis, 0.9, 0.01)
    return found.run(300), sum(tally.replicates for tally in found.tallies.values())


@pytest.mark.parametrize(("mean", "axis"), CURVES.values(), ids=CURVES)
def test_the_interval_covers_and_the_standard_error_is_honest(mean, axis):
    def power(value):
        return NORMAL.cdf(mean(value) - 1.96)

    rng, exact = np.random.default_rng(1), optimize.brentq(lambda v: power(v) - 0.9, axis.low, axis.high)
    exact = math.ceil(exact) if axis.whole else exact
    answers, spent = zip(*(search(power, axis, rng) for _ in range(120)), strict=True)
    assert np.mean([a.lower <= exact <= a.upper for a in answers]) > 0.89
    assert np.mean([(a.power - power(a.value)) ** 2 for a in answers]) ** 0.5 < 0.0125
    assert np.median([a.mcse for a in answers]) <= 0.01 and np.mean(spent) < 2 * 900


@pytest.mark.parametrize("axis", [SIZES, SearchRange(1, 5, whole=False, size=False)])
@pytest.mark.parametrize(("level", "verdict"), [(0.05, "never"), (0.8, "never"), (0.99, "always")])
def test_a_curve_that_never_crosses_the_target_gives_no_answer(axis, level, verdict):
    rng = np.random.default_rng(1)
    assert {search(lambda _: level, axis, rng)[0].verdict for _ in range(20)} == {verdict}


def test_the_line_maximises_the_binomial_likelihood():
    x, n, k = np.array([[1.0, 2, 3, 5], [400, 300, 500, 200], [100, 150, 380, 195]])
    best = optimize.minimize(lambda b: -stats.binom.logpmf(k, n, stats.norm.cdf(b[0] + b[1] * x)).sum(), [0, 0.1])
    line = ProbitLine.fit(x, n, k)
    assert (line.probit(0), line.slope) == pytest.approx(best.x, abs=1e-4)
