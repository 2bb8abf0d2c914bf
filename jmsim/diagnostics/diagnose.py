"""From a fit and its data to all that can be checked of it."""

from dataclasses import replace

from jmsim.data.batch import Batch
from jmsim.diagnostics.examine import examine
from jmsim.diagnostics.findings import Findings
from jmsim.diagnostics.fitted import CheckOptions, FittedData
from jmsim.diagnostics.imputed_times import with_imputed_times
from jmsim.diagnostics.proportional import proportional_hazards
from jmsim.diagnostics.regressions import cox_regressions
from jmsim.errors import InputError
from jmsim.inference.fit import Fit
from jmsim.methods.method import Method
from jmsim.methods.registry import METHODS, read_method
from jmsim.model.build import build_model
from jmsim.model.centres import place_centres
from jmsim.prediction.registry import predicted_events, predictor
from jmsim.prediction.restore import check_succeeded, method_of, refit, restored
from jmsim.registry import import_extensions

_IMPUTED = "The event times are grouped, so each was drawn within its interval from the fitted model."


def method_to_diagnose(fit: Fit) -> Method:
    """Raises InputError if the fit failed, or was made by a user's method."""
    if fit.use not in METHODS:
        raise InputError(_no_residuals(fit))
    check_succeeded(fit)
    return read_method(fit.method, method_of(fit))


def findings_of(fit: Fit, batch: Batch, level: float, imputations: int, seed: int) -> Findings:
    """`batch` is the data set that was fitted. A correct model passes all the checks with chance `level`."""
    import_extensions("diagnostics")
    method = method_to_diagnose(fit)
    fitted, imputed = _fitted_data(fit, method, batch, seed), []
    if fit.diagnostics.get("ties") == "grouped" and predicted_events(method, fitted.model):
        exact = with_imputed_times(predictor(method, fitted.model, fitted.estimates), batch, seed)
        fitted, imputed = replace(fitted, batch=exact, recorded=batch), [_IMPUTED]
    assumed = any(event.form == "ph" and event.terms.terms for event in fit.model.events.values())
    efron = fit.diagnostics.get("ties", fit.options.get("ties")) != "breslow"
    tests, notes = proportional_hazards(cox_regressions(method, fitted) if assumed else [], fit.model.events, efron)
    if findings := examine(method, fitted, CheckOptions(level, imputations, len(tests))):
        return findings.with_tests(tests).noting(*imputed, *notes)
    if not tests:
        raise InputError(_no_residuals(fit))
    return Findings(level).with_tests(tests).noting(*notes, f"Nothing else is checked, since {_no_residuals(fit)}.")


def _fitted_data(fit: Fit, method: Method, batch: Batch, seed: int) -> FittedData:
    if method.predicts and fit.state is None:  # Earlier releases saved none for a gamma frailty.
        estimator, state = refit(fit, batch, seed)
        return FittedData(estimator.model, batch, state, seed)
    if method.predicts:
        model, state = restored(fit)
        return FittedData(model, batch, state, seed)
    model = build_model(fit.model, batch.known, fit.model.knots)
    if centres := place_centres(model, batch):
        model = build_model(fit.model, batch.known, fit.model.knots, centres)
    return FittedData(model, batch, None, seed)


def _no_residuals(fit: Fit) -> str:
    return (
        f"{fit.method} does not estimate a whole model of these data, so has no residuals; for those, "
        f"diagnose the fit by {'jm' if fit.model.markers else 'phmm' if fit.model.cluster else 'cox'}"
    )
