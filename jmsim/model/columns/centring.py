"""Columns that lie far from zero, measured from a typical value instead.

A calendar year is all but the intercept's column, and a model that holds both loses digits. Subtracting a constant c
from a factor x changes no fit: gamma (x - c) w = gamma x w - gamma c w, so the coefficient of w takes up the
difference. Models are estimated in the centred columns, and reported in those that the user wrote.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import prod

from jmsim.formula.factors import Association
from jmsim.model.columns.column import INTERCEPT, Column
from jmsim.model.columns.factors import Centred, Factor

Centres = Mapping[str, float]  # by a factor's label, or an association's text
Part = Factor | Association
# Two parameters and a multiple: the first is reported as its own estimate plus that multiple of the second's.
Margin = tuple[str, str, float]


def centred(
    columns: Sequence[Column],
    centres: Centres,
    constant: bool = False,
    reference: Mapping[str, float] | None = None,
    strata: Collection[str] = (),
) -> tuple[Column, ...]:
    """With each factor less its centre, in every column whose margins are there to take up the difference.

    `constant` says that something other than an intercept column, such as a baseline hazard, can take up a constant.
    `reference` holds the values from which the user measures some terms, by themselves or times a function of time
    and of the variable of the `strata`.
    """
    names = {frozenset(_parts(column)): column.name for column in columns}
    names |= {frozenset(): INTERCEPT} if constant else {}
    return tuple(_centred(column, names, centres, reference or {}, strata) for column in columns)


def margins(prefix: str, columns: Sequence[Column], levels: Collection[str] = ()) -> Iterator[Margin]:
    """Those among coefficients named `prefix` + column. `levels` take up a constant in the intercept's place."""
    for column in columns:
        for name, multiple in column.margins:
            for target in levels if levels and name == INTERCEPT else [prefix + name]:
                yield target, prefix + column.name, multiple


def _centred(
    column: Column,
    names: Mapping[frozenset[Part], str],
    centres: Centres,
    reference: Mapping[str, float],
    strata: Collection[str],
) -> Column:
    parts = _parts(column)
    if (timed := interaction_with_time(column, strata)) and timed[1] in reference:
        return _shifted(column, {timed[0]: reference[timed[1]]})
    shifts = {part: centres[_label(part)] for part in parts if _label(part) in centres}
    if column.name in reference and column.label and not shifts:
        shifts = {parts[0]: reference[column.name]}
    subsets = [chosen for size in range(len(shifts)) for chosen in combinations(shifts, size + 1)]
    multiples = {frozenset(parts).difference(chosen): prod(-shifts[part] for part in chosen) for chosen in subsets}
    if not shifts or not multiples.keys() <= names.keys():
        return column
    by_name = {names[rest]: multiple for rest, multiple in multiples.items()}
    # The user's own column is the raw one less its reference.
    level = sum(multiple * reference.get(name, 0.0) for name, multiple in [(column.name, 1.0), *by_name.items()])
    by_name |= {INTERCEPT: by_name.get(INTERCEPT, 0.0) + level} if level else {}
    return replace(_shifted(column, shifts), margins=tuple(by_name.items()))


def interaction_with_time(column: Column, strata: Collection[str] = ()) -> tuple[Part, str] | None:
    """If the column is one term times a function of time alone, as `year:t` and `area(z)` are: it, and its label.

    Measuring that term from another value adds a function of time to the log hazard, which belongs to the baseline.
    The function may differ between `strata`, since each has its own.
    """
    others = [p for p in _parts(column) if isinstance(p, Association) or not p.expression.names <= {"t", *strata}]
    if len(others) != 1:
        return None
    if isinstance(part := others[0], Association) and part.kind == "area":
        return part, f"value({part.marker})"
    return (part, _label(part)) if len(_parts(column)) > 1 else None


def _shifted(column: Column, shifts: Mapping[Part, float]) -> Column:
    def centre(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
        return tuple(Centred(f.expression, f, shifts[f]) if f in shifts else f for f in factors)

    shift = shifts.get(column.association, 0.0) if column.association else 0.0
    return replace(
        column, time_constant=centre(column.time_constant), varying=centre(column.varying), association_centre=shift
    )


def _parts(column: Column) -> list[Part]:
    return [*column.time_constant, *column.varying, *filter(None, [column.association])]


def _label(part: Part) -> str:
    return part.text if isinstance(part, Association) else part.label
