"""What is compared with what.

If the model holds, a subject's data together with one draw of their effects from the posterior are
distributed as if the true effects had been seen. Residuals at such draws are therefore neither shrunk
nor distorted by dropout, as those at posterior means are.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from jmsim.data.batch import Batch
from jmsim.diagnostics.bands import Check, Contrast, Kind, by_group, cuts, group_means, judge
from jmsim.diagnostics.effects import Given, at_posterior_draws, repeated
from jmsim.diagnostics.events import expected_counts, occurrences, risk
from jmsim.diagnostics.visits import Rows
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.likelihood.marginal.rules import tolerable_error
from jmsim.model.events.event import EventModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array, Index
from jmsim.prediction.shared_effects import SharedEffects

FEWEST_SUBJECTS = 30
EVENTS = 12  # in a group, at least
_VISITS = 30  # likewise
_GROUPS = 8  # at most
_DRAWS = 20_000  # of subjects' effects: enough for the seed to matter little
_ROWS = 1_000_000  # of measurements in all the copies


def check(
    fitted: SharedEffects, batch: Batch, level: float, seed: int, idle: Collection[str] = (), others: int = 0
) -> list[Check]:
    """The effects named in `idle` have no variance, so no shape. So many `others` share the chance of a flag."""
    rows = 1 + sum(data.counts().sum() for data in batch.markers.values())
    copies, rng = int(np.clip(min(_DRAWS / batch.size, _ROWS / rows), 2, 40)), np.random.default_rng([seed, 2])
    given = at_posterior_draws(fitted, batch, repeated(fitted, copies, seed))
    given = replace(given, theta=given.theta[:, :1])
    contrasts = [found for marker in given.model.markers for found in _of_marker(marker, given, rng)]
    contrasts += (c for c in _of_effects(given, _at_entry(fitted, batch, copies, seed)) if c.of not in idle)
    scores = [_scores(given, batch)]
    for event in given.model.events:
        contrasts += _of_event(event, given)
        if event.jumps:
            scores.append(_baseline_scores(event, given))
    return judge(contrasts, np.vstack(scores), level, rng, others)


def _of_marker(marker: MarkerModel, given: Given, rng: np.random.Generator) -> Iterator[Contrast]:
    subject, t, m, z = _deviates(marker, given, rng)
    batch, name = given.batch, marker.name
    subject, count = subject % batch.size, len(t) // batch.datasets
    if (groups := min(_GROUPS, count // _VISITS)) < 2:
        return

    def means(kind: Kind, x: Array, values: Array, expected: float) -> Contrast:
        group = np.searchsorted(cuts(x, groups), x)
        terms = by_group(group, subject, values - expected, batch.size) / np.bincount(group)[:, None]
        return Contrast(name, kind, group_means(group, x), np.full(len(terms), expected), terms)

    yield means("trend", t, z, 0.0)
    # Sizes, since squares are too skewed for a band; scaled so that they read as an SD.
    yield means("spread", m, np.abs(z) * np.sqrt(np.pi / 2), 1.0)
    x = _quantiles(count)
    terms = np.array([np.bincount(subject, (z <= q) - ndtr(q), batch.size) for q in x])
    yield Contrast(name, "errors", x, ndtr(x), terms / len(z))


def _deviates(marker: MarkerModel, given: Given, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Subjects, times, means on the link's scale and quantile residuals.

    Where a measurement's own value decides whether it is missed, the missed ones are drawn given that.
    """
    made, missed = Rows.of(marker, given), given.batch.markers[marker.name].missed
    found = made.subject, made.t, made.link, made.deviates(rng)
    selection = next((s for s in given.model.selections if s.marker.name == marker.name and s.measured), None)
    if not (selection and missed and missed.seen.any()):
        return found
    lost = Rows.of(marker, given, missed)
    values, slope = lost.given.values, lost.given.values[selection.name][-1] * lost.sigma
    probit = selection.probit(replace(lost.data, y=lost.link[None]), lost.given.batch)(values).evaluate()
    scale = np.hypot(1, slope)
    latent = -ndtri((1 - rng.random(len(lost.t))) * ndtr(probit.ravel() / scale).clip(1e-300))
    z = (slope * latent + rng.standard_normal(len(latent))) / scale
    return tuple(map(np.append, found, (lost.subject, lost.t, lost.link, z)))


def _quantiles(count: int) -> Array:
    """Of the standard normal, as far into its tails as `count` values can show."""
    return np.linspace(1, -1, 9) * ndtri(np.clip(20 / count, 0.002, 0.15))


