"""Which of a factor's levels get a column in each term: the rules of R's `model.matrix`, less its aliased columns."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jmsim.formula.formula import Term
from jmsim.numerics.arrays import Array


def coded_by_contrasts(terms: Sequence[Term], categorical: Collection[str], intercept: bool) -> dict[Term, set[str]]:
    """For each term, the variables whose reference level gets no column (Chambers and Hastie 1992, section 2.4.1).

    Terms are taken in order of their number of variables. A factor is coded by contrasts if the rest of its term is
    empty or lies within an earlier term, and otherwise by an indicator of every level. With no intercept, the first
    factor of the first term that has one is coded by every level in any case.
    """
    written = list(dict.fromkeys(factor.text for term in terms for factor in term.factors))
    contrasts: dict[Term, set[str]] = {}
    earlier: list[set[str]] = [set()]
    for term in sorted(terms, key=lambda term: len(term.factors)):
        variables = {factor.text for factor in term.factors}
        factors = variables.intersection(categorical)
        contrasts[term] = {name for name in factors if any(variables - {name} <= other for other in earlier)}
        earlier.append(variables)
        if factors and not intercept:
            contrasts[term].discard(min(factors, key=written.index))
            intercept = True
    return contrasts


@dataclass(frozen=True)
class CodedColumn:
    """A column, as a product of numbers and of indicators of factors' levels."""

    numbers: frozenset[str]
    levels: tuple[tuple[str, int], ...]  # each factor, and the position of its level


def aliased(columns: Sequence[CodedColumn], sizes: Mapping[str, int], absorbed: Collection[str] | None) -> set[int]:
    """The positions of the columns that are combinations of others whatever the data, and for which R reports NA.

    `sizes` are the factors' numbers of levels. A baseline takes up any term in the `absorbed` variables alone, and a
    constant. With None, nothing takes up a constant: the model has no intercept. Of columns that are aliased
    together, those with the most reference levels are the ones to go.
    """
    groups: dict[frozenset[str], list[int]] = defaultdict(list)
    for position in sorted(range(len(columns)), key=lambda n: sum(level == 0 for _, level in columns[n].levels)):
        groups[columns[position].numbers].append(position)
    redundant = set()
    for numbers, positions in groups.items():
        held = absorbed if absorbed is not None and numbers.issubset(absorbed) else None
        if held is not None or len(positions) > 1:
            redundant |= {
                positions[n] for n in _dependent(_cross_products([columns[n] for n in positions], sizes, held))
            }
    return redundant


def _cross_products(
    columns: Sequence[CodedColumn], sizes: Mapping[str, int], absorbed: Collection[str] | None
) -> Array:
    """X'X over all combinations of levels, for the columns scaled to length one and less what is absorbed.

    Each column is a Kronecker product over the factors, so each cross-product is a product of theirs. The part that
    is absorbed is the column's mean over the other factors.
    """
    whole, of_means = np.ones((2, len(columns), len(columns)))
    for name in {name for column in columns for name, _ in column.levels}:
        indicators = np.ones((len(columns), sizes[name]))
        for row, column in zip(indicators, columns, strict=True):
            for level in (level for factor, level in column.levels if factor == name):
                row *= np.arange(len(row)) == level
        indicators /= np.sqrt(indicators.sum(axis=1, keepdims=True).clip(1))
        totals, products = indicators.sum(axis=1), indicators @ indicators.T
        whole *= products
        of_means *= products if name in (absorbed or ()) else np.outer(totals, totals) / sizes[name]
    return whole if absorbed is None else whole - of_means


def _dependent(cross_products: Array) -> list[int]:
    """The columns that add nothing to those before them, by Cholesky's decomposition."""
    factor, dependent = np.zeros_like(cross_products), []
    for j in range(len(factor)):
        remainder = cross_products[j:, j] - factor[j:, :j] @ factor[j, :j]
        if remainder[0] < 1e-9:
            dependent.append(j)
        else:
            factor[j:, j] = remainder / np.sqrt(remainder[0])
    return dependent
