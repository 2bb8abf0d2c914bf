import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jmsim
from tests.diagnostics.support import columns, diagnosed, fitted
from tests.likelihood.support import CONFIGS


def test_the_residuals_of_pbc2_are_those_of_r(shared):
    reference = json.loads((shared / "reference/jm.json").read_text())["derived"]["residuals_pbc2_value"]
    fit = jmsim.fit(CONFIGS / "fit/pbc2_value.yaml", shared / "reference" / reference["data"])
    table, theirs = jmsim.diagnose(fit).residuals, reference["estimates"]
    marker, event = columns(table, part="marker", imputation=0), columns(table, part="event")
    effects = [columns(table, name=name)["fitted"][:10] for name in ("bili.Intercept", "bili.t")]
    assert event["id"][:10].tolist() == [str(number) for number in range(1, 11)]
    assert_allclose(marker["marginal"][:15], theirs["marginal"], atol=1e-3)
    assert_allclose(marker["subject"][:15], theirs["subject"], atol=1e-3)
    assert_allclose(marker["standardised"][:15], theirs["standardised_subject"], atol=1e-3)
    assert_allclose(marker["whitened"][:15], reference["independent"]["whitened_marginal"], atol=1e-3)
    assert_allclose(np.transpose(effects), theirs["random_effects"], atol=1e-3)
    assert_allclose(event["cox_snell"][:10], theirs["cox_snell"], atol=2e-3)
    assert_allclose(event["martingale"][:10], theirs["martingale"], atol=2e-3)
    assert_allclose(np.sum(marker["subject"] ** 2), theirs["sum_of_squared_subject_residuals"], rtol=1e-3)
    assert_allclose(np.sum(event["cox_snell"]), theirs["sum_of_cox_snell"], rtol=1e-3)


def test_whitened_residuals_are_those_of_a_cholesky_factor():
    found = diagnosed("models/exponential")
    value = {name: parameter.estimate for name, parameter in found.fit.parameters.items()}
    rho, tau = value["rho(z.Intercept, z.t)"], np.array([value["z.tau.Intercept"], value["z.tau.t"]])
    for subject in "123456":
        own = columns(found.residuals, part="marker", imputation=0, id=subject)
        z = np.column_stack([np.ones(len(own["t"])), own["t"]]) * tau
        covariance = z @ [[1, rho], [rho, 1]] @ z.T + value["z.sigma"] ** 2 * np.eye(len(z))
        residual = own["observed"] - value["z.coef.Intercept"] - value["z.coef.t"] * own["t"]
        assert_allclose(own["whitened"], np.linalg.solve(np.linalg.cholesky(covariance), residual))


def test_the_cumulative_hazard_runs_from_entry():
    found = diagnosed("models/delayed_entry", wrong=("model.events.death.terms=arm",))
    value, batch = {name: p.estimate for name, p in found.fit.parameters.items()}, found.fit.batch
    clock = batch.end ** value["death.shape"] - batch.entry ** value["death.shape"]
    expected = value["death.rate"] * clock * np.exp(value["death.coef.arm"] * batch.covariates["arm"])
    assert_allclose(columns(found.residuals, part="event")["cox_snell"], expected, rtol=1e-6)


def test_a_cox_models_martingale_residuals_sum_to_zero():
    found = diagnosed("phmm_centres", wrong=("model.events.relapse={terms: trt, baseline: unspecified}",), method="cox")
    assert abs(columns(found.residuals, part="event")["martingale"].sum()) < 1e-6


def test_imputation_removes_the_trend_that_informative_dropout_leaves():
    found = diagnosed("models/competing_risks", "design.N=2000", level=0.999)
    observed, completed = (columns(found.curves, plot=plot) for plot in ("marginal", "marginal_completed"))
    assert observed["observed"][-1] < 2 * completed["lower"][-1]
    assert np.all(np.abs(completed["observed"]) < completed["upper"])
    first, events = columns(found.residuals, imputation=1), columns(found.residuals, name="death")
    assert np.all(first["t"] > events["t"][first["id"].astype(int) - 1])
    assert len(first["t"]) + len(columns(found.residuals, name="z", imputation=0)["t"]) == 2000 * 11


@pytest.mark.parametrize("name", ["models/detection_limit", "poisson_aft", "bernoulli_aft"])
def test_completed_marginal_residuals_average_zero_in_every_family(name):
    found = diagnosed(name, "design.N=1000", "design.truncation=true", level=0.999)
    completed = columns(found.curves, plot="marginal_completed")
    assert len(completed["x"]) > 3
    assert np.all(np.abs(completed["observed"]) < completed["upper"])


def test_a_mixed_hazard_fit_has_its_clusters_effects_and_bands_by_cluster():
    fit = fitted("phmm_centres", method="phmm")
    found = jmsim.diagnose(fit)
    own = columns(found.residuals, name="relapse.Intercept")
    assert_allclose(own["fitted"], [fit.clusters["relapse.Intercept"][key].estimate for key in own["id"]], atol=1e-3)
    assert [check.kind for check in found.findings.checks] == ["risk"]
    assert "take the clusters" in found.html()
