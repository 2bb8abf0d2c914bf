"""The harmonic process: exchangeable survival times, each exponential with rate nu / rho, that can tie.

With n alive, deaths come at the rate nu * (1 / rho + ... + 1 / (rho + n - 1)), and d of them die together with
chance proportional to C(n, d) B(d, n - d + rho).
"""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.models.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.jet import Jet

_CERTAIN = 1e9  # as many events as leave no doubt about a step, given the parameters


class HarmonicLikelihood:
    """Of one data set. In falling order of time, the k-th subject from zero adds nu / (rho + k) to the rate."""

    def __init__(self, batch: Batch) -> None:
        (follow_up,) = batch.events.values()
        order = np.lexsort((follow_up.observed, -follow_up.time))
        self.time, self.dead = follow_up.time[order], follow_up.observed[order]
        self.ties = np.unique(self.time[self.dead], return_counts=True)[1]
        self.start = np.log([[self.dead.mean() / self.time.mean() * batch.size], [batch.size]])

    def __call__(self, theta: Array, _: Index) -> tuple[Array, Array, Array]:
        log_nu, log_rho = (Jet.variable(value, number) for number, value in enumerate(theta))
        shifted = np.exp(log_rho) + np.arange(len(self.time))
        each = -np.exp(log_nu) * self.time / shifted - np.log(shifted) * self.dead
        total = each.map(np.sum) + log_nu * len(self.ties)
        return total.value + sum(np.log(np.arange(1, count)).sum() for count in self.ties), *total.dense(2, 1)

    def predictive(self, theta: Array) -> Steps:
        """The cumulative hazard of one more subject, with its continuous part in small steps."""
        (nu, rho), rank = np.exp(theta), np.arange(len(self.time))
        earlier = np.append(self.time[1:], 0.0)
        tail = self.time[0] + 0.02 * rho / nu * np.arange(0.5, 1500)
        times = np.concatenate([self.time[self.dead], (self.time + earlier) / 2, tail])
        jumps = np.concatenate(
            [
                np.log1p(1 / (rank + rho))[self.dead],
                nu * (self.time - earlier) / (rank + 1 + rho),
                np.full(len(tail), 0.02),
            ]
        )
        shifted, deaths, between = rank + rho, self.dead.sum(), slice(self.dead.sum(), -len(tail))
        slopes = np.array([jumps, -jumps])  # in log nu and log rho
        slopes[0, :deaths], slopes[1, :deaths] = 0.0, (-rho / shifted / (1 + shifted))[self.dead]
        slopes[1, between] *= rho / (1 + shifted)
        distinct, place = np.unique(times[jumps > 0], return_inverse=True)
        total, ties, *by = (
            np.bincount(place, x[jumps > 0]) for x in (jumps, np.arange(len(jumps)) < deaths, *slopes)
        )
        strata = np.zeros(len(distinct), np.intp)
        return Steps(
            distinct, strata, np.log(total), np.where(ties > 0, ties, _CERTAIN), np.array(by) / total
        )


def harmonic_times(rng: np.random.Generator, count: int, nu: float, rho: float) -> Array:
    times, now, alive = np.empty(count), 0.0, count
    while alive:
        d = np.arange(1, alive)
        rates = np.cumsum(
            np.cumprod(
                np.append(alive / (alive - 1 + rho), (alive - d) * d / ((d + 1) * (alive - d - 1 + rho)))
            )
        )
        now += rng.standard_exponential() / (nu * rates[-1])
        dying = 1 + int(np.searchsorted(rates, rng.random() * rates[-1]))
        times[alive - dying : alive], alive = now, alive - dying
    return rng.permutation(times)
