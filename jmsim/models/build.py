"""From a file's description of a model to the model, of whichever kind."""

from dataclasses import replace

from jmsim.errors import InputError, under
from jmsim.models.baselines.harmonic import Harmonic
from jmsim.models.centring import Centres, centred
from jmsim.models.clustered.twin_model import TwinModel
from jmsim.models.columns import Knots, Known, Scope, columns, levels_of
from jmsim.models.joint import JointModel
from jmsim.models.revival.model import RESERVED, RevivalModel
from jmsim.spec.model import Model


def build_model(spec: Model, known: Known, knots: Knots, centres: Centres | None = None) -> JointModel:
    """`knots` are those that `place_knots` gives, and `centres` those of `place_centres`."""
    for name, marker in spec.markers.items():
        if marker.revival:
            events = JointModel.build(spec.model_copy(update={"markers": {}}), known, knots, centres).events
            with under("markers", name, "revival"):
                mean = centred(
                    columns(marker.revival, Scope({**known, **dict.fromkeys(RESERVED)}, knots)), centres or {}
                )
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
