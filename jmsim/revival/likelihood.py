"""The revival likelihood of one data set. A censored record is averaged over its unseen time of death."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.jet import Jet, as_jet
from jmsim.numerics.quadrature.time_rules import pieces
from jmsim.revival.death import death_nodes, last_death, log_density
from jmsim.revival.model import RevivalModel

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
class Solved:
    """A group at one theta."""

    covariance: Jet
    inverse: Array  # (subject, visit, visit), zero on padding
    whitened: Array  # (subject, visit, node) the inverse times the residuals
    survival: Jet | None
    weights: Array  # (subject, node) posterior chances of the death times
    log_mass: Array  # (subject,)


@dataclass(frozen=True)
class Records:
    """With `survival` the likelihood includes the density of death. Without, it is conditional on it."""

    model: RevivalModel
    groups: tuple[Group, ...]
    survival: bool

    @classmethod
    def of_deaths(cls, model: RevivalModel, batch: Batch) -> Self:
        dead = np.flatnonzero(batch.events[model.events[0].name].observed)
        return cls(model, tuple(_groups(model, batch, dead, batch.end[None, dead], np.zeros((1, len(dead))))), False)

    @classmethod
    def of_all(
        cls,
        model: RevivalModel,
        batch: Batch,
        theta: Array,
        panels: int,
        steps: Steps | None,
        later: Array | None = None,
    ) -> Self:
        """With nodes that suit theta. `steps` is a distribution of death that is taken as known.

        The nodes also give the chance of outliving each of any `later` times (time, subject).
        """
        alive = np.flatnonzero(~batch.events[model.events[0].name].observed)
        groups = cls.of_deaths(model, batch).groups
        if len(alive):
            living = batch.subset(alive, 1, len(alive))
            visits = living.markers[model.marker].schedule()
            last = np.max(visits, axis=0, where=np.isfinite(visits), initial=0.0)
            cuts = living.end[None] if later is None else np.vstack([living.end, later[:, alive]])
            latest = last_death(model, theta, living, cuts.max(axis=0), steps)
            breaks = model.breaks_in_death(np.vstack([visits, cuts[1:]]), living.covariates)
            breaks += model.events[0].terms.breaks(living.covariates)
            inside = pieces(living.end, latest, np.array(np.broadcast_arrays(latest, *breaks)))[1:-1]
            cuts = np.vstack([cuts, *inside, latest])
            nodes = death_nodes(cuts, last, panels, steps)
            groups += tuple(_groups(model, batch, alive, *nodes))
        return cls(model, groups, steps is None)

    def solve(self, group: Group, theta: Array, vary: bool = False) -> Solved:
        covariance = self.model.covariance(theta[self.model.mean_rows.stop :], group.gaps, group.seen, vary)
        padded = covariance.value + np.eye(group.seen.shape[-1]) * (1 - group.seen)
        sign, log_determinant = np.linalg.slogdet(padded)
        usable = (sign > 0) & np.isfinite(log_determinant)
        inverse = np.linalg.inv(np.where(usable[:, None, None], padded, np.eye(padded.shape[-1]))) * group.seen
        residuals = group.y - np.tensordot(group.x, theta[self.model.mean_rows], axes=1)
        whitened = inverse @ residuals
        constant = np.where(usable, log_determinant, np.nan) + np.log(2 * np.pi) * np.einsum("svv->s", group.seen)
        terms = group.log_weights.T - 0.5 * (constant[:, None] + np.einsum("svn,svn->sn", residuals, whitened))
        survival = (
            as_jet(log_density(self.model, theta, group.batch, group.times, vary=vary)) if self.survival else None
        )
        terms = terms if survival is None else np.fmax(terms + survival.value.reshape(group.times.shape).T, -np.inf)
        peak = terms.max(axis=1, keepdims=True)
        weights = np.exp(terms - peak)
        mass = weights.sum(axis=1, keepdims=True)
        return Solved(covariance, inverse, whitened, survival, weights / mass, (peak + np.log(mass))[:, 0])

    def log_masses(self, theta: Array) -> Array:
        """Each subject's log-likelihood, in their order."""
        masses = np.concatenate([self.solve(group, theta).log_mass for group in self.groups])
        return masses[np.argsort(np.concatenate([group.subjects for group in self.groups]))]

    def derivatives(self, theta: Array, reml: bool = False, expected: bool = False) -> tuple[float, Array, Array]:
        """Value, gradient and Hessian at theta (parameter,). `reml` and `expected` are for deaths only."""
        solved = [self.solve(group, theta, vary=True) for group in self.groups]
        pulled = [
            (at.inverse @ g.x.reshape(*g.y.shape[:2], -1)).reshape(g.x.shape)
            for g, at in zip(self.groups, solved, strict=True)
        ]
        value = sum(at.log_mass.sum() for at in solved)
        gradient = np.zeros(len(theta))
        hessian = np.zeros((len(theta),) * 2)
        mean, own = self.model.mean_rows, slice(self.model.mean_rows.stop, None)
        precision = sum(
            _summed(g.x * at.weights[:, None, :, None], wx)
            for g, at, wx in zip(self.groups, solved, pulled, strict=True)
        )
        spread = np.linalg.pinv(np.nan_to_num(precision), hermitian=True, rcond=0) if reml else None
        hessian[mean, mean], changes = -precision, np.zeros((1, 1, 1))
        for group, at, wx in zip(self.groups, solved, pulled, strict=True):
            slopes = np.array([at.covariance.grad[a] for a in range(len(theta) - own.start)])
            bent = slopes @ at.whitened
            outer = at.whitened * at.weights[:, None] @ at.whitened.swapaxes(1, 2)
            lost = np.zeros_like(outer)
            if spread is not None:  # each coefficient costs a degree of freedom, as one more residual would
                lost = wx[:, :, 0] @ spread @ wx[:, :, 0].swapaxes(1, 2)
                changes = changes + np.array([spread @ _summed(wx[:, :, 0], slope @ wx[:, :, 0]) for slope in slopes])
            gradient[own] += 0.5 * np.tensordot(slopes, outer + lost - at.inverse, axes=3)
            hessian[own, own] += _curvature(at, slopes, outer + lost, lost if expected else None)
            if not expected:
                cross = np.tensordot(bent * at.weights[:, None], wx, axes=3)
                hessian[own, mean] -= cross
                hessian[mean, own] -= cross.T
            self._add_scores(gradient, hessian, group, at, bent)
        if spread is not None:
            value += 0.5 * np.linalg.slogdet(2 * np.pi * spread)[1]
            hessian[own, own] += 0.5 * np.einsum("aij,bji->ab", changes, changes) * (-1 if expected else 1)
        return value, gradient, hessian

    def _add_scores(self, gradient: Array, hessian: Array, group: Group, at: Solved, bent: Array) -> None:
        """The coefficients' and the event's scores, and the information lost by not seeing the death."""
        first, weights = self.model.mean_rows.start, at.weights
        events = np.zeros((first, weights.size))
        if at.survival is not None:
            events, curvature = at.survival.dense(first, weights.size)
            hessian[:first, :first] += np.nan_to_num(curvature) @ weights.T.ravel()
        events = np.nan_to_num(events).reshape(first, *group.times.shape).swapaxes(1, 2)
        scores = np.concatenate(
            [
                events,
                np.einsum("svnc,svn->csn", group.x, at.whitened),
                0.5 * np.einsum("asvn,svn->asn", bent, at.whitened),
            ]
        )
        means = np.einsum("psn,sn->ps", scores, weights)
        gradient[: self.model.mean_rows.stop] += means[: self.model.mean_rows.stop].sum(axis=1)
        centred = ((scores - means[..., None]) * np.sqrt(weights)).reshape(len(scores), -1)
        hessian += centred @ centred.T


