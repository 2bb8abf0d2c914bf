"""Grids as studies really record them, and what follows from a fit of grouped times."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

import jmsim
from jmsim.model.events.time_grid import Grid, is_coarse
from tests.methods.test_grouped_times import ASSOCIATION, COX, TRIAL, yearly

TABLE = jmsim.simulate(TRIAL, settings={"design.N": 600})
EVENTS = {"model": {"events": {"e": {"baseline": "weibull", "terms": "x"}}}}


def recorded(table, how):
    return table.set_column(table.column_names.index("time"), "time", pa.array(how(table["time"].to_numpy())))


@pytest.mark.parametrize(
    ("times", "edges"),
    [
        ([0.25, 0.5, 1, 2, 4, 6], [0, 0.25, 0.5, 1, 2, 4, 6]),
        ([2, 3, 4], [0, 2, 3, 4]),
        ([0.1 + 0.2, 0.3, 0.6, 0.9], [0, 0.3, 0.6, 0.9]),
        ([0.98, 1, 1.02, 2, 2.01, 3], [0, 1.02, 2.01, 3]),
        ([0.5, 1.5, 2.5, 4.5], [0, 1, 2, 3, 4, 5]),
    ],
    ids=["irregular", "late first visit", "round-off", "visit windows", "middles"],
)
def test_the_intervals_are_read_from_the_times(times, edges):
    assert Grid.of(np.array(times, float)).edges == pytest.approx(edges)


def test_a_small_study_needs_fewer_repeats_to_show_a_grid():
    times = np.array([1, 1, 2, 3, 3, 3, 4, 5.0])
    assert (is_coarse(times, 30), is_coarse(times, 3000), is_coarse(np.arange(8.0), 30)) == (True, False, False)


@pytest.mark.parametrize("settings", [COX, {}], ids=["unspecified", "weibull"])
def test_visits_that_thin_out_keep_the_association(settings):
    visits = np.array([0.25, 0.5, 1, 2, 3.5, 5])
    coarse = recorded(TABLE, lambda time: visits[np.searchsorted(visits, time)])
    wanted, found = (jmsim.fit(TRIAL, each, settings=settings).parameters[ASSOCIATION] for each in (TABLE, coarse))
    assert found.estimate == pytest.approx(wanted.estimate, rel=0.1)


def weibull_sample(size=4000):
    rng = np.random.default_rng(3)
    x = rng.normal(size=size)
    time = (rng.standard_exponential(size) / (0.3 * np.exp(0.5 * x))) ** (1 / 1.2)
    return pa.table({"c": np.arange(size) // 8, "x": x, "time": np.minimum(time, 5), "status": time < 5})


def test_a_parametric_baseline_recovers_its_shape_from_whole_years():
    table = yearly(weibull_sample())
    fit = jmsim.fit(EVENTS, table, method="parametric")
    for name, truth in {"e.shape": 1.2, "e.rate": 0.3, "e.coef.x": 0.5}.items():
        assert fit.parameters[name].estimate == pytest.approx(truth, abs=3 * fit.parameters[name].se)
    as_exact = jmsim.fit(EVENTS, table, method="parametric", settings={"methods.parametric.ties": "efron"})
    assert as_exact.parameters["e.shape"].estimate > 1.5


def test_grouped_fits_with_and_without_a_frailty_can_be_compared():
    table = yearly(weibull_sample(800))
    small, large = (
        jmsim.fit(EVENTS, table, method=method, settings={"model.events.e.cluster": "c"})
        for method in ("parametric", "phmm")
    )
    assert -0.01 < large.loglik - small.loglik < 5
    assert jmsim.lrt(small, large).p > 0.001


@pytest.mark.parametrize("method", ["cox", "locf", "nts", "conditional_score"])
def test_methods_that_are_defined_by_the_recorded_times_say_so(method):
    fit = jmsim.fit(TRIAL, yearly(TABLE), method=method, settings=COX)
    assert (fit.ok, fit.diagnostics["ties"]) == (True, "efron")


@pytest.mark.parametrize(("method", "options"), [("two_stage", {}), ("rrc", {}), ("locf", {"ties": "grouped"})])
def test_two_stage_methods_keep_their_association(method, options):
    settings = COX | {f"methods.{method}": options}
    found = jmsim.fit(TRIAL, yearly(TABLE), method=method, settings=settings).parameters[ASSOCIATION]
    wanted = jmsim.fit(TRIAL, TABLE, method=method, settings=COX).parameters[ASSOCIATION]
    assert found.estimate == pytest.approx(wanted.estimate, rel=0.1)


@pytest.fixture(scope="module")
def grouped():
    return jmsim.fit(TRIAL, yearly(TABLE), settings=COX)


def test_predictions_fall_steadily_between_the_points_of_a_grid(grouped):
    first, exact = TABLE.slice(0, 1), jmsim.fit(TRIAL, TABLE, settings=COX)
    wanted, found = (
        jmsim.predict(fit, first, 0, [1.2, 1.4, 1.6, 1.8], draws=0).table["survival"].to_numpy()
        for fit in (exact, grouped)
    )
    assert (np.diff(found) < 0).all()
    assert found == pytest.approx(wanted, abs=0.03)


def test_diagnose_does_not_take_the_grid_for_misfit(grouped):
    checks = jmsim.diagnose(grouped, imputations=0).checks
    assert min(p for p in checks["p"].to_pylist() if p is not None) > 1e-4


def test_a_pilot_scenario_has_the_cumulative_hazard_of_each_interval(grouped):
    scenario = yaml.safe_load(jmsim.pilot_scenario(grouped))
    assert scenario["generate"]["events"]["death"]["knots"] == [1, 2, 3, 4]
    assert scenario["truth"]["death"]["rates"] == pytest.approx(grouped.baselines["death"].jumps)


def test_recurrences_do_not_go_on_until_the_recorded_time_of_death():
    file = Path(__file__).parents[2] / "configs/models/recurrent_terminal.yaml"
    table = jmsim.simulate(file, settings={"design.N": 400})
    coarse = recorded(table, lambda time: np.ceil(2 * time) / 2)
    wanted, found = (jmsim.fit(file, each, settings={"methods.jm.intervals": "wald"}) for each in (table, coarse))
    for name in "relapse.coef.value(z)", "relapse.shape":
        exact = wanted.parameters[name]
        assert found.parameters[name].estimate == pytest.approx(exact.estimate, abs=0.4 * exact.se)
