"""`rrc`: risk-set regression calibration (Tsiatis, DeGruttola and Wulfsohn 1995).

At each event time t the mixed model is refitted to the measurements, up to t, of the subjects at risk. It predicts
each one's trajectory by x_j(t) = E[m_j(t) | their measurements up to t], evaluated at the mode of their random
effects. The estimates maximise Cox's partial likelihood with x in the place of m:

    product over events i of  exp(gamma x_i(t_i) + eta'z_i) / sum over j at risk of exp(gamma x_j(t_i) + eta'z_j).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from jmsim.data.batch import Batch, FollowUp
from jmsim.data.covariates import Attachment, Covariates
from jmsim.errors import InputError
from jmsim.fitting.markers.marker import check_marker_fit, fit_marker, marker_cost, screened
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.regression import StandIn, associations, standing_in
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.formula.factors import Association
from jmsim.likelihood.marginal.posterior import Posterior
from jmsim.methods.memory import Need, check_needs, marker_cross_products
from jmsim.methods.method import Work, require, with_unspecified_baselines
from jmsim.methods.two_stage.two_step import KEPT_UNMEASURED, Regressing, predicted_at_end
from jmsim.model.associations import Feature
from jmsim.model.component import Values
from jmsim.model.events.grouping import Grouping, tie_rules
from jmsim.model.joint import JointModel
from jmsim.model.markers.trajectories import Path, Trajectory
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import ONE
from jmsim.spec.model.model import Model

_MIN_AT_RISK = 10  # the fewest subjects at risk to which the mixed model is refitted
_SUBJECTS_AT_ONCE = 25_000  # in one batch of risk sets
_MOST_PAIRS = 50_000_000  # of event time and subject
_PLACE = Attachment("column in the tables of predictions")


class Rrc(Regressing):
    summary: ClassVar[str] = "Cox regression on predictions from the mixed model refitted to each risk set"
    caution: ClassVar[str | None] = "Its standard errors ignore the uncertainty of the predictions."
    unmeasured_subjects: ClassVar[str | None] = KEPT_UNMEASURED
    predicts: ClassVar[bool] = False

    def adapt(self, spec: Model) -> Model:
        return with_unspecified_baselines(spec)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        require(model)
        check_marker_fit(model.only(model.markers), reml=False, lindstrom_bates=True)
        return super().parameters(model)

    def check_data(self, model: JointModel, batch: Batch) -> None:
        pairs = len(_risk_set_times(model, batch, self.ties)) * batch.size
        if pairs > _MOST_PAIRS:
            problem = f"`rrc` takes at most {_MOST_PAIRS:,} event times x subjects, not {pairs:,}"
            raise InputError(f"{problem}; use `two_stage` or `jm`")
        predictions = Need(pairs * len(associations(model.events)), "use fewer associations, `two_stage` or `jm`")
        refits = marker_cross_products(model, _SUBJECTS_AT_ONCE + batch.size)
        check_needs([*self.memory(model, batch), predictions, refits])

    def cost(self, model: JointModel) -> float:
        return 300 * marker_cost(model)

    def fit(self, model: JointModel, work: Work) -> Estimates:
        by_dataset = [self._fit(model, dataset, work) for dataset in work.batch.each()]
        return summarise([ModelFit.join(fits) for fits in zip(*by_dataset, strict=True)], work.level)

    def _fit(self, model: JointModel, batch: Batch, work: Work) -> list[ModelFit]:
        self.check_data(model, batch)
        times = _risk_set_times(model, batch, self.ties)
        tables, identified = _calibrate(model, batch, times)

        def table(term: Association, _: Feature) -> StandIn:
            return _Tabulated(times, tables[term]), {_PLACE: np.arange(batch.size, dtype=float)}

        fits = self.regress(model, standing_in(model.events, batch, table), work)
        return [screened(fit.failing(np.array([not identified]), "no_measurements"), batch) for fit in fits]


def _risk_set_times(model: JointModel, batch: Batch, ties: str | None) -> Array:
    """The distinct event times, or the middles of their intervals if they are grouped."""
    data = Grouping.of(model.events, batch).data() if "grouped" in tie_rules(model.events, batch, ties) else batch
    times = np.unique(np.concatenate([event.occurrences()[1] for event in data.events.values()]))
    return times if len(times) else batch.end[:1]


@dataclass(frozen=True, eq=False)
class _Tabulated(Trajectory):
    """A step function that takes the values of row k on the interval from times[k - 1] to times[k]."""

    times: Array
    table: Array  # (time, subject)

    def bind(self, t: Array, covariates: Covariates) -> Path:
        values = self.table[np.searchsorted(self.times[:-1], t), covariates.attached[_PLACE].astype(np.intp)]
        return lambda _: Expansion(terms={id(self): (ONE, values)})


def _calibrate(model: JointModel, batch: Batch, times: Array) -> tuple[dict[Association, Array], bool]:
    """Each association (time, subject), predicted from the measurements up to that time; and whether any fit succeeded.

    Where a risk set is too small, or too early to identify the mixed model, the parameters are those of the
    next event time at which it was fitted, or else of the last.
    """
    alone, features = model.only(model.markers), associations(model.events)
    tables = {term: np.zeros((len(times), batch.size)) for term in features}
    theta, ok = np.empty((alone.size, len(times))), np.empty(len(times), bool)

    def predict(rows: Index, subjects: Index, sets: Batch, values: Values) -> None:
        for term, feature in features.items():
            tables[term][np.ix_(rows, subjects)] = predicted_at_end(feature, sets, values).reshape(len(rows), -1)

    for rows, subjects, sets in _risk_sets(batch, times, np.arange(len(times))):
        fit = fit_marker(alone, sets)
        theta[:, rows], ok[rows] = fit.theta, fit.ok
        predict(rows, subjects, sets, fit.values(sets))
    at_risk = batch.size - np.searchsorted(np.sort(batch.end), times)
    if not len(fitted := np.flatnonzero(ok & (at_risk >= min(_MIN_AT_RISK, at_risk[0])))):
        return dict.fromkeys(features, np.zeros((len(times), batch.size))), False
    source = fitted[np.minimum(np.searchsorted(fitted, np.arange(len(times))), len(fitted) - 1)]
    for rows, subjects, sets in _risk_sets(batch, times, np.flatnonzero(source != np.arange(len(times)))):
        borrowed_theta = sets.broadcast(theta[:, source[rows]])
        posterior = Posterior(alone, sets, borrowed_theta, np.zeros((len(alone.effects), borrowed_theta.shape[-1])), 1)
        predict(rows, subjects, sets, (posterior.at_mode(1e-6) if alone.effects else posterior).near)
    return tables, True


def _risk_sets(batch: Batch, times: Array, rows: Index) -> Iterator[tuple[Index, Index, Batch]]:
    """For a few of these times at once: their rows, the subjects still followed, and a copy of them for each time.

    A copy ends at its time, and has only the past measurements of those at risk.
    """
    while len(rows):
        subjects = np.flatnonzero(batch.end >= times[rows[0]])
        block, rows = np.split(rows, [1 + _SUBJECTS_AT_ONCE // len(subjects)])
        copies = batch.subset(subjects, 1, len(subjects))
        copies = replace(copies, markers={name: data.until(times[block[-1]]) for name, data in copies.markers.items()})
        copies, now = copies.take(np.zeros(len(block), np.intp)), np.repeat(times[block], len(subjects))
        until = np.where((copies.end >= now) & (copies.entry is None or copies.entry < now), now, -np.inf)
        markers = {name: data.until(until) for name, data in copies.markers.items()}
        yield (
            block,
            subjects,
            replace(copies, markers=markers, events=dict.fromkeys(batch.events, FollowUp(now, now < 0))),
        )
