"""The marginal likelihood of one data set with unspecified baselines, whose jumps are profiled out.

The baseline has a jump exp(a_k) at each time t_k of an event, with d_k events there (Wulfsohn and Tsiatis 1997). Write
R_ik = exp(a_k + eta_i(t_k)) if subject i is at risk then, and zero if not. By Louis's identities, over each posterior,

    score in a_k            = d_k - sum over i of E[R_ik]
    information in a_k, a_l = 1{k = l} sum of E[R_ik] - sum of Cov[R_ik, R_il]
    information in a_k, theta = sum of the derivative of E[R_ik] in theta.

The profile's information is the Schur complement of that in the jumps, so the other parameters' standard errors allow
for the jumps' having been estimated.
"""

from dataclasses import replace

import numpy as np

from jmsim.likelihood.marginal.adaptive import AdaptiveLikelihood
from jmsim.likelihood.marginal.jump_moments import JumpMoments, jump_rows
from jmsim.likelihood.marginal.likelihood import SIGNS, MarginalLikelihood, Quadratures
from jmsim.likelihood.marginal.refinement import QuadratureError
from jmsim.likelihood.marginal.rules import POINTS
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Derivatives
from jmsim.numerics.optimise.nuisance import Bordered, Profiled

_WHOLE = 5  # jumps for each parameter up to which their information is formed whole, which is then the quicker


class ProfiledJumps(AdaptiveLikelihood):
    """For a model whose unspecified baselines are `Steps`, which hold the jumps to start from."""

    def __init__(self, likelihood: MarginalLikelihood, quadratures: Quadratures, theta: Array) -> None:
        model = likelihood.model
        # The moments are interpolated to the jumps, which takes more points in time than summing over them does.
        room = 3 * model.time_points(POINTS[1])
        integrals = tuple(replace(i, finer_in_time=1, numbers_per_node=room) for i in likelihood.integrals)
        super().__init__(MarginalLikelihood(integrals), quadratures)
        self.steps = {event.name: event.jumps for event in model.events if event.jumps}
        self.rows = jump_rows(model)
        self.counts = np.concatenate([np.asarray(steps.events) for steps in self.steps.values()])
        start = np.concatenate([steps.log_jumps for steps in self.steps.values()])
        # The tolerance is strict: with a term far from zero, the jumps take all but a sliver of its information.
        self.jumps = Profiled(self.bordered if len(integrals) == 1 else self._damped, theta, start[None], 1e-14)

    def __call__(self, theta: Array, datasets: Index) -> Derivatives:
        return self.jumps(theta, datasets)

    def refine_in_time(self, theta: Array, datasets: Index, tolerance: float) -> None:
        self._use_jumps(self.jumps.predicted(theta, datasets)[0])
        super().refine_in_time(theta, datasets, tolerance)

    def refine_over_effects(self, theta: Array, datasets: Index, tolerance: Array | float) -> QuadratureError:
        self._use_jumps(self.jumps.predicted(theta, datasets)[0])
        return super().refine_over_effects(theta, datasets, tolerance)

    def baselines(self, theta: Array) -> dict[str, Steps]:
        log_jumps, slopes = self.jumps.predicted(theta, np.arange(1))[0], self.jumps.slopes[:, 0]
        return {
            name: replace(self.steps[name], log_jumps=log_jumps[rows], slopes=slopes[:, rows])
            for name, rows in self.rows.items()
        }

    def bordered(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        """The derivatives in theta and in the log jumps (1, jump)."""
        steps = self._use_jumps(log_jumps[0])
        moments = [JumpMoments(integral) for integral in self.likelihood.integrals]
        value, score, hessian = self.derivatives(theta, datasets, moments)
        signed = list(zip(SIGNS, moments, strict=False))
        expected = sum((sign * part.expected_events() for sign, part in signed), np.zeros(1))
        border, complete_information = -expected[:-1], expected[-1]
        border[0] += self.counts

        def covariance_times(v: Array) -> Array:
            return sum((sign * part.covariance_times(v) for sign, part in signed), np.zeros(1))

        whole = covariance_times(np.eye(len(self.counts))) if len(self.counts) <= _WHOLE * len(theta) else None

        def information(v: Array) -> Array:
            return complete_information * v - (covariance_times(v[:, 0])[:, None] if whole is None else v @ whole)

        # An event's log hazard already holds its baseline's `level`, and with grouped times it holds the whole jump.
        exact = {name: self.likelihood.batch.events[name].left is None for name in self.rows}
        rest = np.concatenate([(log_jumps[0, rows] - steps[n].level) * exact[n] for n, rows in self.rows.items()])
        in_theta = value + self.counts @ rest, score, hessian
        return Bordered(in_theta, border[:, None], information, np.maximum(complete_information, self.counts)[None])

    def _damped(self, theta: Array, datasets: Index, log_jumps: Array) -> Bordered:
        return self.bordered(theta, datasets, log_jumps).damped()

    def _use_jumps(self, log_jumps: Array) -> dict[str, Steps]:
        steps = {name: replace(self.steps[name], log_jumps=log_jumps[rows]) for name, rows in self.rows.items()}
        integrals = (replace(i, model=i.model.with_baselines(steps)) for i in self.likelihood.integrals)
        self.likelihood = MarginalLikelihood(tuple(integrals))
        return steps
