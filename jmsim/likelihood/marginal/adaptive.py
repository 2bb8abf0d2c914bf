"""A marginal likelihood as an optimiser meets it: with the quadrature kept, and improved, between evaluations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jmsim.likelihood.marginal.integral import Observer
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood, Quadratures, signed_sum
from jmsim.likelihood.marginal.refinement import QuadratureError
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array, Index, members, select
from jmsim.numerics.autodiff.jet import Derivatives


class AdaptiveLikelihood:
    """All that changes during a fit is here. Each search for the modes starts from those of the last good step."""

    def __init__(self, likelihood: MarginalLikelihood, quadratures: Quadratures) -> None:
        self.likelihood, self.quadratures = likelihood, quadratures
        self.best = np.full((len(quadratures), likelihood.batch.datasets), -np.inf)  # each integral's, so far

    @property
    def dimensions(self) -> int:
        """Of the quadrature over the effects."""
        return self.likelihood.integrals[0].integrand.dimensions

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        return self.derivatives(theta, datasets)

    def derivatives(self, theta: Array, datasets: Index, observers: Sequence[Observer] = ()) -> Derivatives:
        """Each data set's log-likelihood, score and Hessian. There may be an observer for each integral."""
        terms, quadratures = [], []
        for number, (_, integral, quadrature) in enumerate(self.likelihood.terms(self.quadratures)):
            term, modes = integral.derivatives(theta, quadrature, datasets, observers[number] if observers else None)
            terms.append(term)
            if len(modes):
                good = term[0] > self.best[number, datasets] - 2  # The modes at a rejected step would be a poor start.
                self.best[number, datasets[good]] = term[0][good]
                kept, starts = np.flatnonzero(np.repeat(good, integral.batch.size)), quadrature.modes.copy()
                starts[:, members(datasets, integral.batch.size)[kept]] = select(modes, kept)
                quadrature = replace(quadrature, modes=starts)
            quadratures.append(quadrature)
        self.quadratures = tuple(quadratures)
        return signed_sum(terms)

    def refine_in_time(self, theta: Array, datasets: Index, tolerance: float) -> None:
        self.quadratures = self.likelihood.refined_in_time(theta, self.quadratures, datasets, tolerance)

    def refine_over_effects(self, theta: Array, datasets: Index, tolerance: Array | float) -> QuadratureError:
        self.quadratures, error = self.likelihood.refined_over_effects(theta, self.quadratures, datasets, tolerance)
        return error

    def double_points(self, datasets: Index) -> None:
        """Give these data sets' subjects the next sampled rule. Near a boundary the score needs more than the value."""
        first, *others = self.quadratures
        rule, subjects = first.rule.copy(), members(datasets, self.likelihood.batch.size)
        rule[subjects] = np.minimum(rule[subjects] + 1, len(first.rules) - 1)
        self.quadratures = replace(first, rule=rule), *others

    def baselines(self, theta: Array) -> dict[str, Steps]:
        """By event, the estimates of any unspecified ones."""
        return {}

    @property
    def time_refinements(self) -> Index:
        """(dataset,) a number that rises whenever a rule in time is refined."""
        datasets = self.likelihood.batch.datasets
        return np.sum([q.time_rule.reshape(datasets, -1).sum(axis=1) for q in self.quadratures], axis=0)
