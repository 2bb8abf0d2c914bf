"""Every table and plot tests the right value, counts failures alike, and compares methods on the same data."""

import csv
import json
import math
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import jmsim
from jmsim.study.measures.shortfalls import overrejects
from jmsim.study.results.results import open_results
from tests.study.support import jmsim as command

CONFIGS = Path(__file__).parents[2] / "configs"
ARM, LINK = "death.coef.arm", "death.coef.value(z)"
QUIET = {"jobs": 1, "progress": False}
NO_EFFECT = {
    "name": "null",
    "replicates": 400,
    "model": {"events": {"death": {"baseline": "exponential", "terms": "arm"}}},
    "truth": {"death": {"coef": {"arm": 0}, "rate": 0.5}},
    "design": {"N": 100, "covariates": {"arm": {"type": "balanced"}}},
    "estimands": {"HR": f"exp(`{ARM}`)"},
    "methods": ["parametric"],
}


def by_key(summary, *keys):
    return {tuple(row[key] for key in keys): row for row in summary.to_pylist()}


@pytest.fixture(scope="module")
def null(tmp_path_factory):
    return jmsim.run(NO_EFFECT, out=tmp_path_factory.mktemp("null"), **QUIET)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """About five deaths a trial, so that the joint model often fails where the Cox model does not."""
    settings, out = {"design.N": 50, "truth.death.rate": 0.0015}, tmp_path_factory.mktemp("sparse")
    methods = ["jm", "two_stage_cox"]
    return jmsim.run(CONFIGS / "trial.yaml", out=out, settings=settings, methods=methods, replicates=40, **QUIET)


def test_a_hazard_ratio_of_one_is_rejected_as_often_as_its_logarithm_and_a_rate_is_not_tested(null):
    arm, rate, ratio = null.summary.to_pylist()
    assert (arm["against"], rate["against"], ratio["against"], rate["power"]) == (0, None, 1, None)
    assert ratio["power"] == arm["power"] == pytest.approx(0.05, abs=3 * math.sqrt(0.0475 / 400))
    for source in null.estimates(), null.path / "estimates":
        assert jmsim.summarize(source)["power"] == null.summary["power"]


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "html"])
def test_rejecting_the_truth_is_called_a_type_1_error(null, format):
    printed = command("report", null.path, "--parameter=HR", "--measures=power", "--format", format).stdout
    assert re.search(r"Type I error \\?%", printed) and "Against" in printed
    assert not re.search(r"Power \\?%", printed)
    assert format != "html" or "against 1" in printed  # which is the plot's axis


def test_another_value_to_test_needs_no_new_fits(tmp_path):
    before = jmsim.run(NO_EFFECT, out=tmp_path, replicates=20, **QUIET)
    pieces = sorted((before.path / "estimates").iterdir())
    edited = NO_EFFECT | {"estimands": {"HR": {"value": f"exp(`{ARM}`)", "against": 9}}}
    ratio = jmsim.run(edited, out=tmp_path, replicates=20, **QUIET).summary.to_pylist()[-1]
    assert (ratio["against"], ratio["power"], ratio["null_holds"]) == (9, 1, False)
    assert sorted((before.path / "estimates").iterdir()) == pieces


def test_a_folder_whose_plans_hold_no_tests_gets_them_and_loses_truths_that_do_not_carry_over(
    tmp_path, monkeypatch, no_workers
):
    @jmsim.method("HR", "death.rate")
    def own(data):
        return {"HR": (1.0, 0.1), "death.rate": (1.0, 0.1)}

    settings = {"methods": {"cox": {"model": {"events": {"death": {"terms": "arm"}}}}, "own": None}}
    options = {"settings": settings | {"estimands.HR": f"exp(`{ARM}`)"}, "plugins": [own], "replicates": 5, **QUIET}
    expected = jmsim.run(CONFIGS / "trial.yaml", out=tmp_path / "new", **options).summary
    with monkeypatch.context() as as_before:
        as_before.setattr("jmsim.study.cells.scoring._absorbing", lambda omissions: set())
        old = jmsim.run(CONFIGS / "trial.yaml", out=tmp_path / "old", **options)
    assert old.summary["truth"][0].as_py() == -0.2
    for path in old.path.glob("plans/*/*.json"):
        plan = json.loads(path.read_text())
        for cell in plan["cells"].values():
            del cell["against"]
        path.write_text(json.dumps(plan))
    assert open_results(old.path).summary == expected
    assert (expected["against"].to_pylist(), expected["truth"][0].as_py()) == ([0, 1, 1, None], None)


