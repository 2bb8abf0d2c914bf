"""The revival likelihood of one data set.

With f the density of the time of death and g that of the measurements y given it, a subject contributes

    f(T) g(y | T)                                if they died at T,
    the integral of f(T) g(y | T) over T > c     if they were censored at c.

Under delayed entry f is that given survival to entry. The unseen T is integrated out as a random effect is, so Louis's
identities (likelihood/louis.py) give the score and information from those given T. With the residuals r = y - X beta,
the covariance V, W its inverse, and V_a its derivative in the parameter a, those of log g are

    score in beta         X'W r
    score in a            (r'W V_a W r - tr(W V_a)) / 2
    Hessian in beta       -X'W X
    Hessian in a, beta    -X'W V_a W r
    Hessian in a, b       tr(W V_a W V_b) / 2 - r'W V_a W V_b W r + (r'W V_ab W r - tr(W V_ab)) / 2.

REML adds log det(2 pi C) / 2, where C is the inverse of the sum of X'W X (Harville 1977).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.likelihood.louis import expected_scores, missing_information, posterior_weights
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Jet, as_jet
from jmsim.numerics.quadrature.time_rules import pieces
from jmsim.numerics.segments import Segments
from jmsim.revival.death import death_nodes, last_death, log_density
from jmsim.revival.model import RevivalProcess, process_of

_NUMBERS = 1_000_000  # in the largest array of one group


@dataclass(frozen=True)
class Group:
    """Subjects with about as many visits and the same number of possible death times, laid out for LAPACK."""

    subjects: Index
    batch: Batch
    gaps: Array  # (subject, visit, visit)
    seen: Array  # (subject, visit, visit) 1 where both visits are real
    y: Array  # (subject, visit, 1)
    x: Array  # (subject, visit, node, column)
    times: Array  # (node, subject) of death
    log_weights: Array  # (node, subject)


@dataclass(frozen=True)
class DeathPosterior:
    """A group at one theta."""

    covariance: Jet  # V
    inverse: Array  # (subject, visit, visit) W, zero on padding
    weighted_residuals: Array  # (subject, visit, node) W r
    log_survival_density: Jet | None  # log f at the nodes
    weights: Array  # (subject, node) posterior chances of the death times
    log_likelihood: Array  # (subject,)

    @cached_property
    def covariance_derivatives(self) -> Array:
        """V_a (parameter, subject, visit, visit)."""
        return np.array([self.covariance.grad[a] for a in range(len(self.covariance.grad))])


@dataclass(frozen=True)
class RevivalLikelihood:
    """A pure function of theta (parameter,). Without `survival` it leaves out f, so is conditional on the deaths."""

    model: JointModel
    groups: tuple[Group, ...]
    survival: bool

    @property
    def process(self) -> RevivalProcess:
        return process_of(self.model)

    @classmethod
    def of_deaths(cls, model: JointModel, batch: Batch) -> Self:
        dead = np.flatnonzero(batch.events[model.events[0].name].observed)
        groups = _groups(process_of(model), batch, dead, batch.end[None, dead], np.zeros((1, len(dead))))
        return cls(model, tuple(groups), False)

    @classmethod
    def of_all(
        cls, model: JointModel, batch: Batch, theta: Array, panels: int, steps: Steps | None, later: Array | None = None
    ) -> Self:
        """With nodes that suit theta. `steps` is a distribution of death that is taken as known.

        The nodes also give the chance of outliving each of any `later` times (time, subject).
        """
        process, alive = process_of(model), np.flatnonzero(~batch.events[model.events[0].name].observed)
        groups = cls.of_deaths(model, batch).groups
        if len(alive):
            living = batch.subset(alive, 1, len(alive))
            visits = living.markers[process.marker].schedule()
            last = np.max(visits, axis=0, where=np.isfinite(visits), initial=0.0)
            cuts = living.end[None] if later is None else np.vstack([living.end, later[:, alive]])
            latest = last_death(model, theta, living, cuts.max(axis=0), steps)
            breaks = process.breaks_in_death(np.vstack([visits, cuts[1:]]), living.covariates)
            breaks += model.events[0].terms.breaks(living.covariates)
            inside = pieces(living.end, latest, np.array(np.broadcast_arrays(latest, *breaks)))[1:-1]
            nodes = death_nodes(np.vstack([cuts, *inside, latest]), last, panels, steps)
            groups += tuple(_groups(process, batch, alive, *nodes))
        return cls(model, groups, steps is None)

    def posterior(self, group: Group, theta: Array, vary: bool = False) -> DeathPosterior:
        process = self.process
        covariance = process.covariance(theta[process.covariance_rows], group.gaps, group.seen, vary)
        padded = covariance.value + np.eye(group.seen.shape[-1]) * (1 - group.seen)
        sign, log_determinant = np.linalg.slogdet(padded)
        usable = (sign > 0) & np.isfinite(log_determinant)
        inverse = np.linalg.inv(np.where(usable[:, None, None], padded, np.eye(padded.shape[-1]))) * group.seen
        residuals = group.y - np.tensordot(group.x, theta[process.mean_rows], axes=1)
        weighted = inverse @ residuals
        constant = np.where(usable, log_determinant, np.nan) + np.log(2 * np.pi) * np.einsum("svv->s", group.seen)
        terms = group.log_weights - 0.5 * (constant + np.einsum("svn,svn->ns", residuals, weighted))
        log_f = as_jet(log_density(self.model, theta, group.batch, group.times, vary=vary)) if self.survival else None
        log_likelihood, weights = posterior_weights(
            terms if log_f is None else terms + log_f.value.reshape(terms.shape)
        )
        return DeathPosterior(covariance, inverse, weighted, log_f, weights.T, log_likelihood)

    def log_likelihoods(self, theta: Array) -> Array:
        """Each subject's, in their order."""
        values = np.concatenate([self.posterior(group, theta).log_likelihood for group in self.groups])
        return values[np.argsort(np.concatenate([group.subjects for group in self.groups]))]

    def scores(self, theta: Array) -> Array:
        """(parameter, subject) each subject's, in their order."""
        posteriors = [self.posterior(group, theta, vary=True) for group in self.groups]
        scores = [
            expected_scores(
                self._node_scores(group, at, at.covariance_derivatives @ at.weighted_residuals), at.weights.T
            )
            for group, at in zip(self.groups, posteriors, strict=True)
        ]
        return np.hstack(scores)[:, np.argsort(np.concatenate([group.subjects for group in self.groups]))]

    def derivatives(self, theta: Array, reml: bool = False, expected: bool = False) -> tuple[float, Array, Array]:
        """The log-likelihood, score and Hessian. `reml`, and the `expected` Hessian, are for deaths only."""
        posteriors = [self.posterior(group, theta, vary=True) for group in self.groups]
        weighted_x = [  # W X
            (at.inverse @ group.x.reshape(*group.y.shape[:2], -1)).reshape(group.x.shape)
            for group, at in zip(self.groups, posteriors, strict=True)
        ]
        parts = list(zip(self.groups, posteriors, weighted_x, strict=True))
        beta, covariance = self.process.mean_rows, self.process.covariance_rows
        value, score = sum(at.log_likelihood.sum() for at in posteriors), np.zeros(len(theta))
        hessian = np.zeros((len(theta),) * 2)
        hessian[beta, beta] = -sum(_cross_products(g.x * at.weights[:, None, :, None], wx) for g, at, wx in parts)
        c = np.linalg.pinv(np.nan_to_num(-hessian[beta, beta]), hermitian=True, rcond=0) if reml else None
        for group, at, wx in parts:
            vwr = at.covariance_derivatives @ at.weighted_residuals  # V_a W r, as (a, subject, visit, node)
            # Under REML each coefficient counts as one more residual would: W X C X'W joins W r r'W.
            leverage = None if c is None else wx[:, :, 0] @ c @ wx[:, :, 0].swapaxes(1, 2)
            hessian[covariance, covariance] += _covariance_hessian(at, leverage, expected)
            if leverage is not None:
                score[covariance] += 0.5 * np.tensordot(at.covariance_derivatives, leverage, axes=3)
            if not expected:
                cross = np.tensordot(vwr * at.weights[:, None], wx, axes=3)
                hessian[covariance, beta] -= cross
                hessian[beta, covariance] -= cross.T
            if at.log_survival_density is not None:
                of_event = at.log_survival_density.dense(beta.start, at.weights.size)[1]
                hessian[: beta.start, : beta.start] += np.nan_to_num(of_event) @ at.weights.T.ravel()
            scores, weights = self._node_scores(group, at, vwr), at.weights.T
            mean = expected_scores(scores, weights)
            score += mean.sum(axis=1)
            if len(weights) > 1:
                hessian += missing_information(scores - mean[:, None], weights, Segments.whole(weights.shape[1]))[
                    ..., 0
                ]
        if c is not None:
            value += 0.5 * np.linalg.slogdet(2 * np.pi * c)[1]
            hessian[covariance, covariance] += _restricted_hessian(c, posteriors, weighted_x) * (-1 if expected else 1)
        return value, score, hessian

    def _node_scores(self, group: Group, at: DeathPosterior, vwr: Array) -> Array:
        """(parameter, node, subject) the score given each time of death."""
        first = self.process.event_parameters
        of_event = np.zeros((first, at.weights.size))
        if at.log_survival_density is not None:
            of_event = np.nan_to_num(at.log_survival_density.gradient(first, at.weights.size))
        traces = np.einsum("asvw,svw->as", at.covariance_derivatives, at.inverse)
        return np.concatenate(
            [
                of_event.reshape(first, *group.times.shape),
                np.einsum("svnc,svn->cns", group.x, at.weighted_residuals),
                0.5 * (np.einsum("asvn,svn->ans", vwr, at.weighted_residuals) - traces[:, None]),
            ]
        )


