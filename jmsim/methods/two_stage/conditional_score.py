"""`conditional_score`: the estimating equation of Tsiatis and Davidian (2001)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.markers.marker import screened
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.methods.memory import Need
from jmsim.methods.method import Method, Work, with_unspecified_baselines
from jmsim.model.events.event import EventModel
from jmsim.model.events.grouping import tie_rules
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.model.markers.trajectories import Linear
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array, Index, Mask, compact
from jmsim.numerics.matrices import act, diagonal, inner, invert
from jmsim.numerics.optimise.continuation import follow_root
from jmsim.spec.model.model import Model

_PAIRS = 100_000  # of event and subject in hand at once
_KEPT = 5_000_000  # pairs up to which the risk sets are worked out only once
# A subject sits out of a risk set while their fitted value is too noisy. The limits are on theta, its variance over
# sigma^2, which depends only on the visit times, so that choosing by it biases nothing.
_MOST_THETA = 10.0  # Two visits close together give a line so wild that the score has a false root at zero.
_MOST_NOISE = 0.5  # gamma^2 sigma^2 theta, the variance that error adds to a log weight, at a rough gamma
_PEERS = 1.5  # times the risk set's median theta, up to which everybody stays


class ConditionalScore(Method):
    summary: ClassVar[str] = "the conditional score, for any distribution of the random effects"
    version: ClassVar[int] = 2
    predicts: ClassVar[bool] = False

    def adapt(self, spec: Model) -> Model:
        return with_unspecified_baselines(spec)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len(model.markers) != 1 or not model.markers[0].linear_gaussian or model.markers[0].offset:
            raise InputError("needs one Gaussian marker with a linear trajectory and no offset; use `jm`")
        if len(model.events) != 1 or model.events[0].recurrent or model.events[0].frailty:
            raise InputError("needs one event that neither recurs nor has a frailty; use `jm`")
        special = [column.name for column in model.events[0].terms.columns if column.association or column.varying]
        if special != [f"value({model.markers[0].name})"]:
            raise InputError(f"needs value({model.markers[0].name}) beside terms that are constant in time; use `jm`")
        return _reported(model).reported

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """(function of time, function of time, visit, subject) for the subjects' own fits, one data set at a time."""
        (marker,) = model.markers
        assert isinstance(marker.trajectory, Linear)
        functions = len({column.varying for column in marker.trajectory.columns})
        visits = int(batch.markers[marker.name].counts().max()) * batch.size
        own_fits = Need(5 * functions**2 * visits, "give the marker fewer knots, or use `two_stage` or `jm`")
        return [*super().memory(model, batch), own_fits]

    def cost(self, model: JointModel) -> float:
        return 4e-5

    def fit(self, model: JointModel, work: Work) -> Estimates:
        fits = [_fit(model, one) for one in work.batch.each()]
        return summarise([ModelFit.join(fits)], work.level)


def _reported(model: JointModel) -> JointModel:
    """Sigma, and the event's coefficients."""
    return JointModel((replace(model.markers[0], coefficients=()),), model.events)


def _fit(model: JointModel, batch: Batch) -> ModelFit:
    """The equation has several roots. The consistent one continues the uncorrected estimate, which takes sigma = 0."""
    batch = batch.subset(np.argsort(batch.end, kind="stable"), 1, batch.size)  # those at risk are then the last
    lines, size = _Lines.of(model.markers[0], batch), len(model.events[0].terms.columns)
    variance, score = lines.squares.sum() / lines.freedom.sum(), _Score(model.events[0], batch, lines, _MOST_THETA)
    uncorrected = follow_root(partial(score.equation, variance), np.zeros(size), until=0.0).x[:, 0]
    if (most := _MOST_NOISE / (_rough_association(score, uncorrected, variance) ** 2 * variance)) < _MOST_THETA:
        score = _Score(model.events[0], batch, lines, most)
    found = follow_root(partial(score.equation, variance), uncorrected)
    _, slope, own = score(found.x[:, 0], variance, residuals=True)
    # The sandwich, with sigma^2's own equation.
    errors = (lines.squares - lines.freedom * variance) / lines.freedom.sum()
    moves = -np.linalg.pinv(np.nan_to_num(slope[:, :-1]), rcond=0) @ (own + slope[:, -1:] * errors)
    influence = np.vstack([errors / (2 * variance), moves])
    found = replace(
        found,
        x=np.vstack([[np.log(variance) / 2], found.x]),
        covariance=(influence @ influence.T)[..., None],
        value=np.full(1, np.nan),
        flat=np.insert(found.flat, 0, False, axis=0),
    )
    fit = ModelFit.at(_reported(model), found, np.zeros((0, batch.size)))
    fit.diagnostics["ties"] = tie_rules(model.events, batch, "efron")
    return screened(fit.failing(np.array([not lines.freedom.sum()]), "no_measurements"), batch)


