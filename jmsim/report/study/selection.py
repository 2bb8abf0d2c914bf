"""Which results a report is about, and how they are measured."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from jmsim.errors import InputError, suggest
from jmsim.report.study.cells import Cells, as_number, brief_values, cell_names, full_name, shared_settings, value_in
from jmsim.report.study.measures import LABELS, SHOWN
from jmsim.report.study.published import split_settings
from jmsim.spec.sources.paths import split
from jmsim.study.measures.measures import GAIN
from jmsim.study.results.summaries import CellInfo


@dataclass(frozen=True)
class ResultSelection:
    """The options of a report, as they were typed. An empty filter keeps everything."""

    parameters: Sequence[str] = ()
    methods: Sequence[str] = ()
    cells: Sequence[str] = ()
    common: bool = False
    reference: str | None = None
    measures: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in self.measures:
            if name not in (*LABELS, "all"):
                raise InputError(f"--measures: there is no '{name}'; {suggest(name, [*LABELS, 'all'])}")
        if GAIN in self.measures and self.reference is None:
            raise InputError(f"--measures: {GAIN} needs a method to compare with; name it with --reference")

    @property
    def shown(self) -> list[str]:
        """The measures that tables print."""
        named = LABELS if "all" in self.measures else self.measures or SHOWN
        return list(dict.fromkeys([*named, *([GAIN] if self.reference else [])]))

    @property
    def every_row(self) -> bool:
        """Whether each correlation has rows of its own, however many there are."""
        return bool(self.parameters)

    @property
    def notes(self) -> tuple[str, ...]:
        common = "Only replicates on which every method in the report succeeded are used."
        gain = f"Precision gain is over {self.reference}, on the replicates that both methods used."
        return (common,) * self.common + (gain,) * bool(self.reference)

    def arguments(self) -> list[str]:
        return [
            *(f"--parameter={name}" for name in self.parameters),
            *(f"--method={name}" for name in self.methods),
            *(f"--cell={name}" for name in self.cells),
            *["--common"] * self.common,
            *([f"--reference={self.reference}"] if self.reference else []),
            *([f"--measures={','.join(self.measures)}"] if self.measures else []),
        ]


def named(option: str, texts: Sequence[str], names: Collection[str]) -> set[str]:
    """The names that an option picks. Each text is a name, its ending after a dot, a pattern, or a list."""
    picked = set() if texts else set(names)
    for text in texts:
        for item in [text] if text in names else map(str.strip, split(text, ",")):
            pattern = re.compile(r"(?s)(.*\.)?" + ".*".join(map(re.escape, re.split(r"\*+", item))))
            matches = [item] if item in names else list(filter(pattern.fullmatch, names))
            if not matches:
                raise InputError(f"--{option}: no results are of a {option} '{item}'; {suggest(item, names)}")
            picked.update(matches)
    return picked


def chosen_cells(texts: Sequence[str], studies: Sequence[Cells]) -> list[dict[str, CellInfo]]:
    """Each study's cells that have any of these ids, names or lists of settings."""
    names = [cell_names(cells, shared_settings(cells)) for cells in studies]
    kept: list[set[str]] = [set() if texts else set(cells) for cells in studies]
    for text in texts:
        matching = [_matching(text, cells, cell_labels) for cells, cell_labels in zip(studies, names, strict=True)]
        if not any(matching):
            known = dict.fromkeys(name for cell_labels in names for name in cell_labels.values())
            raise InputError(f"--cell: no cell has '{text}'; {suggest(text, known)}")
        kept = [old | new for old, new in zip(kept, matching, strict=True)]
    return [{c: info for c, info in cells.items() if c in ids} for cells, ids in zip(studies, kept, strict=True)]


def _matching(text: str, cells: Cells, names: Mapping[str, str]) -> set[str]:
    paths = {path for info in cells.values() for path in info.settings}
    parts = (setting.partition("=") for setting in split_settings(text))
    wanted = [(full_name(path.strip(), paths), value.strip()) for path, _, value in parts]
    words = {path: brief_values(cells, path) for path, _ in wanted}

    def has(info: CellInfo, path: str, value: str) -> bool:
        actual = value_in(info, path)
        equal = as_number(value) is not None and as_number(value) == as_number(actual)
        return path in info.settings and (value in (actual, words[path][actual]) or equal)

    return {
        cell
        for cell, info in cells.items()
        if text in (cell, names[cell]) or (wanted and all(has(info, *setting) for setting in wanted))
    }
