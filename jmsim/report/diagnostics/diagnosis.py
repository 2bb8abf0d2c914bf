"""The result of diagnosing a fit."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from jmsim.diagnostics.bands import Check, Kind
from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.proportional import Proportionality, ScoreTest
from jmsim.inference.fit import Fit
from jmsim.report.diagnostics.tables import PROPORTIONAL, check_table, curve_table, residual_table
from jmsim.report.writers.layout import one_line

# What each kind of check looks at, and what may be wrong if it is flagged.
WORDS: dict[Kind, tuple[str, str]] = {
    "trend": ("mean over time", "the trajectory misses a curve; try a spline or further terms in t"),
    "spread": ("spread by level", "the scatter is not the family's; try transforming the response"),
    "errors": ("shape of the errors", "the errors are skewed or heavy-tailed; look for outliers"),
    "effect": ("normality", "the effect is not normal; look for a missing covariate, or transform"),
    "baseline": ("hazard over time", "the baseline has the wrong shape; try piecewise or a spline"),
    "risk": ("hazard by risk", "a term has the wrong form; try another association, or a spline"),
    "cox_snell": ("Cox-Snell residuals", "the baseline or the terms are wrong"),
}
CHANGING = "an effect changes over time; try strata, or an interaction with t"


@dataclass(frozen=True)
class Diagnosis:
    """`str(diagnosis)` is what `jmsim diagnose` prints."""

    fit: Fit = field(repr=False)
    findings: Findings = field(repr=False)
    ids: Sequence[str] = field(repr=False)
    seed: int

    @property
    def flagged(self) -> list[tuple[str, str]]:
        """The part of the model and the kind of each check that is flagged."""
        banded: list[tuple[str, str]] = [(check.of, check.kind) for check in self.findings.checks if check.flagged]
        return banded + [(own.event, PROPORTIONAL) for own in self.findings.proportionality if own.flagged]

    @property
    def checks(self) -> pa.Table:
        return check_table(self.findings)

    @property
    def curves(self) -> pa.Table:
        return curve_table(self.findings)

    @property
    def residuals(self) -> pa.Table:
        return residual_table(self.findings, self.ids, list(next(iter(self.fit.clusters.values()), ())))

    @property
    def verdict(self) -> str:
        count, flagged = self.findings.count, len(self.flagged)
        if not count:
            return "No check could be made; judge the plots by eye."
        chance = f"A correct model has about a {100 * (1 - self.findings.level):.3g}% chance of any flag."
        if count == 1:
            return f"The one check is {'flagged' if flagged else 'not flagged'}. {chance}"
        return f"{flagged or 'None'} of {count} checks {'are' if flagged > 1 else 'is'} flagged. {chance}"

    @property
    def notes(self) -> list[str]:
        inexact = self.fit.use in ("jm_linear", "two_stage", "nts", "mts") or self.fit.options.get("linearise")
        note = f"The checks with bands are of the model, and discount any bias in the estimates by {self.fit.method}."
        return self.findings.notes + [note] * bool(inexact and self.findings.checks)

    def html(self) -> str:
        """One page that needs nothing else."""
        from jmsim.report.diagnostics.page import page

        return page(self)

    def __str__(self) -> str:
        checks = self.findings.checks
        width, lines = max((len(title(check)) for check in checks), default=0), []
        for check in checks:
            advice = f"  FLAGGED: perhaps {WORDS[check.kind][1]}" * check.flagged
            lines.append(f"  {title(check):{width}}  p {p_text(check)}{advice}")
        tests = [_proportional_text(own) for own in self.findings.proportionality]
        notes = [textwrap.fill(one_line(note), 100) for note in self.notes]
        return "\n\n".join(filter(None, [self.verdict, "\n".join(lines), *tests, *notes])) + "\n"


def title(check: Check) -> str:
    return one_line(f"{check.of}: {WORDS[check.kind][0]}")


def term_of(test: ScoreTest) -> str:
    return one_line(test.term or "global")


def _proportional_text(own: Proportionality) -> str:
    lines = [one_line(f"{own.event}: proportional hazards") + f"  FLAGGED: perhaps {CHANGING}" * own.flagged]
    width = max(len(term_of(test)) for test in own.tests)
    for test in own.tests:
        result = f"chi-square {test.statistic:8.3f} on {test.df} df  p {p_text(test)}"
        lines.append(f"  {term_of(test):{width}}  {result}{'  FLAGGED' * test.flagged}")
    return textwrap.indent("\n".join(lines), "  ")


def p_text(check: Check | ScoreTest) -> str:
    return "< 0.0001" if check.p < 1e-4 else f"= {check.p:#.2g}"
