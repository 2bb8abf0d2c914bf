"""A table's subjects, visits and censoring, as a scenario's `design` block."""

from dataclasses import replace
from typing import Any

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.generate.resampling import reverse_kaplan_meier, untruncated
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.streams import Streams

MAX_POOL = 5_000  # subjects
MAX_CENSORING = 500  # times


def rounded(values: Any) -> Any:
    """Nested lists of numbers, to the 15 significant digits that leave out only round-off."""
    if np.ndim(values):
        return [rounded(value) for value in np.asarray(values).tolist()]
    value = float(f"{values:.15g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def pilot_design(batch: Batch, subjects: int) -> dict[str, Any]:
    """The design, with a random pool of at most this many subjects. Only the pool holds subject-level values."""
    entry = np.zeros(batch.size) if batch.entry is None else batch.entry
    design: dict[str, Any] = {"N": batch.size} | ({} if batch.truncated else {"truncation": False})
    markers = {name: _planned_visits(marker, entry) for name, marker in batch.markers.items()}
    censoring = {}
    if batch.events:
        # Visits that an event or censoring cut short would otherwise be cut twice.
        follow_up = np.max([event.stop for event in batch.events.values()], axis=0) - entry
        streams = Streams(1, [(1,)], [batch.size])
        markers = dict(untruncated(replace(batch, markers=markers), follow_up, streams).markers)
        design["censoring"] = {"type": "empirical"}
        censoring["censoring"] = _censoring(follow_up, ~np.any([e.observed for e in batch.events.values()], axis=0))
    chosen = np.sort(np.random.default_rng(1).permutation(batch.size)[:subjects])
    pool = _pool(replace(batch, markers=markers).subset(chosen, 1, len(chosen)), entry[chosen]) | censoring
    return design | {"pool": pool}


def _planned_visits(marker: Measurements, entry: Array) -> Measurements:
    """The visits made and, where the model explains them, missed, in time since entry."""
    parts = [part.rows() for part in (marker, marker.missed) if part]
    owner, t, y = (np.concatenate([part[i] for part in parts]) for i in range(3))
    columns = {name: np.concatenate([part[3][name] for part in parts]) for name in marker.columns}
    return Measurements.from_rows(len(entry), owner, t - entry[owner], y, columns)


def _censoring(follow_up: Array, censored: Any) -> dict[str, Any]:
    """The reverse Kaplan-Meier estimate of the distribution of censoring times, counted from entry."""
    times, distribution = reverse_kaplan_meier(follow_up, censored)
    chances = np.diff(distribution, prepend=0)
    if len(times) > MAX_CENSORING:  # Equally likely quantiles, of which the last keeps the longest follow-up.
        middles = (np.arange(MAX_CENSORING - 1) + 0.5) / MAX_CENSORING
        times = np.append(times[np.searchsorted(distribution, middles)], times[-1])
        chances = np.ones(MAX_CENSORING)
    times, position = np.unique(rounded(times), return_inverse=True)
    chances = np.bincount(position, chances) / chances.sum()
    # In billionths, so that they sum to one as they are written.
    parts = np.diff(np.round(1e9 * np.cumsum(chances)), prepend=0)
    return {"type": "empirical", "times": rounded(times[parts > 0]), "chances": (parts[parts > 0] / 1e9).tolist()}


def _pool(batch: Batch, entry: Array) -> dict[str, Any]:
    names = list(batch.covariates)
    pool: dict[str, Any] = {
        "levels": {name: list(levels) for name, levels in batch.levels.items() if name in names},
        "covariates": {name: _covariate(batch, name) for name in names},
        "entry": rounded(entry) if entry.any() else None,
        "visits": {},
        "columns": {},
    }
    for name, marker in batch.markers.items():
        owner, t, _, columns = marker.rows()
        pool["visits"][name] = _by_subject(t + entry[owner], owner, batch.size)
        if columns:
            pool["columns"][name] = {key: _by_subject(x, owner, batch.size) for key, x in columns.items()}
    return {key: value for key, value in pool.items() if value}


def _by_subject(values: Array, owner: Index, size: int) -> list[list[float]]:
    return [rounded(part) for part in np.split(values, np.searchsorted(owner, np.arange(1, size)))]


def _covariate(batch: Batch, name: str) -> list[Any]:
    def written(value: float) -> Any:
        return batch.levels[name][int(value)] if name in batch.levels else rounded(value)

    values = batch.covariates[name]
    if name not in batch.covariates.change_times:
        return list(map(written, values))
    entries = []
    for times, steps in zip(batch.covariates.change_times[name].T, values.T, strict=True):
        later = {rounded(t): written(x) for t, x in zip(times, steps, strict=True) if np.isfinite(t)}
        start = min(0, min(later, default=1) - 1)
        entries.append([[start, written(steps[0])], *map(list, later.items())] if later else written(steps[0]))
    return entries
