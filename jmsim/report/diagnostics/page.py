"""A diagnosis as one page."""

from collections.abc import Iterator

from jmsim.diagnostics.bands import Check
from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.proportional import ScoreTest
from jmsim.inference.fit import Fit
from jmsim.report.diagnostics import plots
from jmsim.report.diagnostics.words import CHANGING, WORDS, notes, p_text, term_of, title, verdict
from jmsim.report.writers import html
from jmsim.report.writers.figures import inline, style
from jmsim.report.writers.html import Facts, Part, Picture
from jmsim.report.writers.layout import Heading, Items, Marked, Paragraph, Row, RowGroup, Table

_CURVES = 12  # drawn; the table has all

_READING = (
    "In a check's plot the points of a correct model stay inside the grey band, and one that leaves it is "
    "drawn as a red diamond. Each p is of one check alone; the bands allow for their number. One fault can "
    "raise several flags, so mend the markers' means first. With many subjects a flagged departure may be "
    "too small to matter: read its size from the axis."
)
_DEVIATES = (
    "Quantile residuals at effects drawn from each subject's posterior, which are standard normal whatever "
    "the family and the dropout. "
)
_LAST = "The last plot is a normal quantile plot less its diagonal."
_MARKER_RESIDUALS = (
    "Marginal residuals are from the population's mean, and subject residuals from each subject's own, at the "
    "posterior means of their effects."
)
_EFFECTS = "Effects drawn from each subject's posterior, in fitted SDs: a normal quantile plot less its diagonal."
_MEANS = "Posterior means against the fitted distribution (dashed). They are shrunk, so a flatter line is no fault."
_EVENT = "Observed over expected events, in groups with equal numbers of events."
_SCORE_TEST = (
    "Grambsch and Therneau's score test of whether a term's coefficients change with time, on the scale of the "
    "Kaplan-Meier estimate. The global test is of all the terms together."
)
_EVENT_RESIDUALS = "At the posterior means of the effects. Shrinkage tilts the line upwards if the event has a frailty."
_RISK = "Risk is the sum of the event's terms at the median event time. The line joins the means of groups."


@style()
def page(fit: Fit, findings: Findings, seed: int) -> str:
    parts = [*_summary(fit, findings, seed), *_markers(findings), *_effects(findings), *_events(fit, findings)]
    return html.write([*parts, *_proportionality(findings), *_survival(findings)], "Diagnostics")


def _summary(fit: Fit, findings: Findings, seed: int) -> Iterator[Part]:
    checks = findings.checks
    counts = [f"{fit.reading.subjects:,} subjects"]
    counts += [f"{count:,} measurements of {name}" for name, count in fit.reading.measurements.items()]
    counts += [f"{count:,} events of {name}" for name, count in fit.reading.events.items()]
    yield Heading("Summary")
    yield Paragraph(verdict(findings), urgent=bool(findings.flagged))
    if findings.flagged:
        changing = (tested.event for tested in findings.proportionality if tested.flagged)
        flags = [f"{title(c)}. Perhaps {WORDS[c.kind][1]}." for c in checks if c.flagged]
        yield Items(flags + [f"{event}: proportional hazards. Perhaps {CHANGING}." for event in changing])
    data = f"{fit.reading.source}: {', '.join(counts)}"
    yield Facts([("Method", f"{fit.method}, {fit.summary}"), ("Data", data), ("Seed", str(seed))])
    if checks:
        yield Table("", ("largest deviate", "p", ""), [RowGroup("", list(map(_row, checks)))])
        yield Paragraph(_READING)
    yield from map(Paragraph, notes(findings, fit.method))


def _row(check: Check) -> Row:
    return Row(title(check), [(f"{check.statistic:.2f}",), *_outcome(check)])


def _outcome(check: Check | ScoreTest) -> list[tuple[str, ...]]:
    return [(p_text(check).removeprefix("= "),), (Marked("flagged"),) if check.flagged else ()]


def _proportionality(findings: Findings) -> Iterator[Part]:
    level = findings.level
    for tested in findings.proportionality:
        rows = [Row(term_of(t), [(f"{t.statistic:.3f}",), (str(t.df),), *_outcome(t)]) for t in tested.tests]
        yield Heading(f"Proportional hazards of {tested.event}")
        yield Paragraph(_SCORE_TEST)
        yield Table("", ("chi-square", "df", "p", ""), [RowGroup("", rows)])
        if tested.coefficients:
            caption = (
                "Each coefficient by period, from the scaled Schoenfeld residuals. A constant one should stay "
                f"near the line; the band is pointwise, at {100 * level:g}%."
            )
            yield Picture(
                inline(plots.coefficients(tested.coefficients[:_CURVES], level)),
                caption + _first(len(tested.coefficients)),
            )


def _checks(findings: Findings, names: list[str], caption: str) -> Iterator[Part]:
    if checks := [check for check in findings.checks if check.of in names]:
        yield Picture(inline(plots.checks(checks)), caption)


def _markers(findings: Findings) -> Iterator[Part]:
    for name, residuals in findings.markers.items():
        caption = f"{findings.marker_definition or _MARKER_RESIDUALS} Lines join the means of groups."
        if count := residuals.imputation.max():
            caption += (
                " Dropout that depends on the marker bends the line of the observed even under a correct "
                f"model. Completed with {count} imputations of the visits after dropout, it should stay "
                f"near zero; its band is pointwise, at {100 * findings.level:g}%."
            )
        yield Heading(f"Marker {name}")
        yield from _checks(findings, [name], f"{_DEVIATES * (not findings.marker_definition)}{_LAST}")
        yield Picture(inline(plots.marker(residuals, findings.level)), caption + _thinned(len(residuals.t)))


def _effects(findings: Findings) -> Iterator[Part]:
    if effects := findings.effects:
        yield Heading("Random effects")
        yield from _checks(findings, list(effects), _EFFECTS)
        yield Picture(inline(plots.effects(effects)), _MEANS)


def _events(fit: Fit, findings: Findings) -> Iterator[Part]:
    for name, residuals in findings.events.items():
        recurrent = fit.model.events[name].recurrent
        caption = f"{findings.event_definition or _EVENT_RESIDUALS} {_RISK}"
        caption += " Cox-Snell residuals should follow the diagonal, roughly." * (not recurrent)
        yield Heading(f"Event {name}")
        yield from _checks(findings, [name], _EVENT)
        yield Picture(inline(plots.event(residuals, recurrent)), caption + _thinned(len(residuals.time)))


def _survival(findings: Findings) -> Iterator[Part]:
    if curves := findings.survival:
        estimate = "Aalen-Johansen" if curves[0].incidence else "Kaplan-Meier"
        caption = (
            f"{estimate}, with its pointwise {100 * findings.level:g}% interval, and the model's "
            "curve for the same subjects at risk, averaged over the random effects."
        )
        caption += _first(len(curves))
        yield Heading("Cumulative incidence" if curves[0].incidence else "Marginal survival")
        yield Picture(inline(plots.survival(curves[:_CURVES], estimate)), caption)


def _first(count: int) -> str:
    return f" The first {_CURVES} of {count} are drawn." * (count > _CURVES)


def _thinned(count: int) -> str:
    return " Dots are a sample that keeps the extremes; lines use everything." * (count > plots.DOTS)
