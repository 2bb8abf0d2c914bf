"""Two tables, and the columns that the richer models read."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.api.layout import table_layout
from jmsim.data.export import to_table
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError
from jmsim.spec.model.model import Model
from jmsim.spec.study.model_file import load_model

MODEL = {"model": {"markers": {"z": {"fixed": "t"}}, "events": {"death": {"terms": "x + value(z)"}}}}
VISITS = {"id": ["7", "7", "007", "007"], "t": [0, 1, 0, 2], "z": [1, 2, 3, 4]}
SUBJECTS = {"id": ["A", "007", "7"], "x": [5, 6, 8], "time": [4, 3, 2], "status": [0, 1, 1]}
LONG = VISITS | {"x": [8, 8, 6, 6], "time": [2, 2, 3, 3], "status": [1, 1, 1, 1]}
JOINED = {
    "id": [1, 1, 2, 3, 3],
    "t": [0, 1, None, 0, 2],
    "z": [1, 2, None, 3, 4],
    "x": [8, 8, 5, 6, 6],
    "time": [2, 2, 4, 3, 3],
    "status": [1, 1, 0, 1, 1],
}
FLARE, RIVAL = "model.events.flare={recurrent: true}", "model.events.other={status: other}"
LIMIT, MISSING = "model.markers.z.limit=2", "model.markers.z.missing=z"


def load(table, *settings, subjects=None, also=()):
    file = load_model(MODEL, settings)
    with file.blame():
        return read_table(table, table_layout(file.method.model, file.data, also), subjects=subjects)[0]


def written(*args, **options):
    return to_table(load(*args, **options)).to_pydict()


@given(st.permutations(range(4)), st.permutations(range(3)))
def test_tables_join_by_id_in_any_order_and_keep_the_unmeasured(visits, subjects):
    assert written(pa.table(VISITS).take(visits), subjects=pa.table(SUBJECTS).take(subjects)) == JOINED


def test_time_may_mean_the_visit_in_one_table_and_follow_up_in_the_other():
    visits = pa.table(VISITS).rename_columns(["ID", "time", "z"])
    assert written(visits, "data.t=time", subjects=SUBJECTS) == JOINED


def test_a_column_in_both_tables_must_agree_or_be_chosen():
    assert written(VISITS | {"x": ["8.0", None, "6", "6"]}, subjects=SUBJECTS) == JOINED
    other = VISITS | {"x": [0, 0, 1, 1]}
    with pytest.raises(InputError, match=r"row 1: x is '0' here but '8'.*subjects, row 3.*data.table.x"):
        load(other, subjects=SUBJECTS)
    assert written(other, "data.table.x=subjects", subjects=SUBJECTS) == JOINED
    settings = "data.table.x=measurements", "data.incomplete=drop"
    assert written(other, *settings, subjects=SUBJECTS)["x"] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("subjects", "message"),
    [
        (SUBJECTS | {"id": ["A", "B", "7"]}, "no row for id 007"),
        (SUBJECTS | {"id": ["7", "007", "7"]}, "row 3: id '7' is also at .*row 1"),
        (SUBJECTS | {"time": ["4", "soon", "2"]}, "subjects, row 2: time is 'soon'"),
        (pa.table(SUBJECTS).rename_columns(["id", "x", "times", "status"]), "did you mean 'times'"),
    ],
)
def test_a_fault_in_the_table_of_subjects_is_named(subjects, message):
    with pytest.raises(InputError, match=message):
        load(VISITS, subjects=subjects)


def test_all_methods_lose_the_same_incomplete_subjects():
    other = Model.read({"events": {"death": {"terms": "w"}}})
    assert written(LONG | {"w": [1, 1, None, None]}, "data.incomplete=drop", also=[other])["z"] == [1, 2]


def test_values_below_detection_become_the_limit_on_the_scale_of_the_response():
    assert written(LONG | {"z": ["<2", "1.5", "<LOD", "4"]}, LIMIT)["z"] == [2, 2, 2, 4]
    settings = "model.markers.z.response=sqrt(z)", "model.markers.z.limit=sqrt(lod)"
    assert written(LONG | {"z": ["< 4", "<9", "0", "25"], "lod": [4, 9, 4, 4]}, *settings)["z"] == [2, 3, 2, 5]


def test_a_blank_is_a_missed_visit_only_within_follow_up():
    marker = load(LONG | {"t": [0, 1, 0, 9], "z": [1, None, 3, None]}, MISSING).markers["z"]
    assert [part.tolist() for part in marker.missed.rows()[:2]] == [[0], [1]]


def test_a_changing_covariate_is_carried_forward():
    covariates = load(LONG | {"x": [8, None, 6, 7]}, "data.varying=x").covariates
    assert covariates["x"].tolist() == [[8, 6], [8, 7]]
    assert covariates.change_times["x"][1].tolist() == [float("inf"), 2]


def test_numeric_strata_are_levels_in_numeric_order():
    assert load(LONG | {"s": [10, 10, 9, 9]}, "model.events.death.strata=s").levels == {"s": ("9", "10")}


@pytest.mark.parametrize(
    ("columns", "setting", "message"),
    [
        ({"z": ["<3", "2", "3", "4"]}, LIMIT, "row 1: z is '<3'; that is above the limit"),
        ({}, "model.markers.z.limit=50", "limit: every measurement is at or below"),
        ({}, MISSING, "no missed visit"),
        ({"z_missed": [0, 1, 0, 0]}, MISSING, "row 2: z_missed is '1'; yet z was measured"),
        ({"w": [1] * 4}, "model.markers={z: {fixed: t, missing: z}, w: {fixed: t}}", "add a column z_missed"),
        ({"flare": [1, 0, 0, 0]}, FLARE, "row 1: .*at risk of flare only after 0 and by 2"),
        ({"t": [1, 1, 0, 2], "flare": [1, 1, 0, 0]}, FLARE, "row 2: .*flare twice"),
        ({"other": [1, 1, 0, 0]}, RIVAL, "death and other both occur for id 7"),
        ({}, "model.events.other={terms: x}", "code: is missing, and another event"),
        ({"e": [2, 2, 0, 0]}, "data.entry=e", "e is not before the end of follow-up for id 7"),
        ({"e": [-1, -1, 0, 0]}, "data.entry=e", "e is less than zero for id 7"),
        ({"t": [0, 0, 0, 2], "x": [1, 2, 3, 4]}, "data.varying=x", "for one subject and time"),
        ({"x": [1, 2, 3, 4]}, "seed=1", "list it in data.varying"),
        ({}, "data.varying=xx", "did you mean 'x'"),
        ({}, "model.events.death={strata: x, terms: 'x:value(z)'}", "a number here and a factor in `strata`"),
    ],
)
def test_a_fault_is_named(columns, setting, message):
    with pytest.raises(InputError, match=message):
        load(LONG | columns, setting)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.table.X=subjects", r"data.table.X: is not a column.*did you mean 'x'"),
        ("data.table.staus=subjects", "did you mean 'status'"),
        ("data.table.z=subjects", "changes over time"),
    ],
)
def test_a_choice_of_table_that_would_do_nothing_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        load(LONG, setting, subjects=SUBJECTS)


@pytest.mark.parametrize("name", ["x", "time", "status", "id"])
def test_any_column_of_both_tables_may_be_chosen(name):
    assert written(LONG, f"data.table.{name}=subjects", subjects=SUBJECTS) == JOINED


@pytest.mark.parametrize("setting", ["data.table.x=subjects", "data.factors.x=5", "data.varying=x"])
def test_data_may_name_a_covariate_that_set_drops(setting):
    assert not load(VISITS, setting, "model.events.death.terms=value(z)", subjects=SUBJECTS).covariates


def test_a_misspelt_column_is_given_the_nearest_even_if_another_term_reads_that():
    with pytest.raises(InputError, match="no column 'xx'; did you mean 'x'"):
        load(LONG, "model.markers.z.fixed=t + xx")
