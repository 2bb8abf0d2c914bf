"""From a file's description of a model to the model, of whichever kind."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from jmsim.data.covariates import Known
from jmsim.errors import InputError, suggest, under
from jmsim.model.columns.centring import Centres
from jmsim.model.columns.column import Knots, Scope
from jmsim.model.component import Effect
from jmsim.model.effects.twins import TwinComponents
from jmsim.model.events.baselines import default_knots
from jmsim.model.events.event import EventModel, frailty_columns
from jmsim.model.joint import JointModel
from jmsim.model.markers.build import build_marker
from jmsim.model.selection import Selection
from jmsim.registry import Registry
from jmsim.spec.model.model import Model


def build_model(spec: Model, known: Known, knots: Knots, centres: Centres | None = None) -> JointModel:
    """`knots` are those that `place_knots` gives, and `centres` those of `place_centres`."""
    model = BUILDERS[spec.kind](spec, Scope(known, knots, centres or {}))
    for event in model.events:
        if event.baseline.only_for not in (None, model.kind):
            problem = f"is only for a {event.baseline.only_for} model; choose another"
            raise InputError(problem, ("events", event.name, "baseline"))
    return model


def build_without_data(spec: Model, names: Iterable[str]) -> JointModel:
    """For checking a model file. Each column is a number unless it is compared with text, and knots are made up."""
    of_visits = [part for marker in spec.markers.values() for part in (marker.offset, marker.trials, marker.limit)]
    expressions = [*of_visits, *spec.expressions]
    levels: dict[str, tuple[str, ...] | None] = dict.fromkeys(names)
    for name, texts in (pair for expression in filter(None, expressions) for pair in expression.texts.items()):
        levels[name] = tuple(dict.fromkeys([*(levels.get(name) or [""]), *texts]))
    counts = {text: spline.knot_count for text, spline in spec.splines.items()} | dict.fromkeys(spec.as_factors, 2)
    counts |= {name: 2 + count for name, event in spec.events.items() if (count := default_knots(event))}
    knots = {name: tuple(map(float, range(1, count + 1))) for name, count in counts.items()}
    return build_model(spec, Known(levels), knots | spec.knots)


def build_joint_model(spec: Model, scope: Scope) -> JointModel:
    """Markers and events that share each subject's normal random effects."""
    markers, selections, events = {}, [], []
    for name, marker in spec.markers.items():
        with under("markers", name):
            markers[name] = build_marker(name, marker, scope.of(name))
    for name, formula in ((name, marker.missing) for name, marker in spec.markers.items() if marker.missing):
        with under("markers", name, "missing"):
            selections.append(Selection.build(name, formula, markers, scope.of(name)))
    frailties: list[Effect] = []
    for name, event in spec.events.items():
        with under("events", name):
            frailties += [Effect(name, column.name) for column in frailty_columns(event, scope.of(name))]
    for name, event in spec.events.items():
        with under("events", name):
            events.append(EventModel.build(name, event, markers, frailties, scope.of(name)))
    model = JointModel(tuple(markers.values()), tuple(events), selections=tuple(selections))
    if spec.correlated is None:
        return model
    with under("correlated"):
        return replace(model, blocks=_blocks(spec.correlated, model.effects))


def _build_clustered_model(spec: Model, scope: Scope) -> JointModel:
    """The same events, with random effects that belong to the clusters."""
    twins = TwinComponents.build(list(spec.events), spec.twins, scope.known) if spec.twins else None
    model = build_joint_model(spec, scope)
    return replace(model, cluster=spec.cluster, dependence=twins, entry_selects_clusters=spec.entry_selects_clusters)


BUILDERS: Registry[Callable[[Model, Scope], JointModel]] = Registry(
    {"joint": build_joint_model, "clustered": _build_clustered_model}
)


def _blocks(listed: Sequence[Sequence[str]], effects: Sequence[Effect]) -> tuple[frozenset[Effect], ...]:
    meanings = {e.name: {e} for e in effects} | {e.owner: {o for o in effects if o.owner == e.owner} for e in effects}
    blocks: list[frozenset[Effect]] = []
    for names in listed:
        for name in names:
            if name not in meanings:
                raise InputError(f"'{name}' is not a random effect; {suggest(name, meanings)}")
            if any(meanings[name] & block for block in blocks):
                raise InputError(f"'{name}' is in two blocks; merge them, or keep it in one")
        blocks.append(frozenset(effect for name in names for effect in meanings[name]))
    return tuple(blocks)
