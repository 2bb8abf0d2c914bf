"""The revival model's parameters, mean and covariance.

Given the time of death T, a subject's measurements at times t are Gaussian, with s = T - t the time left to live:

    mean        x(t, s, T)' beta
    covariance  serial exp(-|s - s'| / range) + patient + noise 1{the same measurement}
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from jmsim.data.batch import Batch
from jmsim.data.covariates import Covariates
from jmsim.errors import InputError, under
from jmsim.formula.expression import Expression
from jmsim.formula.switches import switch_times
from jmsim.formula.syntax import Node
from jmsim.model.build import build_joint_model
from jmsim.model.columns.centring import Margin, centred, margins
from jmsim.model.columns.column import Column, Scope
from jmsim.model.columns.design_matrix import columns
from jmsim.model.effects.dependence import Dependence
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Role, coefficient, positive, variance
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.jet import Jet, Quantity, as_jet
from jmsim.spec.model.marker import REVIVAL_NAMES
from jmsim.spec.model.model import Model


@dataclass(frozen=True)
class RevivalProcess(Dependence):
    """In theta the event's parameters are followed by beta, any log range, and the SD of each part."""

    kind = "revival"

    marker: str
    mean_columns: tuple[Column, ...]
    parts: tuple[str, ...]
    range: float | None  # None if it is estimated
    event_parameters: int  # their number

    @property
    def markers(self) -> tuple[str, ...]:
        return (self.marker,)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.mean_columns

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        coefficients = tuple(coefficient(self.marker, column.name) for column in self.columns)
        if self.range is None and "serial" in self.parts:
            return *coefficients, positive("range").belonging_to(self.marker, Role.SERIAL_RANGE)
        return coefficients

    @cached_property
    def roots(self) -> tuple[Parameter, ...]:
        return tuple(variance(self.marker, f"variance.{part}", part) for part in self.parts)

    @property
    def margins(self) -> list[Margin]:
        return list(margins(f"{self.marker}.coef.", self.columns))

    @property
    def mean_rows(self) -> slice:
        """Where beta lies in theta."""
        return slice(self.event_parameters, self.event_parameters + len(self.columns))

    @property
    def covariance_rows(self) -> slice:
        return slice(self.mean_rows.stop, None)

    def design(self, t: Array, death: Array, covariates: Covariates) -> Array:
        """x (column, visit, node, subject) for visits t (visit, 1, subject) and death times (node, subject)."""
        values = covariates.including({"T": death, "s": death - t, "after": (t > 0).astype(float)})
        x = np.empty((len(self.columns), *values["s"].shape))
        for row, column in zip(x, self.columns, strict=True):
            shape = column.shape(t, values)
            row[:] = column.weight(values) * (1.0 if shape is None else shape)
        return x

    def breaks_in_death(self, t: Array, covariates: Covariates) -> list[Array]:
        """The times of death, each (subject,), at which the mean at any of the visits t (visit, subject) steps."""
        # Steps are solved for `t`, so the time of death takes that name, and the visit's time takes T's.
        death, visit = Node("name", name="t"), Node("name", name="T")
        meanings = {"t": visit, "T": death, "s": Node("-", (death, visit))}
        expressions = {factor.expression for column in self.columns for factor in column.factors}
        values = {**covariates, "T": t, "after": (t > 0).astype(float)}
        steps = (time for e in expressions for time in switch_times(Expression(e.tree.substituted(meanings)), values))
        return [row + np.zeros(t.shape[-1]) for time in steps for row in np.atleast_2d(time)]

    def range_and_deviations(self, parameters: Sequence[Quantity]) -> tuple[Quantity, dict[str, Quantity]]:
        """The range and each part's SD, from the `covariance_rows` of theta."""
        serial_range = np.exp(parameters[0]) if len(parameters) > len(self.parts) else self.range or 1.0
        return serial_range, dict(zip(self.parts, parameters[-len(self.parts) :], strict=True))

    def covariance(self, parameters: Array, gaps: Array, seen: Array, vary: bool) -> Jet:
        """(subject, visit, visit) where both visits are `seen`; with `vary`, with derivatives in its parameters."""
        variables = [Jet.variable(x, number) if vary else x for number, x in enumerate(parameters)]
        serial_range, deviations = self.range_and_deviations(variables)
        correlations = {"patient": seen, "noise": np.eye(gaps.shape[-1]) * seen}
        correlations |= {"serial": np.exp(-1 / serial_range * gaps) * seen} if "serial" in deviations else {}
        return as_jet(reduce(add, (sd * sd * correlations[part] for part, sd in deviations.items())))

    def check(self, batch: Batch) -> None:
        """The mean must be finite at the deaths that were seen, and a little after each censoring."""
        if not batch.events:
            return
        (follow_up,), (subject, t, _, _) = batch.events.values(), batch.markers[self.marker].rows()
        death, covariates = follow_up.stop * np.where(follow_up.observed, 1.0, 1.001), batch.covariates.take(subject)
        with under("markers", self.marker, "revival"):
            for column, x in zip(
                self.columns, self.design(t[None, None], death[None, subject], covariates), strict=True
            ):
                if not np.isfinite(x).all():
                    remedy = "shift its argument, as in log(s + 0.003)"
                    raise InputError(f"'{column.name}' is not finite at some visits; {remedy}")
            self.breaks_in_death(t[None], covariates)  # It refuses a step whose time it cannot find.


def build_revival_model(spec: Model, scope: Scope) -> JointModel:
    """The model of the time of death, with the marker depending on that time."""
    ((name, marker),) = spec.markers.items()
    assert marker.revival is not None
    survival = build_joint_model(spec.model_copy(update={"markers": {}}), scope)
    with under("markers", name, "revival"):
        given_death = replace(scope, known=scope.known.including(REVIVAL_NAMES), owner=name)
        mean = centred(columns(marker.revival, given_death), scope.centres)
    return replace(survival, dependence=RevivalProcess(name, mean, marker.parts, marker.range, survival.size))


def process_of(model: JointModel) -> RevivalProcess:
    assert isinstance(model.dependence, RevivalProcess)
    return model.dependence
