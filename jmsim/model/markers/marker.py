"""A marker's part of the likelihood: a family around a trajectory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from jmsim.data.batch import Batch, Covariates, Measurements
from jmsim.data.histories import changes, current
from jmsim.errors import InputError, under
from jmsim.formula.expression import Expression
from jmsim.formula.syntax import CONDITIONS
from jmsim.model.columns.centring import Margin, centred, margins
from jmsim.model.columns.column import Column, Scope
from jmsim.model.columns.design_matrix import columns
from jmsim.model.markers.families import family
from jmsim.model.markers.families.base import Family, Observed
from jmsim.model.markers.families.gaussian import Censored, from_squares
from jmsim.model.markers.trajectories import Curve, Linear, Trajectory
from jmsim.model.parameters import Conditional, Effect, Input, Parameter, Values, over_visits, positive
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import ONE, Jet, Quantity, times, value_of
from jmsim.numerics.matrices import inner
from jmsim.spec.model.marker import Marker

WEIGHT = "`weight"  # the column of a working response that holds its weights


@dataclass(frozen=True)
class Squares:
    """Weighted cross-products of a subject's slopes X and residuals r: all that a Gaussian marker needs."""

    xx: Array  # (coefficient, coefficient, subject), with one subject if all have the same
    xr: Array  # (coefficient, subject)
    rr: Array  # (subject,)

    @classmethod
    def of(cls, data: Measurements, slopes: Sequence[Array], residual: Array, weights: Array) -> Self:
        """Slopes, residuals and weights are (visit, 1, strip)."""

        def total(a: Array, b: Array) -> Array:
            return data.collect(inner(a, b)[0])

        weighted = [weights * slope for slope in slopes]
        pairs = {(j, k): total(weighted[j], slopes[k]) for j in range(len(slopes)) for k in range(j + 1)}
        xx = np.empty((len(slopes), len(slopes), max(map(len, pairs.values()))))
        for (j, k), entry in pairs.items():
            xx[j, k] = xx[k, j] = entry
        xr = np.array([total(column, residual) for column in weighted])
        return cls(xx, xr, total(weights * residual, residual))


@dataclass(frozen=True)
class MarkerModel:
    """Its inputs are the trajectory's coefficients, then the family's dispersion."""

    name: str
    family: Family
    trajectory: Trajectory
    coefficients: tuple[Input, ...]
    starts: tuple[float, ...] | None = None  # a curve's
    offset: Expression | None = None
    trials: Expression | None = None
    limit: Expression | None = None

    @classmethod
    def build(cls, name: str, spec: Marker, scope: Scope) -> Self:
        distribution = family(spec.family)
        if spec.limit is not None:
            if not distribution.normal:
                raise InputError("only a Gaussian marker has a limit of detection; remove it", ("limit",))
            distribution = Censored()
        if (spec.trials is None) == (spec.family == "binomial"):
            raise InputError("`family: binomial` and `trials` go together; give both or neither", ("family",))
        expressions = {}
        for key, expression in (("offset", spec.offset), ("trials", spec.trials), ("limit", spec.limit)):
            with under(key):
                expressions[key] = expression and scope.resolve(expression)
        trajectory, names, fixed, random = _linear(spec, scope) if spec.curve is None else _curve(spec, scope)
        coefficients = tuple(
            Input(Parameter(f"{name}.coef.{c}") if c in fixed else None, Effect(name, c) if c in random else None)
            for c in names
        )
        starts = None if spec.curve is None else tuple(spec.parameters.values())
        return cls(name, distribution, trajectory, coefficients, starts, **expressions)

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return (*self.coefficients, *(Input(positive(f"{self.name}.{d}")) for d in self.family.dispersion))

    @property
    def bare(self) -> tuple[Effect, ...]:
        return ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """Of its linear predictor; a curve has none."""
        return self.trajectory.columns if isinstance(self.trajectory, Linear) else ()

    @property
    def margins(self) -> list[Margin]:
        return list(margins(f"{self.name}.coef.", self.columns))

    @property
    def closed(self) -> bool:
        """Whether it is a linear mixed model, whose likelihood has a closed form."""
        return self.family.squares and self.trajectory.linear

    def observe(self, batch: Batch) -> tuple[Array, Covariates, Expansion, Observed]:
        """Visit times (visit, 1, strip), what formulas may use at them, the offset, and the measurements."""
        data = batch.markers[self.name]
        t, context = data.t[:, None], data.context(batch.covariates)
        # A covariate that changes at a visit has its new value there.
        now = current(context, [name for name in context if name not in data.columns], t, before=False)
        stepped = {changes(name) for name in context}
        context = {name: values for name, values in context.items() if name not in stepped} | now
        offset, trials, limit = (
            None if e is None else e.evaluate({**context, "t": t}) for e in (self.offset, self.trials, self.limit)
        )
        size = context.get(WEIGHT, ONE) if trials is None else trials
        shift = Expansion(terms={} if offset is None else {"offset": (ONE, offset + 0 * t)})
        return t, context, shift, Observed(data.y[:, None], data.seen[:, None].astype(float), size, limit)

    def linearise(self, batch: Batch, at: Sequence[Array]) -> tuple[Array, list[Array], Observed]:
        """m with its offset and its slopes at the visits, for coefficients `at`, each (subject,)."""
        t, context, offset, observed = self.observe(batch)
        m, slopes = self.trajectory.tangent(t, context, [batch.markers[self.name].broadcast(c) for c in at])
        return m if self.offset is None else m + offset.evaluate(), slopes, observed

    def squares(self, batch: Batch, at: Sequence[Array]) -> Squares:
        """The Gaussian problem that stands in for this marker near coefficients `at`."""
        m, slopes, observed = self.linearise(batch, at)
        residual, weights = self.family.working(m, observed)
        return Squares.of(batch.markers[self.name], slopes, residual, times(observed.seen, weights))

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        data, count = batch.markers[self.name], len(self.coefficients)
        if self.closed:
            centre = near[self.name][:count]
            squares, visits = self.squares(batch, centre), data.counts()
            return lambda values: from_squares(
                _half_squares(squares, centre, values[self.name][:count]), visits, values[self.name][count:]
            )
        t, context, offset, observed = self.observe(batch)
        path = self.trajectory.bind(t, context)

        def loglik(values: Values) -> Quantity:
            own = values[self.name]
            return self.family.loglik(path(own[:count]) + offset, observed, own[count:])

        return over_visits(data, loglik)

    def constant(self, batch: Batch) -> Array:
        observed = self.observe(batch)[3]
        each = observed.seen * self.family.constant(observed)
        return batch.markers[self.name].collect(each.sum(axis=0)[0])


