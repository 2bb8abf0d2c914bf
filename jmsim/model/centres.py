"""Typical values, from the data, of the covariates and markers that lie far from zero."""

import numpy as np

from jmsim.data.batch import Batch
from jmsim.model.columns.centring import Centres
from jmsim.model.joint import JointModel
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array

_FAR = 20  # standard deviations from zero. Nearer than that, centring would gain under three digits.


@np.errstate(all="ignore")  # A sample may hold values that the family cannot have, which is refused elsewhere.
def place_centres(model: JointModel, batch: Batch) -> Centres:
    """For a model with none yet. Each is the mean, rounded to the power of ten nearest the standard deviation."""
    samples = {f"value({marker.name})": _measurements(marker, batch) for marker in model.markers}
    for column in model.fixed_columns:
        if column.association and column.association.lag and column.association.kind == "value":
            samples[column.association.text] = samples[f"value({column.association.marker})"]
        for factor in (*column.time_constant, *column.varying):
            at_visits = [marker.columns for marker in batch.markers.values()]
            sources = [source for source in (batch.covariates, *at_visits) if factor.expression.names <= source.keys()]
            if factor.label and sources:
                samples[factor.label] = np.ravel(factor.evaluate(sources[0]))
    centres = {}
    for label, values in samples.items():
        if len(values) > 1 and 0 < _FAR * (sd := values.std()) < abs(values.mean()):
            centres[label] = round(float(values.mean()), -round(np.log10(sd)))
    return centres


def _measurements(marker: MarkerModel, batch: Batch) -> Array:
    """On the scale of the link, less any offset."""
    _, _, offset, observed = marker.observe(batch)
    values, seen = np.broadcast_arrays(marker.family.rough_predictor(observed) - offset.evaluate(), observed.seen > 0)
    return values[seen]