def _at_entry(fitted: SharedEffects, batch: Batch, copies: int, seed: int) -> Array | None:
    """Effects drawn given only survival to entry, which selects them."""
    if batch.entry is None:
        return None
    early = batch.surviving_to_entry()
    survivors = replace(fitted, model=replace(fitted.model, survival_only=True))
    return (
        at_posterior_draws(survivors, early, repeated(fitted, copies, seed + 1)).b
        if survivors.model.contributing
        else None
    )


def _of_effects(given: Given, entering: Array | None) -> Iterator[Contrast]:
    x, sds = _quantiles(given.batch.size)[:, None], np.linalg.norm(given.model.covariance_factor(given.theta), axis=1)
    for j, (effect, sd) in enumerate(zip(given.model.effects, sds, strict=True)):
        expected = ndtr(x) if entering is None else (entering[j] <= x * sd).astype(float)
        terms = given.pooled((given.b[j] <= x * sd) - expected) / given.batch.size
        yield Contrast(effect.name, "effect", x[:, 0], expected.mean(axis=1), terms)


def _of_event(event: EventModel, given: Given) -> Iterator[Contrast]:
    """Ratios of observed to expected events, in groups that have equal numbers of them."""
    batch, (subject, time) = given.batch, occurrences(event, given.batch)
    if (groups := min(_GROUPS, len(time) // batch.datasets // EVENTS)) < 2:
        return

    def ratios(kind: Kind, x: Array, observed: Array, expected: Array) -> Contrast:
        observed, expected = given.pooled(observed), given.pooled(expected)
        terms = (observed - expected) / expected.sum(axis=1, keepdims=True)
        return Contrast(event.name, kind, x, np.ones(len(x)), terms)

    period, observed, expected = _by_period(event, given, groups)
    everyone, hazard, counts = np.arange(len(batch.end)), expected.sum(axis=0), observed.sum(axis=0)
    if not event.jumps:  # which would agree with the data by construction
        yield ratios("baseline", group_means(period, time), observed, expected)
    if len(edges := cuts((level := risk(event, given))[subject], groups)):
        group = np.searchsorted(edges, level)
        sums = (by_group(group, everyone, values, len(everyone)) for values in (counts, hazard))
        yield ratios("risk", group_means(group[subject], level[subject]), *sums)
    if not (event.recurrent or event.jumps):
        edges = np.concatenate([[0], cuts(hazard[subject], groups), [np.inf]])
        group, spent = np.searchsorted(edges[1:-1], hazard), np.minimum(hazard, edges[:, None])
        observed = by_group(group, everyone, counts, len(everyone))
        yield ratios("cox_snell", group_means(group[subject], hazard[subject]), observed, np.diff(spent, axis=0))


def _by_period(event: EventModel, given: Given, groups: int) -> tuple[Index, Array, Array]:
    """Each event's period, and the observed and expected numbers (period, subject)."""
    subject, time = occurrences(event, given.batch)
    period = np.searchsorted(edges := cuts(time, groups), time)
    observed = by_group(period, subject, np.ones(len(time)), len(given.batch.end))
    return period, observed, expected_counts(event, given, edges)


def _scores(given: Given, batch: Batch) -> Array:
    """(parameter, subject) those of the marginal likelihood."""
    model, only = given.model, np.arange(1)
    likelihood, tolerance = MarginalLikelihood.of(model, batch), tolerable_error(model, batch.size)
    quadratures, _ = likelihood.refined_over_effects(given.theta, likelihood.coarsest(), only, tolerance)
    slopes = np.nan_to_num(likelihood.scores(given.theta, quadratures, only)[1], posinf=0, neginf=0)
    # Turning L changes nothing, so scores along a turn are only the quadrature's error. Keep its stretches.
    stretch = np.einsum("jis,ki->jks", model.covariance_factor(slopes), model.covariance_factor(given.theta[:, 0]))
    covariances = (stretch[j, k] + stretch[k, j] for j, k in model.loadings if j >= k)
    return np.array([*slopes[: len(model.parameters)], *covariances]).reshape(-1, batch.size)


def _baseline_scores(event: EventModel, given: Given) -> Array:
    """Those of an unspecified baseline's level in a few periods stand for those of all its jumps."""
    _, observed, expected = _by_period(event, given, 4)
    stratum = event.stratum(given.batch)
    return np.vstack([given.pooled((observed - expected) * (stratum == s)) for s in np.unique(stratum)])
