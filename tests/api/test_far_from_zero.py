"""A covariate or a marker far from zero gives the fit, predictions, baseline and pilot scenario of a tame one."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest
import yaml

import jmsim
from jmsim.errors import InputError
from jmsim.inference.fit import Fits
from jmsim.report.fit.tables import baseline_table
from tests.likelihood import support as core

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"
SCENARIO = {
    "model": {
        "markers": {"z": {"fixed": "t * x", "random": "1 + t"}},
        "events": {"death": {"terms": "arm * x + value(z)"}},
    },
    "truth": {
        "z": {
            "coef": {"Intercept": 0, "t": 0.3, "x": 0.4, "t:x": 0.1},
            "tau": {"Intercept": 0.8, "t": 0.25},
            "sigma": 0.4,
        },
        "rho": 0.2,
        "death": {"coef": {"arm": -0.3, "x": 0.3, "arm:x": 0.1, "value(z)": 0.6}, "rate": 0.1, "shape": 1.2},
    },
    "design": {
        "N": 150,
        "visits": [0, 1, 2, 3, 4],
        "covariates": {"arm": {"type": "balanced"}, "x": {"type": "normal"}},
        "censoring": {"type": "administrative", "at": 5},
    },
}
TABLE = jmsim.simulate(SCENARIO)
UNMOVED = ("death.coef.value(z)", "death.coef.x", "death.coef.arm:x", "z.coef.x", "z.tau.t", "z.sigma")
BASELINES = {
    "weibull": {},
    "unspecified": {"model.events.death.baseline": "unspecified"},
    "piecewise": {"model.events.death.baseline": "piecewise"},
    "aft": {"model.events.death.form": "aft"},
}


def shifted(table=TABLE, **shifts):
    for name, shift in shifts.items():
        table = table.set_column(table.column_names.index(name), name, pc.add(table[name], float(shift)))
    return table


def numbers(fit, names):
    return np.array([(p.estimate, p.se) for name, p in fit.parameters.items() if name in names])


@pytest.mark.parametrize(
    "method", ["jm", "jm_linear", "two_stage", "nts", "naive", "locf", "rrc", "conditional_score", "mixed", "cox"]
)
def test_every_method_gives_the_same_effects_at_any_origin(method):
    tame, far = (jmsim.fit(SCENARIO, table, method=method) for table in (TABLE, shifted(x=1e6, z=1e8)))
    assert numbers(far, UNMOVED) == pytest.approx(numbers(tame, UNMOVED), rel=1e-4)
    assert all(None not in (p.estimate, p.se, p.lower, p.upper) for p in far.parameters.values())


@pytest.mark.parametrize("baseline", BASELINES)
def test_predictions_and_their_intervals_are_the_same_from_a_saved_fit(baseline, tmp_path):
    def predicted(table):
        (tmp_path / "fit.json").write_text(jmsim.fit(SCENARIO, table, settings=BASELINES[baseline]).to_json())
        found = jmsim.predict(tmp_path / "fit.json", table.slice(0, 10), 0.01, [3], draws=1500).table
        return np.array([found[name].to_numpy() for name in found.column_names if name.startswith("survival")])

    tame, far = predicted(TABLE), predicted(shifted(x=2020, z=1e6))
    assert far[0] == pytest.approx(tame[0], abs=1e-5)
    assert far[1:] == pytest.approx(tame[1:], abs=0.05)  # They come from draws.


def test_a_baseline_that_can_be_held_is_at_zero_as_the_coefficients_are():
    tame, far = (core.estimates(jmsim.fit(SCENARIO, table)) for table in (TABLE, shifted(x=100, z=50)))
    log_rate = np.log(tame["death.rate"]) - 100 * tame["death.coef.x"] - 50 * tame["death.coef.value(z)"]
    assert np.log(far["death.rate"]) == pytest.approx(log_rate, abs=1e-3)
    assert far["death.coef.arm"] == pytest.approx(tame["death.coef.arm"] - 100 * tame["death.coef.arm:x"], abs=1e-3)
    assert far["z.coef.Intercept"] == pytest.approx(tame["z.coef.Intercept"] + 50 - 100 * tame["z.coef.x"], abs=1e-3)
    assert far["z.coef.t"] == pytest.approx(tame["z.coef.t"] - 100 * tame["z.coef.t:x"], abs=1e-3)


def test_a_baseline_that_cannot_be_held_is_at_a_reference_that_the_output_names():
    tame, far = (jmsim.fit(SCENARIO, table) for table in (TABLE, shifted(x=5000, z=1e6)))
    assert far.model.events["death"].reference == {"x": 5000, "value(z)": 1e6}
    assert numbers(far, ["death.rate"]) == pytest.approx(numbers(tame, ["death.rate"]), rel=1e-4)
    assert "x = 5000 and value(z) = 1000000" in " ".join(str(far).split())


def test_an_unspecified_baseline_is_written_at_its_reference():
    tame, far = (jmsim.fit(SCENARIO, table, settings=BASELINES["unspecified"]) for table in (TABLE, shifted(x=1e6)))
    assert far.baselines["death"].jumps == pytest.approx(tame.baselines["death"].jumps, rel=1e-4)
    assert baseline_table(Fits(jm=far)).splitlines()[1].startswith("jm,death at x = 1000000,")


def test_a_reference_is_the_same_as_subtracting_it():
    own = jmsim.fit(SCENARIO, TABLE, settings={"model.events.death.reference": {"x": 2, "value( z )": -1}})
    plain = core.estimates(jmsim.fit(SCENARIO, TABLE))
    rate = plain["death.rate"] * np.exp(2 * plain["death.coef.x"] - plain["death.coef.value(z)"])
    assert core.estimates(own) == pytest.approx(plain | {"death.rate": rate}, rel=1e-4)


@pytest.mark.parametrize("term", ["y", "arm:x"])
def test_a_reference_for_anything_but_a_numeric_term_is_refused(term):
    with pytest.raises(InputError, match=r"reference: .* is not a numeric term by itself"):
        jmsim.fit(SCENARIO, TABLE, settings={"model.events.death.reference": {term: 1}})


@pytest.mark.parametrize("baseline", ["weibull", "unspecified"])
def test_a_pilot_scenario_draws_the_same_data(baseline):
    def drawn(table):
        text = jmsim.pilot_scenario(jmsim.fit(SCENARIO, table, settings=BASELINES[baseline]))
        return jmsim.simulate(yaml.safe_load(text))

    tame, far = drawn(TABLE), shifted(drawn(shifted(x=2020, z=1e6)), x=-2020, z=-1e6)
    for column in "time", "z", "x":
        assert far[column].to_numpy() == pytest.approx(tame[column].to_numpy(), abs=1e-3)


def test_a_study_of_a_marker_far_from_zero_gives_the_estimates_of_a_tame_one():
    settings = {"truth.z.coef.Intercept": 1e6, "model.events.death.reference": {"value(z)": 1e6}}
    tame, far = (core.run(SCENARIO, 3, changes, methods=["jm"])["jm"] for changes in ({}, settings))
    assert far.estimate[1:] == pytest.approx(tame.estimate[1:], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "method", "changes", "column"),
    [
        ("phmm_centres", "phmm", {}, "trt"),
        ("models/missed_not_at_random", "jm", {"design.N": 150}, "z"),
        ("models/lag", "jm", {"design.N": 150}, "z"),
        ("revival", "revival", {"design.N": 100}, "y"),
    ],
)
def test_other_kinds_of_model_have_the_same_likelihood_at_any_origin(name, method, changes, column):
    file, fixed = core.shipped(name), {"model.events.relapse.random": "1"} if method == "phmm" else {}
    table = jmsim.simulate(file, settings=changes)
    tame, far = (
        jmsim.fit(file, each, method=method, settings=fixed) for each in (table, shifted(table, **{column: 1e7}))
    )
    assert far.loglik == pytest.approx(tame.loglik, abs=1e-3)


def test_a_value_beyond_single_precision_raises_no_warning():
    table = jmsim.simulate(TRIAL)
    fit = jmsim.fit(TRIAL, table, method="mixed", settings={"model.markers.z.response": "z * 1e40"})
    plain = jmsim.fit(TRIAL, table, method="mixed")
    assert fit.parameters["z.sigma"].estimate == pytest.approx(1e40 * plain.parameters["z.sigma"].estimate)


@pytest.mark.parametrize(
    ("terms", "shift"),
    [("x + x:t + value(z)", {"x": 2020}), ("area(z)", {"z": 1e3}), ("value(z) + value(z):t", {"z": 1e3})],
)
def test_a_far_term_times_time_leaves_an_unspecified_baseline_in_range(terms, shift):
    settings = BASELINES["unspecified"] | {"model.events.death.terms": terms}
    tame, far = (
        jmsim.fit({"model": SCENARIO["model"]}, table, settings=settings) for table in (TABLE, shifted(**shift))
    )
    names = [name for name in tame.parameters if name.startswith("death.")]
    assert numbers(far, names) == pytest.approx(numbers(tame, names), rel=1e-3)
    assert far.model.events["death"].reference and max(far.baselines["death"].jumps) < 1


def test_the_printed_prediction_of_a_far_marker_shows_its_spread():
    table = shifted(z=1e6)
    found = jmsim.predict(jmsim.fit({"model": SCENARIO["model"]}, table), table.slice(0, 1), 0, [1], draws=50)
    assert f"{found.table['z.value'][0].as_py():.2f} (" in str(found)
