"""The checks with bands, for independent subjects.

If the model holds, a subject's data together with one draw of their effects from the posterior are
distributed as if the true effects had been seen. Residuals at such draws are therefore neither shrunk
nor distorted by dropout, as those at posterior means are.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from jmsim.data.batch import Batch
from jmsim.diagnostics.bands import Check, CheckKind, ResidualSums, by_group, cuts, group_means, judge
from jmsim.diagnostics.effects import CompleteData, at_posterior_draws, repeated
from jmsim.diagnostics.events import expected_counts, occurrences, risk
from jmsim.diagnostics.visits import MarkerRows
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.likelihood.marginal.rules import tolerable_error
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array, Index
from jmsim.prediction.shared_effects import SharedEffects

FEWEST_UNITS = 30  # subjects, or clusters
BASELINE_PERIODS = 4
EVENTS = 12  # in a group, at least
_VISITS = 30  # likewise
_GROUPS = 8  # at most
_DRAWS = 20_000  # of subjects' effects: enough for the seed to matter little
_ROWS = 1_000_000  # of measurements in all the copies


def check(
    fitted: SharedEffects, batch: Batch, level: float, seed: int, degenerate: Collection[str] = (), others: int = 0
) -> list[Check]:
    """The `degenerate` effects have no variance, so no shape to check. So many `others` share the chance of a flag."""
    copies, rng = number_of_copies(batch), np.random.default_rng([seed, 2])
    complete = at_posterior_draws(fitted, batch, repeated(fitted, copies, seed))
    complete = replace(complete, theta=complete.theta[:, :1])
    sums: list[ResidualSums] = []
    for marker in complete.model.markers:
        subject, t, mean, z = _deviates(marker, complete, rng)
        sums += Deviates(marker.name, batch.size, copies, subject % batch.size, z).sums({"trend": t}, mean)
    sums += (s for s in _effect_sums(complete, _at_entry(fitted, batch, copies, seed)) if s.of not in degenerate)
    scores = [_scores(complete, batch)]
    for event in complete.model.events:
        sums += event_sums(event, complete)
        if event.jumps:
            scores.append(_baseline_scores(event, complete))
    return judge(sums, np.vstack(scores), level, rng, others)


def number_of_copies(batch: Batch) -> int:
    """How many draws from each subject's posterior are averaged."""
    rows = 1 + sum(data.counts().sum() for data in batch.markers.values())
    return int(np.clip(min(_DRAWS / batch.size, _ROWS / rows), 2, 40))


