"""Whether a design makes the data that a model needs."""

from decimal import ROUND_DOWN, Context
from itertools import pairwise

from jmsim.errors import InputError, suggest
from jmsim.spec.clusters import Twins
from jmsim.spec.design.design import Design
from jmsim.spec.fields import Invalid
from jmsim.spec.model.marker import REVIVAL_NAMES
from jmsim.spec.model.model import Model

_TAKEN = "another column of the simulated data has this name; choose another"


def with_clusters(design: Design, generating: Model, model: Model) -> Design:
    """The design, with the model's names for the columns of cluster and zygosity."""
    if not design.clustered:
        return design
    if not (cluster := generating.cluster or model.cluster):
        problem = "no event has a `cluster`; name the clusters' column there, as in cluster: centre"
        raise InputError(problem, ("design", "twins" if design.twins else "clusters"))
    zygosity = (generating.twins or model.twins or Twins()).zygosity if design.twins else None
    if drawn := [name for name in design.covariates if name in (cluster, zygosity)]:
        raise InputError("comes from design.clusters or design.twins; remove it", ("design", "covariates", drawn[0]))
    return design.with_columns(cluster, zygosity)


def check_suited(design: Design, model: Model) -> None:
    """Refuse a design that does not make the data that a clustered or revival model needs."""
    if model.twins and not design.twins:
        problem = "is missing; in place of N give the numbers of pairs, as in {mz: 500, dz: 500}"
        raise InputError(problem, ("design", "twins"))
    if model.cluster and not design.clustered:
        raise InputError(f"is missing; add them, as in {{count: {min(30, design.N // 2)}}}", ("design", "clusters"))
    names = (model.cluster, design.cluster), (model.twins and model.twins.zygosity, design.zygosity)
    for wanted, made in names:
        if wanted not in (None, made):
            raise InputError(f"the simulated data call this column '{made}', not '{wanted}'; use one name", ("model",))
    if not model.revival:
        return
    if not design.truncation:
        raise InputError("a revival marker does not exist after death; remove it", ("design", "truncation"))
    if reserved := [name for name in design.known if name in REVIVAL_NAMES]:
        problem = "this name is reserved in a revival model; choose another"
        raise InputError(problem, ("design", "covariates", reserved[0]))


def check_columns(design: Design, model: Model) -> None:
    """Refuse names that would give two columns of the simulated table one name."""
    taken = {"id", "t", "time", "status", *(["entry"] if design.delayed else [])}
    taken |= {f"{name}_missed" for name, marker in model.markers.items() if marker.missing}
    if markers := model.markers.keys() & taken:
        raise InputError(_TAKEN, ("model", "markers", min(markers)))
    for name, event in model.events.items():
        if event.status in (taken | model.markers.keys()) - {"status"}:
            raise InputError(_TAKEN, ("model", "events", name, "status"))
    taken |= {"Intercept", *model.markers, *(n for e in model.events.values() for n in (e.time, e.status))}
    if covariates := [name for name in design.known if name in taken or "`" in name]:
        name = covariates[0]
        other = ("design", "pool") if design.pool else ("model", *model.uses.get(name, ()))
        raise InputError(_TAKEN, ("design", "covariates", name) if name in design.covariates else other)


def check_design(design: Design, model: Model) -> None:
    if unknown := [name for name in design.markers if name not in model.markers]:
        raise InputError(f"names no marker; {suggest(unknown[0], model.markers)}", ("markers", unknown[0]))
    if design.analysis and (model.separate or all(event.recurrent for event in model.events.values())):
        raise InputError("needs one end to each subject's follow-up, at an event; use `censoring`", ("analysis",))
    if design.delayed and not model.events:
        raise InputError("the model has no event to be at risk of; remove it", ("entry",))
    for name in model.markers:
        try:
            schedule = design.schedule(name)
        except Invalid as error:
            raise InputError(str(error), error.key) from None
        room = min((b - a for a, b in pairwise(schedule.times)), default=float("inf")) / 2
        if schedule.jitter > room * (1 + 1e-9):
            most = Context(4, ROUND_DOWN).create_decimal(room * (1 + 1e-12))  # Rounded up, it would be refused.
            problem = f"a jitter of {schedule.jitter:g} would reorder the visits; use at most {float(most):g}"
            raise InputError(problem, ("jitter",) if design.jitter else ("visits",))
