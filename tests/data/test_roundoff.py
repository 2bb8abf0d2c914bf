"""Times that are equal but for round-off are tied, in any unit."""

import json

import numpy as np
import pytest

import jmsim
from jmsim.data.reading.roundoff import Inexact, tied
from tests.data.support import cox, estimate, joint, read

RANDOM = np.random.default_rng(1)
FOLLOW_UP, AGE = RANDOM.integers(1, 12, 80) / 10, RANDOM.integers(500, 800, 80) / 10
TABLE = {"arm": RANDOM.integers(2, size=80), "status": RANDOM.integers(2, size=80)}


@pytest.mark.parametrize("unit", [1e-9, 1, 365.25, 3e7])
@pytest.mark.parametrize("size", [np.float64, np.float32])
def test_a_difference_of_ages_gives_the_fit_of_the_follow_up_itself(unit, size):
    ages = {"age_in": AGE.astype(size), "age_out": AGE.astype(size) + FOLLOW_UP.astype(size)}
    assert len(set(ages["age_out"] - ages["age_in"])) > len(set(FOLLOW_UP))
    found = estimate(cox(time=f"(age_out - age_in) * {unit}"), TABLE | ages)
    assert found == pytest.approx(estimate(cox(), TABLE | {"time": FOLLOW_UP}), rel=1e-9)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_times_that_differ_in_the_seventh_digit_or_are_tiny_stay_apart(unit):
    times = unit * np.array([1e-14, 2e-14, 1, 1 + 1e-6, 2])
    np.testing.assert_allclose(tied([Inexact(times)])[0], times, rtol=1e-12)


def test_a_long_chain_of_close_times_is_not_made_one():
    times = 1 + 1e-8 * np.arange(1000)
    assert len(np.unique(tied([Inexact(times)])[0])) == 1000


@pytest.mark.parametrize("near", [0.1 + 0.2, 0.7 - 0.4, float(np.float32(0.3))], ids=["above", "below", "four bytes"])
def test_entry_visits_and_changes_are_tied_with_events(near):
    table = {"id": [1, 1, 2, 3, 3], "t": [0, near, near, 0, near], "z": [1, 2, 3, 4, 5], "x": [0, 0, 0, 0, 1]}
    table |= {"entry": [0, 0, near, 0, 0], "time": [0.3, 0.3, 1.1, 1.1, 1.1], "status": [1] * 5}
    batch, _ = read(joint({"entry": "entry", "varying": "x"}, terms="x"), table)
    assert batch.end[0] == batch.entry[1] == batch.covariates.change_times["x"][1, 2] == 0.3
    assert batch.markers["z"].rows()[1].tolist() == [0, 0.3, 0.3, 0, 0.3]


def test_a_first_visit_a_round_off_after_zero_is_at_zero():
    table = {
        "id": [1, 1],
        "t": [0.1 + 0.2 - 0.3, 1],
        "z": [1, 2],
        "x": [0, 1],
        "time": [2, 2 + 4e-16],
        "status": [1, 1],
    }
    assert read(joint({"varying": "x"}, terms="x"), table)[0].markers["z"].rows()[1].tolist() == [0, 1]


def test_four_byte_values_are_taken_as_typed_yet_meet_a_condition_or_a_limit():
    single = np.array([0.1, 0.3, 0.7], np.float32)
    table = {"id": [1, 2, 3], "t": [0] * 3, "z": single, "dose": single, "time": [1] * 3, "status": [1] * 3}
    batch, _ = read(joint({"keep": "dose <= 0.3"}, {"limit": 0.1}), table)
    assert batch.markers["z"].rows()[2].tolist() == [0.1, float(single[1])]


def test_a_fit_from_a_release_that_read_four_byte_floats_as_decimals_still_knows_its_table(tmp_path):
    dose = np.round(AGE / 50, 3)
    table = TABLE | {"time": FOLLOW_UP, "id": np.arange(80), "t": np.zeros(80)}
    fit = jmsim.fit(joint(marker={"response": "log(z)"}), table | {"z": dose}, method="cox")
    content = fit.to_dict()
    del content["jmsim_version"], content["method"]["version"]
    (path := tmp_path / "fit.json").write_text(json.dumps(content), encoding="utf-8")
    found = jmsim.diagnose(path, table | {"z": dose.astype(np.float32)})
    assert found.findings.proportionality[0].tests == jmsim.diagnose(fit).findings.proportionality[0].tests
