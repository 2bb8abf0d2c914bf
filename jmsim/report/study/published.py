"""A paper's simulation results, and the file that translates the paper's names into a study's."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from jmsim.data.io.columns import DataColumn
from jmsim.data.io.files import read_columns
from jmsim.errors import InputError
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import Block, Text
from jmsim.spec.sources.paths import parse_settings, path_text, split
from jmsim.spec.sources.source import ScenarioSource
from jmsim.study.measures.agreement import PublishedMeasures
from jmsim.study.measures.measures import MEASURES, SHARES

NAMES = ("table", "design", "setting", "parameter", "method")
REQUIRED = ("parameter", "method", "replicates")
ERRORS = tuple(f"{measure}_mcse" for measure in MEASURES)
SYNONYMS = {"true": "truth", "scenario": "design"} | {
    name.replace("_", " "): name for name in (*MEASURES, *ERRORS) if "_" in name
}
MAX_ROWS = 100_000


class Translations(Block):
    settings: dict[str, Text] = Field(default_factory=dict)
    parameters: dict[str, Text] = Field(default_factory=dict)
    methods: dict[str, Text] = Field(default_factory=dict)


class DesignNames(Translations):
    study: Text | None = None


class Names(Translations):
    designs: dict[str, DesignNames] = Field(default_factory=dict)

    def within(self, design: str) -> DesignNames:
        specific = self.designs.get(design, DesignNames())
        merged = {kind: getattr(self, kind) | getattr(specific, kind) for kind in Translations.model_fields}
        return DesignNames(study=specific.study or design or None, **merged)


@dataclass(frozen=True)
class PublishedRow(PublishedMeasures):
    """One row of a paper's table."""

    line: int
    printed: dict[str, str]  # the paper's words for each of NAMES
    # The study's names for it:
    study: str | None
    settings: tuple[str, ...]  # each path=value, unless the paper's word for it has no translation
    parameter: str
    method: str

    def parsed_settings(self) -> dict[str, Any]:
        return {path_text(path): value for path, value in parse_settings(self.settings)}


def read_published(path: Path, names_file: Path | None = None, encoding: str | None = None) -> list[PublishedRow]:
    names = Names() if names_file is None else _read_names(names_file)
    optional = [name for name in (*NAMES, "truth", *SYNONYMS, *MEASURES, *ERRORS) if name not in REQUIRED]
    read = read_columns(path, dict.fromkeys(REQUIRED, ()), encoding, optional)
    columns = {SYNONYMS.get(name, name): column for name, column in read.items()}
    _check(columns, path)
    numbers = {name: columns[name].numbers() for name in ("truth", *MEASURES, *ERRORS) if name in columns}
    trimmed = _lost_zeros([columns[name] for name in numbers])
    rounding = {name: _rounding(columns[name], name in SHARES, trimmed) for name in numbers}
    rows = []
    for row, replicates in enumerate(columns["replicates"].numbers()):
        printed = {name: columns[name].text(row) if name in columns else "" for name in NAMES}
        translations = names.within(printed["design"])
        rows.append(
            PublishedRow(
                line=int(columns["method"].rows[row]),
                printed=printed,
                numbers={name: float(values[row]) for name, values in numbers.items() if not np.isnan(values[row])},
                rounding={name: float(halves[row]) for name, halves in rounding.items()},
                replicates=int(replicates),
                study=translations.study,
                settings=_settings(printed["setting"], translations.settings),
                parameter=translations.parameters.get(printed["parameter"], printed["parameter"]),
                method=translations.methods.get(printed["method"], printed["method"]),
            )
        )
    return rows


def _lost_zeros(columns: Sequence[DataColumn]) -> bool:
    """Whether so many decimals end in another digit, and none in zero, that a spreadsheet must have dropped them."""
    decimals = {text for column in columns for text in column.sorted_labels if _last_place(text) < 0}
    return len(decimals) >= 30 and not any(text.endswith("0") for text in decimals)


def _rounding(column: DataColumn, share: bool, trimmed: bool) -> Array:
    """(row,) half a unit in the last place typed.

    A whole number has usually lost its zeros, so it takes the coarsest decimals in its column, and a share two. If the
    table is `trimmed` of all its zeros, a figure has at least the usual decimals of those of its size in its column.
    """
    places = column.each(_last_place)
    if trimmed:
        sizes = np.ceil(np.log10(np.maximum(np.abs(column.numbers()), 0.5)))
        for alike in (sizes == size for size in np.unique(sizes[np.isfinite(sizes)])):
            places[alike] = np.minimum(places[alike], np.floor(np.median(places[alike])))
    decimals = places[places < 0]
    whole = decimals.max() if len(decimals) else 0.0
    return 0.5 * 10.0 ** np.where(places == 0, min(whole, -2) if share else whole, places)


def _last_place(text: str) -> float:
    """The power of ten of a number's last digit: -2 for 0.20."""
    try:
        return float(Decimal(text.replace(",", ".")).as_tuple().exponent)
    except (InvalidOperation, ValueError):
        return np.nan


def _read_names(path: Path) -> Names:
    source = ScenarioSource.open(path)
    with source.blame():
        return Names.read(source.data)


def _check(columns: dict[str, DataColumn], path: Path) -> None:
    if not set(columns) & set(MEASURES):
        raise InputError(f"{path} has nothing to compare; add any of the columns {', '.join(MEASURES)}")
    replicates = columns["replicates"].numbers()
    if len(replicates) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows, the limit for a table of published results")
    if (bad := ~((replicates >= 2) & (replicates % 1 == 0))).any():
        raise columns["replicates"].error(bad, "give the paper's number of replicates, 2 or more")
    for name in SHARES:
        if name in columns and (bad := columns[name].numbers() > 1).any():
            raise columns[name].error(bad, "give it as a proportion, such as 0.95")
    for name in (*MEASURES, *ERRORS):
        if (
            name in columns
            and name not in ("estimate", "bias", "bias_percent", "se_error_percent")
            and (bad := columns[name].numbers() < 0).any()
        ):
            raise columns[name].error(bad, "it cannot be negative")


def _settings(text: str, names: dict[str, str]) -> tuple[str, ...]:
    """Translate the whole text, or else each of its settings, or else each setting's path."""

    def translated(setting: str) -> str:
        path, equals, value = setting.partition("=")
        return names.get(setting) or names.get(path.strip(), path.strip()) + equals + value

    whole = names.get(text.strip())
    settings = split_settings(whole or ";".join(map(translated, split_settings(text))))
    return tuple(setting for setting in settings if setting != "base")


def split_settings(text: str) -> list[str]:
    return [item.strip() for part in split(text, ";") for item in split(part, ",") if item.strip()]
