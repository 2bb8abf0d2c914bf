"""The whole report of studies, or of another program's estimates, as one page."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jmsim.report.study import ademp
from jmsim.report.study.correlations import set_apart
from jmsim.report.study.gallery import Drawing, Gallery
from jmsim.report.study.measures import (
    LABELS,
    ON_COMMON,
    REJECTION_RATES,
    common_measures,
    common_records,
    with_both_rates,
)
from jmsim.report.study.performance import MARKS, correlation_parts, failure_parts, overview, performance_table
from jmsim.report.study.records import grouped
from jmsim.report.study.selection import ResultSelection
from jmsim.report.study.study import warnings
from jmsim.report.study.view import View
from jmsim.report.writers import figures, html
from jmsim.report.writers.html import Facts, Folded, Part, Picture, Preformatted
from jmsim.report.writers.layout import Heading, Paragraph
from jmsim.study.measures.measures import Record

NOTES = 4  # in plain sight
FURTHER = 6  # measures in one table


def render_page(
    views: Sequence[View], galleries: Sequence[Gallery], selection: ResultSelection, command: str = ""
) -> str:
    """The page as HTML. `command` repeats the report of another program's table; a stored study records its own."""
    parts: list[Part] = [*warnings([view.stored for view in views if view.stored])]
    several = len(views) > 1
    for view, gallery in zip(views, galleries, strict=True):
        parts += [Heading(view.name)] if several else []
        parts += _study(view, gallery, selection, 1 + several)
        parts.append(Heading("Reproducing it", 1 + several))
        if view.stored:
            parts += ademp.reproduction(view.stored, selection)
        else:
            parts += [Preformatted(command), Facts([ademp.reported_with()])]
    return html.write(parts, f"{len(views)} simulation studies" if several else views[0].name)


def _study(view: View, gallery: Gallery, selection: ResultSelection, level: int) -> Iterator[Part]:
    yield Heading("Design", level)
    notes = list(_notes(view, selection))
    yield from notes[:NOTES]
    if notes[NOTES:]:
        yield Folded(f"More notes ({len(notes) - NOTES:,})", notes[NOTES:])
    in_rows, correlations = set_apart(view.records, selection.every_row)
    yield from ademp.design(view, level + 1, correlations)
    if view.records:
        yield Heading("Failures", level)
        yield from failure_parts(view)
        yield Heading("Performance", level)
        yield from map(Paragraph, [*selection.notes, MARKS, REJECTION_RATES])
        if in_rows:
            yield from _tables(replace(view, records=in_rows), gallery, selection)
        yield from correlation_parts(view, correlations, selection.shown)
    if any(gallery.parameters.values()):
        yield Heading("Plots", level)
        if len(gallery.parameters) < len(view.parameters):
            yield Paragraph(f"These are of {', '.join(gallery.parameters)}; --parameter chooses others.")
        for position, (name, drawings) in enumerate(gallery.parameters.items()):
            pictures = list(map(_picture, drawings)) or [Paragraph("No fit gave an estimate.")]
            yield from [Folded(name, pictures, not position)] if len(gallery.parameters) > 1 else pictures
    if gallery.example:
        yield Heading("An example data set", level)
        yield Paragraph(gallery.example) if isinstance(gallery.example, str) else _picture(gallery.example)


def _notes(view: View, selection: ResultSelection) -> Iterator[Part]:
    pairs = [(note, cell) for cell, info in view.cells.items() for note in info.notes if note not in selection.notes]
    for note, occurrences in grouped(pairs, lambda pair: pair[0]).items():
        names = "; ".join(view.names[cell] for _, cell in occurrences[: ademp.LISTED]) + "; …" * (
            len(occurrences) > ademp.LISTED
        )
        where = (
            "" if len(occurrences) == len(view.cells) else f" This holds in {len(occurrences):,} of the cells: {names}."
        )
        yield Paragraph(note + where, urgent=True)


def _tables(view: View, gallery: Gallery, selection: ResultSelection) -> Iterator[Part]:
    """The performance tables: one if there is one cell, and otherwise one a parameter, of which the first is open."""

    def tables(records: Sequence[Record], more: bool) -> list[Part]:
        def title(record: Record) -> str:
            return record["parameter"] if len(view.cells) == 1 else view.names[record["cell"]]

        shown = with_both_rates(selection.shown, records)
        rest = with_both_rates([name for name in LABELS if name != "power_used"], records) if more else []
        known = [name for name in rest if name not in shown and any(r.get(name) is not None for r in records)]
        further = [
            performance_table(view, records, known[start : start + FURTHER], title)
            for start in range(0, len(known), FURTHER)
        ]
        parts: list[Part] = [performance_table(view, records, shown, title)]
        if compared := common_records(records):
            parts += [Paragraph(ON_COMMON), performance_table(view, compared, common_measures(selection.shown), title)]
        return [*parts, Folded("Further measures", further)] if further else parts

    if len(view.cells) == 1:
        yield from tables([record for records in view.parameters.values() for record in records], True)
        return
    yield from overview(view)
    for position, (name, records) in enumerate(view.parameters.items()):
        yield Folded(name, tables(records, name in gallery.parameters), not position)


def _picture(drawing: Drawing) -> Part:
    return Picture(figures.inline(drawing.figure), drawing.caption)
