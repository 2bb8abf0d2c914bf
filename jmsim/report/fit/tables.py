"""A fit's cluster effects and baseline hazard, as CSV."""

from dataclasses import asdict
from itertools import accumulate

from jmsim.errors import InputError
from jmsim.inference.fit import Fit, Fits
from jmsim.report.fit.words import reference_in_words
from jmsim.report.writers import csv


def cluster_table(fits: Fits) -> str:
    rows = [
        {"method": label, "effect": effect, "cluster": cluster} | asdict(values)
        for label, fit in fits.items()
        for effect, clusters in fit.clusters.items()
        for cluster, values in clusters.items()
    ]
    if not rows:
        raise InputError("--clusters: no fit has cluster effects; fit an event with `cluster` by `phmm`")
    return csv.write(list(rows[0]), rows)


def baseline_table(fits: Fits) -> str:
    rows = [
        {"method": label, "baseline": _described(name, fit), "time": time, "jump": jump, "cumulative": cumulative}
        for label, fit in fits.items()
        for name, steps in fit.baselines.items()
        for time, jump, cumulative in zip(steps.times, steps.jumps, accumulate(steps.jumps), strict=True)
    ]
    if not rows:
        raise InputError("--baseline: no fit has an unspecified baseline; a parametric one is in the estimates")
    return csv.write(list(rows[0]), rows)


def _described(baseline: str, fit: Fit) -> str:
    """Its name, which is that of its event or of one of the event's strata, and where it holds if not at zero."""
    event = fit.model.events[max((name for name in fit.model.events if f"{baseline}.".startswith(f"{name}.")), key=len)]
    return f"{baseline} at {reference_in_words(event)}" if event.reference else baseline
