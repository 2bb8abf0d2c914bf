"""Limits on what a model and a design expand to, checked before any array is made."""

from collections.abc import Mapping, Sized
from math import prod

from jmsim.errors import InputError, under
from jmsim.formula.factors import Spline
from jmsim.formula.formula import Formula
from jmsim.spec.design.design import MAX_MEASUREMENTS, Design
from jmsim.spec.model.model import Model

MAX_WIDTH = 2000  # columns of one formula
MAX_NUMBERS = 500_000_000  # in one data set and its columns: 4 GB

Levels = Mapping[str, Sized]


def width(formula: Formula, levels: Levels) -> int:
    """The number of its columns, counting reference levels."""
    return formula.intercept + sum(
        prod(f.size if isinstance(f, Spline) else len(levels.get(f.text, ())) or 1 for f in term.factors)
        for term in formula.terms
    )


def widths(model: Model, levels: Levels) -> dict[tuple[str, ...], int]:
    return {key: width(f, levels) if isinstance(f, Formula) else 1 for key, f in model.formulas.items()}


def check_widths(model: Model, levels: Levels) -> None:
    for key, count in widths(model, levels).items():
        with under("model", *key):
            check_width(count)


def check_width(columns: int) -> None:
    if columns > MAX_WIDTH:
        problem = f"its factors and splines make over {MAX_WIDTH:,} columns, the limit"
        raise InputError(f"{problem}; remove interactions, or merge levels")


def check_size(design: Design, model: Model) -> None:
    """Refuse a design whose data sets would be too large. The keys of its errors start inside `design`."""
    visits = {name: design.visit_count(name) for name in model.markers}
    if (size := design.N * sum(visits.values())) > MAX_MEASUREMENTS:
        raise InputError(f"N x visits is {size:,}; the limit is {MAX_MEASUREMENTS:,}", ("N",))
    each = sum(1 + len(getattr(kind, "changes", None) or ()) for kind in design.covariates.values())
    each += sum(count * visits.get(key[1], 1) for key, count in widths(model, design.levels).items())
    if design.N * each > MAX_NUMBERS:
        problem = f"a data set with its model's columns would hold over {MAX_NUMBERS:,} numbers, the limit"
        raise InputError(f"{problem}; use at most {MAX_NUMBERS // each:,} subjects", ("N",))
