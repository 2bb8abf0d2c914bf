"""Fits to public data, against those of R and of an independent program."""

import json
from pathlib import Path

import numpy as np
import pytest
from pyarrow.csv import read_csv
from scipy.interpolate import BSpline
from scipy.special import expit, logsumexp
from scipy.stats import bernoulli, norm, poisson

import jmsim

CONFIGS = Path(__file__).parents[2] / "configs/fit"

# The references call two fits the same within 0.01 SE in every estimate and 0.02 in log-likelihood.
# Their own SEs differ by up to 0.5% when they are.
ESTIMATE, LOGLIK, SE = 0.01, 0.02, 0.005

FILES = {
    "aids_weibull_ph": "aids",
    "aids_weibull_aft": "aids_aft",
    "aids_piecewise_ph": "aids_piecewise",
    "aids_spline_ph": "aids_spline",
    "aids_cox_ph": "aids_unspecified",
} | {
    f"pbc2_{n}": f"pbc2_{n}"
    for n in ("value", "value_slope", "lag", "cumulative", "interaction", "strata", "competing")
}

TERMS = {
    "(Intercept)": "Intercept",
    "obstime": "t",
    "year": "t",
    "week": "t",
    "period": "t",
    "drugddI": "drug[ddI]",
    "drugD-penicil": "drug[D-penicil]",
    "trtprogabide": "trt[progabide]",
    "trtdrug": "trt[drug]",
    "trtdrug+": "trt[drug+]",
    "value": "value({})",
    "slope": "slope({})",
    "area": "area({})",
    "lagged_value": "value({}, lag=1)",
    "CD4": "value(z)",
    "log(serBilir)": "value(z)",
}
CAUSES = {"dead": "death", "transplanted": "transplant"}

TABLES = {
    "aids": ({"id": "patient", "t": "obstime", "factors": {"drug": "ddC"}}, "CD4", "1 + t + t:drug"),
    "pbc2": ({"t": "year", "factors": {"drug": "placebo"}}, "log(serBilir)", "1 + t"),
    "epil": ({"id": "subject", "t": "period", "factors": {"trt": "placebo"}}, "y", "1 + t + trt + lbase"),
    "bacteria": ({"id": "ID", "t": "week", "factors": {"trt": "placebo"}}, "y", "1 + t + trt"),
}
FOLLOW_UP = {"aids": {"time": "Time", "status": "death"}, "pbc2": {"time": "years", "status": "status2"}}

MIXED = [f"lme_{data}_{kind}" for data in FOLLOW_UP for kind in ("ml", "reml")]
COX = [f"cox_{kind}{data}_{ties}" for kind in ("", "locf_") for data in FOLLOW_UP for ties in ("efron", "breslow")]
WEIBULL = ["weibull_aids", "weibull_aids_drug_only", "weibull_pbc2"]
KM = ["km_aids", "km_pbc2"]
GLMM = ["poisson_epil", "bernoulli_bacteria"]
EXACT, LAPLACE = ([f"glmer_{name}_{rule}" for name in GLMM] for rule in ("agq25", "laplace"))
PQL = [f"pql_{name}{suffix}" for name in GLMM for suffix in ("", "_sigma1")]


def entries(shared, file):
    return json.loads((shared / f"reference/{file}.json").read_text())["entries"]


def term(name, marker="z"):
    return ":".join(TERMS.get(part, part).format(marker) for part in name.split(":"))


def derived(fit, function):
    """A function of the estimates by name, and its standard error by the delta method."""
    at = {name: parameter.estimate for name, parameter in fit.parameters.items()}
    slopes = np.array([np.imag(function(at | {name: at[name] + 1e-20j})) * 1e20 for name in at])
    used = slopes != 0
    covariance = np.array(fit.covariance, float)[np.ix_(used, used)]
    return function(at), np.sqrt(slopes[used] @ covariance @ slopes[used])


def named(name):
    return lambda p: p[name]


