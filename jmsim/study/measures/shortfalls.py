"""Tests of whether a bias, a coverage or a type I error is beyond Monte Carlo error."""

from scipy.special import bdtr, bdtrc, ndtr, stdtr

from jmsim.study.measures.agreement import CRITICAL_Z
from jmsim.study.measures.measures import DENOMINATORS, REJECTIONS, Record

TAIL = float(ndtr(-CRITICAL_Z))


def biased(record: Record) -> bool:
    bias, error = record["bias"], record["bias_mcse"]
    if bias is None or error is None or abs(bias) <= 1e-12 * abs(record["truth"]):  # The last is rounding.
        return False
    return not error or bool(stdtr(record["used"] - 1, -abs(bias) / error) < TAIL)


def undercovers(record: Record, level: float) -> bool:
    """Exact, since the Monte Carlo SE of a share near 0 or 1 is far too small."""
    share, count = record["coverage"], record["used_interval"]
    return share is not None and bool(bdtr(round(share * count), count, level) < TAIL)


def overrejects(record: Record, level: float) -> bool:
    """Judged on the larger of the rates among all replicates and among usable fits."""
    rates = [(record[measure], record[DENOMINATORS.get(measure, "used")]) for measure in REJECTIONS]
    share, count = max(((share, count) for share, count in rates if share is not None), default=(0.0, 0))
    return record["null_holds"] and bool(bdtrc(round(share * count) - 1, count, 1 - level) < TAIL)
