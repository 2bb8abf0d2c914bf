"""One fit, or several side by side, for a terminal."""

import json
from collections.abc import Iterator, Mapping, Sequence

from jmsim.inference.fit import Estimate, Fit, Ratio
from jmsim.report.fit import words as fit_words
from jmsim.report.fit.covariance import covariance_tables, in_matrices
from jmsim.report.fit.grid import grid
from jmsim.report.writers import text
from jmsim.report.writers.layout import Element, Entry, Items, Paragraph, Parenthetical, Row, RowGroup, Table
from jmsim.report.writers.numbers import number, places


def describe(fits: Sequence[Fit]) -> str:
    """The text of `jmsim fit`. What several fits have in common is said once."""
    sections: list[str] = []
    for fit in fits:
        sections += [section for section in (_reading(fit), _model(fit)) if section not in sections]
        sections.append(text.write(list(_method(fit))))
        if fit.ok:
            sections.append(estimates_table(_in_rows(fit), fit.level))
            sections += [
                *(text.write([table]) for table in covariance_tables(fit)),
                *ratio_tables(fit.ratios, fit.level),
            ]
            sections += [estimates_table(fit.estimands, fit.level, "Estimand")] if fit.estimands else []
        sections.append(text.write([Items([*fit_words.outcome(fit), *fit.unreached])]))
    if len(usable := [fit for fit in fits if fit.ok]) > 1:
        sections.append(text.write([_side_by_side(usable)]))
    return "\n".join(filter(None, sections))


def _in_rows(fit: Fit) -> dict[str, Estimate]:
    elsewhere = in_matrices(fit)
    return {name: estimate for name, estimate in fit.parameters.items() if name not in elsewhere}


def _reading(fit: Fit) -> str:
    read = Paragraph(f"Read {fit.reading.subjects:,} subjects from {fit.reading.source}.", urgent=True)
    return text.write([read, Items(list(fit_words.facts(fit.reading, fit.model)))])


def _model(fit: Fit) -> str:
    sentences = list(fit_words.model_in_words(fit))
    return text.write([Paragraph("The model:"), Items(sentences)]) if sentences else ""


def _method(fit: Fit) -> Iterator[Element]:
    options = [f"{name}: {json.dumps(value)}" for name, value in fit.options.items()]
    details = ", ".join([fit.use] * (fit.use != fit.method) + options)
    yield Paragraph(f"Method {fit.method}{f' ({details})' if details else ''}: {fit.summary.rstrip('.')}.")
    if fit.outdated:
        yield Paragraph(f"{fit.outdated} Fit it again.", urgent=True)
    if fit.caution:
        yield Paragraph(f"Caution: {fit.caution}")


def estimates_table(parameters: Mapping[str, Estimate], level: float, title: str = "Parameter") -> str:
    rows, tested = [], any(row.against is not None for row in parameters.values())
    for name, row in parameters.items():
        decimals = places([row.se or row.estimate])
        values = [number(value, decimals) for value in (row.estimate, row.se, row.lower, row.upper)]
        against = "" if row.against is None else f"{row.against:g}"
        rows.append([name, *values, *[against] * tested, p_value(row.p)])
    return grid([title, "Estimate", "SE", *_limits(level), *["Against"] * tested, "p"], rows)


def ratio_tables(ratios: Mapping[str, Ratio], level: float) -> Iterator[str]:
    for kind in dict.fromkeys(ratio.kind for ratio in ratios.values()):
        rows = []
        for name, ratio in ratios.items():
            if ratio.kind == kind:
                # A ratio for one day or one cell is so near 1 that three places would hide it.
                width = ratio.upper - ratio.lower if ratio.upper and ratio.lower else None
                decimals = max(places([ratio.estimate]), min(places([width]), 5))
                rows.append([name, *(number(x, decimals) for x in (ratio.estimate, ratio.lower, ratio.upper))])
        yield grid([f"{kind.title()} ratio for one unit", "Estimate", *_limits(level)], rows)


def _side_by_side(fits: Sequence[Fit]) -> Table:
    rows = []
    for name in dict.fromkeys(name for fit in fits for name in _in_rows(fit)):
        estimates = [fit.parameters.get(name) for fit in fits]
        decimals = places(parameter.se or parameter.estimate for parameter in estimates if parameter)
        rows.append(Row(name, [_entry(parameter, decimals) for parameter in estimates]))
    return Table("", [fit.method for fit in fits], [RowGroup("Estimate (SE)", rows)])


def _entry(parameter: Estimate | None, decimals: int) -> Entry:
    return (number(parameter.estimate, decimals), Parenthetical.of(number(parameter.se, decimals))) if parameter else ()


def _limits(level: float) -> list[str]:
    return [f"{100 * level:g}% {side}" for side in ("lower", "upper")]


def p_value(p: float | None) -> str:
    return "" if p is None else "<0.0001" if p < 1e-4 else f"{p:.4f}"
