"""From a file's description of a model to the model, of whichever kind."""

from collections.abc import Iterable
from dataclasses import replace

from jmsim.errors import InputError, under
from jmsim.model.columns.centring import Centres, centred
from jmsim.model.columns.column import Knots, Known, Scope, levels_of
from jmsim.model.columns.design_matrix import columns
from jmsim.model.effects.twins import TwinModel
from jmsim.model.events.baselines import KNOTS
from jmsim.model.events.baselines.harmonic import Harmonic
from jmsim.model.joint import JointModel
from jmsim.revival.model import RESERVED, RevivalModel
from jmsim.spec.model.model import Model


def build_model(spec: Model, known: Known, knots: Knots, centres: Centres | None = None) -> JointModel:
    """`knots` are those that `place_knots` gives, and `centres` those of `place_centres`."""
    for name, marker in spec.markers.items():
        if marker.revival:
            events = JointModel.build(spec.model_copy(update={"markers": {}}), known, knots, centres).events
            with under("markers", name, "revival"):
                scope = Scope({**known, **dict.fromkeys(RESERVED)}, knots, owner=name)
                mean = centred(columns(marker.revival, scope), centres or {})
            return RevivalModel(events=events, marker=name, columns=mean, parts=marker.parts, range=marker.range)
    model = JointModel.build(spec, known, knots, centres)
    for event in (event for event in model.events if isinstance(event.baseline, Harmonic)):
        raise InputError("is only for a revival model; choose another", ("events", event.name, "baseline"))
    for name, first in spec.events.items():
        if not first.twins:
            return replace(model, cluster=first.cluster)
        with under("events", name, "twins", "by"):
            by = levels_of(first.twins.by, known) if first.twins.by else ()
            if len(by) > 6:
                raise InputError(f"has {len(by)} levels, and the limit is 6; merge some")
        unique = None if isinstance(first.twins.unique, str) else first.twins.unique
        return TwinModel(
            events=model.events, cluster=first.cluster, zygosity=first.twins.zygosity, unique=unique, by=by
        )
    return model


def build_without_data(spec: Model, names: Iterable[str]) -> JointModel:
    """For checking a model file. Each column is a number unless it is compared with text, and knots are made up."""
    of_visits = [part for marker in spec.markers.values() for part in (marker.offset, marker.trials, marker.limit)]
    expressions = [*of_visits, *spec.expressions]
    known: dict[str, tuple[str, ...] | None] = dict.fromkeys(names)
    for name, texts in (pair for expression in filter(None, expressions) for pair in expression.texts.items()):
        known[name] = tuple(dict.fromkeys([*(known.get(name) or [""]), *texts]))
    counts = {text: spline.knot_count for text, spline in spec.splines.items()} | dict.fromkeys(spec.as_factors, 2)
    counts |= {name: 2 + KNOTS[event.baseline] for name, event in spec.events.items() if event.baseline in KNOTS}
    knots = {name: tuple(map(float, range(1, count + 1))) for name, count in counts.items()}
    return build_model(spec, known, knots | spec.knots)
