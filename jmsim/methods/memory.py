"""How much memory a fit takes, worked out beforehand so that one too large is refused at once.

Each size is a count of eight-byte numbers: that of the largest array, times the copies of it that were measured to be
held at the peak.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from jmsim.data.batch import Batch
from jmsim.errors import InputError, Key
from jmsim.likelihood.marginal.rules import skewed_effects
from jmsim.model.joint import JointModel
from jmsim.numerics.quadrature.normal_rules import rule_size
from jmsim.spec.study.size import MAX_NUMBERS

BATCH_NUMBERS = 60_000_000  # Data sets that would take more together are fitted a few at a time.


@dataclass(frozen=True)
class Need:
    """The memory for one part of a fit to all of a batch."""

    numbers: int
    remedy: str
    key: Key = ()  # of the option that sets it


def total(needs: Sequence[Need]) -> int:
    return sum(need.numbers for need in needs)


def check_needs(needs: Sequence[Need]) -> None:
    if (numbers := total(needs)) > MAX_NUMBERS:
        largest = max(needs, key=lambda need: need.numbers)
        problem = f"would take about {_gigabytes(numbers):,.1f} GB for one data set"
        raise InputError(f"{problem}, and the limit is {_gigabytes(MAX_NUMBERS):g} GB; {largest.remedy}", largest.key)


def information_matrices(model: JointModel, batch: Batch) -> Need:
    """Arrays of (parameter, parameter, dataset), and a Python object for each second derivative in the inputs."""
    in_loadings = 12 * len(model.loadings) ** 2  # their Jacobians, for one group of subjects
    remedy = f"the model has {model.size:,} parameters, so use fewer knots, strata or terms"
    return Need(14 * batch.datasets * model.size**2 + 50 * len(model.parameters) ** 2 + in_loadings, remedy)


def marker_cross_products(model: JointModel, subjects: int) -> Need:
    """Arrays of (coefficient, coefficient, subject), for one marker at a time."""
    coefficients = max((len(marker.coefficients) for marker in model.markers), default=0)
    return Need(4 * coefficients**2 * subjects, "give the marker fewer terms or knots, or use fewer subjects")


def risk_set_moments(model: JointModel, batch: Batch, varying: bool) -> Need:
    """Arrays of (term, term, occurrence), for Cox's partial likelihood with terms that change in time.

    `varying` is whether the method lets associations change in time.
    """
    sizes = [
        len(event.terms.columns) ** 2 * int(batch.events[event.name].counts().sum())
        for event in model.events
        if event.baseline.unspecified
        and not event.terms.stepwise
        and (any(column.varying for column in event.terms.columns) or (varying and event.terms.features))
    ]
    return Need(5 * max(sizes, default=0), "use fewer terms or knots, or a parametric baseline")


def check_nodes(model: JointModel, nodes: int | None) -> None:
    """Subjects are integrated a few at a time, so one subject's derivatives at every node must fit in memory.

    `model` is the one whose effects the quadrature is over.
    """
    effects, inputs = model.dimensions, len(model.inputs)
    if not effects or nodes in (None, 1):
        return
    assert nodes is not None
    # At each node: the Hessian by input, and four copies of the score by parameter.
    per_node = inputs * (inputs // 2 + effects) + 4 * (inputs + effects * len(model.loadings) // 2)
    per_node += 1200 * any(event.baseline.unspecified for event in model.events)  # hazards at its jumps
    max_nodes = MAX_NUMBERS // 2 // per_node

    def too_many(count: int) -> bool:
        return rule_size(effects, count, len(skewed_effects(model)), max_nodes) > max_nodes

    if not too_many(nodes):
        return
    allowed = next(filter(too_many, range(3, nodes + 1))) - 1
    remedy = "remove it, so that the nodes are chosen for each subject" + f", or use at most {allowed}" * (allowed > 2)
    problem = f"{nodes} for each of {effects} random effects would pass the limit of {_gigabytes(MAX_NUMBERS):g} GB"
    raise InputError(f"{problem} of memory; {remedy}", ("nodes",))


def _gigabytes(numbers: int) -> float:
    return 8 * numbers / 1e9
