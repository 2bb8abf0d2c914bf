"""Where to report a baseline hazard that, at terms of zero, is too small or too large to hold as a number."""

from collections.abc import Collection

import numpy as np

from jmsim.fitting.results.estimates import Estimates
from jmsim.model.columns.centring import Centres, interaction_with_time
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Scale

_SMALLEST = 1e-300


def needed_references(model: JointModel, centres: Centres, estimates: Estimates) -> dict[str, dict[str, float]]:
    """For each event whose fitted baseline is out of range, the centres of its terms that lie far from zero."""
    references = {}
    for event in model.events:
        timed = _terms_interacting_with_time(event)  # A reference for one of these would change a parametric model.
        far = {c.name: centres[c.label] for c in event.terms.columns if c.label in centres and c.label not in timed}
        if far and _out_of_range(event, estimates):
            references[event.name] = far
    return references


def references_in_time(model: JointModel, centres: Centres) -> dict[str, dict[str, float]]:
    """The centres of far terms that multiply a function of time or of the strata, under an unspecified baseline.

    A far term is one whose values lie far from zero. At zero the baseline would have to cancel a steep trend in time,
    and would overflow. Moving it to a reference does not change the fit.
    """
    events = [event for event in model.events if event.baseline.unspecified]
    far = {
        event.name: {
            label: centres[label]
            for label in _terms_interacting_with_time(event, event.stratified_by)
            if label in centres
        }
        for event in events
    }
    return {name: values for name, values in far.items() if values}


def _terms_interacting_with_time(event: EventModel, strata: Collection[str] = ()) -> list[str]:
    return [timed[1] for column in event.terms.columns if (timed := interaction_with_time(column, strata))]


def _out_of_range(event: EventModel, estimates: Estimates) -> bool:
    """Whether a rate, one of its limits or a jump has underflowed or overflowed."""
    rates = {item.parameter.name for item in event.inputs if item.parameter and item.parameter.stored is Scale.LOG}
    rows = [row for row, name in enumerate(estimates.parameters) if name in rates]
    values = [table[rows, 0] for table in (estimates.estimate, estimates.lower, estimates.upper)]
    values += [estimates.baselines[name][1] for name in event.baselines if name in estimates.baselines]
    magnitudes = np.concatenate(values)
    return bool(((magnitudes < _SMALLEST) | (magnitudes > 1 / _SMALLEST)).any())
