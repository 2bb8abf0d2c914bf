"""Each competing event's cumulative incidence, by the estimator of Aalen and Johansen (1978).

At each time s of an event, let Y be the number at risk, d the number of events and d_k those of cause k. With S the
Kaplan-Meier estimate of having had no event,

    F_k(t) = sum over s <= t of S(s-) d_k / Y.

Its variance is the infinitesimal jackknife's, as in R's survival: the sum over subjects of the square of

    sum over s <= t of [ S(s-) dM_k / Y - (F_k(t) - F_k(s)) dM / (Y - d) ],

where dM_k is the subject's events of cause k at s, less d_k / Y if they are at risk, and dM is its sum over causes.
Without delayed entry this equals the delta method's variance, which for one cause is Greenwood's.
"""

from collections.abc import Sequence

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.likelihood.partial.risk_sets import RiskSets
from jmsim.numerics.arrays import Array, Index


def cumulative_incidence(
    batch: Batch, causes: Sequence[str], group: Index, groups: int, times: Sequence[float], cluster: Index | None = None
) -> tuple[Array, Array, Array]:
    """F_k and its standard error, each (cause, group, time, dataset); and S (group, time, dataset).

    With `cluster` (subject,), the influences of a cluster's members are added before they are squared.
    """
    observed = np.array([batch.events[name].observed for name in causes], float)
    risk = RiskSets.of(batch, FollowUp(batch.end, observed.sum(axis=0) > 0), group)
    curves, shape = groups * batch.datasets, (groups, batch.datasets)
    curve = group * batch.datasets + np.arange(len(group)) // batch.size  # (subject,) the curve that each is in
    # Each of these has an entry for each event, and a sum over a curve's events is then one over its times.
    event_curve, cause, tied = curve[risk.subject], observed[:, risk.subject], np.repeat(risk.tied, risk.tied)
    at_risk = risk.sums(np.ones(len(group)))
    last = at_risk == tied
    log_step = np.log1p(-np.where(last, 0.0, tied / at_risk)) / tied
    ended = _sums_up_to(risk, event_curve, last.astype(float), before=True) > 0
    jump = np.where(ended, 0.0, np.exp(_sums_up_to(risk, event_curve, log_step, before=True))) / at_risk
    incidence = _sums_up_to(risk, event_curve, jump * cause, before=False)
    per_survivor = 1 / np.where(last, np.inf, at_risk - tied)
    # An event's weight in the influence on F_k(t), less F_k(t) times its weight in the last row.
    weights = np.vstack([jump * cause + incidence * per_survivor, per_survivor])

    def total(values: Array, owner: Index, size: int = curves) -> Array:
        return np.array([np.bincount(owner, row, size) for row in values], float)

    estimates, variances = np.zeros((2, len(causes), len(times), curves))
    for number, t in enumerate(times):
        counted = weights * (risk.time <= t)
        estimates[:, number] = total(jump * cause * (risk.time <= t), event_curve)
        residuals = -risk.exposures(counted / at_risk)
        residuals[:, risk.subject] += counted
        influence = residuals[:-1] - estimates[:, number, curve] * residuals[-1]
        if cluster is None:
            variances[:, number] = total(influence**2, curve)
        else:
            sums = total(influence, cluster * curves + curve, (cluster.max() + 1) * curves)
            variances[:, number] = (sums**2).reshape(len(causes), -1, curves).sum(axis=1)
    estimate, se = (x.reshape(*x.shape[:2], *shape).swapaxes(1, 2) for x in (estimates, np.sqrt(variances)))
    return estimate, se, 1 - estimate.sum(axis=0)


def _sums_up_to(risk: RiskSets, curve: Index, values: Array, before: bool) -> Array:
    """(..., event) summed over the events of the same curve up to each one's time, or only before it."""
    # A curve's events are together, by falling time, so each sum runs to the end of its curve.
    remaining = np.zeros((*values.shape[:-1], len(curve) + 1))
    remaining[..., :-1] = values[..., ::-1].cumsum(axis=-1)[..., ::-1]
    ends = np.flatnonzero(np.diff(curve, append=-1)) + 1
    first = np.repeat(risk.ties + before * risk.tied, risk.tied)
    return remaining[..., first] - remaining[..., np.repeat(ends, np.diff(ends, prepend=0))]
