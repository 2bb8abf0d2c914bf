import importlib
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import jmsim
from jmsim.errors import InputError
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

CONFIGS = Path(__file__).parents[2] / "configs"
TRIAL = CONFIGS / "trial.yaml"


def estimates(fit):
    return {name: parameter.estimate for name, parameter in fit.parameters.items()}


@pytest.mark.parametrize(
    ("name", "method", "settings"),
    [
        ("lme_cox", "jm", []),
        ("trial", "two_stage_cox", ["design.missed=0.3", "design.jitter=0.2"]),
        ("poisson_aft", "jm", ["truth.z.tau.Intercept=0.6"]),
        ("bernoulli_aft", "nts", []),
        ("nlme_aft", "nts", []),
    ],
)
def test_fitting_a_simulated_table_gives_that_replicates_estimates(name, method, settings):
    file = CONFIGS / f"{name}.yaml"
    study = prepare(load_study(file, settings).cells[0]).run([1, 2], [method]).estimates[method]
    fit = jmsim.fit(file, jmsim.simulate(file, 2, settings=settings), method=method, settings=settings)
    assert (fit.ok, fit.status, tuple(fit.parameters)) == (True, study.status[1], study.parameters)
    np.testing.assert_allclose(list(estimates(fit).values()), study.estimate[:, 1], rtol=1e-5, atol=1e-6)


def test_days_and_years_give_the_same_association():
    years = jmsim.simulate(TRIAL)
    days = years.append_column("day", pc.multiply(years["t"], 365.25))
    days = days.append_column("days", pc.multiply(years["time"], 365.25))
    base = estimates(jmsim.fit(TRIAL, years))
    other = estimates(jmsim.fit(TRIAL, days, settings={"data.t": "day", "model.events.death.time": "days"}))
    assert other["death.coef.value(z)"] == pytest.approx(base["death.coef.value(z)"], rel=1e-4)
    assert other["z.coef.t"] * 365.25 == pytest.approx(base["z.coef.t"], rel=1e-4)


def test_collinear_covariates_are_a_failure_that_names_one():
    data = jmsim.simulate(TRIAL)
    data = data.append_column("months", pc.multiply(data["age"], 12))
    fit = jmsim.fit(TRIAL, data, settings={"model.events.death.terms": "age + months + value(z)"})
    assert (fit.ok, fit.status, set(estimates(fit).values())) == (False, "unidentified", {None})
    assert "coef.age" in fit.message or "coef.months" in fit.message


def test_a_scenarios_order_of_methods_never_makes_an_unsound_one_the_default():
    assert jmsim.fit(TRIAL, jmsim.simulate(TRIAL), settings={"methods": ["nts"]}).method == "jm"


# Tolerances are in standard errors for estimates, and relative for the rest.
@pytest.mark.parametrize(
    ("file", "method", "entry", "tolerance"),
    [
        ("quadratic", "thesis", "lme_quadratic_reml", 1e-3),
        ("quadratic", None, "lme_quadratic_ml", 1e-3),
        ("poisson", None, "glmer_poisson_agq25", 1e-2),
        ("bernoulli", None, "bernoulli_exact_ml", 2e-2),
        ("biexponential", "thesis", "nlme_biexponential_unstructured", 2e-2),
        ("biexponential", None, "nlme_biexponential_exact_ml", 2e-2),
    ],
)
def test_the_actg315_model_files_agree_with_outside_fits(shared, file, method, entry, tolerance):
    expected = json.loads((shared / "reference/actg315.json").read_text())["entries"][entry]
    fit = jmsim.fit(CONFIGS / f"fit/actg315_{file}.yaml", shared / "reference" / expected["data"], method=method)
    coef, tau = ([p for name, p in fit.parameters.items() if part in name] for part in (".coef.", ".tau."))
    beta, se = (np.array(list(expected[key]["beta"].values())) for key in ("estimates", "se"))
    assert (fit.status, *fit.reading.measurements.values()) == ("ok", expected["n_rows"])
    np.testing.assert_allclose(([p.estimate for p in coef] - beta) / se, 0, atol=tolerance)
    np.testing.assert_allclose([p.se for p in coef], se, rtol=0.03)
    np.testing.assert_allclose([p.estimate for p in tau], expected["estimates"]["random_sd"], rtol=tolerance)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=tolerance)


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("two_stage", "are kept"),
        ("conditional_score", "never in a risk set"),
        ("mixed", "add nothing"),
        ("locf", "left out 1 subject with"),
        ("locf", "parameters and 59 subjects"),
    ],
)
def test_a_method_says_what_it_did_with_a_subject_who_was_never_measured(method, words):
    table = jmsim.simulate(TRIAL, settings={"design.N": 60})
    assert "no measurement" not in str(jmsim.fit(TRIAL, table, method=method))
    table = table.set_column(2, "z", pc.if_else(pc.equal(table["id"], 4), None, table["z"]))
    assert words in " ".join(str(jmsim.fit(TRIAL, table, method=method)).split())


def test_a_later_methods_refusal_comes_before_any_fit(monkeypatch):
    monkeypatch.setattr(importlib.import_module("jmsim.api.fit"), "fit_data", pytest.fail)
    model = {"model": {"markers": {"z": {"fixed": "t"}}, "events": {"death": {"terms": "value(z)"}}}}
    table = pa.table({"id": [1, 1, 2], "t": [0, 1, 0], "z": [1, 2, 4], "time": [2, 2, 3], "status": [1, 1, 0]})
    with pytest.raises(InputError, match="needs the true trajectories"):
        jmsim.fit_methods(model, table, ["jm", "oracle"])
