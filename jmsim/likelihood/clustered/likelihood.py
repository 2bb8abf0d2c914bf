"""The marginal likelihood of clustered events, for any distribution of the random effects.

It is the marginal likelihood of likelihood/marginal, with the cluster as the unit. With h a row's hazard at a frailty
of one, and F as in frailty.py, a cluster contributes

    l = sum of log h at its events + F(d, H) - F(0, H up to entry).

The last term is the log of the chance that all its members survive to entry. It is there only if entry selects whole
clusters (van den Berg and Drepper 2016). Where it selects members, H simply counts from entry.

Write J for the derivative of the groups' H in the events' parameters. By the chain rule, F adds -J'E[r] to their score.
To their Hessian it adds J' Cov[r] J, less E[r] times the second derivative of H. theta holds the events' parameters and
then those of the effects' distribution.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.likelihood.clustered.frailty import FrailtyIntegral, FrailtyPosterior, unpool
from jmsim.likelihood.clustered.members import Members
from jmsim.likelihood.clustered.working_counts import working_counts
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import ONE, Derivatives, Quantity, times
from jmsim.numerics.matrices import transpose

_ROUNDS = 30  # of working counts
_SETTLED = 1e-4  # the most by which one more may change a count


@dataclass(frozen=True)
class SignedIntegral:
    """One F of the likelihood, evaluated for some data sets."""

    sign: float
    integral: FrailtyIntegral
    posterior: FrailtyPosterior
    included: Quantity  # (dataset, row) whether each row counts in its H; ONE if all do
    slots: Index

    def pool(self, values: Array) -> Array:
        """Sum (vector, dataset, row) over its groups."""
        return self.integral.pool(times(values, self.included), self.slots)

    def by_row(self, values: Array) -> Array:
        """The transpose of `pool`, times its sign."""
        rows = times(unpool(values, self.slots), self.included)
        return rows if self.sign > 0 else -rows


class ClusterLikelihood:
    """A subclass supplies the hazards. It may put the rows in an order of its own, with `rearrange`."""

    def __init__(self, members: Members, frailty_of: Callable[[Members], FrailtyIntegral]) -> None:
        self.members, self.model, self.frailty = members, members.fixed_model, frailty_of(members)
        self.integrals = [self.frailty]
        if members.before_entry is not None:
            self.integrals.append(survival := frailty_of(members))
            survival.set_events(np.zeros(survival.events.shape))
        self.hazards = np.zeros((len(self.integrals), *self.frailty.events.shape))  # each H as last evaluated
        # These are all (dataset, row).
        self.group, self.cluster, self.before_entry = self.frailty.group, members.cluster, members.before_entry
        self.events = members.events.copy()
        grouped = np.array([members.batch.events[event.name].left is not None for event in self.model.events])
        self.in_interval = (self.events > 0) & grouped[
            members.outcome
        ]  # whether it ends in an event with a grouped time
        self.exposed = np.where(self.in_interval, 0.5, 1.0)  # its share of the hazard over that interval
        self.interval_hazard = np.zeros(self.events.shape)  # that hazard, as last evaluated

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        """Each data set's log-likelihood, score and Hessian."""
        raise NotImplementedError

    def baselines(self, theta: Array) -> dict[str, Steps]:
        """By event, the estimates of any unspecified ones, for a batch of one data set."""
        return {}

    def with_grouped_times(self, theta: Array, datasets: Index) -> Derivatives:
        """The same for one data set whose times are grouped, with the working counts and exposures that suit theta."""
        cases, slots = self.in_interval, self.frailty.slots(self.group, self.cluster)
        for _ in range(_ROUNDS):
            value, score, hessian = self(theta, datasets)
            mean, variance = unpool(np.array([self._last.mean, self._last.variance]), slots)[:, cases]
            present = self.events[cases], self.exposed[cases]
            counts, exposed, lacking = working_counts(self.interval_hazard[cases], mean, variance, *present)
            if not (np.isfinite(value + lacking.sum()) and np.abs(counts - present[0]).max(initial=0) > _SETTLED):
                break
            self.events[cases], self.exposed[cases] = counts, exposed
            self._recount(slots)
        return value + lacking.sum(), score, hessian

    def refine(self, theta: Array, datasets: Index) -> Array:
        """Settle the quadrature at the hazards last evaluated. Returns what finer rules would add to the value."""
        pairs = zip(self.integrals, self.hazards, strict=True)
        first, *survival = (
            integral.refine(theta[self.model.size :], h[:, datasets], datasets) for integral, h in pairs
        )
        return first - sum(survival)

    def rearrange(self, rows: Index) -> None:
        """Take these (dataset, new row) of the present rows in their place."""
        self.group, self.cluster = np.take_along_axis(self.group, rows, 1), np.take_along_axis(self.cluster, rows, 1)
        self.events, self.exposed = np.take_along_axis(self.events, rows, 1), np.take_along_axis(self.exposed, rows, 1)
        self.in_interval, self.interval_hazard = np.take_along_axis(self.in_interval, rows, 1), np.zeros(rows.shape)
        self.before_entry = None if self.before_entry is None else np.take_along_axis(self.before_entry, rows, 1)

    def _recount(self, slots: Index) -> None:
        self.frailty.set_events(self.frailty.pool(self.events[None], slots)[0])

    def _integrate(self, theta: Array, datasets: Index, hazard: Array) -> list[SignedIntegral]:
        """From each row's cumulative hazard (dataset, row)."""
        terms, slots = [], self.frailty.slots(self.group[datasets], self.cluster[datasets])
        for number, integral in enumerate(self.integrals):
            included = self.before_entry[datasets] if number and self.before_entry is not None else ONE
            self.hazards[number][:, datasets] = pooled = integral.pool(times(hazard, included)[None], slots)[0]
            posterior = integral.integrate(theta[self.model.size :], pooled, datasets)
            terms.append(SignedIntegral(-1.0 if number else 1.0, integral, posterior, included, slots))
        self._last = terms[0].posterior
        return terms


def expected_frailty(terms: Sequence[SignedIntegral]) -> Array:
    """(dataset, row) minus the derivative of the terms in each row's cumulative hazard: E[r], less that at entry."""
    first, *others = (term.by_row(term.posterior.mean[None])[0] for term in terms)
    return sum(others, first)


def with_frailty(
    given: Derivatives, jacobian: Array, terms: Sequence[SignedIntegral]
) -> tuple[Derivatives, list[Array]]:
    """Complete derivatives that take E[r] as known. `jacobian` (parameter, dataset, row) is that of the rows' hazards.

    It also returns, for each term, minus the derivative of its groups' E[r] in all of theta.
    """
    fixed, size = len(jacobian), len(jacobian) + len(terms[0].posterior.score)
    value, score, hessian = given[0].copy(), np.zeros((size, len(given[0]))), np.zeros((size, size, len(given[0])))
    score[:fixed], hessian[:fixed, :fixed], changes = given[1], given[2], []
    for term in terms:
        pooled, posterior = term.pool(jacobian), term.posterior
        changes.append(np.concatenate([posterior.covariance_times(pooled), posterior.cross]))
        value += term.sign * posterior.value
        score[fixed:] += term.sign * posterior.score
        hessian[:fixed] += term.sign * np.einsum("igdc,jgdc->ijd", pooled, changes[-1])
        hessian[fixed:, fixed:] += term.sign * posterior.hessian
    hessian[fixed:, :fixed] = transpose(hessian[:fixed, fixed:])
    return (value, score, hessian), changes
