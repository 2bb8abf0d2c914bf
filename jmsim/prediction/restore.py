"""A fit's model and estimates, brought back from the plain data that it saves."""

from collections.abc import Iterator
from contextlib import contextmanager

from jmsim.data.batch import Batch
from jmsim.errors import InputError, JmsimError
from jmsim.fitting.results.estimates import STATUSES
from jmsim.fitting.results.state import State
from jmsim.inference.fit import Fit
from jmsim.methods.method import Work
from jmsim.methods.registry import METHODS, Estimator, read_method
from jmsim.model.build import build_model
from jmsim.model.joint import JointModel
from jmsim.numerics.streams import Streams
from jmsim.prediction.forecast import Predictor
from jmsim.prediction.registry import predictor
from jmsim.spec.study.methods import MethodSpec


def method_of(fit: Fit) -> MethodSpec:
    return MethodSpec(fit.use, fit.model, options=fit.options)


def check_succeeded(fit: Fit) -> None:
    if not fit.ok:
        raise InputError(f"the fit failed ({fit.message}), so it has no estimates to use")


def restored(fit: Fit) -> tuple[JointModel, State]:
    """The model that the method was given, and its estimates."""
    if fit.state is None:
        raise InputError("the fit was saved without all that this needs; fit again")
    with _if_damaged():
        state = State.from_dict(fit.state)
        return build_model(fit.model, fit.known, fit.model.knots, state.centres), state


def predictor_of(fit: Fit) -> Predictor:
    check_succeeded(fit)
    if fit.use not in METHODS or not METHODS[fit.use].predicts:
        raise InputError(f"{fit.method} gives no model to predict from; use jm, two_stage, cox or phmm")
    with _if_damaged():
        return predictor(read_method(fit.method, method_of(fit)), *restored(fit))


def refit(
    fit: Fit, batch: Batch, seed: int, failure: str = "the fit failed", remedy: str = "fit again"
) -> tuple[Estimator, State]:
    """The same method and model, with the same knots, fitted to these data. The words are for an error."""
    estimator = Estimator.build(fit.method, method_of(fit), batch)
    estimates = estimator.fit(Work(batch, Streams(seed, [(1,)], [batch.size]), fit.level))
    if estimates.state is None:
        raise JmsimError(f"{failure}: {STATUSES[estimates.status[0]]}; {remedy}")
    return estimator, estimates.state


@contextmanager
def _if_damaged() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError):
        raise InputError("the saved fit is incomplete or damaged; fit again") from None
