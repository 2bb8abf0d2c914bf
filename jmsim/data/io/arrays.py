"""Conversions between Arrow's arrays and NumPy's or Python's.

Arrow's `array` and `to_numpy` import pandas if it is installed, which takes longer than a small fit.
"""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.numerics.arrays import Mask


def to_numpy(values: pa.Array) -> Any:
    """Numbers as a NumPy array, with NaN for null."""
    if not values.null_count:
        return np.from_dlpack(values) if len(values) else np.zeros(0, np.intp)
    filled = np.full(len(values), np.nan)
    filled[to_mask(values.is_valid())] = to_numpy(values.drop_null())
    return filled


def to_mask(values: pa.Array) -> Mask:
    """Truth values as a NumPy array, with false for null."""
    return to_numpy(pc.and_kleene(values, values.is_valid()).cast(pa.uint8())).astype(bool)


def from_numpy(values: Any, missing: Mask | None = None) -> pa.Array:
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def from_texts(texts: Sequence[str]) -> pa.Array:
    sizes = np.fromiter((len(text.encode(errors="replace")) for text in texts), np.int64, len(texts))
    offsets, data = np.append(0, np.cumsum(sizes)), "".join(texts).encode(errors="replace")
    return pa.Array.from_buffers(pa.large_string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def from_objects(values: Sequence[Any]) -> pa.Array:
    """An array that is typed if all are numbers, all dates or all durations, and otherwise text. None is missing."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} and all(abs(value) < 2**53 for value in values if isinstance(value, int)):
        return from_numpy(np.array(values, float))
    if kinds in ({date}, {datetime}, {timedelta}):
        return pa.array(values)
    texts = (str(value).removesuffix(".0") if isinstance(value, float) else value for value in values)
    return from_texts(["" if text is None else str(text) for text in texts])


def matches(texts: pa.Array, pattern: str) -> Mask:
    """Where the whole text fits a regular expression."""
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def blanked(values: pa.Array, missing: pa.Array) -> pa.Array:
    return pc.if_else(missing, pa.nulls(1, values.type)[0], values)


def as_text(values: pa.Array) -> list[str]:
    """The values as text, empty for null. A float is as short as reads back exactly, but long ids keep their digits."""
    if pa.types.is_floating(values.type):
        numbers = to_numpy(values).astype(float)
        if np.all(np.isnan(numbers) | ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53))):
            values = values.cast(pa.int64())
    if pa.types.is_duration(values.type):
        return ["" if value is None else str(value) for value in values.to_pylist()]
    return [text or "" for text in values.cast(pa.large_string()).to_pylist()]
