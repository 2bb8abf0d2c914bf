"""With competing events, `km` gives the Aalen-Johansen cumulative incidence."""

from math import sqrt

import numpy as np
import pytest

import jmsim
from jmsim.study.descriptive import aalen_johansen
from tests.from_r.frozen import frozen, table


def fit(data, entry=None, time="time", **options):
    events = {"death": {"code": 1, "time": time}, "transplant": {"code": 2, "time": time}}
    return jmsim.fit({"model": {"events": events}, "data": {"entry": entry}, "methods": {"km": options}}, data)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("ties", {}),
        ("no ties", {"time": "exact"}),
        ("groups", {"by": "site"}),
        ("entry", {"entry": "entry"}),
        ("entry and groups", {"entry": "entry", "by": "arm"}),
    ],
)
def test_estimates_errors_and_intervals_are_those_of_survfit(case, options):
    found, expected = fit(table(), times=[3, 6, 10.5], **options), frozen("incidence", case)
    assert (found.caution, list(found.parameters)) == (None, [row["parameter"] for row in expected])
    for row in expected:
        ours = vars(found.parameters[row["parameter"]])
        keys = ("estimate", "se", "lower", "upper") if float(row["estimate"]) else ("estimate",)
        assert [ours[key] for key in keys] == pytest.approx([float(row[key]) for key in keys], abs=1e-9)


def test_a_reports_example_figure_has_the_same_incidence():
    rows = np.unique(table()["id"], return_index=True)[1]
    entry, time, status = (np.array(table()[name])[rows] for name in ("entry", "time", "status"))
    times, incidence = aalen_johansen(entry, time, status == 1, status > 0)
    expected = [float(row["estimate"]) for row in frozen("incidence", "entry")[:3]]
    assert incidence[np.searchsorted(times, [3, 6, 10.5], side="right") - 1] == pytest.approx(expected)


def test_without_censoring_an_incidence_is_a_proportion():
    found = fit({"id": range(5), "time": [1, 2, 2, 3, 4], "status": [1, 2, 1, 1, 2]}, times=[1.5, 2, 9])
    for parameter, share in zip(found.parameters.values(), [0.2, 0.4, 0.6, 0, 0.2, 0.4], strict=True):
        assert parameter.estimate == pytest.approx(share)
        assert parameter.se == (pytest.approx(sqrt(share * (1 - share) / 5)) if share else None)


def test_nothing_is_known_past_the_last_censored_time():
    found = fit({"id": range(4), "time": [1, 2, 3, 4], "status": [1, 2, 1, 0]}, times=[4, 5])
    assert [p.estimate for p in found.parameters.values()] == [pytest.approx(0.5), None, pytest.approx(0.25), None]


def test_two_outcomes_of_twins_do_not_compete():
    twins = {"cluster": "pair", "twins": {"zygosity": "mz"}}
    events = {name: {"time": f"t_{name}", "status": name} | twins for name in "ab"}
    data = {"id": range(4), "pair": [1, 1, 2, 2], "mz": [0, 0, 1, 1], "t_a": [1, 2, 3, 4], "t_b": [2, 1, 1, 5]}
    model = {"model": {"events": events}, "methods": {"km": {"times": 2}}}
    found = jmsim.fit(model, data | {"a": [1, 1, 1, 0], "b": [1, 1, 1, 0]}).parameters
    assert {name: p.estimate for name, p in found.items()} == pytest.approx(
        {"a.survival(2)": 0.5, "b.survival(2)": 0.25}
    )


def test_a_study_covers_the_true_incidence_and_agrees_with_single_fits(tmp_path):
    rates = {"death": 0.2, "transplant": 0.3}
    truth = {f"{name}.incidence(2, arm[{k}])": r / 0.5 * -np.expm1(-1.0) for name, r in rates.items() for k in (0, 1)}
    scenario = {
        "model": {"events": {name: {"baseline": "exponential"} for name in rates}},
        "truth": {name: {"rate": rate} for name, rate in rates.items()},
        "design": {
            "N": 300,
            "covariates": {"arm": {"type": "balanced"}},
            "censoring": {"type": "exponential", "rate": 0.2},
        },
        "methods": {"km": {"times": 2, "by": "arm", "truth": truth}},
    }
    results = jmsim.run(scenario, out=tmp_path, replicates=1000, jobs=1, progress=False)
    for row in results.summary.to_pylist():
        assert abs(row["bias"]) < 3.5 * row["bias_mcse"]
        assert row["coverage"] == pytest.approx(0.95, abs=0.025)
    alone = jmsim.fit(scenario, jmsim.simulate(scenario, 700), method="km").parameters
    for row in (row for row in results.estimates().to_pylist() if row["replicate"] == 700):
        assert (row["estimate"], row["se"]) == pytest.approx(
            (alone[row["parameter"]].estimate, alone[row["parameter"]].se)
        )
