"""Performance measures and their Monte Carlo standard errors (MCSEs).

The formulas are those of Morris, White and Crowther (2019, Statistics in Medicine 38, 2074-2102, table 6). Below, a
replicate has an estimate x, an error e = x - truth and a standard error s, and B replicates enter the measure.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jmsim.fitting.results.estimates import USABLE
from jmsim.numerics.arrays import Array, Index
from jmsim.study.measures.groups import Groups, Moments, decoded
from jmsim.study.measures.replicates import Replicates, excludes

MEASURES: tuple[str, ...] = ("estimate", "se", "sample_se", "bias", "coverage", "model_se", "rmse", "power")
MEASURES += ("power_used", "mse", "bias_eliminated_coverage", "bias_percent", "se_error_percent")
MEDIANS = ("median", "median_se")  # They have no Monte Carlo SE.
GAIN = "precision_gain_percent"  # Only where a reference method is named; see paired.py.
REJECTIONS = ("power", "power_used")  # Each is a type I error where the null hypothesis holds.
SHARES = ("coverage", "bias_eliminated_coverage", *REJECTIONS)  # Binomial proportions.
PERCENTAGES = ("bias_percent", "se_error_percent", GAIN)
COUNTS = ("replicates", "used", "used_se", "used_interval", "boundary", "failures")
# The count over which each measure is taken, where that is not `used`.
DENOMINATORS = {"se": "used_se", "model_se": "used_se", "power": "replicates"}
DENOMINATORS |= {"coverage": "used_interval", "bias_eliminated_coverage": "used_interval"}
# Of a summary, after its keys.
COLUMNS = ("truth", "against", "null_holds", *MEASURES, *(f"{name}_mcse" for name in MEASURES), *MEDIANS, *COUNTS)

Record = Mapping[str, Any]  # a row of a summary


def null_holds(truth: float | None, against: float | None) -> bool:
    """Whether the truth equals the value tested, to round-off, so that a rejection is a type I error."""
    return truth is not None and against is not None and math.isclose(truth, against, rel_tol=1e-12, abs_tol=1e-14)


def summarize(
    estimates: pa.Table, level: float = 0.95, by: Sequence[str] = ("cell", "method", "parameter")
) -> pa.Table:
    """One row of measures for each group of `estimates`, whose rows are replicates.

    Only `estimate` and the `by` columns must be there. A missing limit is estimate +- z se at `level`.
    The denominators are `used_se` for se and model_se, `used_interval` for coverage, `replicates` for
    power, and `used` for the rest. A measure that its replicates do not determine is null.
    """
    groups, rows = Groups.of(estimates, by), Replicates.of(estimates, level)
    against = groups.first_known(rows.against)  # A failed replicate may leave it blank.
    with np.errstate(all="ignore"):  # An empty denominator gives NaN, which is stored as null.
        # Measured from the first, so that a constant truth is reported to the last bit.
        origin = np.nan_to_num(rows.truth[groups.first])
        truth = origin + groups.moments(rows.truth - origin[groups.group], ~np.isnan(rows.truth)).mean
        measures = _accuracy(groups, rows, truth)
        measures |= _precision(groups, rows, measures["sample_se"])
        measures |= _intervals(groups, rows, measures["bias"][0], measures["estimate"][0])
        measures |= _rejections(groups, rows, against)
        medians = groups.medians(rows.estimate, rows.used), np.sqrt(groups.medians(rows.se**2, rows.with_se))
    return pa.table(
        {
            **{name: decoded(estimates[name].take(groups.first)) for name in by},
            "truth": nullable(truth),
            "against": nullable(against),
            "null_holds": pa.array(list(map(null_holds, truth, against)), pa.bool_()),
            **{name: nullable(measures[name][0]) for name in MEASURES},
            **{f"{name}_mcse": nullable(measures[name][1]) for name in MEASURES},
            **dict(zip(MEDIANS, map(nullable, medians), strict=True)),
            **_counts(groups, rows),
        }
    )


def _accuracy(groups: Groups, rows: Replicates, truth: Array) -> dict[str, tuple[Array, Array]]:
    """The measures of the estimates, each (group,) with its MCSE. `truth` is each group's mean truth.

    estimate      mean(x)              SD(x) / sqrt(B)
    sample_se     SD(x)                SD(x) / sqrt(2 (B - 1))
    bias          mean(e)              SD(e) / sqrt(B)
    bias_percent  100 mean(e) / truth  100 SD(e) / (sqrt(B) |truth|)
    mse           mean(e^2)            SD(e^2) / sqrt(B)
    rmse          sqrt(mse)            MCSE(mse) / (2 rmse)
    """
    error, scored = rows.estimate - rows.truth, rows.used & ~np.isnan(rows.truth)
    values = groups.moments(rows.estimate, rows.used)
    errors, squares = groups.moments(error, scored), groups.moments(error**2, scored)
    percent = 100 / np.where(truth == 0, np.nan, truth)
    return {
        "estimate": (values.mean, values.mcse),
        "sample_se": (values.sd, values.sd / np.sqrt(2 * (values.count - 1))),
        "bias": (errors.mean, errors.mcse),
        "bias_percent": (errors.mean * percent, errors.mcse * abs(percent)),
        "mse": (squares.mean, squares.mcse),
        "rmse": _root(squares),
    }


def _precision(groups: Groups, rows: Replicates, sample: tuple[Array, Array]) -> dict[str, tuple[Array, Array]]:
    """The measures of the standard errors, each (group,) with its MCSE. `sample` is sample_se with its MCSE.

    se                mean(s)          SD(s) / sqrt(B)
    model_se          sqrt(mean(s^2))  SD(s^2) / (2 model_se sqrt(B))
    se_error_percent  100 (r - 1)      100 r sqrt(CV(model_se)^2 + CV(sample_se)^2)

    Here r = model_se / sample_se, and the CV of a measure is its MCSE over its value.
    """
    values, model = groups.moments(rows.se, rows.with_se), _root(groups.moments(rows.se**2, rows.with_se))
    ratio = model[0] / np.where(sample[0] > 0, sample[0], np.nan)
    error = ratio * np.hypot(model[1] / model[0], sample[1] / sample[0])
    return {"se": (values.mean, values.mcse), "model_se": model, "se_error_percent": (100 * (ratio - 1), 100 * error)}


def _intervals(groups: Groups, rows: Replicates, bias: Array, mean: Array) -> dict[str, tuple[Array, Array]]:
    """Two proportions p of the confidence intervals, each (group,) with the MCSE sqrt(p (1 - p) / B).

    `coverage` counts the intervals that contain the truth. `bias_eliminated_coverage` counts those that contain the
    truth plus the group's `bias` or, where there is no truth, the group's `mean` estimate.
    """
    scored = ~np.isnan(rows.truth)
    centre = np.where(scored, rows.truth + bias[groups.group], mean[groups.group])  # A truth may vary.
    return {
        "coverage": groups.share(rows.contain(rows.truth), rows.with_interval & scored),
        "bias_eliminated_coverage": groups.share(rows.contain(centre), rows.with_interval),
    }


def _rejections(groups: Groups, rows: Replicates, against: Array) -> dict[str, tuple[Array, Array]]:
    """The proportion p of intervals that exclude the value tested, with the MCSE sqrt(p (1 - p) / B).

    `power` is over all replicates, where a failed fit does not reject, and `power_used` is over the usable fits.
    Both are NaN where no value is tested, or where a method's fits succeed and it never gives an interval.
    """
    testable = (groups.count(rows.tested) > 0) | (groups.count(rows.succeeded) == 0)
    counted = (testable & ~np.isnan(against))[groups.group]
    rejects = rows.succeeded & excludes(rows.lower, rows.upper, rows.against)
    return {"power": groups.share(rejects, counted), "power_used": groups.share(rejects, counted & rows.used)}


def _root(squares: Moments) -> tuple[Array, Array]:
    """The root mean square r = sqrt(m), and its MCSE by the delta method, MCSE(m) / (2 r)."""
    root = np.sqrt(squares.mean)
    return root, np.where(root > 0, squares.mcse / (2 * root), squares.mcse)


def _counts(groups: Groups, rows: Replicates) -> dict[str, Any]:
    """The columns named in COUNTS."""
    shape = len(groups.first), len(rows.statuses)
    tally = np.bincount(groups.group * shape[1] + rows.status, minlength=shape[0] * shape[1]).reshape(shape)
    return {
        "replicates": tally.sum(1),
        "used": groups.count(rows.used),
        "used_se": groups.count(rows.with_se),
        "used_interval": groups.count(rows.with_interval),
        "boundary": tally[:, np.array(rows.statuses) == "boundary"].sum(1),
        "failures": pa.array([_failures(rows.statuses, counts) for counts in tally], pa.string()),
    }


def _failures(statuses: Sequence[str], counts: Index) -> str:
    """The counts of unused replicates by status, as in `no_events: 2, not_converged: 1`."""
    failed = [(name, n) for name, n in zip(statuses, counts.tolist(), strict=True) if n and name not in USABLE]
    return ", ".join(f"{name}: {n}" for name, n in failed)


def unused_counts(record: Record) -> dict[str, int]:
    """The number of unused replicates with each status, read back from the column that `_failures` writes."""
    return {status: int(n) for status, n in re.findall(r"(?s)(.+?): (\d+)(?:, |$)", record["failures"])}


def nullable(values: Array) -> pa.Array:
    """The values as an Arrow column, with null for NaN."""
    return pa.array(values, pa.float64(), mask=np.isnan(values))