def _covariance_hessian(at: DeathPosterior, leverage: Array | None, expected: bool) -> Array:
    """In the covariance's parameters: the posterior mean of the Hessian given T, or its expectation over y too."""
    derivatives, residuals = at.covariance_derivatives, at.weighted_residuals
    outer = residuals * at.weights[:, None] @ residuals.swapaxes(1, 2)  # E[W r r'W]
    outer = outer if leverage is None else outer + leverage
    left = derivatives @ at.inverse
    if expected:
        right = -0.5 * left if leverage is None else derivatives @ leverage - 0.5 * left
    else:
        right = 0.5 * left - derivatives @ outer
    hessian = np.tensordot(left, right.swapaxes(-1, -2), axes=((1, 2, 3),) * 2)
    for (a, b), second in at.covariance.hess.items():
        hessian[a, b] = hessian[b, a] = hessian[a, b] + 0.5 * np.vdot(second, outer - at.inverse)
    return hessian


def _restricted_hessian(c: Array, posteriors: Sequence[DeathPosterior], weighted_x: Sequence[Array]) -> Array:
    """The rest of REML's term: tr(C Q_a C Q_b) / 2, where Q_a is the sum of X'W V_a W X."""
    changes = np.sum(
        [
            [c @ _cross_products(wx[:, :, 0], derivative @ wx[:, :, 0]) for derivative in at.covariance_derivatives]
            for at, wx in zip(posteriors, weighted_x, strict=True)
        ],
        axis=0,
    )
    return 0.5 * np.einsum("aij,bji->ab", changes, changes)


