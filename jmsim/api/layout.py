"""What a model needs from a user's table."""

from collections.abc import Sequence

from jmsim.data.reading.layout import ClusterLayout, EventLayout, Layout, MarkerLayout
from jmsim.errors import InputError, Key, under
from jmsim.models.families import family
from jmsim.spec.columns import Data, check_varying, column_or_expression
from jmsim.spec.expression import Expression
from jmsim.spec.marker import Marker
from jmsim.spec.model import Model


def table_layout(model: Model, data: Data, also: Sequence[Model] = ()) -> Layout:
    """Subjects must have the covariates of the models in `also` too, so that all are fitted to the same."""
    _check_codes(model)
    _check_data(model, data)
    _check_outcomes(model)
    zygosity = model.twins.zygosity if model.twins else None
    check_varying(model, data.varying)
    return Layout(
        id=data.id,
        t=column_or_expression(data.t),
        markers={name: _marker_layout(name, marker) for name, marker in model.markers.items()},
        events={
            name: EventLayout(column_or_expression(event.time), event.status, event.code, event.recurrent, event.origin)
            for name, event in model.events.items()
        },
        covariates=_covariates(model),
        factors=data.factors,
        keep=data.keep,
        after_event=data.after_event or "error",
        incomplete=data.incomplete,
        entry=column_or_expression(data.entry) if data.entry and model.events else None,
        varying=model.covariates.intersection(data.varying),
        strata=frozenset(event.strata for event in model.events.values() if event.strata),
        tables=data.table,
        complete={name: key for other in also for name, key in _covariates(other).items()},
        cluster=ClusterLayout(model.cluster, zygosity) if model.cluster else None,
        separate=model.separate,
        revival=bool(model.revival),
        id_named="id" in data.model_fields_set,
    )


def _check_data(model: Model, data: Data) -> None:
    if data.entry and (model.cluster or model.revival):
        kind = "`cluster`" if model.cluster else "a revival marker"
        raise InputError(f"delayed entry together with {kind} is not available; remove it", ("data", "entry"))
    if model.revival and data.after_event == "keep":
        problem = "a revival model takes no measurement after follow-up ends; use error or drop"
        raise InputError(problem, ("data", "after_event"))


def _check_outcomes(model: Model) -> None:
    """Follow-up is constant within a subject, so it would pass for a covariate."""
    for name, event in model.competing.items():
        for column in sorted({event.time, event.status} & model.covariates):
            problem = f"'{column}' is the outcome of {name}, so cannot be a covariate"
            raise InputError(f"{problem}; time is `t` in every formula", ("model", *model.uses[column]))


def _check_codes(model: Model) -> None:
    for name in model.implied_codes:
        problem = f"is missing, and another event is also in the column {model.events[name].status}"
        remedy = "give each its `code` there, or its own `status` column"
        raise InputError(f"{problem}; {remedy}", ("model", "events", name, "code"))


def _covariates(model: Model) -> dict[str, Key]:
    return {name: ("model", *key) for name, key in model.uses.items()}


def _marker_layout(name: str, marker: Marker) -> MarkerLayout:
    with under("model", "markers", name):
        kind = family(marker.family)
    response = marker.response or Expression.named(name)
    return MarkerLayout(
        response,
        marker.offset,
        marker.trials,
        kind.binary,
        kind.invalid,
        kind.expects,
        marker.limit,
        f"{name}_missed" if marker.missing else None,
    )
