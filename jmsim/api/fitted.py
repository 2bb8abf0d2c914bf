"""A fit brought back to life: its predictor, and further tables read as its own was."""

from dataclasses import replace
from typing import Any

from jmsim.api.layout import table_layout
from jmsim.data.batch import Batch
from jmsim.data.covariates import Known
from jmsim.data.reading.layout import Pinned, Reading
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError
from jmsim.fitting.results.state import State
from jmsim.inference.fit import Fit
from jmsim.methods.registry import METHODS, read_method
from jmsim.model.build import build_model
from jmsim.prediction.forecast import Predictor
from jmsim.prediction.registry import check_method, predictor
from jmsim.spec.study.methods import MethodSpec

_REFIT = " in the model file, and fit again"


def method_of(fit: Fit) -> MethodSpec:
    return MethodSpec(fit.use, fit.model, options=fit.options)


def predictor_of(fit: Fit) -> Predictor:
    """Its `model` and `state` are the fitted model and its estimates."""
    if not fit.ok:
        raise InputError(f"the fit failed ({fit.message}), so it has no estimates to use")
    check_method(METHODS.get(fit.use), fit.method)
    if fit.state is None:
        raise InputError("the fit was saved without all that this needs; fit again")
    try:
        state = State.from_dict(fit.state)
        model = build_model(fit.model, _known(fit), fit.model.knots, state.centres)
        return predictor(read_method(fit.method, method_of(fit)), model, state)
    except (KeyError, TypeError, ValueError, IndexError):
        raise InputError("the saved fit is incomplete or damaged; fit again") from None


def read_for(
    fit: Fit, data: Any, subjects: Any = None, encoding: str | None = None, outcomes: bool = True
) -> tuple[Batch, Reading]:
    """With the fit's levels and transforms. Clusters that it has not met are numbered after its own.

    Without `outcomes`, the events' columns may be absent or blank, and follow-up then ends at infinity.
    """
    clusters = tuple(next(iter(fit.clusters.values()), ()))
    layout = replace(
        table_layout(fit.model, fit.columns),
        pinned=Pinned(fit.reading.levels | fit.reading.responses, clusters),
        outcomes=outcomes,
        id_named=fit.columns.id != "id",
    )
    if "t" in layout.remedies:  # That for a missing column `t` is a setting too.
        layout = replace(layout, remedies={**layout.remedies, "t": layout.remedies["t"] + _REFIT})
    try:
        return read_table(data, layout, encoding, subjects)
    except InputError as error:  # Its key is of a model file, which is not at hand.
        raise InputError(error.message + (_REFIT if error.setting else "")) from None


def _known(fit: Fit) -> Known:
    names = set(fit.model.covariates)
    varying = frozenset(names.intersection(fit.columns.varying))
    for marker in fit.model.markers.values():
        names.update(*(part.names for part in (marker.offset, marker.trials, marker.limit) if part))
    return Known({name: fit.reading.levels.get(name) for name in sorted(names - {"t"})}, varying)
