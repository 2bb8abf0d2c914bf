"""The score test of proportional hazards (Grambsch and Therneau 1994), in the exact form of R's `cox.zph`.

The coefficients are beta + theta g(t), where g is one minus the left-continuous Kaplan-Meier estimate, and the
hypothesis is theta = 0. With r each event's Schoenfeld residual and V the variance of the terms in its risk set,

    U_k = sum of g^k r,    I_k = sum of g^k V,
    U = U_1 - I_1 I_0^-1 U_0,    I = I_2 - I_1 I_0^-1 I_1,

and U' I^-1 U is chi-square. The test of one term takes its own columns of U and I.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from jmsim.data.batch import Batch
from jmsim.diagnostics.bands import cuts, group_means
from jmsim.diagnostics.regressions import CoxRegression
from jmsim.diagnostics.schoenfeld import Schoenfeld, SchoenfeldResiduals
from jmsim.formula.formula import Formula
from jmsim.likelihood.partial.risk_sets import RiskSets
from jmsim.model.columns.column import Column
from jmsim.numerics.arrays import Array, Index
from jmsim.numerics.boundary_test import chi_square_tail
from jmsim.numerics.optimise.newton import Outcome, maximise
from jmsim.spec.model.event import Event

PROPORTIONAL = "proportional_hazards"  # the kind of this check

_EVENTS = 12  # in a period of a plot, at least
_PERIODS = 8  # at most
_LEAST = 1e-9  # share of a column's information that must be left for it to count as a degree of freedom


@dataclass(frozen=True)
class ScoreTest:
    term: str | None  # None for the global test
    statistic: float
    df: int
    p: float
    flagged: bool = False


@dataclass(frozen=True)
class CoefficientByPeriod:
    """One coefficient by period: its estimate plus the mean of the scaled Schoenfeld residuals."""

    column: str
    t: Array  # (period,) the mean time of its events
    observed: Array
    se: Array
    estimate: float

    def band(self, level: float) -> tuple[Array, Array]:
        """Pointwise, around the estimate."""
        half = ndtri(0.5 + level / 2) * self.se
        return self.estimate - half, self.estimate + half


@dataclass(frozen=True)
class Proportionality:
    event: str
    tests: list[ScoreTest]  # of each term, and then of all together
    coefficients: list[CoefficientByPeriod]

    @property
    def flagged(self) -> bool:
        return any(test.flagged for test in self.tests)

    def judged(self, chance: float) -> "Proportionality":
        """Its tests share this chance of a false alarm. With one term, the two tests are the same."""
        each = chance / (len(self.tests) if len(self.tests) > 2 else 1)
        return replace(self, tests=[replace(test, flagged=test.p < each) for test in self.tests])


def proportional_hazards(
    regressions: Sequence[CoxRegression], events: Mapping[str, Event], efron: bool
) -> tuple[list[Proportionality], list[str]]:
    """The tests of the events that assume proportional hazards of some term, and notes on them."""
    tests, notes = [], []
    for regression in (regression.within_risk_sets() for regression in regressions):
        event = events[name := regression.event.name]
        if event.form != "ph" or not len(regression.estimates):
            continue
        if test := proportionality(regression, event.terms, efron):
            tests.append(test)
            notes += [regression.note] if regression.note and regression.note not in notes else []
        else:
            notes.append(f"The events of '{name}' fall at too few times for a test of proportional hazards.")
    return tests, notes


def proportionality(regression: CoxRegression, formula: Formula, efron: bool) -> Proportionality | None:
    """None if the data cannot show a change in any coefficient. `formula` groups the columns into terms."""
    event, size = replace(regression.event, origin=0.0), len(regression.estimates)
    batch = replace(regression.batch, events={event.name: regression.batch.events[event.name]})
    partial = Schoenfeld(event, batch, efron)
    coefficients = np.append(_maximum(partial, regression), np.ones(regression.offsets))
    every = partial.at(coefficients)
    residuals = SchoenfeldResiduals(every.time, every.schoenfeld[:size], lambda w: every.information(w)[:size, :size])
    columns = event.terms.columns[:size]
    centring, names = _centring(columns), [column.name for column in columns]
    written, owners = np.linalg.inv(centring), np.array([_term_of(name, formula) for name in names])
    terms: dict[str | None, Array] = {term: written[owners == term] for term in owners.tolist()}
    for g in _transforms(batch.take(np.arange(1)), event.name, residuals.time):
        if tests := _tests(residuals, g - g.mean(), terms | {None: np.eye(size)}):
            return Proportionality(event.name, tests, _by_period(residuals, names, coefficients[:size], centring))
    return None


def _centring(columns: Sequence[Column]) -> Array:
    """A, such that the model's columns are A times those that the user wrote, plus a constant."""
    margins = [{column.name: 1.0, **dict(column.margins)} for column in columns]
    return np.array([[margin.get(column.name, 0.0) for column in columns] for margin in margins])


