"""A marker's part of the likelihood: a family of measurements around a trajectory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from jmsim.data.batch import Batch
from jmsim.data.covariates import Covariates
from jmsim.formula.expression import Expression
from jmsim.model.columns.centring import Margin, margins
from jmsim.model.columns.column import Column
from jmsim.model.component import Conditional, Effect, Input, Values, over_visits
from jmsim.model.markers.families.base import MEAN, Family, Observed
from jmsim.model.markers.families.gaussian import SIGMA, normal_log_likelihood
from jmsim.model.markers.squares import Squares
from jmsim.model.markers.trajectories import CONSTANT, Linear, Trajectory
from jmsim.model.parameters import Role
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import ONE, Quantity, times


@dataclass(frozen=True)
class LinearPredictor:
    """One of a family's named predictors: a function of time, with coefficients that may be fixed, random or both."""

    name: str
    trajectory: Trajectory
    coefficients: tuple[Input, ...]


class AtVisits(NamedTuple):
    t: Array  # (visit, 1, strip)
    covariates: Covariates  # what formulas may use there
    offset: Expansion
    observed: Observed


@dataclass(frozen=True)
class MarkerModel:
    """log f(y | b) is the sum over visits of the family's log density, given the predictors there.

    Its inputs are the coefficients of each predictor in turn. `trajectory` and `coefficients` are those of the mean.
    """

    name: str
    family: Family
    trajectory: Trajectory
    coefficients: tuple[Input, ...]
    starts: tuple[float, ...] | None = None  # a curve's
    modelled: tuple[LinearPredictor, ...] = ()  # for any of the family's parameters that are not one number for all
    offset: Expression | None = None
    trials: Expression | None = None
    limit: Expression | None = None

    @cached_property
    def predictors(self) -> tuple[LinearPredictor, ...]:
        """The mean, and then one for each of the family's parameters."""
        by_name = {MEAN: LinearPredictor(MEAN, self.trajectory, self.coefficients)}
        for parameter in self.family.parameters:
            constant = Input(parameter.belonging_to(self.name, Role.DISPERSION))
            by_name[parameter.name] = LinearPredictor(parameter.name, CONSTANT, (constant,))
        return tuple((by_name | {predictor.name: predictor for predictor in self.modelled}).values())

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(item for predictor in self.predictors for item in predictor.coefficients)

    def coefficient_values(self, values: Values) -> dict[str, Sequence[Quantity]]:
        """Its inputs, by the name of the predictor whose coefficients they are."""
        inputs = iter(values[self.name])
        return {predictor.name: [next(inputs) for _ in predictor.coefficients] for predictor in self.predictors}

    @property
    def direct_effects(self) -> tuple[Effect, ...]:
        return ()

    @property
    def columns(self) -> tuple[Column, ...]:
        """Those of its mean; a curve has none."""
        return self.trajectory.columns if isinstance(self.trajectory, Linear) else ()

    @property
    def margins(self) -> list[Margin]:
        return list(margins(f"{self.name}.coef.", self.columns))

    @property
    def linear_gaussian(self) -> bool:
        """Whether it is a linear mixed model, whose likelihood has a closed form."""
        return self.family.least_squares and self.trajectory.linear and not self.modelled

    def observe(self, batch: Batch) -> AtVisits:
        data = batch.markers[self.name]
        t, covariates = data.t[:, None], data.context(batch.covariates)
        offset, trials, limit = (
            None if e is None else e.evaluate({**covariates.columns, "t": t})
            for e in (self.offset, self.trials, self.limit)
        )
        size = trials if trials is not None else ONE if data.weights is None else data.weights[:, None]
        shift = Expansion(terms={} if offset is None else {"offset": (ONE, offset + 0 * t)})
        return AtVisits(t, covariates, shift, Observed(data.y[:, None], data.seen[:, None].astype(float), size, limit))

    def bind_predictors(self, visits: AtVisits) -> Callable[[Values], dict[str, Expansion]]:
        """From inputs by strip to each predictor at the visits. The mean includes the offset."""
        paths = {p.name: p.trajectory.bind(visits.t, visits.covariates) for p in self.predictors}

        def predictors(values: Values) -> dict[str, Expansion]:
            eta = {name: paths[name](coefficients) for name, coefficients in self.coefficient_values(values).items()}
            return eta | {MEAN: eta[MEAN] + visits.offset}

        return predictors

    def linearise(self, batch: Batch, at: Sequence[Array]) -> tuple[Array, list[Array], Observed]:
        """The mean predictor at the visits and its derivative in each coefficient, at these, each (subject,)."""
        t, covariates, offset, observed = self.observe(batch)
        m, columns = self.trajectory.tangent(t, covariates, [batch.markers[self.name].broadcast(c) for c in at])
        return m if self.offset is None else m + offset.evaluate(), columns, observed

    def squares(self, batch: Batch, at: Sequence[Array]) -> Squares:
        """The weighted least-squares problem that stands in for this marker near these coefficients."""
        m, columns, observed = self.linearise(batch, at)
        residual, weights = self.family.working_response(m, observed)
        return Squares.of(batch.markers[self.name], columns, residual, times(observed.seen, weights))

    def bind(self, batch: Batch, near: Values, points: int) -> Conditional:
        if self.linear_gaussian:
            return self._bind_squares(batch, self.coefficient_values(near)[MEAN])
        visits = self.observe(batch)
        predictors = self.bind_predictors(visits)
        return over_visits(
            batch.markers[self.name], lambda values: self.family.log_likelihood(visits.observed, predictors(values))
        )

    def constant(self, batch: Batch) -> Array:
        observed = self.observe(batch).observed
        each = observed.seen * self.family.constant(observed)
        return batch.markers[self.name].collect(each.sum(axis=0)[0])

    def _bind_squares(self, batch: Batch, centre: Sequence[Array]) -> Conditional:
        squares, visits = self.squares(batch, centre), batch.markers[self.name].counts()

        def log_likelihood(values: Values) -> Quantity:
            coefficients = self.coefficient_values(values)
            (log_sigma,) = coefficients.get(SIGMA, [0.0])
            return normal_log_likelihood(squares.half_sum(centre, coefficients[MEAN]), visits, log_sigma)

        return log_likelihood