def _cross_products(a: Array, b: Array) -> Array:
    """Of the last axes, summed over all the others."""
    return a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1])


def _groups(
    process: RevivalProcess, batch: Batch, subjects: Index, times: Array, log_weights: Array
) -> Iterator[Group]:
    counts = batch.markers[process.marker].counts()[subjects]
    sizes = np.ceil(np.log(np.maximum(counts, 4) / 4) / np.log(1.6))
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        each = (counts[alike].max() + 1) * (len(times) * len(process.columns) + counts[alike].max())
        for places in np.array_split(alike, min(len(alike), int(1 + len(alike) * each // _NUMBERS))):
            members = batch.subset(subjects[places], 1, len(places))
            schedule, y = members.markers[process.marker].schedule().T, members.markers[process.marker].rows()[2]
            real, values = np.isfinite(schedule), np.zeros(schedule.shape)
            t, values[real] = np.where(real, schedule, 0.0), y
            x = process.design(t.T[:, None], times[:, places], members.covariates).transpose(3, 1, 2, 0)
            x = np.ascontiguousarray(np.where(real[..., None, None], x, 0.0))
            seen, gaps = (real[:, None] & real[..., None]).astype(float), np.abs(t[:, None] - t[..., None])
            yield Group(
                subjects[places], members, gaps, seen, values[..., None], x, times[:, places], log_weights[:, places]
            )
