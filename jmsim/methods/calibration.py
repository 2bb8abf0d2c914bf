"""`rrc`: risk-set regression calibration (Tsiatis, DeGruttola and Wulfsohn 1995)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from jmsim.data.batch import Batch, Covariates, FollowUp
from jmsim.errors import InputError
from jmsim.methods.estimates import Estimates
from jmsim.methods.fitted import Fit
from jmsim.methods.marker_fit import check_marker_fit, fit_marker, marker_cost, screened
from jmsim.methods.method import Work, require, with_unspecified_baselines
from jmsim.methods.regression import StandIn, associations, standing_in
from jmsim.methods.summary import summarise
from jmsim.methods.two_step import Regressing, predicted_at_end
from jmsim.models.associations import Feature
from jmsim.models.joint import JointModel
from jmsim.models.parameters import Parameter
from jmsim.models.posterior import Posterior
from jmsim.models.trajectories import Path, Trajectory, hidden
from jmsim.numerics.arrays import Array
from jmsim.numerics.expansion import Expansion
from jmsim.numerics.jet import ONE
from jmsim.spec.formula import Association
from jmsim.spec.model import Model

_FEWEST = 10  # subjects at risk to which the mixed model is refitted
_SUBJECTS = 25_000  # in one batch of risk sets
_MOST_PAIRS = 50_000_000  # of event time and subject


class Rrc(Regressing):
    summary: ClassVar[str] = "Cox regression on predictions from the mixed model refitted to each risk set"
    caution: ClassVar[str | None] = "Its standard errors ignore the uncertainty of the predictions."
    predicts: ClassVar[bool] = False

    def adapt(self, spec: Model) -> Model:
        return with_unspecified_baselines(spec)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        check_marker_fit(model.only(model.markers), reml=False, lindstrom_bates=True)
        return super().parameters(model)

    def cost(self, model: JointModel) -> float:
        return 300 * marker_cost(model)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        each = [self._fit(model, work.batch.take(np.array([dataset]))) for dataset in range(work.batch.datasets)]
        return summarise([Fit.join(fits) for fits in zip(*each, strict=True)], work.level)

    def _fit(self, model: JointModel, batch: Batch) -> list[Fit]:
        times = np.unique(np.concatenate([event.occurrences()[1] for event in batch.events.values()]))
        times = times if len(times) else batch.end[:1]
        if len(times) * batch.size > _MOST_PAIRS:
            raise InputError(f"`rrc` takes at most {_MOST_PAIRS:,} event times x subjects; use `two_stage` or `jm`")
        tables, identified = _calibrate(model, batch, times)

        def table(term: Association, _: Feature) -> StandIn:
            name = hidden(term.text, "calibrated")
            return _Tabulated(tuple(times), name), {name: tables[term]}

        fits = self.regress(model, standing_in(model.events, batch, table))
        return [screened(fit.failing(np.array([not identified]), "no_measurements"), batch) for fit in fits]


@dataclass(frozen=True)
class _Tabulated(Trajectory):
    """Values (time, subject) in the covariates, each holding up to its time."""

    times: tuple[float, ...]
    name: str

    def bind(self, t: Array, covariates: Covariates) -> Path:
        table = covariates[self.name]
        values = table[np.searchsorted(self.times[:-1], t), np.arange(table.shape[-1])]
        return lambda _: Expansion(terms={self.name: (ONE, values)})


def _calibrate(model: JointModel, batch: Batch, times: Array) -> tuple[dict[Association, Array], bool]:
    """Each association (time, subject), predicted from the measurements up to that time.

    Where a risk set is too small, or too early to identify the mixed model, the parameters are those of the
    next event time at which it was fitted, or else of the last.
    """
    alone, parts = (
        model.only(model.markers),
        np.array_split(times, min(len(times), 1 + len(times) * batch.size // _SUBJECTS)),
    )
    fits = Fit.join([fit_marker(alone, _risk_sets(batch, part)) for part in parts])
    at_risk = batch.size - np.searchsorted(np.sort(batch.end), times)
    fitted = np.flatnonzero(fits.ok & (at_risk >= min(_FEWEST, at_risk[0])))
    if not len(fitted):
        return dict.fromkeys(associations(model.events), np.zeros((len(times), batch.size))), False
    source = fitted[np.minimum(np.searchsorted(fitted, np.arange(len(times))), len(fitted) - 1)]
    tables, first = {term: np.empty((len(times), batch.size)) for term in associations(model.events)}, 0
    for part in parts:
        rows, sets = np.arange(first, first := first + len(part)), _risk_sets(batch, part)
        fit = replace(fits.take(rows), theta=fits.theta[:, source[rows]], status=fits.status[source[rows]])
        if (source[rows] != rows).any() and alone.effects:
            fit = replace(
                fit, u=Posterior(alone, sets, sets.spread(fit.theta), np.zeros_like(fit.u), 1).at_mode(1e-6).u
            )
        for term, feature in associations(model.events).items():
            tables[term][rows] = predicted_at_end(feature, sets, fit.values(sets)).reshape(len(part), -1)
    return tables, True


def _risk_sets(batch: Batch, times: Array) -> Batch:
    """A copy of the data set for each time, ending then, with the past measurements of those at risk."""
    copies, now = batch.take(np.zeros(len(times), np.intp)), np.repeat(times, batch.size)
    until = np.where((copies.end >= now) & (copies.entry is None or copies.entry < now), now, -np.inf)
    markers = {
        name: replace(data, seen=data.seen & (data.t <= data.spread(until))) for name, data in copies.markers.items()
    }
    return replace(copies, markers=markers, events=dict.fromkeys(batch.events, FollowUp(now, now < 0)))
