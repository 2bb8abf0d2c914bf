"""Reports, saved fits, likelihood-ratio tests and contrasts."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest
from pyarrow.csv import write_csv
from scipy.stats import chi2, kstest, norm

import jmsim
from jmsim import InputError

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"
FIXED, RANDOM, TERMS = "model.markers.z.fixed", "model.markers.z.random", "model.events.death.terms"
BASELINE = "model.events.death.baseline"


@pytest.fixture(scope="module")
def data():
    return jmsim.simulate(TRIAL, settings={"design.N": 150})


@pytest.fixture(scope="module")
def fit(data):
    def fitted(settings=(), method="jm", table=data):
        return jmsim.fit(TRIAL, table, method=method, settings=settings)

    return fitted


@pytest.fixture(scope="module")
def joint(fit):
    return fit()


def test_only_coefficients_and_correlations_have_p_values_and_they_agree_with_the_intervals(joint):
    for name, row in joint.parameters.items():
        assert (row.p is not None) == (".coef." in name or name.startswith("rho("))
        if row.p is not None:
            limits = np.arctanh([row.lower, row.upper]) if "rho" in name else np.array([row.lower, row.upper])
            z = limits.mean() / (np.ptp(limits) / 2 / norm.ppf(0.975))
            assert row.p == pytest.approx(2 * norm.sf(abs(z)), rel=1e-6)


def test_a_weibull_hazard_ratio_is_the_time_ratio_to_the_power_of_minus_the_shape(fit):
    ph, aft = (fit({TERMS: "age", "model.events.death.form": form}, "parametric") for form in ("ph", "aft"))
    assert (list(ph.ratios), list(aft.ratios)) == (["death.coef.age"], ["death.coef.age"])
    hazard, time = ph.ratios["death.coef.age"], aft.ratios["death.coef.age"]
    assert (hazard.kind, time.kind) == ("hazard", "time")
    assert hazard.estimate == pytest.approx(time.estimate ** -ph.parameters["death.shape"].estimate)
    assert "Time ratio" in str(aft)


def test_criteria_say_what_they_count_and_are_absent_without_a_likelihood(fit, joint):
    count = len(joint.parameters)
    assert (joint.aic, joint.bic) == pytest.approx(-2 * joint.loglik + count * np.array([2, np.log(150)]))
    assert f"counting {count} parameters and 150 subjects" in str(joint)
    for method in "two_stage", "naive":
        assert "AIC" not in str(fit(method=method))


def test_cox_reports_the_model_that_it_fitted_and_not_the_files_baseline(fit):
    cox = fit(method="cox")
    assert (cox.model.events["death"].baseline, cox.likelihood.kind) == ("unspecified", "partial")
    assert cox.bic - cox.aic == pytest.approx(3 * (np.log(cox.reading.events["death"]) - 2))
    with pytest.raises(InputError, match="partial and a full"):
        jmsim.lrt(cox, fit(method="parametric"))


def test_kaplan_meier_groups_by_a_column_that_no_formula_uses(fit):
    km = {"methods": {"km": {"by": "arm", "times": [2]}}}
    grouped = fit(km | {FIXED: "1 + t", TERMS: "1"}, "km").parameters
    assert (len(grouped), grouped) == (2, fit(km, "km").parameters)


def test_methods_side_by_side_are_their_separate_fits(data, fit, joint):
    fits = jmsim.fit_methods(TRIAL, data, ["jm", "mixed"])
    assert fits == {"jm": joint, "mixed": fit(method="mixed")}
    assert (str(fits).count("Read 150 subjects"), str(fits).count("Estimate (SE)")) == (1, 1)


def test_a_saved_fit_loads_back_whole_and_refits_to_the_same_estimates(data, fit, tmp_path):
    original = fit({FIXED: "1 + ns(t, df=2) + arm", BASELINE: "unspecified"})
    (tmp_path / "fit.json").write_text(original.to_json())
    loaded, saved = jmsim.load_fit(tmp_path / "fit.json"), json.loads(original.to_json())
    assert (loaded.to_json(), str(loaded), loaded.model) == (original.to_json(), str(original), original.model)
    assert "ids" not in saved["data"]
    assert np.sqrt(np.diag(loaded.covariance)) == pytest.approx([p.se for p in original.parameters.values()])
    assert loaded.baselines["death"].times == tuple(np.unique(data.filter(pc.field("status") == 1)["time"]))
    file = {"data": saved["columns"], "model": saved["model"]}
    assert jmsim.fit(file, data).loglik == pytest.approx(original.loglik)
    assert jmsim.fit(file, data.filter(pc.field("t") < 2)).model.knots == original.model.knots != {}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: saved | {"format_version": 2}, "has format 2.*upgrade"),
        (lambda saved: [saved], "not a saved fit"),
        (lambda saved: saved | {"parameters": {"a": {"estimate": "x"}}}, "parameters.a.estimate"),
        (lambda saved: saved | {"covariance": [[1]]}, "damaged"),
        (lambda saved: saved | {"method": 3}, "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(joint, tmp_path, damage, message):
    (tmp_path / "fit.json").write_text(json.dumps(damage(joint.to_dict())))
    with pytest.raises(InputError, match=message):
        jmsim.load_fit(tmp_path / "fit.json")


def test_the_fingerprint_ignores_the_order_of_rows_and_the_file_format(data, fit, joint, tmp_path):
    write_csv(data.take(np.random.default_rng(1).permutation(len(data))), tmp_path / "d.csv")
    assert fit(table=tmp_path / "d.csv").fingerprint == joint.fingerprint


@pytest.mark.parametrize(
    ("smaller", "larger", "df"),
    [
        ({TERMS: "value(z)"}, {}, 2),
        ({BASELINE: "exponential"}, {}, 1),
        ({"model.correlated": []}, {}, 1),
        ({FIXED: "1 + t"}, {FIXED: "1 + ns(t, df=3)"}, 2),
        ({FIXED: "1 + t + arm:t"}, {FIXED: "1 + poly(t, 2) + t:arm"}, 1),
    ],
)
def test_nested_fits_are_tested_in_either_order(fit, smaller, larger, df):
    small, large = fit(smaller), fit(larger)
    test = jmsim.lrt(large, small)
    assert test == jmsim.lrt(small, large)
    assert (test.df, test.p) == (df, pytest.approx(chi2.sf(2 * (large.loglik - small.loglik), df)))


def test_the_test_of_a_random_slope_has_uniform_p_values_when_there_is_none(fit):
    values = []
    for replicate in range(1, 81):
        table = jmsim.simulate(TRIAL, replicate, settings={"truth.z.tau.t": 0, "truth.death.coef.value(z)": 0})
        test = jmsim.lrt(fit({RANDOM: "1"}, "mixed", table), fit((), "mixed", table))
        values.append(test.p)
    assert "mixture of chi-squares on 1 and 2 df" in test.notes[0]
    assert kstest(values, "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (({TERMS: "slope(z)"},), ((),), "not nested: the first has the term slope"),
        (({TERMS: "age", BASELINE: "gompertz"},), ((),), "not nested: .* baseline gompertz"),
        (({FIXED: "1 + ns(t, df=2)"},), ({FIXED: "1 + ns(t, df=3)"},), "not nested"),
        (({TERMS: "age", "data.keep": "t < 2"},), ((),), "different data"),
        (({TERMS: "age", "model.markers.z.response": "2 * z"},), ((),), "differ in marker z"),
        (({BASELINE: "unspecified"},), ((),), "nonparametric and a full"),
        (((), "mixed"), ((),), "different outcomes"),
        (((), "two_stage"), ((),), "does not maximise"),
        (((),), ((),), "same model"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(fit, first, second, message):
    with pytest.raises(InputError, match=message):
        jmsim.lrt(fit(*first), fit(*second))


def test_reml_fits_are_compared_only_with_the_same_fixed_part(fit):
    reml = {"methods": {"mixed": {"reml": True}}}
    full = fit(reml, "mixed")
    assert jmsim.lrt(fit(reml | {RANDOM: "1"}, "mixed"), full).df == 2
    with pytest.raises(InputError, match="different fixed parts"):
        jmsim.lrt(fit(reml | {FIXED: "1 + t"}, "mixed"), full)


def test_a_contrast_is_the_coefficient_of_a_model_written_to_have_it(fit):
    base = fit({TERMS: "age + value(z) + value(z):age"})
    shifted = fit({TERMS: "age + value(z) + value(z):I(age - 2)"})
    text, name = "death.coef.value(z) + 2*death.coef.value(z):age", "death.coef.value(z)"
    result = jmsim.contrast(base, text)
    for field in "estimate", "se", "lower", "upper", "p":
        ours, expected = getattr(result.contrasts[text], field), getattr(shifted.parameters[name], field)
        assert ours == pytest.approx(expected, rel=1e-3)
    assert result.ratios[text].upper == pytest.approx(shifted.ratios[name].upper, rel=1e-3)


def test_contrasts_together_give_the_wald_test_and_a_redundant_one_changes_nothing(joint):
    names = ["z.coef.t", "death.coef.age"]
    rows = [list(joint.parameters).index(name) for name in names]
    values = np.array([joint.parameters[name].estimate for name in names])
    expected = values @ np.linalg.solve(np.array(joint.covariance)[np.ix_(rows, rows)], values)
    test = jmsim.contrast(joint, *names, " - ".join(names)).joint
    assert (test.statistic, test.df) == (pytest.approx(expected), 2)
    assert jmsim.contrast(joint, "z.sigma").contrasts["z.sigma"].p is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z.coef.tt", "did you mean 'z.coef.t'"),
        ("z.coef.t * z.sigma", "must be a sum"),
        ("1 / z.sigma", "must be a sum"),
        ("z.sigma^2", "must be a sum"),
        ("z.coef.t +", "must be a sum"),
        ("3", "must be a sum"),
    ],
)
def test_a_contrast_must_be_linear_in_known_parameters(joint, text, message):
    with pytest.raises(InputError, match=message):
        jmsim.contrast(joint, text)


def test_a_failed_fit_is_neither_tested_nor_contrasted(joint):
    failed = replace(joint, status="not_converged")
    with pytest.raises(InputError, match="failed"):
        jmsim.lrt(failed, joint)
    with pytest.raises(InputError, match="failed"):
        jmsim.contrast(failed, "z.coef.t")
