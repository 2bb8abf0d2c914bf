"""What a model needs from a user's table."""

import re
from collections.abc import Iterable, Iterator, Sequence

from jmsim.data.reading.layout import ClusterLayout, Condition, EventLayout, Layout, MarkerLayout
from jmsim.errors import InputError, Key, under
from jmsim.formula.expression import Expression
from jmsim.model.markers.families import family
from jmsim.spec.model.columns import Data, check_varying, column_or_expression
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker
from jmsim.spec.model.model import Model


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
        events={name: _event_layout(event) for name, event in model.events.items()},
        covariates=_covariates(model),
        factors=data.factors,
        keep=tuple(Condition(part, table) for table, tests in data.filters.items() for part in _conjuncts(tests)),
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
        terms=tuple(model.expressions),
        remedies=_remedies(model, data),
    )


def _conjuncts(conditions: Iterable[Expression]) -> Iterator[Expression]:
    """`a and b` is the list of a and b, of which one may be about rows and the other about measurements."""
    for condition in conditions:
        parts = condition.tree.args if condition.tree.op == "and" else ()
        yield from _conjuncts(map(Expression, parts)) if parts and all(p.names for p in parts) else [condition]


def _remedies(model: Model, data: Data) -> dict[str, str]:
    """Advice for a column that the table turns out to lack, where suggesting the nearest name would not help."""
    remedies = {}
    if data.entry and data.t == "t":
        remedies["t"] = f"set data.t to the time of measurement, which in start-stop rows may be {data.entry}"
    responses = [marker.response.text for marker in model.markers.values() if marker.response]
    times = [data.t, data.entry, *(event.time for event in model.events.values())]
    for text in filter(None, [*responses, *times]):
        try:
            Expression.parse(text, data=True)
        except InputError as error:
            if re.search(r"\w\(|[-+*/^]", text):
                remedies[text] = f"nor is that an expression: {error.message}"
    return remedies


def _check_data(model: Model, data: Data) -> None:
    if not model.markers and any("t" in condition.names for condition in data.conditions):
        raise InputError("a model without a marker has no visit times `t`", ("data", "keep"))
    if model.revival and data.after_event == "keep":
        problem = "a revival model takes no measurement after follow-up ends; use error or drop"
        raise InputError(problem, ("data", "after_event"))


def _check_outcomes(model: Model) -> None:
    """Refuse an outcome used as a covariate. It is constant within a subject, so nothing else would notice."""
    for name, event in model.competing.items():
        if column := min({event.time, event.status} & model.covariates, default=None):
            problem = f"'{column}' is the outcome of {name}, so cannot be a covariate"
            raise InputError(f"{problem}; time is `t` in every formula", ("model", *model.uses[column]))


def _check_codes(model: Model) -> None:
    if name := next(iter(model.implied_codes), None):
        problem = f"is missing, and another event is also in the column {model.events[name].status}"
        remedy = "give each its `code` there, or its own `status` column"
        raise InputError(f"{problem}; {remedy}", ("model", "events", name, "code"))


def _covariates(model: Model) -> dict[str, Key]:
    return {name: ("model", *key) for name, key in model.uses.items()}


def _event_layout(event: Event) -> EventLayout:
    return EventLayout(column_or_expression(event.time), event.status, event.codes, event.recurrent, event.origin)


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
