"""Tests of whether a bias, a coverage or a type I error is beyond Monte Carlo error.

Each compares a one-sided p-value with TAIL, the normal probability beyond CRITICAL_Z standard errors.
"""

from scipy.special import bdtr, bdtrc, ndtr, stdtr

from jmsim.study.measures.agreement import CRITICAL_Z
from jmsim.study.measures.measures import DENOMINATORS, REJECTIONS, Record

TAIL = float(ndtr(-CRITICAL_Z))


def biased(record: Record) -> bool:
    """Whether |bias| / MCSE(bias) is in the tail of Student's t with B - 1 degrees of freedom."""
    bias, error = record["bias"], record["bias_mcse"]
    if bias is None or error is None or abs(bias) <= 1e-12 * abs(record["truth"]):  # The last is rounding.
        return False
    return not error or bool(stdtr(record["used"] - 1, -abs(bias) / error) < TAIL)


def undercovers(record: Record, level: float) -> bool:
    """Whether so few of the B intervals cover that the count is in the lower tail of Binomial(B, level).

    The test is exact, since the Monte Carlo SE of a proportion near 0 or 1 is far too small.
    """
    share, count = record["coverage"], record["used_interval"]
    return share is not None and bool(bdtr(round(share * count), count, level) < TAIL)


def overrejects(record: Record, level: float) -> bool:
    """Whether a true null is rejected so often that the count is in the upper tail of Binomial(B, 1 - level).

    The rate tested is the larger of that among all replicates and that among usable fits.
    """
    rates = [(record[measure], record[DENOMINATORS.get(measure, "used")]) for measure in REJECTIONS]
    share, count = max(((share, count) for share, count in rates if share is not None), default=(0.0, 0))
    return record["null_holds"] and bool(bdtrc(round(share * count) - 1, count, 1 - level) < TAIL)
