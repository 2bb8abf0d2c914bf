"""The predictor that suits a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.regression import associations, fixed_at
from jmsim.fitting.results.state import State
from jmsim.methods.longitudinal.mixed import Mixed
from jmsim.methods.method import Method
from jmsim.methods.two_stage.measured import Measured
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array
from jmsim.prediction.clustered import InClusters, OneTwin
from jmsim.prediction.forecast import Curves, Draws, Predictor
from jmsim.prediction.shared_effects import SharedEffects
from jmsim.registry import Registry


def check_method(kind: type[Method] | None, label: str) -> None:
    """`kind` is None for a user's method."""
    if kind is None or not kind.predicts:
        raise InputError(f"{label} gives no model to predict from; use jm, two_stage, phmm or revival")


def predictor(method: Method, model: JointModel, state: State) -> Predictor:
    """`model` is the one that the method was given. A two-step method's estimates are put into it."""
    return PREDICTORS[model.kind](method, model, state)


def _from_random_effects(method: Method, model: JointModel, state: State) -> Predictor:
    if isinstance(model.dependence, TwinComponents):
        if len(model.events) > 1:
            raise InputError("prediction takes one outcome of twins; fit each by itself")
        return OneTwin.of(model, state)
    if isinstance(method, Measured):
        return FromMeasured(model.only(events=model.events), state, method)
    # Keep the parts that the method fitted: a two-step method has no selection model, and `mixed` no events.
    selections = tuple(
        s for s in model.selections if {i.parameter and i.parameter.name for i in s.inputs} & {*state.names}
    )
    whole = replace(model, selections=selections, events=() if isinstance(method, Mixed) else model.events)
    return (InClusters if state.clusters else SharedEffects)(whole, state.extended(whole))


# By kind of model.
PREDICTORS: Registry[Callable[[Method, JointModel, State], Predictor]] = Registry(
    {"joint": _from_random_effects, "clustered": _from_random_effects}
)


@dataclass(frozen=True)
class FromMeasured(Predictor):
    """With no model for the marker, its value at the landmark is taken to last. No value gives NaN."""

    method: Measured

    def expected(self, known: Batch, times: Array) -> Curves:
        inner, batch, missing = self._fixed(known)
        return {key: curve + missing for key, curve in inner.expected(batch, times).items()}

    def sampled(self, known: Batch, times: Array, draws: Draws) -> Curves:
        inner, batch, missing = self._fixed(known)
        return {key: curve + missing for key, curve in inner.sampled(batch, times, draws).items()}

    def _fixed(self, known: Batch) -> tuple[SharedEffects, Batch, Array]:
        values = {
            term: self.method.lasting(known.markers[term.marker], known.end) for term in associations(self.model.events)
        }
        events, batch = fixed_at(self.model.events, known, lambda term, _: np.nan_to_num(values[term]))
        return (SharedEffects(self.model.only(events=events), self.state), batch, 0 * sum(values.values(), known.end))
