"""Comparisons, `min`, `max`, `abs` and `factor()` in generation, fitting and prediction."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from scipy import integrate, stats

import jmsim
from jmsim.errors import InputError
from tests.methods.witness import assert_maximum


def scenario(terms, coef, covariates=None, **design):
    covariates = covariates or {
        "drug": {"type": "balanced", "levels": ["A", "B"]},
        "onset": {"type": "uniform", "min": 0, "max": 3},
    }
    return {
        "model": {"events": {"death": {"baseline": "exponential", "terms": terms}}},
        "truth": {"death": {"rate": 1 if not any(coef.values()) else 0.3, "coef": coef}},
        "design": {"N": 300, "covariates": covariates, "censoring": {"type": "administrative", "at": 40}, **design},
        "methods": ["parametric"],
    }


def arrays(table):
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


LATE, AFTER, BEND = 'I(drug == "B" and t > 2)', "I(t > onset)", "abs(t - 1)"
STEPS = scenario(f"{LATE} + {AFTER} + {BEND}", {LATE: -0.9, AFTER: 0.6, BEND: 0.2})


def log_hazard(t, treated, onset, values):
    terms = {LATE: treated and t > 2, AFTER: t > onset, BEND: abs(t - 1)}
    return np.log(values["death.rate"]) + sum(values[f"death.coef.{name}"] * x for name, x in terms.items())


def cumulative_hazard(end, treated, onset, values):
    """The log hazard is a line between its breaks."""
    edges = np.unique(np.clip([0, 1, 2, onset, end], 0, end))
    total = 0.0
    for low, high in pairwise(edges):
        slope = values[f"death.coef.{BEND}"] * (1 if low >= 1 else -1)
        total += np.exp(log_hazard(high, treated, onset, values)) * -np.expm1(-slope * (high - low)) / slope
    return total


def test_the_generated_cumulative_hazard_is_each_subjects_own_exponential_draw():
    """Scenarios share their random numbers, so one whose hazard is 1 shows the draws."""
    draws = arrays(jmsim.simulate(scenario(AFTER, {AFTER: 0})))["time"]
    data = arrays(jmsim.simulate(STEPS))
    truth = {"death.rate": 0.3} | {f"death.coef.{name}": x for name, x in STEPS["truth"]["death"]["coef"].items()}
    subjects = zip(data["time"], data["drug"] == "B", data["onset"], strict=True)
    assert data["status"].all()
    np.testing.assert_allclose([cumulative_hazard(*subject, truth) for subject in subjects], draws, rtol=1e-8)


def test_the_fit_maximises_the_likelihood_worked_by_hand():
    table = jmsim.simulate(STEPS, settings={"design.N": 120})
    data = arrays(table)
    subjects = list(zip(data["time"], data["drug"] == "B", data["onset"], strict=True))

    def loglik(values, _):
        return sum(log_hazard(*subject, values) - cumulative_hazard(*subject, values) for subject in subjects)

    fit = jmsim.fit(STEPS, table, method="parametric")
    assert fit.loglik == pytest.approx(loglik({n: p.estimate for n, p in fit.parameters.items()}, None), abs=1e-8)
    assert_maximum(fit, loglik)


@cache
def tied():
    """Whole-numbered times, many of them at the step."""
    rng = np.random.default_rng(1)
    data = {"id": np.arange(200), "x": rng.normal(size=200), "time": rng.integers(1, 7, 200).astype(float)}
    return data | {"status": (rng.random(200) < 0.8).astype(int)}


@pytest.mark.parametrize(
    ("term", "late"),
    [
        ("I(t > 3)", lambda t: t > 3),
        ("I(t >= 3)", lambda t: t >= 3),
        ("I(t/10 >= 0.3)", lambda t: t >= 3),
        ("I(t == 3)", lambda t: t == 3),
        ("min(t, 3)", lambda t: min(t, 3)),
    ],
)
def test_an_event_tied_with_a_step_is_on_the_side_that_the_comparison_says(term, late):
    data = tied()
    model = {"events": {"death": {"baseline": "unspecified", "terms": f"x*{term}"}}}
    fit = jmsim.fit({"model": model, "methods": {"cox": {"ties": "breslow"}}}, pa.table(data))

    def partial(values, _):
        total = 0.0
        for t, own in zip(data["time"][data["status"] == 1], data["x"][data["status"] == 1], strict=True):
            effect = values["death.coef.x"] + values[f"death.coef.x:{term}"] * late(t)
            total += effect * own - np.log(np.exp(effect * data["x"][data["time"] >= t]).sum())
        return total

    assert list(fit.parameters) == ["death.coef.x", f"death.coef.x:{term}"]
    assert f"the baseline absorbs {term}." in " ".join(str(fit).split())
    assert_maximum(replace(fit, baselines={}), partial)


def test_a_step_at_a_covariate_that_changes_follows_each_of_its_values():
    """The exposures before and after the step give the rates in closed form."""
    rows = {"id": [1, 1, 2, 3, 4], "t": [0, 2, 0, 0, 0], "limit": [1, 3, 2, 5, 0.5]}
    rows |= {"time": [4.5, 4.5, 3.1, 1.3, 2.2], "status": [1, 1, 1, 1, 0]}
    model = {"events": {"death": {"baseline": "exponential", "terms": "I(t > limit)"}}}
    fit = jmsim.fit({"model": model, "data": {"varying": "limit"}}, pa.table(rows), method="parametric")
    before, after = 1 / (1 + 1 + 2 + 1.3 + 0.5), 2 / (1 + 1.5 + 1.1 + 1.7)
    assert [p.estimate for p in fit.parameters.values()] == pytest.approx([np.log(after / before), before], rel=1e-5)


MEANS = {"factor(t)[0.1]": 1, "factor(t)[0.3]": -1, "factor(t)[2]": 0.5}
VISITS = {
    "model": {
        "markers": {"z": {"fixed": "factor(t)"}, "y": {"fixed": "factor(t)"}},
        "events": {"death": {"baseline": "exponential", "terms": "value(z)"}},
        "correlated": [],
    },
    "truth": {
        "z": {"coef": {"Intercept": 0, **MEANS}, "tau": {"Intercept": 0.5}, "sigma": 0.3},
        "y": {"coef": {"Intercept": 1, "factor(t)[2]": 2}, "tau": {"Intercept": 0.5}, "sigma": 0.3},
        "death": {"rate": 0.2, "coef": {"value(z)": 0.8}},
    },
    "design": {
        "N": 400,
        "visits": [0, 0.1, 0.3, 2],
        "markers": {"y": {"visits": [0, 2]}},
        "censoring": {"type": "administrative", "at": 4},
    },
    "methods": ["jm"],
}


@cache
def by_visit():
    table = jmsim.simulate(VISITS)
    return table, jmsim.fit(VISITS, table)


def test_each_marker_has_a_mean_at_each_of_its_own_visits():
    fit = by_visit()[1]
    means = {f"z.coef.{name}": value for name, value in MEANS.items()}
    truth = means | {"y.coef.factor(t)[2]": 2, "death.coef.value(z)": 0.8, "death.rate": 0.2}
    assert {name for name in fit.parameters if "factor" in name} == {*means, "y.coef.factor(t)[2]"}
    for name, value in truth.items():
        assert abs(fit.parameters[name].estimate - value) < 3.5 * fit.parameters[name].se


def test_factor_of_time_is_the_steps_written_out_whatever_the_round_off():
    table, fit = by_visit()
    t = np.array(table["t"].to_pylist())
    noisy = table.set_column(table.column_names.index("t"), "t", [np.where(np.arange(len(t)) % 2, t * 3 / 10 / 0.3, t)])
    steps = {"model.markers.z.fixed": "I(t >= 0.1) + I(t >= 0.3) + I(t >= 2)", "model.markers.y.fixed": "I(t > 1)"}
    assert jmsim.fit(VISITS, table, settings=steps).loglik == pytest.approx(fit.loglik, abs=1e-6)
    assert jmsim.fit(VISITS, noisy).loglik == pytest.approx(fit.loglik, abs=1e-6)


def test_visits_that_are_not_shared_ask_for_periods_and_the_advice_works():
    jittered = {"design.visits": {"from": 0, "to": 3, "jitter": 0.09}, "design.n_i": 16}
    with pytest.raises(InputError, match=r"limit is 200; list where its periods start under model.knots"):
        jmsim.simulate(VISITS, settings=jittered)
    pinned = {"model.knots": {"factor(t)": [0, 0.1, 0.3, 2], "y.factor(t)": [0, 2]}}
    fit = jmsim.fit(VISITS, jmsim.simulate(VISITS, settings=jittered | pinned), settings=pinned)
    assert fit.parameters["z.coef.factor(t)[0.3]"].estimate == pytest.approx(-1, abs=0.1)


def test_a_pilot_scenario_keeps_the_levels_and_what_an_unspecified_baseline_absorbs(tmp_path):
    settings = {"model.events.death": {"baseline": "unspecified", "terms": "value(z)*I(t > 1)"}}
    fit = jmsim.fit(VISITS, by_visit()[0], settings=settings)
    (file := tmp_path / "pilot.yaml").write_text(jmsim.pilot_scenario(fit), encoding="utf-8")
    again = jmsim.fit(file, jmsim.simulate(file, settings={"design.N": 1500}))
    for name in "z.coef.factor(t)[0.3]", "death.coef.value(z):I(t > 1)":
        assert abs(again.parameters[name].estimate - fit.parameters[name].estimate) < 3.5 * again.parameters[name].se


def test_competing_incidences_are_exact_across_a_step():
    rng = np.random.default_rng(2)
    table = pa.table({"id": np.arange(300), "time": rng.exponential(2, 300), "status": rng.integers(1, 3, 300)})
    events = {"death": {"terms": "I(t > 1.37)", "code": 1}, "relapse": {"terms": "I(t <= 1.37)", "code": 2}}
    events = {name: event | {"baseline": "exponential"} for name, event in events.items()}
    fit = jmsim.fit({"model": {"events": events}}, table, method="parametric")
    rate, late, other, early = (
        fit.parameters[name].estimate
        for name in ("death.rate", "death.coef.I(t > 1.37)", "relapse.rate", "relapse.coef.I(t <= 1.37)")
    )
    first, second = rate + other * np.exp(early), rate * np.exp(late) + other
    expected = rate / first * -np.expm1(-first * 0.87)
    expected += np.exp(-first * 0.87) * rate * np.exp(late) / second * -np.expm1(-second * 2.63)
    found = jmsim.predict(fit, pa.table({"id": [1]}), landmark=0.5, times=[4], draws=0)
    assert found.table["death.incidence"][0].as_py() == pytest.approx(expected, abs=1e-10)


def test_a_value_that_a_factor_never_met_is_not_taken_for_its_reference():
    data = tied() | {"dose": np.arange(200) % 3 * 5.0}
    fit = jmsim.fit({"model": {"events": {"death": {"terms": "factor(dose)"}}}}, pa.table(data), method="parametric")
    assert list(fit.parameters)[:2] == ["death.coef.factor(dose)[5]", "death.coef.factor(dose)[10]"]
    with pytest.raises(InputError, match=r"factor\(dose\) has no level 7; use one of 0, 5, 10"):
        jmsim.predict(fit, pa.table({"id": [1], "dose": [7.0]}), landmark=0.5, times=[2])


def test_a_revival_mean_may_step_in_the_time_left_to_live():
    marker = {"revival": "1 + I(s < 1)", "parts": ["noise"]}
    study = {
        "model": {"markers": {"y": marker}, "events": {"death": {"baseline": "exponential"}}},
        "truth": {"y": {"coef": {"Intercept": 0, "I(s < 1)": 1.5}, "variance": {"noise": 1}}, "death": {"rate": 0.4}},
        "design": {"N": 40, "visits": [0, 0.7, 1.4, 1.9], "censoring": {"type": "administrative", "at": 2}},
        "methods": ["revival"],
    }
    data = arrays(table := jmsim.simulate(study))
    fit = jmsim.fit(study, table)
    v, total = {name: p.estimate for name, p in fit.parameters.items()}, 0.0
    for own in (data["id"] == k for k in np.unique(data["id"])):
        t, end = data["t"][own], data["time"][own][0]

        def density(death, t=t, y=data["y"][own]):
            mean = v["y.coef.Intercept"] + v["y.coef.I(s < 1)"] * (death - t < 1)
            marker = stats.norm.pdf(y, mean, v["y.variance.noise"] ** 0.5).prod()
            return marker * v["death.rate"] * np.exp(-v["death.rate"] * death)

        dead = data["status"][own][0]
        total += np.log(density(end) if dead else integrate.quad(density, end, 90, points=t[t + 1 > end] + 1)[0])
    assert fit.loglik == pytest.approx(total, abs=1e-5)


def test_a_covariates_mean_and_a_departure_may_compare_a_factor():
    covariates = {"drug": {"type": "balanced", "levels": ["A", "B"]}}
    covariates["age"] = {"type": "normal", "mean": '50 + 10*(drug == "B")', "sd": 1e-9}
    study = VISITS | {"design": VISITS["design"] | {"covariates": covariates, "truncation": False}}
    data = arrays(jmsim.simulate(study | {"departures": {"markers": {"y": {"attendance": 'drug != "B"'}}}}))
    np.testing.assert_allclose(data["age"], np.where(data["drug"] == "B", 60, 50))
    assert set(data["drug"][(data["t"] == 2) & (data["y"] != None)]) == {"A"}  # noqa: E711


@pytest.mark.parametrize(
    ("marker", "terms", "message"),
    [
        ({"fixed": "I(2*drug)"}, "value(z)", r'is a factor.*write \(drug == "B"\)'),
        ({"fixed": 'I(drug == "C")'}, "value(z)", "drug has no level 'C'"),
        ({"fixed": "I(drug == B)"}, "value(z)", "put it in quotes"),
        ({"fixed": "I(sin(t) > 0)"}, "value(z)", "death.terms: cannot find the times"),
        ({"curve": "a*(t > k)", "parameters": {"a": 1, "k": 1}}, "value(z)", r"as in max\(t - change, 0\)"),
        ({"curve": "a*max(t - k, 0)", "parameters": {"a": 1, "k": 1}}, "slope(z)", "slope steps at a time"),
    ],
)
def test_what_cannot_be_integrated_or_estimated_is_refused(marker, terms, message):
    study = scenario(terms, {terms: 1}, visits=[0, 1, 2])
    with pytest.raises(InputError, match=message):
        jmsim.simulate(study | {"model": study["model"] | {"markers": {"z": marker}}})


@pytest.mark.parametrize("column", ["obstime", "visit time"])
def test_the_time_columns_own_name_means_t(column):
    table, name = by_visit()[0], f"`{column}`"
    renamed = table.rename_columns([column if c == "t" else c for c in table.column_names])

    def fitted(t, table, data):
        marker, terms = {"fixed": f"{t} + I({t} > 0.2)", "random": t}, f"effect(z.{t}) + value(z):min({t}, 1)"
        return jmsim.fit(
            {"model": {"markers": {"z": marker}, "events": {"death": {"terms": terms}}}, "data": data}, table
        )

    assert fitted(name, renamed, {"t": column}).parameters == fitted("t", table, {}).parameters


@pytest.mark.parametrize(
    ("data", "message"),
    [({"t": "day/7"}, "write t, not day"), ({"t": "day - start", "varying": "day"}, "remove it, and write t")],
)
def test_a_column_that_the_time_is_worked_out_from_is_no_covariate(data, message):
    with pytest.raises(InputError, match=message):
        jmsim.fit({"model": {"markers": {"z": {"fixed": "day"}}}, "data": data}, by_visit()[0])


def test_knots_and_effects_may_be_named_by_the_time_column_too():
    step = {"model.markers.z.random": "I(t > 0.2)", "truth.z.tau": {"Intercept": 0.5, "I(t > 0.2)": 0.8}}
    table = jmsim.simulate(VISITS, settings=step)
    renamed = table.rename_columns(["month" if c == "t" else c for c in table.column_names])

    def fitted(t, table):
        model = {"markers": {"z": {"fixed": f"factor({t})", "random": f"I({t} > 0.2)"}}}
        model |= {"events": {"death": {"terms": f"effect(z.I({t} > 0.2))"}}, "knots": {f"factor({t})": [0, 0.3]}}
        return jmsim.fit({"model": model | {"correlated": [f"z.I({t} > 0.2)"]}, "data": {"t": t}}, table)

    usual = fitted("t", table)
    assert usual.ok and fitted("month", renamed).parameters == usual.parameters


@pytest.mark.parametrize("method", ["parametric", "cox"])
def test_time_in_the_terms_counts_from_zero_whatever_the_origin(method):
    """Steps at 1 and at `onset` with no origin are those at 13 and at 12 + onset with an origin of 12."""

    def fitted(origin):
        terms = [f'I(drug == "B" and t > {origin + 1})', f"I(t > onset + {origin})"]
        study = scenario(" + ".join(terms), dict.fromkeys(terms, 0.7))
        study["model"]["events"]["death"]["origin"] = origin
        table = jmsim.simulate(study)
        return arrays(table)["time"], [p.estimate for p in jmsim.fit(study, table, method=method).parameters.values()]

    (times, estimates), (later, again) = fitted(0), fitted(12)
    np.testing.assert_allclose(later - 12, times, atol=1e-7)
    assert again == pytest.approx(estimates, rel=1e-5)


def test_an_offset_may_compare_a_factor_that_no_formula_has():
    table = jmsim.simulate(VISITS, settings={"design.covariates.drug": {"type": "balanced", "levels": ["A", "B"]}})
    table = table.append_column("treated", [1.0 * (arrays(table)["drug"] == "B")])
    written, coded = (
        jmsim.fit({"model": {"markers": {"z": {"fixed": "t", "offset": offset}}}}, table)
        for offset in ('(drug == "B")/2', "treated/2")
    )
    assert written.parameters == coded.parameters


def test_an_events_factor_of_time_has_no_period_that_starts_when_follow_up_ends():
    settings = {"design.censoring.at": 2, "design.covariates.x": {"type": "normal"}}
    table = jmsim.simulate(VISITS, settings=settings)
    fit = jmsim.fit(VISITS, table, settings={"model.events.death.terms": "x:factor(t) + factor(t > 1)"})
    late = ["x:factor(t)[0]", "x:factor(t)[0.1]", "x:factor(t)[0.3]", "factor(t > 1)[1]"]
    assert (fit.status, [n for n in fit.parameters if "death.coef" in n]) == ("ok", [f"death.coef.{n}" for n in late])


def test_a_term_in_time_alone_is_no_part_of_the_test_of_proportional_hazards():
    table = jmsim.simulate(STEPS)

    def chi_squares(terms):
        fit = jmsim.fit(STEPS, table, method="parametric", settings={"model.events.death.terms": terms})
        (found,) = jmsim.diagnose(fit, table).findings.proportionality
        return [(test.term, round(test.statistic, 4), test.df) for test in found.tests]

    assert chi_squares("onset + I(t > 2) + drug") == chi_squares("onset + drug")


def test_a_setting_finds_a_term_however_its_condition_is_spelt():
    coef = {'I(drug=="B" & t>2)': 0.0}
    changed = jmsim.simulate(scenario(LATE, coef), settings={f"truth.death.coef.{LATE}": 1, "truth.death.rate": 0.3})
    assert changed == jmsim.simulate(scenario(LATE, {LATE: 1}))