def _curvature(at: Solved, slopes: Array, outer: Array, lost: Array | None) -> Array:
    """In the covariance's parameters; `outer` is the mean outer product of the whitened residuals.

    Given what REML has `lost`, which is zero for ML, it is the expected curvature and not the observed.
    """
    left = slopes @ at.inverse
    right = 0.5 * left - slopes @ outer if lost is None else slopes @ lost - 0.5 * left
    curvature = np.tensordot(left, right.swapaxes(-1, -2), axes=((1, 2, 3),) * 2)
    for (a, b), second in at.covariance.hess.items():
        curvature[a, b] = curvature[b, a] = curvature[a, b] + 0.5 * np.vdot(second, outer - at.inverse)
    return curvature


def _summed(a: Array, b: Array) -> Array:
    """Cross-products of the last axes, over all the others."""
    return a.reshape(-1, a.shape[-1]).T @ b.reshape(-1, b.shape[-1])


def _groups(model: RevivalModel, batch: Batch, subjects: Index, times: Array, log_weights: Array) -> Iterator[Group]:
    counts = batch.markers[model.marker].counts()[subjects]
    sizes = np.ceil(np.log(np.maximum(counts, 4) / 4) / np.log(1.6))
    for size in np.unique(sizes):
        alike = np.flatnonzero(sizes == size)
        each = (counts[alike].max() + 1) * (len(times) * len(model.columns) + counts[alike].max())
        for places in np.array_split(alike, min(len(alike), int(1 + len(alike) * each // _NUMBERS))):
            some = batch.subset(subjects[places], 1, len(places))
            schedule, y = some.markers[model.marker].schedule().T, some.markers[model.marker].rows()[2]
            real, values = np.isfinite(schedule), np.zeros(schedule.shape)
            t, values[real] = np.where(real, schedule, 0.0), y
            x = model.design(t.T[:, None], times[:, places], some.covariates).transpose(3, 1, 2, 0)
            x = np.ascontiguousarray(np.where(real[..., None, None], x, 0.0))
            seen = (real[:, None] & real[..., None]).astype(float)
            yield Group(
                subjects[places],
                some,
                np.abs(t[:, None] - t[..., None]),
                seen,
                values[..., None],
                x,
                times[:, places],
                log_weights[:, places],
            )
