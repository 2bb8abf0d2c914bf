"""The predictor that suits a method's fit. A package with its own methods registers theirs."""

from dataclasses import replace
from functools import singledispatch

from jmsim.errors import InputError
from jmsim.fitting.results.state import State
from jmsim.methods.frailty.frailty import Gamma, Phmm
from jmsim.methods.longitudinal.mixed import Mixed
from jmsim.methods.method import Method
from jmsim.methods.two_stage.measured import Measured
from jmsim.model.joint import JointModel
from jmsim.prediction.clustered import GammaClusters, NormalClusters
from jmsim.prediction.forecast import Predictor, has_separate_outcomes, terminal_events
from jmsim.prediction.measured import FromMeasured
from jmsim.prediction.shared_effects import SharedEffects
from jmsim.prediction.twins import TwinPairs


@singledispatch
def predictor(method: Method, model: JointModel, state: State) -> Predictor:
    """`model` is the one that the method was given."""
    return shared_effects(model, state)


@singledispatch
def predicted_events(method: Method, model: JointModel) -> list[str]:
    """The events whose risks the method's predictor will give."""
    return terminal_events(model) if method.predicts else []


def shared_effects(model: JointModel, state: State) -> SharedEffects:
    """The joint model with these estimates in it. A two-step method fits no selection model, so that is left out."""
    estimated = set(state.names)
    selections = tuple(
        s for s in model.selections if any(i.parameter and i.parameter.name in estimated for i in s.inputs)
    )
    fitted = replace(model, selections=selections)
    return SharedEffects(fitted, state.extended(fitted))


@predictor.register
def _markers_alone(method: Mixed, model: JointModel, state: State) -> Predictor:
    return shared_effects(replace(model, events=()), state)


@predicted_events.register
def _no_events(method: Mixed, model: JointModel) -> list[str]:
    return []


@predictor.register
def _from_measured(method: Measured, model: JointModel, state: State) -> Predictor:
    if has_separate_outcomes(model):
        raise InputError("a regression of each outcome by itself does not say how the two depend; predict from phmm")
    return FromMeasured(model.only(events=model.events), state, method)


@predicted_events.register
def _unless_separate(method: Measured, model: JointModel) -> list[str]:
    return terminal_events(model) if method.predicts and not has_separate_outcomes(model) else []


@predictor.register
def _normal_frailty(method: Phmm, model: JointModel, state: State) -> Predictor:
    return TwinPairs.of(model, state) if model.dependence else NormalClusters(model, state.extended(model))


@predictor.register
def _gamma_frailty(method: Gamma, model: JointModel, state: State) -> Predictor:
    return GammaClusters.of(model, state)