def marker_rows(estimates, se, z):
    """(label, function of our estimates, their estimate, their SE) for all that a marker has."""
    for name, value in estimates["beta"].items():
        yield name, named(f"{z}.coef.{term(name)}"), value, se["beta"][name]
    if "sigma" in se:
        yield "sigma", named(f"{z}.sigma"), estimates["sigma"], se["sigma"]
    a, b, rho = f"{z}.tau.Intercept", f"{z}.tau.t", f"rho({z}.Intercept, {z}.t)"
    entries = {(0, 0): lambda p: p[a] ** 2, (1, 1): lambda p: p[b] ** 2, (0, 1): lambda p: p[a] * p[b] * p[rho]}
    for (j, k), function in entries.items():
        yield f"D{j}{k}", function, estimates["D"][j][k], se["D"][j][k]


def event_rows(estimates, se, z, aft):
    for group in "gamma", "alpha":
        for name, value in estimates[group].items():
            cause, _, rest = name.partition(":")
            ours = f"{CAUSES[cause]}.coef.{term(rest, z)}" if cause in CAUSES else f"death.coef.{term(name, z)}"
            rate = name == "(Intercept)" and not aft
            yield name, (lambda p: np.log(p["death.rate"])) if rate else named(ours), value, se[group][name]


def baseline_rows(fit, estimates, se, grid, owner="death"):
    if "log_shape" in estimates:
        name, sign = ("death.shape", 1) if "death.shape" in fit.parameters else ("death.scale", -1)
        yield "log shape", lambda p: sign * np.log(p[name]), estimates["log_shape"], se["log_shape"]
    for k, pair in enumerate(zip(estimates.get("log_hazard", ()), se.get("log_hazard", ()), strict=True), 1):
        yield f"log rate {k}", lambda p, k=k: np.log(p[f"death.rates[{k}]"]), *pair
    if "log_hazard_at_grid" in estimates:
        knots = fit.model.knots[owner.split(".")[0]]
        basis = BSpline.design_matrix(np.array(grid, float), np.pad(knots, 3, "edge"), 3).toarray()
        for row, *pair in zip(basis, estimates["log_hazard_at_grid"], se["log_hazard_at_grid"], strict=True):
            weights = {f"{owner}.spline[{k}]": weight for k, weight in enumerate(row, 1)}
            yield f"{owner} log hazard", lambda p, w=weights: sum(p[name] * w[name] for name in w), *pair
    for key in (key for key, value in estimates.items() if isinstance(value, dict)):
        yield from baseline_rows(fit, estimates[key], se[key], grid, CAUSES.get(key, f"death.{key}"))


def disagreements(fit, rows):
    found = []
    for label, function, expected, expected_se in rows:
        estimate, se = derived(fit, function)
        if not (abs(estimate - expected) <= ESTIMATE * expected_se and abs(se / expected_se - 1) <= SE):
            found.append(f"{label}: {estimate:.6g} ({se:.6g}) against {expected:.6g} ({expected_se:.6g})")
    return found


def test_every_reference_entry_is_tested(shared):
    assert entries(shared, "jm").keys() == FILES.keys()
    assert entries(shared, "components").keys() == {*MIXED, *COX, *WEIBULL, *KM, *EXACT, *LAPLACE, *PQL}


@pytest.mark.parametrize("name", FILES)
def test_joint_models_agree_with_the_more_exactly_integrated_reference(shared, name):
    entry = entries(shared, "jm")[name]
    fit = jmsim.fit(CONFIGS / f"{FILES[name]}.yaml", shared / "reference" / entry["data"])
    (z,), grid, reading = fit.model.markers, entry["model"].get("grid"), fit.reading
    counts = reading.subjects, reading.measurements[z], sum(reading.events.values())
    assert (fit.status, *counts) == ("ok", entry["n_subjects"], entry["n_rows"], entry["n_events"])
    jumps = fit.baselines.get("death")
    assert len(fit.parameters) + (len(jumps.times) if jumps else 0) == entry["n_parameters"]
    expected = entry.get("independent", entry)
    estimates, se = expected["estimates"], expected["se"]
    rows = [
        *marker_rows(estimates, se, z),
        *event_rows(estimates, se, z, aft="aft" in name),
        *baseline_rows(fit, estimates["baseline"], se["baseline"], grid),
    ]
    assert disagreements(fit, rows) == []
    assert fit.loglik == pytest.approx(expected["loglik"], abs=LOGLIK)
    if jumps:
        values, errors = (np.array(part["baseline"]["cumulative_hazard_at_grid"]) for part in (estimates, se))
        np.testing.assert_allclose((cumulative(jumps, grid) - values) / errors, 0, atol=ESTIMATE)


