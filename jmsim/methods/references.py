"""Where to report a baseline hazard that, at terms of zero, is too small or too large to hold as a number."""

import numpy as np

from jmsim.methods.estimates import Estimates
from jmsim.models.centring import Centres
from jmsim.models.event import EventModel
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Scale

_SMALLEST = 1e-300


def needed_references(model: JointModel, centres: Centres, estimates: Estimates) -> dict[str, dict[str, float]]:
    """For each event whose fitted baseline is out of range, the centres of its terms that lie far from zero."""
    references = {}
    for event in model.events:
        far = {column.name: centres[column.label] for column in event.terms.columns if column.label in centres}
        if far and _out_of_range(event, estimates):
            references[event.name] = far
    return references


def _out_of_range(event: EventModel, estimates: Estimates) -> bool:
    """Whether a rate, one of its limits or a jump has underflowed or overflowed."""
    rates = {item.parameter.name for item in event.inputs if item.parameter and item.parameter.stored is Scale.LOG}
    rows = [row for row, name in enumerate(estimates.parameters) if name in rates]
    values = [table[rows, 0] for table in (estimates.estimate, estimates.lower, estimates.upper)]
    values += [estimates.baselines[name][1] for name in event.baselines if name in estimates.baselines]
    every = np.concatenate(values)
    return bool(((every < _SMALLEST) | (every > 1 / _SMALLEST)).any())
