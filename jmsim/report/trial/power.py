"""The result of a search for power, in words, JSON, CSV and a figure."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from jmsim.inference.output import as_json
from jmsim.report.fit.grid import grid
from jmsim.report.writers import csv, text
from jmsim.report.writers.layout import Items, Paragraph, one_line
from jmsim.study.power.finding import Finding, Point
from jmsim.study.power.search import LEVEL

FORMAT_VERSION = 1


@dataclass(frozen=True)
class PowerAnalysis:
    """Each method's finding in a search for power. Its `str` is what `jmsim power` prints."""

    parameter: str
    against: float
    alpha: float
    target: float
    over: str
    methods: dict[str, Finding]

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self)

    def to_json(self) -> str:
        return as_json(self.to_dict())

    def to_csv(self) -> str:
        """The curves."""
        rows = [
            {"method": label, "setting": self.over, **asdict(point), "unfit": finding.unfit, "against": self.against}
            for label, finding in self.methods.items()
            for point in finding.curve
        ]
        return csv.write(list(rows[0]), rows)

    def __str__(self) -> str:
        test = f"{self.parameter} = {self.against:g}, two-sided at {100 * self.alpha:.4g}%"
        sections = [text.write([Paragraph(f"Power of {100 * self.target:.4g}% to reject {test}.")])]
        for label, finding in self.methods.items():
            name = f"{label} (UNFIT FOR INFERENCE)" if finding.unfit else label
            facts = Items([*self._facts(finding), *finding.notes])
            sections += [text.write([Paragraph(f"{name}: {self._headline(finding)}"), facts])]
            headers = [one_line(self.over), "Power", "MCSE", "Replicates", "Failed", "Events"]
            sections.append(grid(headers, [_row(point) for point in finding.curve]))
        return "\n".join(sections)

    def _headline(self, finding: Finding) -> str:
        where = f"{self.over} = {_value(finding.value)}"
        if finding.verdict == "found":
            lower, upper = ("beyond the range" if x is None else _value(x) for x in (finding.lower, finding.upper))
            return f"{where} ({LEVEL:.0%} Monte Carlo interval: {lower} to {upper})."
        outcome = "no value in the range reaches" if finding.verdict == "never" else "the whole range passes"
        return f"{outcome} the target; {finding.remedy}. The nearest is {where}."

    def _facts(self, finding: Finding) -> Iterator[str]:
        yield f"Power there: {_percent(finding.power, finding.mcse)}."
        if null := finding.type_1:
            failed = f", of which {null.failed:,} failed" if null.failed else ""
            yield (
                f"Type I error there: {_percent(null.power, null.mcse)} in {null.replicates:,} replicates"
                f"{failed}, with {', '.join(finding.null)}."
            )
            if null.failed and null.power_used is not None and null.power_used_mcse is not None:
                yield f"Type I error among the usable fits: {_percent(null.power_used, null.power_used_mcse)}."

    def figure(self, format: str) -> bytes:
        from jmsim.report.writers import figures

        with figures.style():
            figure = figures.new(4.5)
            axes, handles = figure.subplots(), []
            axes.axhline(self.target, color=figures.GREY, linewidth=0.8)
            for number, finding in enumerate(self.methods.values()):
                x, y, errors = zip(*((p.value, p.power, 1.96 * p.mcse) for p in finding.curve), strict=True)
                handles.append(axes.errorbar(x, y, errors, elinewidth=0.6, **figures.look(number))[0])
            axes.set(xlabel=one_line(self.over), ylabel="Power", ylim=(0, 1.02))
            labels = [one_line(label) + " (unfit)" * finding.unfit for label, finding in self.methods.items()]
            figures.legend(figure, handles, labels)
            return figures.encode(figure, format)


def _row(point: Point) -> list[str]:
    shares = (f"{100 * share:.1f}" for share in (point.power, point.mcse))
    return [_value(point.value), *shares, f"{point.replicates:,}", f"{point.failed:,}", f"{point.events:,.0f}"]


def _value(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.10g}"


def _percent(share: float, mcse: float) -> str:
    return f"{100 * share:.1f}% (Monte Carlo SE {100 * mcse:.2g})"
