"""The result of fitting one data set, as text and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from tabulate import tabulate

from jmsim.data.table_layout import Reading
from jmsim.methods.estimates import STATUSES, USABLE
from jmsim.report import text
from jmsim.report.layout import Items, Paragraph, one_line
from jmsim.report.numbers import number, places
from jmsim.spec.model import Model

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Parameter:
    """None stands for what there is not: all four in a failed fit, the last three on the boundary."""

    estimate: float | None
    se: float | None
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Fit:
    """`str(fit)` is what `jmsim fit` prints."""

    method: str  # the label in the model file
    use: str
    options: dict[str, Any]
    summary: str
    caution: str | None
    model: Model
    reading: Reading
    status: str
    loglik: float | None
    level: float
    parameters: dict[str, Parameter]
    diagnostics: dict[str, Any]

    @property
    def ok(self) -> bool:
        """Whether there are estimates, as there are on the boundary too."""
        return self.status in USABLE

    @property
    def message(self) -> str:
        """The status in words."""
        parameter = self.diagnostics.get("unidentified")
        return STATUSES[self.status] + (f" ({parameter})" if parameter and not self.ok else "")

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "message": self.message,
            "loglik": self.loglik,
            "level": self.level,
            "parameters": {name: asdict(parameter) for name, parameter in self.parameters.items()},
            "method": {"label": self.method, "use": self.use, "options": self.options},
            "caution": self.caution,
            "diagnostics": self.diagnostics,
            "model": self.model.model_dump(mode="json", exclude_none=True),
            "data": asdict(self.reading),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"

    def __str__(self) -> str:
        read = Paragraph(f"Read {self.reading.subjects:,} subjects from {self.reading.source}.", urgent=True)
        head = text.write([read, Items([*_facts(self.reading), *self.reading.notes]), *_method(self)])
        return "\n".join(
            [head, *([_table(self)] if self.ok else []), text.write([Items(list(_outcome(self)))])]
        )


def _facts(reading: Reading) -> Iterator[str]:
    def span(name: str) -> str:
        return "from {:.4g} to {:.4g}".format(*reading.times[name])

    for name, count in reading.measurements.items():
        coding = f"; 1 stands for {reading.codings[name]}" if name in reading.codings else ""
        yield f"{name}: {count:,} measurements, with t {span(name)}{coding}."
    for name, count in reading.events.items():
        counts = f"{count:,} events ({reading.codings[name]}) and {reading.subjects - count:,} censored"
        yield f"{name}: {counts}, with follow-up {span(name)}."
    for name, levels in reading.levels.items():
        yield f"{name}: a factor with reference {levels[0]}, against {', '.join(levels[1:])}."


def _method(fit: Fit) -> Iterator[Paragraph]:
    options = [f"{name}: {json.dumps(value)}" for name, value in fit.options.items()]
    details = ", ".join([fit.use] * (fit.use != fit.method) + options)
    yield Paragraph(f"Method {fit.method}{f' ({details})' if details else ''}: {fit.summary.rstrip('.')}.")
    if fit.caution:
        yield Paragraph(f"Caution: {fit.caution}")


def _table(fit: Fit) -> str:
    rows = []
    for name, parameter in fit.parameters.items():
        decimals = places([parameter.se or parameter.estimate])
        rows.append([one_line(name), *(number(value, decimals) for value in asdict(parameter).values())])
    level = f"{100 * fit.level:g}%"
    headers = ["Parameter", "Estimate", "SE", f"{level} lower", f"{level} upper"]
    return tabulate(rows, headers, disable_numparse=True, colalign=["left", *["right"] * 4]) + "\n"


def _outcome(fit: Fit) -> Iterator[str]:
    yield f"Status {fit.status}: {fit.message}."
    if fit.loglik is not None:
        yield f"Log-likelihood {fit.loglik:.3f}."
    if dropped := fit.diagnostics.get("dropped"):
        yield f"This method left out {dropped:,} subjects who have no measurement that it can use."
    told = ("unidentified", "dropped")
    known = {name: value for name, value in fit.diagnostics.items() if value and name not in told}
    if shown := [f"{name.replace('_', ' ')} {value}" for name, value in known.items()]:
        yield f"Computation: {', '.join(shown)}."