def cumulative(jumps, times):
    return np.array([np.sum(jumps.jumps, where=np.array(jumps.times) <= time) for time in times])


def component(shared, name, method, marker=None, event=None):
    """The reference entry, and our fit of these parts to its table."""
    entry = entries(shared, "components")[name]
    table = Path(entry["data"]).stem
    columns, response, fixed = TABLES[table]
    model = {}
    if marker is not None:
        model["markers"] = {"z": {"response": response, "fixed": fixed} | marker}
    if event is not None:
        model["events"] = {"death": FOLLOW_UP[table] | event}
    elif table == "pbc2":
        columns = {"t": "year"}
    file = {"data": columns, "model": model, "methods": {"it": method}}
    fit = jmsim.fit(file, shared / "reference" / entry["data"])
    assert fit.status == "ok"
    return entry, fit


def assert_coefficients(fit, owner, estimates, se, se_tolerance=SE):
    ours = {name: fit.parameters[f"{owner}.coef.{term(name)}"] for name in estimates}
    for name, parameter in ours.items():
        assert parameter.estimate == pytest.approx(estimates[name], abs=ESTIMATE * se[name]), name
        assert parameter.se == pytest.approx(se[name], rel=se_tolerance), name


def spreads(fit):
    return [parameter.estimate for name, parameter in fit.parameters.items() if ".tau." in name]


@pytest.mark.parametrize("name", MIXED)
def test_linear_mixed_models_agree_with_nlme(shared, name):
    entry, fit = component(shared, name, {"use": "mixed", "reml": "reml" in name}, {"random": "1 + t"})
    expected, sd = entry["estimates"], spreads(fit)
    assert_coefficients(fit, "z", expected["beta"], entry["se"]["beta"], 1e-4)
    covariance = sd[0] * sd[1] * fit.parameters["rho(z.Intercept, z.t)"].estimate
    ours = [*sd, covariance, fit.parameters["z.sigma"].estimate]
    assert ours == pytest.approx([*expected["random_sd"], expected["D"][0][1], expected["sigma"]], rel=1e-4)
    assert (fit.loglik, fit.aic) == pytest.approx((entry["loglik"], entry["aic"]), abs=1e-5)


def regression(shared, name, method, **event):
    formula = entries(shared, "components")[name]["model"]["formula"]
    terms = " + ".join(map(term, formula.split(" ~ ")[1].split(" + ")))
    return component(shared, name, method, {} if "value" in terms else None, event | {"terms": terms})


@pytest.mark.parametrize("name", COX)
def test_cox_models_agree_with_survival(shared, name):
    method = {"use": "locf" if "locf" in name else "cox", "ties": name.split("_")[-1]}
    entry, fit = regression(shared, name, method, baseline="unspecified")
    assert_coefficients(fit, "death", entry["estimates"], entry["se"], 1e-5)
    assert fit.loglik == pytest.approx(entry["loglik"], abs=1e-6)
    assert (fit.likelihood.kind, fit.likelihood.size) == ("partial", entry["n_events"])
    if hazard := entry.get("baseline_cumulative_hazard"):
        np.testing.assert_allclose(cumulative(fit.baselines["death"], hazard["time"]), hazard["value"], rtol=1e-5)


