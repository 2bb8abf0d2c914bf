"""Scenarios written from a fit."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import ks_2samp

import jmsim
from jmsim.spec.study.study import load_study
from jmsim.spec.yaml.document import MAX_BYTES

CONFIGS = Path(__file__).parents[2] / "configs"
TRIAL = CONFIGS / "trial.yaml"
IRREGULAR = {"design.N": 600, "design.jitter": 0.2, "design.missed": 0.3}
UNSPECIFIED = {"model.events.death.baseline": "unspecified"}


@pytest.fixture
def written(tmp_path):
    def write(fit):
        (tmp_path / "pilot.yaml").write_text(jmsim.pilot_scenario(fit), encoding="utf-8")
        return tmp_path / "pilot.yaml"

    return write


def by_subject(table):
    """What each subject shows, from a table in order of id and time."""
    columns = {name: np.array(table[name]) for name in table.column_names}
    _, first, visits = np.unique(columns["id"], return_index=True, return_counts=True)
    shown = {name: columns[name][first] for name in columns.keys() - {"id", "t"}}
    return shown | {"visits": visits, "last visit": columns["t"][first + visits - 1]}


def assert_recovered(fit, again):
    for name, parameter in again.parameters.items():
        assert parameter.estimate == pytest.approx(fit.parameters[name].estimate, abs=4 * parameter.se), name


@pytest.mark.parametrize(
    ("design", "model"),
    [
        ({}, {}),
        ({}, UNSPECIFIED),
        ({}, UNSPECIFIED | {"model.events.death.strata": "arm", "model.events.death.terms": "age + value(z)"}),
        ({}, {"model.markers.z.fixed": "1 + ns(t, df=2) + t:age", "model.events.death.baseline": "bspline"}),
        ({"design.entry": {"type": "uniform", "min": 0, "max": 2}}, {}),
        ({"design.covariates.arm": {"type": "switch", "rate": 0.3}}, {}),
    ],
    ids=["plain", "unspecified", "strata", "splines", "entry", "switch"],
)
def test_its_data_resemble_the_pilot_and_a_fit_recovers_its_truth(written, design, model):
    pilot = jmsim.simulate(TRIAL, settings=IRREGULAR | design)
    fit = jmsim.fit(TRIAL, pilot, settings=design | model)
    file = written(fit)
    data = jmsim.simulate(file, settings={"design.N": 2500})
    ours, theirs = by_subject(data), by_subject(pilot)
    for name in ours.keys() - {"arm", "z"}:
        assert ks_2samp(ours[name], theirs[name], method="asymp").pvalue > 0.001, name
    assert_recovered(fit, jmsim.fit(file, data))


def test_competing_risks_and_a_transformed_marker_carry_over_from_real_data(shared, written):
    settings = {
        f"model.events.{e}.{k}": v
        for e in ("death", "transplant")
        for k, v in (("knots", None), ("baseline", "weibull"))
    }
    fit = jmsim.fit(CONFIGS / "fit/pbc2_competing.yaml", shared / "reference/data/pbc2.csv", settings=settings)
    file = written(fit)
    again = jmsim.fit(file, jmsim.simulate(file, settings={"design.N": 3120}))
    assert_recovered(fit, again)
    assert again.reading.measurements["bili"] / 10 == pytest.approx(1945, rel=0.1)
    for name, count in fit.reading.events.items():
        assert again.reading.events[name] / 10 == pytest.approx(count, abs=2 * count**0.5)


@pytest.mark.parametrize("name", ["recurrent_terminal", "missed_not_at_random", "detection_limit", "two_markers"])
def test_every_part_of_a_model_carries_over(written, name):
    source = CONFIGS / f"models/{name}.yaml"
    fit = jmsim.fit(source, jmsim.simulate(source))
    file = written(fit)
    again = jmsim.fit(file, jmsim.simulate(file, settings={"design.N": 3 * fit.reading.subjects}))
    assert_recovered(fit, again)
    counts = {name: 3 * count for name, count in fit.reading.measurements.items()}
    assert again.reading.measurements == pytest.approx(counts, rel=0.1)


def test_a_fit_on_the_boundary_still_makes_a_scenario_that_runs(written):
    tables = (jmsim.simulate(TRIAL, k, settings={"truth.z.tau.t": 0}) for k in range(1, 30))
    fit = next(fit for fit in (jmsim.fit(TRIAL, table) for table in tables) if fit.status == "boundary")
    file = written(fit)
    assert "on the boundary" in file.read_text()
    assert jmsim.fit(file, jmsim.simulate(file)).ok


def test_levels_stay_text_whatever_they_look_like(written):
    data, levels = jmsim.simulate(TRIAL), ["no", "1e3", "a: b, #c", "007", "é.coef"]
    data = data.append_column("site", pa.array(np.array(levels)[np.array(data["id"]) % 5]))
    fit = jmsim.fit(TRIAL, data, settings={"model.events.death.terms": "site + value(z)", "data.factors.site": "no"})
    assert set(jmsim.simulate(written(fit))["site"].to_pylist()) == set(levels)


def test_a_large_pilot_is_sampled_to_stay_within_a_files_limits(written):
    data = jmsim.simulate(TRIAL, settings=IRREGULAR | {"design.N": 6000, "design.n_i": 21, "design.jitter": 0.1})
    file = written(jmsim.fit(TRIAL, data, method="two_stage"))
    design = load_study(file).cells[0].scenario.design
    assert (design.N, file.stat().st_size < MAX_BYTES, 1000 < design.pool.size < 5000) == (6000, True, True)
    assert f"a random {design.pool.size:,} of the subjects" in file.read_text()


def test_a_method_that_estimates_only_a_part_gives_no_truth():
    with pytest.raises(jmsim.InputError, match="does not estimate death"):
        jmsim.pilot_scenario(jmsim.fit(TRIAL, jmsim.simulate(TRIAL), method="mixed"))