def _rough_association(score: "_Score", uncorrected: Array, variance: float) -> float:
    """The uncorrected gamma over the reliability of the fitted values, which is 1 - d log gamma / d share at zero."""
    _, jacobian, slope = score.equation(variance, uncorrected, 0.0)
    gamma, m = uncorrected[score.marker], score.marker
    return gamma / np.clip(1 + slope[m] / jacobian[m, m] / gamma, 0.2, 1)


@dataclass(frozen=True)
class _Lines:
    """Each subject's own least-squares fit to their first k measurements, for every k from zero."""

    basis: Linear  # the trajectory's distinct functions of time
    visits: Array  # (visit, subject)
    coefficients: Array  # (function, k, subject)
    inverse: Array  # (function, function, k, subject)
    enough: Mask  # (k, subject)
    squares: Array  # (subject,) residual, of the fit to all
    freedom: Array

    @classmethod
    def of(cls, marker: MarkerModel, batch: Batch) -> Self:
        assert isinstance(marker.trajectory, Linear)
        basis = Linear(tuple({c.varying: replace(c, time_constant=()) for c in marker.trajectory.columns}.values()))
        data = batch.markers[marker.name]
        visits, size = data.schedule(), len(basis.columns)
        seen, y = np.isfinite(visits), np.zeros(visits.shape)
        y.T[seen.T] = data.rows()[2]
        x = _functions(basis, np.where(seen, visits, 1.0), batch) * seen
        xx, xy = (np.cumsum(np.insert(a, 0, 0, axis=-2), axis=-2) for a in (x * x[:, None], x * y))
        inverse, pivots = invert(xx)
        enough = np.asarray((pivots > 1e-10 * diagonal(xx)).all(axis=0))
        inverse = np.where(enough, inverse, 0.0)
        coefficients = act(inverse, xy)
        squares = ((y - inner(x, coefficients[:, -1:])) ** 2).sum(axis=0) * enough[-1]
        return cls(basis, visits, coefficients, inverse, enough, squares, (seen.sum(axis=0) - size) * enough[-1])

    def at(self, t: Array, batch: Batch, first: int) -> tuple[Array, Array, Mask]:
        """(rising time, subject from `first`): the fitted value, its variance over sigma^2, and if there is one."""
        visits = self.visits[:, first:]
        count = (visits <= t[0]).sum(axis=0)
        changing = np.flatnonzero(count < (visits <= t[-1]).sum(axis=0))
        count = np.repeat(count[None], len(t), axis=0)
        count[:, changing] = (visits[:, None, changing] <= t).sum(axis=0)
        place = count * batch.size + np.arange(first, batch.size)
        f = _functions(self.basis, t, batch.subset(slice(first, None), 1, batch.size - first))
        coefficients, inverse = (
            a.reshape(*a.shape[:-2], -1).take(place, axis=-1) for a in (self.coefficients, self.inverse)
        )
        return inner(f, coefficients), inner(f, act(inverse, f)), self.enough.take(place)


def _functions(basis: Linear, t: Array, batch: Batch) -> Array:
    """(function, time, subject), or with one subject for all."""
    slopes = basis.tangent(t[:, None], batch.covariates, [np.zeros(1)] * len(basis.columns))[1]
    return np.array(np.broadcast_arrays(t[:, None], *slopes)[1:])[:, :, 0]