def test_power_counts_every_replicate_with_and_without_common(sparse):
    rows = [row for row in sparse.estimates().to_pylist() if row["parameter"] == LINK and row["lower"] is not None]
    common = command("report", sparse.path, "--common", "--format=csv", "--parameter", LINK).stdout.splitlines()
    for other in csv.DictReader(common):
        record = by_key(sparse.summary, "method", "parameter")[other["method"], LINK]
        rejections = sum(row["lower"] > 0 or row["upper"] < 0 for row in rows if row["method"] == other["method"])
        assert 0 < rejections < record["used"] < 40
        assert (record["power"], record["power_used"]) == (rejections / 40, rejections / record["used"])
        assert (float(other["power"]), float(other["power_used"])) == (record["power"], record["common_power_used"])
    assert "Power % if usable" in command("report", sparse.path, "--measures=power").stdout


@pytest.mark.parametrize("block", [10_000, 7], ids=["short", "long"])
def test_methods_that_fail_differently_are_also_compared_on_the_same_replicates(sparse, monkeypatch, block):
    monkeypatch.setattr("jmsim.study.results.summaries.CHUNK", block)
    rows = [row for row in sparse.estimates().to_pylist() if row["parameter"] == LINK]
    errors = np.array([row["estimate"] for row in rows], float).reshape(2, 40) - 0.7
    common = errors[:, ~np.isnan(errors).any(axis=0)]
    for summary in open_results(sparse.path).summary, jmsim.summarize(sparse.estimates()):
        records = [row for row in summary.to_pylist() if row["parameter"] == LINK]
        assert [row["common_used"] for row in records] == [common.shape[1]] * 2
        assert [row["common_rmse"] for row in records] == pytest.approx(np.sqrt((common**2).mean(axis=1)))
        assert by_key(summary, "method", "parameter")["jm", "death.shape"]["common_used"] is None


@pytest.mark.parametrize("format", ["text", "markdown", "latex", "html"])
def test_the_default_report_shows_that_comparison_only_where_there_is_one(sparse, format, bare_figures):
    def shown(*options):
        printed = command("report", sparse.path, "--parameter", LINK, "--format", format, *options).stdout
        return "could use different replicates" in printed

    assert shown() and not shown("--common") and not shown("--method=jm")


@pytest.mark.parametrize(
    ("failed", "common"),
    [
        ({"a": range(2), "b": []}, None),
        ({"a": range(30), "b": range(30)}, None),
        ({"a": range(5), "b": range(5, 10)}, [90, 90]),
        ({"a": range(10), "b": [], "c": range(100)}, [90, 90, None]),
    ],
    ids=["a few", "the same", "as many but others", "one method always"],
)
def test_what_counts_is_which_replicates_fail(failed, common):
    rows = [
        {"method": method, "replicate": r, "estimate": None if r in own else float(r)}
        for method, own in failed.items()
        for r in range(100)
    ]
    assert jmsim.summarize(pa.Table.from_pylist(rows)).to_pydict().get("common_used") == common


def test_a_type_1_error_is_judged_on_the_larger_rate():
    estimate = [9.0] * 10 + [0.0] * 20 + [None] * 170
    table = pa.table({"method": ["a"] * 200, "replicate": range(200), "estimate": estimate, "se": [1] * 200})
    (record,) = jmsim.summarize(table, truth=0).to_pylist()
    assert record["power"] == 0.05 and overrejects(record, 0.95)
    assert not overrejects(*jmsim.summarize(table, truth=1).to_pylist(), 0.95)
