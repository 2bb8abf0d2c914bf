"""The result of diagnosing a fit."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.proportional import Proportionality
from jmsim.inference.fit import Fit
from jmsim.report.diagnostics.tables import check_table, curve_table, residual_table
from jmsim.report.diagnostics.words import CHANGING, WORDS, notes, p_text, term_of, title, verdict
from jmsim.report.writers.layout import one_line


@dataclass(frozen=True)
class Diagnosis:
    """`str(diagnosis)` is what `jmsim diagnose` prints."""

    fit: Fit = field(repr=False)
    findings: Findings = field(repr=False)
    ids: Sequence[str] = field(repr=False)
    clusters: Sequence[str] = field(repr=False)  # their labels
    seed: int

    @property
    def flagged(self) -> list[tuple[str, str]]:
        """The part of the model and the kind of each check that is flagged."""
        return self.findings.flagged

    @property
    def checks(self) -> pa.Table:
        return check_table(self.findings)

    @property
    def curves(self) -> pa.Table:
        return curve_table(self.findings)

    @property
    def residuals(self) -> pa.Table:
        return residual_table(self.findings, self.ids, self.clusters)

    @property
    def verdict(self) -> str:
        return verdict(self.findings)

    @property
    def notes(self) -> list[str]:
        return notes(self.findings, self.fit.method)

    def html(self) -> str:
        """One page that needs nothing else."""
        from jmsim.report.diagnostics.page import page  # Matplotlib is slow to import.

        return page(self.fit, self.findings, self.seed)

    def __str__(self) -> str:
        checks = self.findings.checks
        width, lines = max((len(title(check)) for check in checks), default=0), []
        for check in checks:
            advice = f"  FLAGGED: perhaps {WORDS[check.kind][1]}" * check.flagged
            lines.append(f"  {title(check):{width}}  p {p_text(check)}{advice}")
        tests = [_proportional_text(tested) for tested in self.findings.proportionality]
        closing = [textwrap.fill(one_line(note), 100) for note in self.notes]
        return "\n\n".join(filter(None, [self.verdict, "\n".join(lines), *tests, *closing])) + "\n"


def _proportional_text(tested: Proportionality) -> str:
    lines = [one_line(f"{tested.event}: proportional hazards") + f"  FLAGGED: perhaps {CHANGING}" * tested.flagged]
    width = max(len(term_of(test)) for test in tested.tests)
    for test in tested.tests:
        result = f"chi-square {test.statistic:8.3f} on {test.df} df  p {p_text(test)}"
        lines.append(f"  {term_of(test):{width}}  {result}{'  FLAGGED' * test.flagged}")
    return textwrap.indent("\n".join(lines), "  ")
