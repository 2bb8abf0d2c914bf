"""Hashes that tell whether two fits saw the same data, and give none of it away."""

import hashlib
import json
from collections.abc import Iterator

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.numerics.arrays import Array


def fingerprint(batch: Batch) -> dict[str, str]:
    """One for each marker, event and covariate, since nested models read different columns."""
    found = {"entry": _digest(np.zeros(batch.size) if batch.entry is None else batch.entry)}
    for name, marker in batch.markers.items():
        found[f"marker {name}"] = _digest(*_rows(marker))
        found |= {f"covariate {column} of {name}": _digest(x) for column, x in marker.rows()[3].items()}
        found |= {f"missed visits of {name}": _digest(*_rows(marker.missed))} if marker.missed else {}
    for name, event in batch.events.items():
        found[f"event {name}"] = _digest(event.stop, event.observed.astype(float), *_rows(event.recurrences))
    for name, values in batch.covariates.items():
        # In the order of the alphabet, so that the choice of a reference does not count.
        levels = batch.levels.get(name, ())
        ranked = np.argsort(np.argsort(levels))[values.astype(int)] if levels else values
        found[f"covariate {name}"] = _digest(ranked, words=json.dumps(sorted(levels)))
        if name in batch.covariates.change_times:
            found[f"covariate `changes of {name}"] = _digest(batch.covariates.change_times[name], words="[]")
    return found


def _rows(measurements: Measurements | None) -> Iterator[Array]:
    for values in measurements.rows()[:3] if measurements else ():
        yield np.asarray(values, float)


def _digest(*arrays: Array, words: str = "") -> str:
    digest = hashlib.sha256(words.encode())
    for values in arrays:
        # Single precision, since another platform may round the last digit of log(x) otherwise.
        with np.errstate(over="ignore"):
            digest.update((np.asarray(values, "<f4") + np.float32(0)).tobytes())
    return digest.hexdigest()[:16]
