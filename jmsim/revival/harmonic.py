"""The harmonic process: exchangeable survival times, each exponential with rate nu / rho, that can tie.

With n alive, deaths come at the rate nu * (1 / rho + ... + 1 / (rho + n - 1)), and d of them die together with
chance proportional to C(n, d) B(d, n - d + rho).
"""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.events.baselines.base import Baseline
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.parameters import Parameter, positive
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Jet

_STEP = 0.002  # the most cumulative hazard that one step stands for, during follow-up
_CERTAIN = 1e9  # as many events as leave no uncertainty in a step, given the parameters


class Harmonic(Baseline):
    """The process's parameters. It gives no subject a hazard of their own."""

    only_for = "revival"
    takes_delayed_entry = False

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return positive("nu"), positive("rho")

    @property
    def levels(self) -> tuple[Parameter, ...]:
        return self.parameters[:1]


class HarmonicLikelihood:
    """Of one data set. In falling order of time, the k-th subject from zero adds nu / (rho + k) to the rate."""

    def __init__(self, batch: Batch) -> None:
        (follow_up,) = batch.events.values()
        order = np.lexsort((follow_up.observed, -follow_up.stop))
        self.time, self.dead = follow_up.stop[order], follow_up.observed[order]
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
        (nu, rho), (times, lengths, alive) = np.exp(theta), self._gaps(np.exp(theta[0] - theta[1]))
        others, smooth = rho + np.flatnonzero(self.dead), nu * lengths / (rho + alive)
        # Each jump's size, its slopes in log nu and log rho, and its deaths.
        at_deaths = np.log1p(1 / others), 0 * others, -rho / others / (1 + others), np.ones(len(others))
        between = smooth, smooth, -smooth * rho / (rho + alive), 0 * smooth
        distinct, place = np.unique(np.append(self.time[self.dead], times), return_inverse=True)
        total, *slopes, ties = (np.bincount(place, row) for row in np.hstack([at_deaths, between]))
        strata, events = np.zeros(len(distinct), np.intp), np.where(ties > 0, ties, _CERTAIN)
        return Steps(distinct, strata, np.log(total), events, np.array(slopes) / total)

    def _gaps(self, rate: float) -> tuple[Array, Array, Array]:
        """The middles, lengths and numbers alive of short intervals that cover all likely times."""
        last = self.time[0]
        grid = np.linspace(0, last, min(int(last * rate / _STEP), 5000) + 2)
        edges = np.unique([*grid, *self.time, *(last + 30 / rate * np.linspace(0, 1, 500) ** 3)])
        middles = (edges[1:] + edges[:-1]) / 2
        return middles, np.diff(edges), np.searchsorted(-self.time, -middles).astype(float)


def harmonic_times(rng: np.random.Generator, count: int, nu: float, rho: float) -> Array:
    times, now, alive = np.empty(count), 0.0, count
    while alive:
        d = np.arange(1, alive)
        rates = np.cumsum(
            np.cumprod(np.append(alive / (alive - 1 + rho), (alive - d) * d / ((d + 1) * (alive - d - 1 + rho))))
        )
        now += rng.standard_exponential() / (nu * rates[-1])
        dying = 1 + int(np.searchsorted(rates, rng.random() * rates[-1]))
        times[alive - dying : alive], alive = now, alive - dying
    return rng.permutation(times)
