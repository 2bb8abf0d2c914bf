"""The revival model against Dempsey (2015), and against another program's fits to the same trial."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jmsim
from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.data.covariates import Covariates
from jmsim.model.build import build_model
from jmsim.revival.likelihood import RevivalLikelihood

FILE = Path(__file__).parents[2] / "configs/fit/prothro_revival.yaml"
NAMES = {
    "intercept": "coef.Intercept",
    "control": "coef.after:prednisone[0]",
    "prednisone": "coef.after:prednisone[1]",
    "T": "coef.T",
    "s": "coef.s",
    "log_s_delta": "coef.log(s + 1/365)",
    "ar1": "variance.serial",
    "patient": "variance.patient",
    "noise": "variance.noise",
}
REML, FREE = "methods.revival_uncensored.reml=true", "model.markers.prothrombin.range=null"


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference/revival.json").read_text())


@pytest.fixture(scope="module")
def data(shared):
    return shared / "reference/data/prothro_days.csv"


def beside(fit, entry, part):
    """Our estimates or SEs and the entry's, under the entry's names."""
    theirs = entry["coef"] | entry["var"] if part == "estimate" else entry["se"] | entry["var_se"]
    return {key: getattr(fit.parameters[f"prothrombin.{NAMES[key]}"], part) for key in theirs}, theirs


def test_the_table_of_means_is_table_1_to_its_digits(reference, data):
    found, table = jmsim.explore(FILE, data).forward, reference["table1"]
    for row, (published, counts) in enumerate(zip(table["published"], table["counts"], strict=True)):
        assert [round(mean, 1) for mean in found.means[row, : row + 1].tolist()] == published
        assert found.counts[row].tolist() == counts + [0] * (8 - row)


@pytest.mark.parametrize(("decimals", "key", "tolerance"), [(1, "published", 0.05), (None, "obtained", 1e-8)])
def test_its_analysis_of_variance_is_table_2(reference, data, decimals, key, tolerance):
    lines, table = jmsim.explore(FILE, data, decimals=decimals).anova.values(), reference["table2_sums_of_squares"]
    assert [line.df for line in lines] == table["df"]
    assert [line.sum_of_squares for line in lines] == pytest.approx([*table[key].values()], abs=tolerance)


@pytest.mark.parametrize("part", ["estimate", "se"])
def test_the_model_file_gives_the_uncensored_columns_of_tables_3_and_4(reference, data, part):
    ours, published = beside(jmsim.fit(FILE, data), reference["published"]["uncensored"], part)
    assert ours == pytest.approx(published, abs=0.02)


@pytest.mark.parametrize(
    ("key", "method", "settings"),
    [
        ("uncensored_ml", None, []),
        ("uncensored_reml", None, [REML]),
        ("uncensored_ml_range_free", None, [FREE]),
        ("uncensored_reml_range_free", None, [REML, FREE]),
        ("all_records_rate_free", "revival", []),
    ],
)
def test_fits_are_the_other_programs(reference, data, key, method, settings):
    fit, entry = jmsim.fit(FILE, data, method=method, settings=settings), reference["fits"][key]
    ours, theirs = beside(fit, entry, "estimate")
    assert ours == pytest.approx(theirs, abs=0.02)
    assert fit.loglik == pytest.approx(entry["loglik"], abs=1e-3)
    ours, theirs = beside(fit, entry, "se")
    if FREE in settings:  # Its SEs of the variances take the estimated range for known, and ours do not.
        assert fit.parameters["prothrombin.range"].estimate == pytest.approx(entry["range"], abs=1e-3)
        assert all(ours.pop(name) > theirs.pop(name) for name in entry["var"])
    assert ours == pytest.approx(theirs, rel=1e-3)
    rate = fit.parameters["death.rate"]
    assert rate.estimate == pytest.approx(entry.get("rate", reference["conventions"]["exponential_rate"]), rel=1e-4)
    assert rate.se == pytest.approx(entry.get("rate_se", rate.estimate / 292**0.5), rel=1e-3)


def test_the_harmonic_process_is_the_other_programs(reference, data):
    fit, entry = jmsim.fit(FILE, data, settings=["model.events.death.baseline=harmonic"]), reference["harmonic"]
    assert [fit.parameters[f"death.{name}"].estimate for name in ("nu", "rho")] == pytest.approx(
        [entry["nu"], entry["rho"]], rel=1e-3
    )
    steps = fit.baselines["death"]
    # The steps meet the curve at each subject's last time, and it is nearly straight between them.
    ends = np.unique([*fit.batch.end, *(t for t in steps.times if t > fit.batch.end.max())])
    hazard = [np.sum(steps.jumps, where=np.less_equal(steps.times, t)) for t in ends]
    survival = np.exp(-np.interp(entry["times"], ends, hazard))
    assert survival == pytest.approx(entry["predictive_survival"], abs=1e-3)


@pytest.mark.parametrize("last", ["59", "69", "79"])
def test_the_likelihood_gives_the_prognosis_of_patient_402(reference, data, last):
    """Survival is a ratio of censored likelihoods, and the hazard that of a death's to a censored one."""
    fit, patient = jmsim.fit(FILE, data), reference["patient_402"]
    entry, t = patient["by_final_value"][last], np.array(patient["days"]) / 365
    ends, y = t[-1] + np.array(entry["horizon"]), np.array([*patient["values"][:-1], float(last)])
    visits = Measurements(t[:, None], np.tile(y[:, None], len(ends)), np.ones((len(t), 1), bool))
    alive = {"death": FollowUp(ends, np.zeros(len(ends), bool))}
    batch = Batch(
        1, len(ends), {"prothrombin": visits}, alive, Covariates({"prednisone": np.ones(len(ends))}), fit.batch.levels
    )
    model, values = build_model(fit.model, batch.known, {}), [p.estimate for p in fit.parameters.values()]
    theta = np.array([np.log(values[-1]), *values[:6], *np.sqrt(values[6:9])])
    living = RevivalLikelihood.of_all(model, batch, theta, 8, None).log_likelihoods(theta)
    dead = replace(batch, events={"death": FollowUp(ends, np.ones(len(ends), bool))})
    dying = RevivalLikelihood.of_all(model, dead, theta, 8, None).log_likelihoods(theta)
    assert np.exp(living - living[0]) == pytest.approx(entry["survival"], abs=1e-4)
    assert np.exp(dying - living) == pytest.approx(entry["hazard"], abs=1e-4)