def _maximum(partial: Schoenfeld, regression: CoxRegression) -> Array:
    """The maximum of the partial likelihood, so that a wrong parametric baseline does not affect the test.

    With draws of random effects the fit's estimates stand, and U allows for the score that is left.
    """
    size, offsets = len(regression.estimates), np.ones((regression.offsets, 1))
    if regression.batch.datasets > 1:
        return regression.estimates

    def objective(coefficients: Array, datasets: Index) -> tuple[Array, Array, Array]:
        value, score, hessian = partial(np.vstack([coefficients, offsets]), datasets)
        return value, score[:size], hessian[:size, :size]

    maximum = maximise(objective, regression.estimates[:, None], tolerance=1e-10)
    return maximum.x[:, 0] if maximum.outcome[0] == Outcome.CONVERGED else regression.estimates


def _transforms(batch: Batch, event: str, time: Array) -> tuple[Array, Array]:
    """g at these times, from all strata together; and in reserve the same from the Nelson-Aalen estimate.

    Under delayed entry the Kaplan-Meier estimate may fall to zero at once, and then tells no times apart.
    """
    risk = RiskSets.of(batch, batch.events[event], np.zeros(batch.size, np.intp))
    hazard = (risk.tied / risk.sums(np.ones(batch.size))[risk.ties])[::-1]
    earlier = np.searchsorted(risk.time[risk.ties][::-1], time)
    return 1 - np.append(1, np.cumprod(1 - hazard))[earlier], -np.expm1(-np.append(0, np.cumsum(hazard)))[earlier]


def _tests(residuals: SchoenfeldResiduals, g: Array, terms: dict[str | None, Array]) -> list[ScoreTest]:
    """Each term is given as rows of multiples of the model's columns."""
    plain, cross, squared = (residuals.information(g**power) for power in range(3))
    if not (np.isfinite([plain, cross, squared]).all() and (np.diag(plain) > 0).all()):
        return []
    units = np.sqrt(np.diag(plain))
    plain, cross, squared = (matrix / np.outer(units, units) for matrix in (plain, cross, squared))
    scaled, projection = residuals.schoenfeld / units[:, None], cross @ np.linalg.pinv(plain, hermitian=True)
    score, information = scaled @ g - projection @ scaled.sum(axis=1), squared - projection @ cross
    tests = []
    for term, rows in terms.items():
        basis = np.linalg.qr((rows * units).T)[0]
        sizes, axes = np.linalg.eigh(basis.T @ information @ basis)
        if (kept := sizes > _LEAST * np.mean(g**2) + 1e-20).any():
            statistic, df = float(np.sum((score @ basis @ axes[:, kept]) ** 2 / sizes[kept])), int(kept.sum())
            tests.append(ScoreTest(term, statistic, df, float(chi_square_tail(df, statistic))))
    return tests


def _by_period(
    residuals: SchoenfeldResiduals, names: Sequence[str], coefficients: Array, centring: Array
) -> list[CoefficientByPeriod]:
    """A residual is scaled by the inverse of the mean of V, which is also its variance then."""
    time, events = residuals.time, len(residuals.time)
    if (periods := min(_PERIODS, events // _EVENTS)) < 2:
        return []
    period, information = np.searchsorted(cuts(time, periods), time), residuals.information(np.ones(events))
    units = np.sqrt(np.outer(np.diag(information), np.diag(information)))
    variance = events * np.linalg.pinv(information / units, hermitian=True) / units
    share = 1 / np.bincount(period) - 1 / events  # since the residuals sum to zero
    scaled, variances = centring.T @ variance @ residuals.schoenfeld, np.diag(centring.T @ variance @ centring)
    t, estimates = group_means(period, time), (centring.T @ coefficients).tolist()
    return [
        CoefficientByPeriod(name, t, beta + group_means(period, row), np.sqrt(v * share), beta)
        for name, beta, row, v in zip(names, estimates, scaled, variances, strict=True)
    ]


def _term_of(column: str, formula: Formula) -> str:
    """A column's name is its term's, with a level or a number in brackets after any factor."""
    for term in sorted(formula.terms, key=lambda term: -len(term.factors)):
        if re.fullmatch(":".join(rf"{re.escape(factor.text)}(\[.*\])?" for factor in term.factors), column, re.DOTALL):
            return term.text
    return column
