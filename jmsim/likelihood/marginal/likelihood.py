"""The marginal likelihood of any model with normal random effects, as a pure function of its parameters.

Subject i contributes

    l_i = log E[f(data_i | b)] - log E[S_i(entry_i | b)],

where both means are over b ~ N(0, L L'), and S is the chance that no event has ended follow-up. The second term is
there only under delayed entry (Crowther, Andersson, Lambert, Abrams and Humphreys 2016). Those who entered late are a
selected group, so subtracting each subject's own early hazard inside the first integral would not be enough.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.marginal.integral import Integral, Quadrature
from jmsim.likelihood.marginal.reduced.integral import smallest_integral
from jmsim.likelihood.marginal.refinement import QuadratureError, refined_in_time, refined_over_effects
from jmsim.likelihood.marginal.rules import PLACE, is_sampled
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives

Quadratures = tuple[Quadrature, ...]  # one for each of a likelihood's integrals
SIGNS = (1.0, -1.0)  # of its integrals


@dataclass(frozen=True)
class MarginalLikelihood:
    """theta is (parameter, dataset), for the `datasets` that are asked for. Values leave out the `constants`."""

    integrals: tuple[Integral, ...]

    @classmethod
    def of(cls, model: JointModel, batch: Batch) -> Self:
        if is_sampled(model):
            places = np.tile(np.arange(batch.size, dtype=float), batch.datasets)
            batch = replace(batch, covariates=batch.covariates.attaching({PLACE: places}))
        survival = replace(model, survival_only=True)
        if batch.entry is None or not survival.contributing:
            return cls((smallest_integral(model, batch),))
        return cls((smallest_integral(model, batch), smallest_integral(survival, batch.surviving_to_entry())))

    @property
    def model(self) -> JointModel:
        return self.integrals[0].model

    @property
    def batch(self) -> Batch:
        return self.integrals[0].batch

    def constants(self) -> Array:
        """(subject,) the part of l_i that no parameter enters."""
        return self.integrals[0].constants()

    def log_likelihoods(self, theta: Array, quadratures: Quadratures, datasets: Index) -> Array:
        """(subject,) l_i."""
        terms = (sign * integral.log_likelihoods(theta, q, datasets) for sign, integral, q in self.terms(quadratures))
        return sum(terms, np.zeros(1))

    def scores(self, theta: Array, quadratures: Quadratures, datasets: Index) -> tuple[Array, Array]:
        """l_i, and its gradient in theta (parameter, subject)."""
        values, scores = np.zeros(1), np.zeros(1)
        for sign, integral, quadrature in self.terms(quadratures):
            value, score = integral.scores(theta, quadrature, datasets)
            values, scores = values + sign * value, scores + sign * score
        return values, scores

    def derivatives(self, theta: Array, quadratures: Quadratures, datasets: Index) -> Derivatives:
        """Each data set's log-likelihood, score and Hessian. The observed information is minus the Hessian."""
        return signed_sum([integral.derivatives(theta, q, datasets)[0] for _, integral, q in self.terms(quadratures)])

    def coarsest(self, near: tuple[Array, Array] | None = None, nodes: int | None = None) -> Quadratures:
        """To start from. `near` is a theta with a guess at the modes u (effect, subject). `nodes` fixes the rule."""
        modes = [self.integrals[0].start_of_search(*near) if near else None, None]
        return tuple(
            Quadrature.coarsest(integral.integrand, self.batch, start, nodes)
            for integral, start in zip(self.integrals, modes, strict=False)
        )

    def refined_in_time(self, theta: Array, quadratures: Quadratures, datasets: Index, tolerance: float) -> Quadratures:
        return tuple(
            refined_in_time(integral, theta, q, datasets, tolerance) for _, integral, q in self.terms(quadratures)
        )

    def refined_over_effects(
        self, theta: Array, quadratures: Quadratures, datasets: Index, tolerance: Array | float
    ) -> tuple[Quadratures, QuadratureError]:
        refined, errors = [], np.zeros((2, len(datasets)))
        for sign, integral, quadrature in self.terms(quadratures):
            finer, error = refined_over_effects(integral, theta, quadrature, datasets, tolerance)
            refined.append(finer)
            errors += sign * np.array(error)
        return tuple(refined), QuadratureError(*errors)

    def terms(self, quadratures: Quadratures) -> Iterator[tuple[float, Integral, Quadrature]]:
        """Each integral, with its sign and its quadrature."""
        return zip(SIGNS, self.integrals, quadratures, strict=False)


def signed_sum(terms: list[Derivatives]) -> Derivatives:
    """The first, less any second."""
    if len(terms) == 1:
        return terms[0]
    value, score, hessian = (whole - survival for whole, survival in zip(*terms, strict=True))
    return value, score, hessian