def number_of_groups(events: int) -> int:
    """Of an event's check. There is no check with fewer than two."""
    return min(_GROUPS, events // EVENTS)


@dataclass(frozen=True)
class Deviates:
    """A marker's residuals in all the copies of a data set. Under the model they are standard normal."""

    marker: str
    subjects: int
    copies: int
    subject: Index  # (row,)
    z: Array

    def sums(self, trends: Mapping[CheckKind, Array], mean: Array) -> Iterator[ResidualSums]:
        """Their means against each of the `trends`, their size against the fitted mean, and their distribution."""
        if self._groups < 2:
            return
        for kind, x in trends.items():
            yield self._means(kind, x, self.z, 0.0)
        # Absolute values, since squares are too skewed for a band; scaled so that they read as an SD.
        yield self._means("spread", mean, np.abs(self.z) * np.sqrt(np.pi / 2), 1.0)
        x = _quantiles(len(self.z) // self.copies)
        terms = np.array([np.bincount(self.subject, (self.z <= q) - ndtr(q), self.subjects) for q in x])
        yield ResidualSums(self.marker, "errors", x, ndtr(x), terms / len(self.z))

    @property
    def _groups(self) -> int:
        return min(_GROUPS, len(self.z) // self.copies // _VISITS)

    def _means(self, kind: CheckKind, x: Array, values: Array, expected: float) -> ResidualSums:
        group = np.searchsorted(cuts(x, self._groups), x)
        terms = by_group(group, self.subject, values - expected, self.subjects) / np.bincount(group)[:, None]
        return ResidualSums(self.marker, kind, group_means(group, x), np.full(len(terms), expected), terms)


def _deviates(marker: MarkerModel, complete: CompleteData, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Subjects, times, means on the link's scale and quantile residuals (Dunn and Smyth 1996).

    Where a measurement's own value decides whether it is missed, the missed ones are drawn given that.
    """
    measured, missed = MarkerRows.of(marker, complete), complete.batch.markers[marker.name].missed
    columns = measured.subject, measured.t, measured.link, measured.deviates(rng)
    selection = next((s for s in complete.model.selections if s.marker.name == marker.name and s.measured), None)
    if not (selection and missed and missed.seen.any()):
        return columns
    lost = MarkerRows.of(marker, complete, missed)
    values, loading = lost.complete.values, lost.complete.values[selection.name][-1] * lost.sigma
    probit = selection.probit(replace(lost.data, y=lost.link[None]), lost.complete.batch)(values).evaluate()
    scale = np.hypot(1, loading)
    latent = -ndtri((1 - rng.random(len(lost.t))) * ndtr(probit.ravel() / scale).clip(1e-300))
    z = (loading * latent + rng.standard_normal(len(latent))) / scale
    return tuple(map(np.append, columns, (lost.subject, lost.t, lost.link, z)))


def _quantiles(count: int) -> Array:
    """Quantiles of the standard normal, as far into its tails as `count` values can show."""
    return np.linspace(1, -1, 9) * ndtri(np.clip(20 / count, 0.002, 0.15))


def _at_entry(fitted: SharedEffects, batch: Batch, copies: int, seed: int) -> Array | None:
    """Effects drawn given only survival to entry, which selects them."""
    if batch.entry is None:
        return None
    survivors = replace(fitted, model=replace(fitted.model, survival_only=True))
    if not survivors.model.contributing:
        return None
    return at_posterior_draws(survivors, batch.surviving_to_entry(), repeated(fitted, copies, seed + 1)).b


def _effect_sums(complete: CompleteData, entering: Array | None) -> Iterator[ResidualSums]:
    """The share of each effect's draws below some quantiles, against the normal's or that of the effects `entering`."""
    x = _quantiles(complete.batch.size)[:, None]
    sds = np.linalg.norm(complete.model.covariance_factor(complete.theta), axis=1)
    for j, (effect, sd) in enumerate(zip(complete.model.effects, sds, strict=True)):
        expected = ndtr(x) if entering is None else (entering[j] <= x * sd).astype(float)
        terms = complete.mean_over_copies((complete.b[j] <= x * sd) - expected) / complete.batch.size
        yield ResidualSums(effect.name, "effect", x[:, 0], expected.mean(axis=1), terms)


def event_sums(event: EventModel, complete: CompleteData) -> Iterator[ResidualSums]:
    """Ratios of observed to expected events, in groups that have equal numbers of them."""
    batch, (subject, time) = complete.batch, occurrences(event, complete.batch)
    if (groups := number_of_groups(len(time) // batch.datasets)) < 2:
        return

    def ratios(kind: CheckKind, x: Array, observed: Array, expected: Array) -> ResidualSums:
        return observed_over_expected(event.name, kind, x, *map(complete.mean_over_copies, (observed, expected)))

    period, observed, expected = _by_period(event, complete, groups)
    everyone, hazard, counts = np.arange(len(batch.end)), expected.sum(axis=0), observed.sum(axis=0)
    if not event.jumps:  # which would agree with the data by construction
        yield ratios("baseline", group_means(period, time), observed, expected)
    if len(edges := cuts((level := risk(event, complete))[subject], groups)):
        group = np.searchsorted(edges, level)
        sums = (by_group(group, everyone, values, len(everyone)) for values in (counts, hazard))
        yield ratios("risk", group_means(group[subject], level[subject]), *sums)
    if not (event.recurrent or event.jumps):
        edges = np.concatenate([[0], cuts(hazard[subject], groups), [np.inf]])
        group, spent = np.searchsorted(edges[1:-1], hazard), np.minimum(hazard, edges[:, None])
        observed = by_group(group, everyone, counts, len(everyone))
        yield ratios("cox_snell", group_means(group[subject], hazard[subject]), observed, np.diff(spent, axis=0))


def observed_over_expected(event: str, kind: CheckKind, x: Array, observed: Array, expected: Array) -> ResidualSums:
    """From numbers of events (group, unit)."""
    return ResidualSums(event, kind, x, np.ones(len(x)), (observed - expected) / expected.sum(axis=1, keepdims=True))


def _by_period(event: EventModel, complete: CompleteData, groups: int) -> tuple[Index, Array, Array]:
    """Each event's period, and the observed and expected numbers (period, subject)."""
    subject, time = occurrences(event, complete.batch)
    period = np.searchsorted(edges := cuts(time, groups), time)
    observed = by_group(period, subject, np.ones(len(time)), len(complete.batch.end))
    return period, observed, expected_counts(event, complete, edges)


def _scores(complete: CompleteData, batch: Batch) -> Array:
    """(parameter, subject) the scores of the marginal likelihood."""
    model, only = complete.model, np.arange(1)
    likelihood, tolerance = MarginalLikelihood.of(model, batch), tolerable_error(model, batch.size)
    quadratures, _ = likelihood.refined_over_effects(complete.theta, likelihood.coarsest(), only, tolerance)
    scores = np.nan_to_num(likelihood.scores(complete.theta, quadratures, only)[1], posinf=0, neginf=0)
    return without_rotations(model, complete.theta[:, 0], scores)


def without_rotations(model: JointModel, theta: Array, scores: Array) -> Array:
    """Scores (parameter, unit) with those in L replaced by G L' + L G', where G is the gradient in L.

    Rotating L changes nothing, so a score along a rotation is only quadrature error, and must not be regressed on.
    """
    products = np.einsum("jis,ki->jks", model.covariance_factor(scores), model.covariance_factor(theta))
    symmetric = (products[j, k] + products[k, j] for j, k in model.loadings if j >= k)
    return np.array([*scores[: model.size - len(model.loadings)], *symmetric]).reshape(-1, scores.shape[1])


def _baseline_scores(event: EventModel, complete: CompleteData) -> Array:
    """Scores for an unspecified baseline's level in a few periods, which stand for those of all its jumps."""
    _, observed, expected = _by_period(event, complete, BASELINE_PERIODS)
    stratum = event.stratum(complete.batch)
    return np.vstack([complete.mean_over_copies((observed - expected) * (stratum == s)) for s in np.unique(stratum)])