def _half_squares(squares: Squares, centre: Sequence[Array], coefficients: Sequence[Quantity]) -> Quantity:
    """Half the residual sum of squares, a quadratic in the coefficients' distance from `centre`."""
    shifts = [value_of(c) - origin for c, origin in zip(coefficients, centre, strict=True)]
    value, slopes = squares.rr, []
    for j, shift in enumerate(shifts):
        slopes.append(sum((squares.xx[j, k] * other for k, other in enumerate(shifts)), -squares.xr[j]))
        value = value + shift * (slopes[j] - squares.xr[j])
    jets = {-1 - j: c for j, c in enumerate(coefficients) if isinstance(c, Jet)}
    if not jets:
        return 0.5 * value
    hess = {(i, j): squares.xx[-1 - i, -1 - j] for i in jets for j in jets if i <= j}
    return Jet(0.5 * value, {i: slopes[-1 - i] for i in jets}, hess).substitute(jets)


_Layout = tuple[Trajectory, list[str], list[str], list[str]]  # and the names: all, fixed, random


def _linear(spec: Marker, scope: Scope) -> _Layout:
    found = {}
    for key, formula in (("fixed", spec.fixed), ("random", spec.random)):
        with under(key):
            found[key] = () if formula is None else columns(formula, scope)
    if not found["fixed"]:
        raise InputError("a marker needs at least one fixed term; write `1` for a constant mean", ("fixed",))
    # A column with a random coefficient stays as it is, since centring it would change the random effects.
    union = {column.name: column for column in (*centred(found["fixed"], scope.centres), *found["random"])}
    fixed, random = ([column.name for column in found[key]] for key in ("fixed", "random"))
    return Linear(tuple(union.values())), list(union), fixed, random


def _curve(spec: Marker, scope: Scope) -> _Layout:
    assert spec.curve is not None
    names, random = list(spec.parameters), [term.factors[0].text for term in spec.random.terms]
    with under("curve"):
        curve = scope.resolve(spec.curve, also=("t", *names))
        for node in curve.tree.walk():
            if node.op in CONDITIONS and not node.names.isdisjoint(names):
                problem = f"a parameter cannot be estimated through the comparison {node.source}"
                raise InputError(f"{problem}; write a change of slope with min or max, as in max(t - change, 0)")
    for name in names:
        if name in scope.known:
            raise InputError(f"'{name}' is also the name of data; rename the parameter", ("parameters", name))
    return Curve(curve, tuple(names)), names, names, random
