"""`conditional_score`: the estimator of Tsiatis and Davidian (2001), whose equation is in score_equation.py."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.markers.marker import screened
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import summarise
from jmsim.methods.memory import Need
from jmsim.methods.method import Method, Work, with_unspecified_baselines
from jmsim.methods.two_stage.score_equation import ScoreEquation
from jmsim.methods.two_stage.subject_least_squares import SubjectFits
from jmsim.model.events.grouping import tie_rules
from jmsim.model.joint import JointModel
from jmsim.model.markers.trajectories import Linear
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Array
from jmsim.numerics.optimise.continuation import follow_root
from jmsim.spec.model.model import Model

# A subject is left out of a risk set while their fitted value is too noisy. The limits are on theta, its variance over
# sigma^2. That depends only on the visit times, so selecting by it causes no bias.
_MAX_THETA = 10.0  # Two visits close together give so uncertain a line that the score has a false root at zero.
_MAX_NOISE = 0.5  # of gamma^2 sigma^2 theta, the variance that measurement error adds to a log weight


class ConditionalScore(Method):
    summary: ClassVar[str] = "the conditional score, for any distribution of the random effects"
    version: ClassVar[int] = 2
    unmeasured_subjects: ClassVar[str | None] = "are never in a risk set"
    predicts: ClassVar[bool] = False

    def adapt(self, spec: Model) -> Model:
        return with_unspecified_baselines(spec)

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        if len(model.markers) != 1 or not model.markers[0].linear_gaussian or model.markers[0].offset:
            raise InputError("needs one Gaussian marker with a linear trajectory and no offset; use `jm`")
        if len(model.events) != 1 or model.events[0].recurrent or model.events[0].frailty:
            raise InputError("needs one event that neither recurs nor has a frailty; use `jm`")
        special = [column.name for column in model.events[0].terms.columns if column.association or column.varying]
        if special != [f"value({model.markers[0].name})"]:
            raise InputError(f"needs value({model.markers[0].name}) beside terms that are constant in time; use `jm`")
        return _reported(model).reported

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """The subjects' fits take (function of time, function of time, visit, subject), for one data set at a time."""
        (marker,) = model.markers
        assert isinstance(marker.trajectory, Linear)
        functions = len({column.varying for column in marker.trajectory.columns})
        visits = int(batch.markers[marker.name].counts().max()) * batch.size
        subject_fits = Need(5 * functions**2 * visits, "give the marker fewer knots, or use `two_stage` or `jm`")
        return [*super().memory(model, batch), subject_fits]

    def cost(self, model: JointModel) -> float:
        return 4e-5

    def fit(self, model: JointModel, work: Work) -> Estimates:
        fits = [_fit(model, one) for one in work.batch.each()]
        return summarise([ModelFit.join(fits)], work.level)


def _reported(model: JointModel) -> JointModel:
    """The model whose parameters are those estimated: sigma and the event's coefficients."""
    return JointModel((replace(model.markers[0], coefficients=()),), model.events)


def _fit(model: JointModel, batch: Batch) -> ModelFit:
    """Solve the equation for one data set.

    It has several roots. The consistent one is followed from the uncorrected estimate, the root at sigma = 0.
    """
    batch = batch.subset(np.argsort(batch.end, kind="stable"), 1, batch.size)  # Those at risk are then the last.
    (event,), fits = model.events, SubjectFits.of(model.markers[0], batch)
    variance, equation = fits.error_variance, ScoreEquation(event, batch, fits, _MAX_THETA)
    start = np.zeros(len(event.terms.columns))
    uncorrected = follow_root(partial(equation.partly_corrected, variance), start, until=0.0).x[:, 0]
    max_theta = _MAX_NOISE / (_rough_association(equation, uncorrected, variance) ** 2 * variance)
    if max_theta < _MAX_THETA:
        equation = ScoreEquation(event, batch, fits, max_theta)
    root = follow_root(partial(equation.partly_corrected, variance), uncorrected)
    with_sigma = replace(
        root,
        x=np.vstack([[np.log(variance) / 2], root.x]),
        covariance=_sandwich_covariance(equation, root.x[:, 0], fits)[..., None],
        value=np.full(1, np.nan),
        flat=np.insert(root.flat, 0, False, axis=0),
    )
    fit = ModelFit.at(_reported(model), with_sigma, np.zeros((0, batch.size)))
    fit.diagnostics["ties"] = tie_rules(model.events, batch, "efron")
    return screened(fit.failing(np.array([not fits.residual_df.sum()]), "no_measurements"), batch)


def _sandwich_covariance(equation: ScoreEquation, coefficients: Array, fits: SubjectFits) -> Array:
    """The covariance of log sigma and the coefficients b: the sum over subjects of their influences' outer products.

    Subject i has the residual sum of squares R_i on n_i degrees of freedom, and the score residual U_i. Their
    influence on sigma^2 is e_i = (R_i - n_i sigma^2) / sum_j n_j, and on b it is -(dU/db)^-1 (U_i + e_i dU/dsigma^2).
    """
    variance = fits.error_variance
    _, jacobian, residuals = equation(coefficients, variance, residuals=True)
    on_variance = (fits.residual_squares - fits.residual_df * variance) / fits.residual_df.sum()
    inverse = np.linalg.pinv(np.nan_to_num(jacobian[:, :-1]), rcond=0)
    influence = np.vstack([on_variance / (2 * variance), -inverse @ (residuals + jacobian[:, -1:] * on_variance)])
    return influence @ influence.T


def _rough_association(equation: ScoreEquation, uncorrected: Array, variance: float) -> float:
    """The uncorrected gamma divided by the reliability of the fitted values.

    The reliability is taken as 1 - d log gamma / ds at s = 0, where s is the share of sigma^2 that is corrected for.
    """
    _, jacobian, by_share = equation.partly_corrected(variance, uncorrected, 0.0)
    gamma, m = uncorrected[equation.association], equation.association
    return gamma / np.clip(1 + by_share[m] / jacobian[m, m] / gamma, 0.2, 1)
