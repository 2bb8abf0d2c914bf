"""Hashes that tell whether two fits saw the same data, and give none of it away."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from jmsim.data.batch import Batch, Measurements
from jmsim.numerics.arrays import Array

_COVARIATE = "covariate "
_CHANGES = "`changes of "  # No covariate's name has a backtick.


def fingerprint(batch: Batch) -> dict[str, str]:
    """A hash for each marker, event and covariate, since nested models read different columns."""
    digests = {"entry": _digest(np.zeros(batch.size) if batch.entry is None else batch.entry)}
    for name, marker in batch.markers.items():
        digests[f"marker {name}"] = _digest(*_rows(marker))
        digests |= {f"covariate {column} of {name}": _digest(x) for column, x in marker.rows()[3].items()}
        digests |= {f"missed visits of {name}": _digest(*_rows(marker.missed))} if marker.missed else {}
    for name, event in batch.events.items():
        digests[f"event {name}"] = _digest(event.stop, event.observed.astype(float), *_rows(event.recurrences))
    for name, values in batch.covariates.items():
        # In the order of the alphabet, so that the choice of a reference does not count.
        levels = batch.levels.get(name, ())
        ranked = np.argsort(np.argsort(levels))[values.astype(int)] if levels else values
        digests[f"{_COVARIATE}{name}"] = _digest(ranked, words=json.dumps(sorted(levels)))
        if name in batch.covariates.change_times:
            digests[f"{_COVARIATE}{_CHANGES}{name}"] = _digest(batch.covariates.change_times[name], words="[]")
    return digests


def has_delayed_entry(digests: Mapping[str, str], subjects: int) -> bool:
    return digests.get("entry") not in (None, _digest(np.zeros(subjects)))


def covariates_in(digests: Iterable[str]) -> set[str]:
    """The covariates that a fingerprint has a hash of."""
    return {key.removeprefix(_COVARIATE) for key in digests if key.startswith(_COVARIATE) and _CHANGES not in key}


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
