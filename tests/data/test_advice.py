"""The remedy in a message about a table works when it is followed."""

import re

import pytest

import jmsim
from jmsim.errors import InputError
from tests.data.support import joint, read, rows_of, saved

TABLE = rows_of(
    "id t z x time status", (1, 0, 1.5, 5, 2, 1), (1, 1, 2.5, 5, 2, 1), (2, 0, 3.5, 6, 3, 0), (3, 0, 4.5, 7, 4, 1)
)
MODEL = joint(terms="x")
# The fault in the table, the advice, the model that follows it, and the marker's values that are then read.
ADVICE = [
    ({"x": [5, 6, 6, 7]}, "list it in data.varying", joint({"varying": "x"}, terms="x"), TABLE["z"]),
    ({"x": [5, 5, None, 7]}, "data.incomplete: drop", joint({"incomplete": "drop"}, terms="x"), [1.5, 2.5, 4.5]),
    ({"t": [0, 9, 0, 0]}, "data.after_event to keep", joint({"after_event": "keep"}, terms="x"), TABLE["z"]),
    ({"t": [0, 9, 0, 0]}, "keep or drop", joint({"after_event": "drop"}, terms="x"), [1.5, 3.5, 4.5]),
    ({"x": ["1", "1", "2", "2a"]}, "reference in data.factors.x", joint({"factors": {"x": 1}}, terms="x"), TABLE["z"]),
    ({"x": list("aaAb")}, "levels under data.factors.x", joint({"factors": {"x": ["a", "A"]}}, terms="x"), TABLE["z"]),
    ({"z": ["<2", "3", "4", "5"]}, "the marker's `limit`", joint(marker={"limit": 2}, terms="x"), [2, 3, 4, 5]),
    ({"status": [2, 2, 1, 2]}, "set `code`", joint(terms="x", code=2), TABLE["z"]),
    ({"x": [5, 5, 5, 5], "time": [2, 2, 3, 0]}, "remove these subjects", joint({"keep": "id != 3"}), [1.5, 2.5, 3.5]),
]


@pytest.mark.parametrize(("fault", "advice", "mended", "values"), ADVICE, ids=[row[1] for row in ADVICE])
def test_the_setting_that_is_advised_mends_the_fault(fault, advice, mended, values):
    with pytest.raises(InputError, match=re.escape(advice)):
        read(MODEL, TABLE | fault)
    assert read(mended, TABLE | fault)[0].markers["z"].rows()[2].tolist() == values


def test_a_name_in_backticks_may_be_part_of_an_expression():
    table = {"follow-up" if name == "time" else name: values for name, values in TABLE.items()}
    with pytest.raises(InputError, match="write `follow-up`") as refusal:
        read(joint(time="follow-up * 2"), table)
    advised = re.search("write (`.*`)", str(refusal.value))[1]
    assert read(joint(time=f"{advised} * 2"), table)[0].end.tolist() == [4, 6, 8]


def test_numeric_strata_may_be_made_a_factor_in_both_places():
    event = {"strata": "x", "terms": "x:value(z)"}
    with pytest.raises(InputError, match=r"make it a factor in both with data\.factors\.x"):
        read(joint(**event), TABLE)
    assert read(joint({"factors": {"x": 5}}, **event), TABLE)[0].levels == {"x": ("5", "6", "7")}


def test_measurements_of_unlisted_subjects_may_be_dropped():
    visits, subjects = {name: TABLE[name] for name in ("id", "t", "z")}, rows_of("id time status", (1, 2, 1), (2, 3, 0))
    with pytest.raises(InputError, match=r"no row for id 3.*data\.incomplete: drop"):
        read(joint(), visits, subjects)
    assert read(joint({"incomplete": "drop"}), visits, subjects)[1].ids == ["1", "2"]


def test_a_condition_on_subjects_may_be_moved_to_their_table():
    visits = {name: TABLE[name] for name in ("id", "t", "z")}
    subjects = rows_of("id time status", (1, 2, 1), (2, 3, 0), (3, 4, 1), (4, 5, 0))
    with pytest.raises(InputError, match=r"x < 7 is unknown for id 4.*put its columns in the table of subjects"):
        read(joint({"keep": "x < 7"}), visits | {"x": TABLE["x"]}, subjects)
    assert read(joint({"keep": "x < 7"}), visits, subjects | {"x": [5, 6, 7, 5]})[1].ids == ["1", "2", "4"]


def test_estimates_may_have_their_columns_named_and_their_groups_told_apart(tmp_path):
    path = saved(tmp_path / "e.csv", rows_of("replicate method n b", (1, "m", 10, 1), (1, "m", 20, 3)))
    with pytest.raises(InputError, match="--column estimate=NAME"):
        jmsim.summarize(path)
    with pytest.raises(InputError, match="tell the rows apart with --by"):
        jmsim.summarize(path, columns={"estimate": "b"})
    assert jmsim.summarize(path, columns={"estimate": "b"}, by=["n"])["estimate"].to_pylist() == [1, 3]
