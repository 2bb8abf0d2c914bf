"""A diagnosis in words, for both the text and the page."""

from jmsim.diagnostics.bands import Check, CheckKind
from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.proportional import ScoreTest
from jmsim.report.writers.layout import one_line

# What each kind of check looks at, and what may be wrong if it is flagged.
WORDS: dict[CheckKind, tuple[str, str]] = {
    "trend": ("mean over time", "the trajectory misses a curve; try a spline or further terms in t"),
    "time_left": ("mean by time left to live", "the mean misses a curve; try further terms in s"),
    "spread": ("spread by level", "the scatter is not the family's; try transforming the response"),
    "errors": ("shape of the errors", "the errors are skewed or heavy-tailed; look for outliers"),
    "effect": ("normality", "the effect is not normal; look for a missing covariate, or transform"),
    "baseline": ("hazard over time", "the baseline has the wrong shape; try piecewise or a spline"),
    "risk": ("hazard by risk", "a term has the wrong form; try another association, or a spline"),
    "cox_snell": ("Cox-Snell residuals", "the baseline or the terms are wrong"),
}
CHANGING = "an effect changes over time; try strata, or an interaction with t"


def verdict(findings: Findings) -> str:
    count, flagged = findings.count, len(findings.flagged)
    if not count:
        return "No check could be made; judge the plots by eye."
    chance = f"A correct model has about a {100 * (1 - findings.level):.3g}% chance of any flag."
    if count == 1:
        return f"The one check is {'flagged' if flagged else 'not flagged'}. {chance}"
    return f"{flagged or 'None'} of {count} checks {'are' if flagged > 1 else 'is'} flagged. {chance}"


def notes(findings: Findings, method: str) -> list[str]:
    bias = f"The checks with bands are of the model, and discount any bias in the estimates by {method}."
    return findings.notes + [bias] * bool(findings.approximate and findings.checks)


def title(check: Check) -> str:
    return one_line(f"{check.of}: {WORDS[check.kind][0]}")


def term_of(test: ScoreTest) -> str:
    return one_line(test.term or "global")


def p_text(check: Check | ScoreTest) -> str:
    return "< 0.0001" if check.p < 1e-4 else f"= {check.p:#.2g}"