def _median(values: Array, present: Mask) -> Array:
    """(time, 1) the lower one."""
    ordered = np.sort(np.where(present, values, np.inf), axis=1)
    return np.take_along_axis(ordered, (present.sum(axis=1, keepdims=True) - 1) // 2, axis=1)


class _Score:
    def __init__(self, event: EventModel, batch: Batch, lines: _Lines, most_theta: float) -> None:
        self.most_theta = most_theta
        self.batch, self.lines, self.stratum = batch, lines, event.stratum(batch)
        follow_up = batch.events[event.name]
        self.observed, (self.cases, self.times) = follow_up.observed, follow_up.occurrences()
        # By Efron's rule the k-th of d who tie, from zero, meets the others after k / d of each has left.
        keys, self.left_early = self.stratum[self.cases] + 1j * self.times, np.zeros(batch.size)
        order = np.argsort(keys, kind="stable")
        first, past = (np.searchsorted(keys[order], keys[order], side) for side in ("left", "right"))
        self.left_early[self.cases[order]] = (np.arange(len(keys)) - first) / (past - first)
        self.marker = next(place for place, column in enumerate(event.terms.columns) if column.association)
        self.centre = event.terms.columns[self.marker].association_centre
        self.z = np.array(
            [np.broadcast_to(c.weight(batch.covariates) * (not c.association), batch.size) for c in event.terms.columns]
        )
        self.z = self.z - self.z.mean(axis=1, keepdims=True)
        self.widest: dict[int, Array] = {}  # the variance allowed, by the first of a few events
        self.kept = list(self._risk_sets()) if (batch.size - self.cases).sum() < _KEPT else None

    def equation(self, variance: float, x: Array, share: float) -> tuple[Array, Array, Array]:
        """The score that corrects for this share of sigma^2, with its slopes in the coefficients and in the share."""
        score, slope, _ = self(x, share * variance)
        return score, slope[:, :-1], slope[:, -1] * variance

    def __call__(self, x: Array, variance: float, residuals: bool = False) -> tuple[Array, Array, Array]:
        """The score, its slope in the coefficients and then sigma^2, and each subject's share of it."""
        m, gamma, size = self.marker, x[self.marker], len(x)
        score, slope, own = np.zeros(size), np.zeros((size, size + 1)), np.zeros(self.z.shape)
        for cases, fitted, spread, at_risk, failing in self.kept or self._risk_sets():
            rows, lean, z = np.arange(len(cases)), spread * (failing - 0.5), self.z[:, -spread.shape[1] :]
            log_weights = np.where(at_risk, x @ z + gamma * fitted + gamma**2 * variance * lean, -np.inf)
            weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
            if self.left_early.any():
                weights *= 1 - failing * self.left_early[cases, None]
            weights /= weights.sum(axis=1, keepdims=True)
            v = np.repeat(z[:, None], len(cases), axis=1)
            v[m] = fitted + gamma * variance * spread * failing
            v -= np.einsum("pes,es->pe", v, weights)[..., None]
            score += v[:, rows, cases].sum(axis=1)
            weighted = v * weights
            part = np.column_stack([weighted.sum(axis=1) @ z.T, gamma**2 * np.tensordot(weighted, lean)])
            part[:, m] = np.tensordot(weighted, fitted + 2 * gamma * variance * lean)
            slope -= part
            slope[m, [m, -1]] += (spread[rows, cases].sum() - np.vdot(weights, spread * failing)) * np.array(
                [variance, gamma]
            )
            if residuals:
                own[:, -z.shape[1] :] -= weighted.sum(axis=1)
                own[:, cases] += v[:, rows, cases]
        return score, slope, own

    def _risk_sets(self) -> Iterator[tuple[Index, Array, Array, Mask, Mask]]:
        """A few events at a time, leaving out any that came before the subject had a line.

        The arrays hold only the last subjects, so the cases are counted from the end.
        """
        batch, step = self.batch, max(8, _PAIRS // self.batch.size)
        for start in range(0, len(self.cases), step):
            cases, t = self.cases[start : start + step] - batch.size, self.times[start : start + step, None]
            first = int(np.searchsorted(batch.end, t[0, 0]))
            fitted, spread, at_risk = self.lines.at(t, batch, first)
            at_risk &= (batch.end[first:] >= t) & (self.stratum[first:] == self.stratum[cases, None])
            at_risk &= batch.entry is None or batch.entry[first:] < t
            if start not in self.widest:
                self.widest[start] = np.maximum(self.most_theta, _PEERS * _median(spread, at_risk))
            at_risk &= spread <= self.widest[start]
            failing = (batch.end[first:] == t) & self.observed[first:]
            if len(counted := np.flatnonzero(at_risk[np.arange(len(cases)), cases])):
                kept = compact(counted)
                yield cases[kept], fitted[kept] - self.centre, spread[kept], at_risk[kept], failing[kept]
