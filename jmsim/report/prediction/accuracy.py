"""The result of assessing a fit's predictions."""

from dataclasses import asdict, astuple, dataclass
from typing import Any

from jmsim.inference.output import as_json
from jmsim.prediction.accuracy import EventAccuracy
from jmsim.report.fit.grid import grid
from jmsim.report.writers import csv, text
from jmsim.report.writers.layout import Items, Paragraph
from jmsim.report.writers.numbers import number

LABELS = {
    "auc": "AUC",
    "brier": "Brier score",
    "scaled_brier": "Scaled Brier score",
    "calibration_ratio": "Observed / predicted",
    "calibration_slope": "Calibration slope",
}
METHOD = (
    "Subjects are weighted by their inverse Kaplan-Meier chance of being uncensored, so censoring must be "
    "unrelated to risk. SEs and intervals are from the bootstrap, with the predictions held fixed."
)


@dataclass(frozen=True)
class Accuracy:
    """`str` gives what `jmsim accuracy` prints."""

    method: str
    landmark: float
    horizon: float
    level: float
    folds: int | None
    same_data: bool  # as were fitted
    at_risk: int
    censored: int  # before the horizon
    events: dict[str, EventAccuracy]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_json(self) -> str:
        return as_json(self.to_dict())

    def to_csv(self) -> str:
        rows = [
            {"event": event, "measure": name} | asdict(measure)
            for event, scores in self.events.items()
            for name, measure in scores.measures.items()
        ]
        return csv.write(list(rows[0]), rows)

    def __str__(self) -> str:
        window = f"Predictions by {self.method} from time {self.landmark:g} to {self.horizon:g}, {self._manner}"
        counts = f"{self.at_risk:,} subjects at risk, of whom {self.censored:,} were censored before the horizon."
        tables = [table for event, scores in self.events.items() for table in self._tables(event, scores)]
        opening, closing = Paragraph(f"{window}: {counts}"), Items([METHOD, *self.notes])
        return "\n".join([text.write([opening]), *tables, text.write([closing])])

    @property
    def _manner(self) -> str:
        if self.folds:
            return f"cross-validated in {self.folds} folds"
        return "on the fitted data (which flatters them; see --folds)" if self.same_data else "on new data"

    def _tables(self, event: str, scores: EventAccuracy) -> list[str]:
        limits = [f"{side} {100 * self.level:g}%" for side in ("Lower", "Upper")]
        measures = [[LABELS[name], *(number(x, 3) for x in astuple(m))] for name, m in scores.measures.items()]
        groups = [
            [str(rank), f"{g.subjects:,}", f"{g.cases:,}", number(g.predicted, 3), number(g.observed, 3)]
            for rank, g in enumerate(scores.calibration, 1)
        ]
        return [
            grid([f"{event}: {scores.cases:,} cases", "Estimate", "SE", *limits], measures),
            grid(["Risk group", "Subjects", "Cases", "Predicted", "Observed"], groups),
        ]
