"""R's data frames, alone or in a workspace or list. rdata parses the file; only the wanted columns are converted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from rdata.conversion import convert_char
from rdata.parser import RObject

from jmsim.data.io.arrays import from_numpy, from_texts
from jmsim.data.io.dates import SECONDS, UNITS, from_seconds
from jmsim.data.io.header import HeaderSearch
from jmsim.data.io.r_parser import parse
from jmsim.data.io.table import DataTable, LoadedColumns, factor


def open_r(path: Path, part: str | None, search: HeaderSearch, encoding: str | None) -> DataTable:
    frames = dict(_Object(parse(path), encoding or "utf-8").frames(""))
    frames = {name or path.stem: frame for name, frame in frames.items()}
    frame = frames[search.choose({name: frame.attribute("names") for name, frame in frames.items()}, part, path)]
    columns = [column for _, column in frame.members()]

    def load(positions: Sequence[int], limit: int) -> LoadedColumns:
        return [columns[position].column() for position in positions], None

    labels = {position: column.labels() for position, column in enumerate(columns)}
    units = {position: column.unit() for position, column in enumerate(columns)}
    return DataTable(str(path), frame.attribute("names"), load, labels=labels, units=units)


@dataclass(frozen=True)
class _Object:
    parsed: RObject
    encoding: str

    @property
    def type(self) -> str:
        return str(self.parsed.info.type.name)

    @cached_property
    def attributes(self) -> dict[str, "_Object"]:
        return dict(_Object(self.parsed.attributes, self.encoding).members()) if self.parsed.attributes else {}

    def attribute(self, name: str) -> Any:
        return self.attributes[name].values() if name in self.attributes else []

    def values(self) -> Any:
        """A vector's texts, or its numbers with NaN for NA."""
        if self.type == "STR":
            return [self._text(character) for character in self.parsed.value]
        return np.ma.filled(np.ma.asarray(self.parsed.value).astype(float), np.nan)

    def _text(self, character: RObject) -> str:
        return str(convert_char(character, default_encoding=self.encoding) or "")

    def members(self) -> Iterator[tuple[str, "_Object"]]:
        """The members of a list, or of a pairlist such as a workspace. Those with no name are numbered."""
        if self.type == "VEC":
            names = self.attribute("names") or [""] * len(self.parsed.value)
            for number, (name, member) in enumerate(zip(names, self.parsed.value, strict=True), 1):
                yield name or str(number), _Object(member, self.encoding)
        pair = self.parsed
        while pair.info.type.name == "LIST" and pair.tag:
            yield self._text((pair.tag.referenced_object or pair.tag).value), _Object(pair.value[0], self.encoding)
            pair = pair.value[1]

    def frames(self, name: str) -> Iterator[tuple[str, "_Object"]]:
        """The data frames in it and its plain lists; not those in fitted models, which keep a copy of their data."""
        if "data.frame" in (classes := self.attribute("class")):
            yield name, self
        elif not classes or "list" in classes:
            for inner, member in self.members():
                yield from member.frames(f"{name}${inner}" if name else inner)

    def labels(self) -> dict[Any, str]:
        """haven's value labels."""
        if not (labels := self.attributes.get("labels")) or "haven_labelled" not in self.attribute("class"):
            return {}
        return dict(zip(labels.values(), labels.attribute("names"), strict=True))

    def unit(self) -> str:
        """The unit of a difftime, unless it is days, or the seconds that R gives by itself."""
        units = self.attribute("units") if "difftime" in self.attribute("class") else []
        return next((unit for unit in units if unit not in ("days", "secs")), "")

    def column(self) -> pa.Array:
        classes, shape = self.attribute("class"), self.attribute("dim")
        # One column of a matrix, as scale() gives, is a vector. A Period has months, which are of no fixed length.
        if self.type not in ("STR", "REAL", "INT", "LGL") or np.prod(shape[1:]) > 1 or "Period" in classes:
            return pa.nulls(1, pa.list_(pa.null()))
        if "integer64" in classes:
            whole = np.asarray(self.parsed.value, np.float64).view(np.int64)
            return from_numpy(whole, whole == np.iinfo(np.int64).min)
        values, unknown = self.values(), self.attribute("na_values")
        if self.type == "STR":
            return from_texts(["" if text in unknown else text for text in values])
        low, high = self.attribute("na_range") if "na_range" in self.attributes else (np.nan, np.nan)
        missing = np.isnan(values) | np.isin(values, unknown) | ((low <= values) & (values <= high))
        if "factor" in classes:
            positions = np.where(missing, 0, values - 1).astype(np.int32)
            return factor(from_numpy(positions, missing), from_texts(self.attribute("levels")))
        values = np.where(missing, np.nan, values)
        if {"Date", "POSIXct"}.intersection(classes):
            return from_seconds(values * (SECONDS if "Date" in classes else 1), "1970-01-01")
        if {"difftime", "Duration", "Interval"}.intersection(classes):
            return from_seconds(values * UNITS[(self.attribute("units") or ["secs"])[0]], None)
        return from_numpy(values, missing).cast(pa.bool_() if self.type == "LGL" else pa.float64())