@pytest.mark.parametrize("name", WEIBULL)
def test_weibull_regressions_agree_with_survreg_in_both_forms(shared, name):
    entry, aft = regression(shared, name, {"use": "parametric"}, form="aft")
    _, ph = regression(shared, name, {"use": "parametric"})
    expected, scale = entry["estimates"], aft.parameters["death.scale"]
    assert_coefficients(aft, "death", expected["coef"], entry["se"]["coef"], 1e-5)
    assert (scale.estimate, scale.se / scale.estimate) == pytest.approx(
        (expected["scale"], entry["se"]["log_scale"]), rel=1e-5
    )
    ours = {name: parameter.estimate for name, parameter in ph.parameters.items()}
    ours["death.coef.Intercept"] = np.log(ours["death.rate"])
    for key, value in expected["ph_coef"].items():
        assert ours[f"death.coef.{term(key)}"] == pytest.approx(value, abs=1e-5)
    assert [aft.loglik, ph.loglik] == pytest.approx([entry["loglik"]] * 2, abs=1e-6)


@pytest.mark.parametrize("name", KM)
def test_kaplan_meier_agrees_with_survfit(shared, name):
    rows = entries(shared, "components")[name]["estimates"]
    method = {"use": "km", "times": sorted({row["time"] for row in rows}), "by": "drug"}
    _, fit = component(shared, name, method, event={"terms": "drug"})
    for row in rows:
        ours = fit.parameters[f"death.survival({row['time']:g}, drug[{row['group'].removeprefix('drug=')}])"]
        expected = [row[key] for key in ("survival", "se", "lower_loglog", "upper_loglog")]
        assert [ours.estimate, ours.se, ours.lower, ours.upper] == pytest.approx(expected, rel=1e-7)


def glmm(shared, name, **options):
    family = "poisson" if "poisson" in name else "bernoulli"
    return component(shared, name, {"use": "mixed"} | options, {"family": family})


@pytest.mark.parametrize("name", EXACT)
def test_generalised_mixed_models_agree_with_glmers_quadrature(shared, name):
    entry, fit = glmm(shared, name)
    assert_coefficients(fit, "z", entry["estimates"]["beta"], entry["se"]["beta"])
    tau = fit.parameters["z.tau.Intercept"]
    assert tau.estimate == pytest.approx(entry["estimates"]["random_sd"][0], abs=ESTIMATE * tau.se)
    assert fit.loglik == pytest.approx(entry["loglik"], abs=LOGLIK)


def true_loglik(shared, entry, fit):
    """At our estimates, by the trapezoid rule on a dense grid, with none of our own integration."""
    table = {name: np.array(x) for name, x in read_csv(shared / "reference" / entry["data"]).to_pydict().items()}
    columns, p = fit.columns, {name: parameter.estimate for name, parameter in fit.parameters.items()}
    eta = p["z.coef.Intercept"] + p["z.coef.t"] * table[columns.t] + p.get("z.coef.lbase", 0) * table.get("lbase", 0)
    eta = eta + [p.get(f"z.coef.trt[{level}]", 0) for level in table["trt"]]
    u, step = np.linspace(-9, 9, 1801, retstep=True)
    eta, y = eta[:, None] + p["z.tau.Intercept"] * u, table["y"][:, None]
    rows = poisson.logpmf(y, np.exp(eta)) if "lbase" in table else bernoulli.logpmf(y, expit(eta))
    ids = table[columns.id]
    return sum(logsumexp(rows[ids == who].sum(0) + norm.logpdf(u), b=step) for who in set(ids))


@pytest.mark.parametrize("name", LAPLACE)
def test_the_exact_fit_has_a_higher_true_likelihood_than_glmers_laplace_fit(shared, name):
    entry, fit = glmm(shared, name)
    assert true_loglik(shared, entry, fit) > entry["loglik_by_dense_grid_at_these_estimates"]


@pytest.mark.parametrize("name", PQL)
def test_penalised_quasi_likelihood_agrees_with_glmmpqls_fixed_point(shared, name):
    entry, fit = glmm(shared, name, linearise=True, dispersion="fixed" if "sigma1" in name else "estimated")
    expected, sigma = entry["iterated_to_fixed_point"], fit.parameters.get("z.sigma")
    assert_coefficients(fit, "z", expected["beta"], expected["se_beta"], 1e-3)
    ours = [*spreads(fit), sigma.estimate if sigma else 1]
    assert ours == pytest.approx([*expected["random_sd"], expected["sigma"]], rel=1e-3)
    assert (fit.loglik, fit.aic) == (None, None)
