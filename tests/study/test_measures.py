import math
import statistics

import pyarrow as pa
import pyarrow.csv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jmsim.study.measures.measures import MEASURES, summarize


def one(level=0.95, **columns):
    (row,) = summarize(pa.table(columns), level, by=()).to_pylist()
    return row


def test_three_replicates_worked_by_hand():
    # Errors -1, 0, 4; squared errors 1, 0, 16; squared SEs 1, 1/4, 4; intervals (-1, 3), (1, 3), (2.1, 9.9).
    row = one(estimate=[1.0, 2.0, 6.0], se=[1.0, 0.5, 2.0], truth=[2.0] * 3)
    expected = {
        "truth": 2,
        "estimate": 3,
        "estimate_mcse": math.sqrt(7 / 3),
        "sample_se": math.sqrt(7),
        "sample_se_mcse": math.sqrt(7) / 2,
        "bias": 1,
        "bias_mcse": math.sqrt(7 / 3),
        "se": 7 / 6,
        "se_mcse": math.sqrt(7 / 12 / 3),
        "model_se": math.sqrt(7 / 4),
        "model_se_mcse": math.sqrt(63 / 16 / 21),
        "rmse": math.sqrt(17 / 3),
        "rmse_mcse": math.sqrt(241 / 9) / (2 * math.sqrt(17 / 3)),
        "coverage": 2 / 3,
        "coverage_mcse": math.sqrt(2 / 27),
        "power": 2 / 3,
        "power_mcse": math.sqrt(2 / 27),
    }
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    assert (row["replicates"], row["used"], row["failures"]) == (3, 3, "")


def test_failed_replicates_are_counted_by_reason_and_left_out_of_the_measures():
    row = one(
        estimate=[1.0, 3.0, None, 1e9, None, math.inf],
        se=[1.0] * 6,
        truth=[2.0] * 6,
        status=["ok", None, "no_events", "not_converged", "no_events", "ok"],
    )
    assert (row["estimate"], row["coverage"], row["replicates"], row["used"], row["used_se"]) == (2, 1, 6, 2, 2)
    assert row["failures"] == "no_estimate: 1, no_events: 2, not_converged: 1"


def test_an_estimate_on_the_boundary_counts_for_bias_but_not_for_coverage():
    row = one(estimate=[0.0, 1.0, 5.0], se=[None, 1.0, 1.0], truth=[1.0] * 3, status=["boundary", "ok", "ok"])
    assert (row["bias"], row["se"], row["coverage"]) == (1, 1, 0.5)
    assert row["coverage_mcse"] == pytest.approx(math.sqrt(0.25 / 2))
    assert (row["used"], row["used_se"], row["used_interval"], row["boundary"]) == (3, 2, 2, 1)
    assert row["failures"] == ""


def test_without_a_truth_nothing_is_scored():
    row = one(estimate=[1.0, 3.0], se=[1.0, 1.0], truth=pa.nulls(2, pa.float64()))
    assert [row[name] for name in ("truth", "bias", "rmse", "coverage", "coverage_mcse")] == [None] * 5
    assert (row["estimate"], row["power"]) == (2, 0.5)


def test_a_method_that_always_fails_keeps_its_row_and_truth():
    row = one(estimate=pa.nulls(3, pa.float64()), truth=[0.1] * 3, status=["no_events"] * 3)
    assert (row["truth"], row["used"], row["failures"]) == (0.1, 0, "no_events: 3")
    assert {name: row[name] for name in MEASURES if row[name] is not None} == {"power": 0}
    assert [name for name in MEASURES if row[f"{name}_mcse"] is not None] == ["power"]


def test_power_is_over_all_replicates_and_a_failed_fit_does_not_reject():
    row = one(estimate=[5.0, 0.0, 5.0, 5.0, 5.0], se=[1, 1, None, 1, 1], status=["ok"] * 3 + ["not_converged"] * 2)
    assert (row["power"], row["power_mcse"]) == pytest.approx((1 / 5, math.sqrt(4 / 125)))
    assert (row["power_used"], row["power_used_mcse"]) == pytest.approx((1 / 3, math.sqrt(2 / 27)))


def test_an_interval_that_ends_at_a_value_holds_it_and_needs_no_standard_error():
    limits = {"lower": [0.0, 0.0, 0.1, 0.0], "upper": [0.3, 0.4, 0.9, 0.0], "se": [None, 0.1, 0.2, None]}
    row = one(estimate=[0.0, 0.1, 0.4, 0.0], truth=[0.0] * 4, status=["boundary", "ok", "ok", "boundary"], **limits)
    assert (row["coverage"], row["power"], row["null_holds"]) == (0.75, 0.25, True)
    assert (row["used_se"], row["used_interval"]) == (2, 4)


def test_there_is_no_power_without_a_value_to_test_or_any_interval():
    columns = {"estimate": [1.0, 1.1], "truth": [1.0, 1.0]}
    ratio = one(**columns, se=[0.1, 0.1], against=[1.0, 1.0])
    assert (ratio["power"], ratio["against"], ratio["null_holds"]) == (0, 1, True)
    for row in one(**columns, se=[0.1, 0.1], against=pa.nulls(2, pa.float64())), one(**columns):
        assert (row["power"], row["power_used"], row["null_holds"]) == (None, None, False)


def test_one_replicate_has_no_spread():
    row = one(estimate=[1.0], se=[1.0], truth=[0.0])
    assert (row["bias"], row["bias_mcse"], row["sample_se"]) == (1, None, None)


def test_given_limits_win_and_missing_ones_follow_the_level():
    columns = {"estimate": [1.0, 1.0], "se": [0.55, 0.55], "truth": [0.0, 0.0]}
    assert one(**columns)["coverage"] == 1
    assert one(0.9, **columns)["coverage"] == 0
    assert one(**columns, lower=[0.5, None], upper=[2.0, None])["coverage"] == 0.5


def test_spread_survives_a_huge_mean():
    assert one(estimate=[1e12 + 1, 1e12 + 2, 1e12 + 3])["sample_se"] == pytest.approx(1)


def test_no_rows_give_no_groups():
    table = pa.table({"method": ["a"], "estimate": [1.0], "status": ["ok"]})
    empty = summarize(table.slice(0, 0), by=["method"])
    assert len(empty) == 0
    assert empty.schema == summarize(table, by=["method"]).schema


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from("ba"), st.sampled_from(["y", "x", None]), st.floats(-9, 9)), min_size=1))
def test_groups_come_in_order_of_appearance_however_the_table_is_stored(rows):
    groups = {}
    for method, parameter, estimate in rows:
        groups.setdefault((method, parameter), []).append(estimate)
    chunks = [
        pa.table({"method": pa.array([m]).dictionary_encode(), "parameter": pa.array([p], "str"), "estimate": [e]})
        for m, p, e in rows
    ]
    summary = summarize(pa.concat_tables(chunks), by=["method", "parameter"]).to_pylist()
    assert [(row["method"], row["parameter"]) for row in summary] == list(groups)
    assert [row["estimate"] for row in summary] == pytest.approx([statistics.mean(g) for g in groups.values()])
