import json

import numpy as np
import pyarrow as pa
import pytest

import jmsim
from jmsim.study.measures.measures import GAIN, summarize

NAMES = {
    "used": "nsim",
    "estimate": "thetamean",
    "median": "thetamedian",
    "bias": "bias",
    "sample_se": "empse",
    "mse": "mse",
    GAIN: "relprec",
    "model_se": "modelse",
    "se_error_percent": "relerror",
    "coverage": "cover",
    "bias_eliminated_coverage": "becover",
    "power": "power",
}


def table(truth=0.0, **methods):
    """A method's list holds its estimates by replicate; None is a failure."""
    return pa.Table.from_pylist(
        [
            {"method": method, "replicate": replicate, "estimate": value, "se": 1.0, "truth": truth}
            for method, values in methods.items()
            for replicate, value in enumerate(values)
        ]
    )


def test_every_number_of_rsimsum_is_matched(shared):
    reference = json.loads((shared / "reference/simsum.json").read_text())["entries"]["misim"]["estimates"]
    columns = {"estimate": "b", "replicate": "dataset"}
    rows = jmsim.summarize(shared / "reference/data/misim.csv", columns=columns, truth=0.5, reference="CC")
    assert set(rows["method"].to_pylist()) == set(reference)
    for row in rows.to_pylist():
        ours = {theirs: (row[name], row.get(f"{name}_mcse")) for name, theirs in NAMES.items()}
        ours["rbias"] = row["bias_percent"] / 100, row["bias_percent_mcse"] / 100
        ours |= {"se2mean": (row["model_se"] ** 2, None), "se2median": (row["median_se"] ** 2, None)}
        assert ours.keys() == reference[row["method"]].keys()
        for name, theirs in reference[row["method"]].items():
            assert ours[name][0] == pytest.approx(theirs["estimate"], rel=1e-6), name
            assert theirs["mcse"] is None or ours[name][1] == pytest.approx(theirs["mcse"], rel=1e-6), name


def test_monte_carlo_errors_of_the_ratios_are_their_spread_over_many_studies():
    rng, studies, n = np.random.default_rng(1), 400, 200
    x = rng.normal(size=studies * n)
    y = 0.6 * x + 0.5 * rng.normal(size=x.size)
    estimates = {
        "cell": np.tile(np.repeat(np.arange(studies), n), 2),
        "replicate": np.tile(np.arange(n), 2 * studies),
        "method": np.repeat(["a", "b"], x.size),
        "estimate": np.r_[x, y] - 2,
        "se": rng.uniform(0.5, 1.5, 2 * x.size),
    }
    summary = jmsim.summarize(pa.table(estimates), truth=-2, reference="a").slice(studies)
    for name in GAIN, "se_error_percent", "bias_percent", "mse":
        assert summary[f"{name}_mcse"].to_numpy().mean() == pytest.approx(summary[name].to_numpy().std(), 0.12)
    assert summary[GAIN].to_numpy().mean() == pytest.approx(100 * (1 / 0.61 - 1), abs=3)


def test_gain_pairs_by_replicate_whatever_the_order_and_the_failures():
    rows = table(a=[1, 2, 4, None, 90], b=[2, 4, 8, 50, None]).take([9, 3, 5, 0, 7, 2, 1, 8, 6, 4])
    gains = {row["method"]: row for row in jmsim.summarize(rows, reference="b").to_pylist()}
    assert (gains["a"][GAIN], gains["a"][f"{GAIN}_mcse"]) == pytest.approx((300, 0), abs=1e-4)
    assert gains["b"][GAIN] == 0


def test_there_is_no_gain_over_a_method_with_another_truth():
    rows = pa.concat_tables([table(a=[1, 2, 4]), table(truth=5.0, b=[2, 4, 9])])
    assert jmsim.summarize(rows, reference="a")[GAIN].to_pylist() == [0, None]


def test_common_leaves_out_what_any_method_failed_on_or_lacks():
    rows = table(a=[1, 2, 30, 40, 3], b=[5, 7, None, 9])
    a, b = jmsim.summarize(rows, common=True).to_pylist()
    assert (a["estimate"], a["used"], a["failures"]) == (pytest.approx(43 / 3), 3, "not_common: 2")
    assert (b["estimate"], b["used"], b["failures"]) == (7, 3, "no_estimate: 1")


def test_a_failure_removes_its_replicate_from_parameters_that_the_method_lacks_but_not_from_other_cells():
    def part(cell, parameter, **methods):
        rows = table(**methods)
        return rows.append_column("cell", [[cell] * len(rows)]).append_column("parameter", [[parameter] * len(rows)])

    parts = part("x", "p", a=[1, 2], b=[1, None]), part("x", "q", a=[1, 2]), part("y", "p", a=[1, 2])
    assert jmsim.summarize(pa.concat_tables(parts), common=True)["used"].to_pylist() == [1, 1, 1, 2]


def test_medians_and_bias_eliminated_coverage_ignore_a_shift():
    values = np.random.default_rng(2).normal(size=(2, 101))
    rows = summarize(table(a=values[0] + 10, b=values[1, 1:]), by=["method"]).to_pylist()
    assert [row["median"] for row in rows] == pytest.approx([np.median(values[0]) + 10, np.median(values[1, 1:])])
    assert rows[0]["coverage"] == 0
    assert rows[0]["bias_eliminated_coverage"] == np.mean(abs(values[0] - values[0].mean()) < 1.959964)
    assert rows[0]["bias_percent"] is None
