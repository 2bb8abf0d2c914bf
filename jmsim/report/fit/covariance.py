"""A fit's large covariance of random effects, as a matrix of SDs and correlations."""

from jmsim.inference.fit import Estimate, Fit
from jmsim.inference.nesting import correlated_effects
from jmsim.model.component import Effect
from jmsim.model.parameters import Role
from jmsim.report.writers.layout import Entry, Parenthetical, Table
from jmsim.report.writers.matrix import large_matrices
from jmsim.report.writers.numbers import number, places

_CAPTION = (
    "Random effects: SDs on the diagonal and correlations below it. Columns are numbered as the rows are. "
    "--format json has each correlation's interval and p-value."
)


def in_matrices(fit: Fit) -> set[str]:
    """The names of the correlations that `covariance_tables` shows."""
    return {name for matrix in large_matrices(correlated_effects(fit)) for name in matrix.names.values()}


def covariance_tables(fit: Fit) -> list[Table]:
    """One for each large block of correlated effects."""
    sds = {Effect(sd.owner, sd.term).name: fit.parameters[sd.name] for sd in fit.with_role(Role.STANDARD_DEVIATION)}
    tables = []
    for matrix in large_matrices(correlated_effects(fit)):
        correlations = {name: fit.parameters[name] for name in matrix.names.values()}
        decimals = max(2, places(correlation.se for correlation in correlations.values()) - 2)
        entries = {name: _entry(correlation, decimals) for name, correlation in correlations.items()}
        diagonal = {effect: _entry(sd, _decimals(sd)) for effect, sd in sds.items()}
        tables.append(matrix.table(_CAPTION, "Estimate (SE)", entries, diagonal))
    return tables


def _decimals(sd: Estimate) -> int:
    """Enough for two digits of the SD and one of its SE. The table of estimates has more."""
    return max(places([sd.estimate]) - 1, places([sd.se]) - 2)


def _entry(parameter: Estimate, decimals: int) -> Entry:
    return number(parameter.estimate, decimals), Parenthetical.of(number(parameter.se, decimals))
