"""Likelihood-ratio tests and contrasts, for a terminal."""

from dataclasses import asdict

from jmsim.inference.contrasts import Contrasts
from jmsim.inference.likelihood_ratio import LikelihoodRatio
from jmsim.report.fit.grid import grid
from jmsim.report.fit.text import estimates_table, p_value, ratio_tables
from jmsim.report.writers import text
from jmsim.report.writers.layout import Items


def describe_likelihood_ratio(test: LikelihoodRatio) -> str:
    rows = [
        [fit.name, str(fit.parameters), f"{fit.loglik:.3f}", f"{fit.aic:.2f}", f"{fit.bic:.2f}"]
        for fit in (test.smaller, test.larger)
    ]
    table = grid(["Fit", "Parameters", "Log-likelihood", "AIC", "BIC"], rows)
    result = _chi_square("Likelihood-ratio test", test.statistic, test.df, test.p)
    return "\n".join([table, text.write([Items([result, *test.notes])])])


def describe_contrasts(result: Contrasts) -> str:
    tables = [estimates_table(result.contrasts, result.level, "Contrast"), *ratio_tables(result.ratios, result.level)]
    notes = [_chi_square("Wald test that all are zero", **asdict(result.joint))] if result.joint else []
    notes += [f"Caution: {result.caution}"] if result.caution else []
    return "\n".join(tables + ([text.write([Items(notes)])] if notes else []))


def _chi_square(title: str, statistic: float, df: int, p: float) -> str:
    return f"{title}: chi-square {statistic:.3f} on {df} df, p {p_value(p)}."
