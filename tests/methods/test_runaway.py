"""An association on its way to infinity is no estimate."""

from dataclasses import replace

import numpy as np
import pytest

from jmsim.fitting.joint.joint import Settings, fit_joint
from jmsim.fitting.joint.weak_associations import without_runaways
from jmsim.fitting.markers.marker import fit_marker
from jmsim.fitting.results.estimates import USABLE
from tests.likelihood import support as core


@pytest.mark.parametrize(("error", "status"), [(4.99, "ok"), (5.01, "unidentified")])
def test_its_error_is_judged_for_one_sd_of_its_term_between_subjects(error, status):
    cell = core.prepared(core.shipped("trial"), methods=["jm"])
    model, batch = cell.methods["jm"].estimator.model, cell.simulate([1])
    fit = fit_joint(model, batch, fit_marker(model.only(model.markers), batch), Settings())
    p = dict(zip((parameter.name for parameter in model.reported), fit.natural()[:, 0], strict=True))
    first, slope = p["z.tau.Intercept"], p["z.tau.t"] * batch.end
    variance = np.mean(first**2 + 2 * p["rho(z.Intercept, z.t)"] * first * slope + slope**2)
    row, covariance = model.labels.index("death.coef.value(z)"), fit.covariance.copy()
    covariance[row, row] = error**2 / variance
    judged = without_runaways(replace(fit, covariance=covariance), batch)
    assert judged.status.item() == status
    assert judged.diagnostics["unidentified"].item() == "death.coef.value(z)" * (status != "ok")


def test_samples_whose_likelihood_rises_without_end_are_not_usable():
    # Left alone, these stop on the ridge with coefficients near 50, for a truth of 0.7.
    settings = {"design.N": 50, "design.visits": {"rate": 1.5, "to": 5}}
    cell = core.prepared(core.shipped("models/recurrent_terminal"), settings, methods=["jm"])
    status = cell.run([46, 47, 111], ["jm"]).estimates["jm"].status
    assert np.isin(status, USABLE).tolist() == [True, False, False]
