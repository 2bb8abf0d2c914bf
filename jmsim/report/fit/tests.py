"""The results of likelihood-ratio tests and of contrasts."""

from dataclasses import asdict, dataclass
from typing import Any

from jmsim.inference.fit import Estimate, Ratio
from jmsim.report.fit.text import estimates_table, grid, p_value, ratio_tables
from jmsim.report.writers import text
from jmsim.report.writers.layout import Items


@dataclass(frozen=True)
class Candidate:
    name: str
    parameters: int
    loglik: float
    aic: float
    bic: float


@dataclass(frozen=True)
class LikelihoodRatio:
    smaller: Candidate
    larger: Candidate
    statistic: float
    df: int
    p: float
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [
            [fit.name, str(fit.parameters), f"{fit.loglik:.3f}", f"{fit.aic:.2f}", f"{fit.bic:.2f}"]
            for fit in (self.smaller, self.larger)
        ]
        table = grid(["Fit", "Parameters", "Log-likelihood", "AIC", "BIC"], rows)
        test = _chi_square("Likelihood-ratio test", self.statistic, self.df, self.p)
        return "\n".join([table, text.write([Items([test, *self.notes])])])


@dataclass(frozen=True)
class Wald:
    statistic: float
    df: int
    p: float


@dataclass(frozen=True)
class Contrasts:
    level: float
    contrasts: dict[str, Estimate]
    ratios: dict[str, Ratio]
    joint: Wald | None  # that several are all zero
    caution: str | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        tables = [estimates_table(self.contrasts, self.level, "Contrast")]
        tables += ratio_tables(self.ratios, self.level)
        notes = [_chi_square("Wald test that all are zero", **asdict(self.joint))] if self.joint else []
        notes += [f"Caution: {self.caution}"] if self.caution else []
        return "\n".join(tables + ([text.write([Items(notes)])] if notes else []))


def _chi_square(title: str, statistic: float, df: int, p: float) -> str:
    return f"{title}: chi-square {statistic:.3f} on {df} df, p {p_value(p)}."
