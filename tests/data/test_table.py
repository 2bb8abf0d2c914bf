"""Users' tables give the base data set or an error that says where and why, and never something else."""

import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.api.layout import table_layout
from jmsim.data.export import to_table
from jmsim.data.reading.table import read_table
from jmsim.errors import InputError
from jmsim.spec.study.model_file import load_model

MODEL = {"model": {"markers": {"z": {"fixed": "t"}}, "events": {"death": {"terms": "drug + age + value(z)"}}}}
BASE = """\
id,t,z,drug,age,time,status
7,0,1.5,new,61.5,2.25,1
7,1,2.5,new,61.5,2.25,1
7,2.25,3.5,new,61.5,2.25,1
A7,0,4,old,50,3,0
007,0,-1,old,70,1.5,1
007,1,0.25,old,70,1.5,1
"""
ROWS = [line.split(",") for line in BASE.splitlines()]
EXPECTED = {
    "id": [1, 1, 1, 2, 3, 3],
    "t": [0, 1, 2.25, 0, 0, 1],
    "z": [1.5, 2.5, 3.5, 4, -1, 0.25],
    "age": [61.5, 61.5, 61.5, 50, 70, 70],
    "drug": ["new", "new", "new", "old", "old", "old"],
    "time": [2.25, 2.25, 2.25, 3, 1.5, 1.5],
    "status": [1, 1, 1, 0, 1, 1],
}


def load(source, *settings, encoding=None):
    file = load_model(MODEL, settings)
    with file.blame():
        return read_table(source, table_layout(file.method.model, file.data), encoding)


@pytest.fixture
def read(tmp_path):
    def read(content, *settings, **options):
        (tmp_path / "d.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(tmp_path / "d.csv", *settings, **options)

    return read


def contents(result):
    return to_table(result[0]).to_pydict()


def text(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def with_column(name, values):
    at = ROWS[0].index(name) if name in ROWS[0] else len(ROWS[0])
    return text([*row[:at], value, *row[at + 1 :]] for row, value in zip(ROWS, [name, *values], strict=True))


def arrow(**changes):
    columns = {name: [row[i] for row in ROWS[1:]] for i, name in enumerate(ROWS[0])}
    return pa.table(EXPECTED | {"id": columns["id"]} | changes)


FORMS = {
    "plain": BASE,
    "semicolons and decimal commas": BASE.replace(",", ";").replace(".", ","),
    "quoted decimal commas": text([cell.replace(".", ",") for cell in row] for row in ROWS),
    "tabs": BASE.replace(",", "\t"),
    "spaces": BASE.replace(",", "  "),
    "byte-order mark and CRLF": "\ufeff" + BASE.replace("\n", "\r\n"),
    "empty rows": BASE.replace("\nA7", "\n\n,,,,,,\nA7") + "\n\n",
    "title": 'Table 1: id t z drug age time status\n"Exported, by id",,\n\n' + BASE,
    "spaces before quotes": text(ROWS, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "a separator after each row but the header": BASE.replace("\n", ",\n").replace("status,", "status"),
    "a separator after only the header": BASE.replace("status", "status,"),
    "row names with no heading": text([ROWS[0], *([i, *row] for i, row in enumerate(ROWS[1:]))], delimiter="\t"),
    "full-width digits and a typographic minus": BASE.replace(",4,", ",\uff14,").replace("-", "\u2212"),
    "a Markdown fence": f"```csv\n{BASE}```\n",
    "stray spaces": BASE.replace(",", " , "),
    "letter case": BASE.replace("id,t,z,drug", "ID,T,Z,Drug"),
    "exact case wins": with_column("Time", "999999"),
    "row names": text([i or "", *row] for i, row in enumerate(ROWS)),
    "note over two lines": with_column("note", ["a,\nb", *"ccccc"]),
    "true and false": with_column("status", ["TRUE"] * 3 + ["FALSE", "true", "T"]),
    "yes and no": with_column("status", ["yes"] * 3 + ["No", "Yes", "yes"]),
    "decimal status": with_column("status", ["1.0"] * 3 + ["0.0", "1", "1"]),
    "first row only": BASE.replace("5,new,61.5,2.25,1\n7,2.25,3.5,new,61.5,2.25,1", "5,,,,\n7,2.25,3.5,NA,.,,"),
    "blank markers": BASE + "7,0.5,,new,61.5,2.25,1\n7,,NA,new,61.5,2.25,1\nA7,9,.,old,50,3,0\n",
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_ordinary_forms_give_the_base_data(read, content):
    assert contents(read(content)) == EXPECTED


@given(st.permutations(range(6)), st.permutations(range(7)))
def test_the_order_of_rows_and_columns_is_irrelevant(rows, columns):
    assert contents(load(arrow().take(rows).select(columns))) == EXPECTED


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=6, max_size=6))
def test_numbers_in_a_typed_table_are_read_exactly(values):
    assert load(arrow(z=values))[0].markers["z"].rows()[2].tolist() == values


def test_parquet_and_any_arrow_stream_give_the_base_data(tmp_path):
    class Foreign:
        def __arrow_c_stream__(self, requested_schema=None):
            return arrow(status=[True] * 3 + [False, True, True]).__arrow_c_stream__(requested_schema)

    pq.write_table(arrow(), tmp_path / "d.parquet", row_group_size=2)
    assert contents(load(tmp_path / "d.parquet")) == contents(load(Foreign())) == EXPECTED


def test_a_pandas_category_is_a_factor_in_its_own_order():
    pandas = pytest.importorskip("pandas")
    frame = arrow().to_pandas().assign(drug=pandas.Categorical([2, 2, 2, 1, 1, 1], [2, 9, 1]))
    assert load(frame)[0].levels == {"drug": ("2", "1")}


def test_the_reference_is_first_in_the_alphabet_unless_it_is_named(read):
    assert read(BASE)[1].levels == {"drug": ("new", "old")}
    batch, reading = read(BASE, "data.factors={drug: old, age: 70}")
    assert reading.levels == batch.levels == {"drug": ("old", "new"), "age": ("70", "50", "61.5")}
    assert batch.covariates["drug"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("values", "code"),
    [("222122", "2"), ("000100", "0"), ("111211", "1"), (["Dead"] * 3 + ["alive", "Dead", "dead"], "dead")],
)
def test_another_status_coding_is_read_through_code(read, values, code):
    assert contents(read(with_column("status", values), f"model.events.death.code={code}")) == EXPECTED


def test_the_values_that_count_as_censored_are_shown(read):
    _, reading = read(with_column("status", "222011"), "model.events.death.code=2")
    assert reading.codings["death"] == "status = 2, against 0, 1"


def test_follow_up_may_be_in_a_column_called_t(read):
    content = BASE.replace("id,t,", "id,visit,").replace("time", "t")
    assert contents(read(content, "data.t=visit", "model.events.death.time=t")) == EXPECTED


def test_names_with_spaces_and_dots_are_usable(read):
    content = BASE.replace("id,t,z,drug,age", "Patient ID,visit (y),z.1,drug,age at entry")
    settings = "data={id: Patient ID, t: visit (y)}", "model.markers.z.response='`z.1`'"
    result = contents(read(content, *settings, "model.events.death.terms=drug + `age at entry`"))
    assert (result["z"], result["age at entry"]) == (EXPECTED["z"], EXPECTED["age"])


def test_a_subject_with_no_measurement_stays_and_keeps_a_row_when_written(read):
    batch, reading = read(BASE.replace("A7,0,4,", "A7,,,"))
    assert "No measurement of z for id A7." in reading.notes
    assert to_table(batch).to_pylist()[3] == {"id": 2, "t": None, "z": None} | {
        name: EXPECTED[name][3] for name in ("age", "drug", "time", "status")
    }


def test_incomplete_subjects_are_dropped_on_request(read):
    result = read(BASE.replace(",50,", ",,"), "data.incomplete=drop")
    assert contents(result)["z"] == [1.5, 2.5, 3.5, -1, 0.25]
    assert result[1].notes == ["Left out, because age is missing for id A7."]


@pytest.mark.parametrize(("rule", "count", "truncated"), [("keep", 7, False), ("drop", 6, True)])
def test_late_measurements_are_kept_or_dropped_on_request(read, rule, count, truncated):
    batch, reading = read(BASE + "A7,4,9,old,50,3,0\n", f"data.after_event={rule}")
    assert (batch.markers["z"].counts().sum(), batch.truncated, len(reading.notes)) == (count, truncated, 1)


def test_a_window_of_time_keeps_every_subject_and_a_filter_on_a_covariate_does_not(read):
    rescaled = "data.t=t / 2", "model.events.death.time=time / 2"
    window = contents(read(BASE, *rescaled, "data.keep=[t > 0, t <= 0.5]"))
    assert (window["t"], window["z"], window["time"]) == ([0.5, None, 0.5], [2.5, None, 0.25], [1.125, 1.5, 0.75])
    assert contents(read(FORMS["first row only"], "data.keep=age < 65"))["z"] == [1.5, 2.5, 3.5, 4]


def test_rescaling_only_one_of_the_times_is_pointed_out(read):
    assert "same unit" in read(BASE, "data.t=t / 60")[1].notes[0]


@pytest.mark.parametrize(
    ("values", "setting", "one"),
    [
        (["no", "yes", "Yes", "no", "no", "yes"], "seed=1", "z = yes"),
        (["neg", "pos", "pos", "neg", "neg", "pos"], "seed=1", "z = pos"),
        (["well", "ill", "ill", "well", "well", "ill"], "data.factors.z=well", "z = ill"),
        ("122112", "data.factors.z=1", "z = 2"),
        ("156126", "model.markers.z.response=z >= 5", None),
    ],
)
def test_a_binary_marker_may_be_two_words_or_a_threshold(read, values, setting, one):
    result = read(with_column("z", values), "model.markers.z.family=bernoulli", setting)
    assert (contents(result)["z"], result[1].codings.get("z")) == ([0, 1, 1, 0, 0, 1], one)


def test_an_offset_may_change_from_visit_to_visit(read):
    batch, _ = read(with_column("days", "123456"), "model.markers.z.offset=log(days * age)")
    np.testing.assert_array_equal(batch.markers["z"].rows()[3]["days"], [1, 2, 3, 4, 5, 6])
    assert set(batch.covariates) == {"age", "drug"}


def test_two_encodings_of_an_accent_are_one_level(read):
    content = BASE.replace("4,old", "4,e\u0301").replace("old", "\u00e9")
    assert read(content)[0].levels == {"drug": ("new", "\u00e9")}


def test_another_encoding_is_named_and_never_guessed(read):
    content = BASE.replace("old", "âgé").encode("cp1252")
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read(content)
    assert "âgé" in read(content, encoding="cp1252")[0].levels["drug"]


FAULTS = [
    ("", "", "d.csv is empty"),
    (BASE.splitlines()[0], "", "no rows"),
    (BASE.replace("drug", "drugs"), "", "terms: .*no column 'drug'; did you mean 'drugs'"),
    (with_column("x", "123456").replace(",x", ",z"), "", "more than one column could be 'z'"),
    (BASE.replace("0,4,", "0,4,5,"), "", "d.csv:5: .*this row has 8"),
    (BASE + "Source: registry\n", "", "d.csv:8: .*this row has 1"),
    (with_column("note", "abcdef").replace(",b", ',"b'), "", "d.csv:3: a quote opens"),
    (BASE.replace("A7,", ","), "", "d.csv:5: id is missing"),
    (BASE + "Total,4,9,old,50,30,1\n", "", "d.csv:8: id is 'Total'.*delete the row"),
    (BASE.replace("7,1,2.5", "7,,2.5"), "", "d.csv:3: t is missing"),
    ("Title\n\n" + BASE.replace(",2.5,", ",<50,"), "", "d.csv:5: z is '<50'.*detection limit"),
    (BASE.replace(",2.5,", ",inf,"), "", "d.csv:3: z is 'inf'"),
    (BASE.replace(",2.5,", ',"2,500",'), "", "d.csv:3: z is '2,500'.*thousands"),
    (FORMS["semicolons and decimal commas"].replace(";4;", ";4.000;"), "", "d.csv:5: z is '4.000'"),
    (BASE.replace(",50,", ",fifty,"), "", "d.csv:5: age is 'fifty'; not a number"),
    (with_column("age", ["61.5 y"] * 6), "", "d.csv:2: age is '61.5 y'"),
    (BASE.replace(",50,", ",NA,"), "", "age is missing for id A7.*data.incomplete"),
    (BASE.replace(",50,3,", ",50,,"), "", "time is missing for id A7"),
    (BASE.replace("0.25,old,70", "0.25,old,71"), "", "d.csv:6: age differs between the rows of id 007"),
    (BASE.replace("0.25,old,70,1.5", "0.25,old,70,2"), "", "time differs between the rows of id 007"),
    (with_column("status", "001011"), "", "status differs between the rows of id 7"),
    (with_column("status", "222122"), "", "holds 1, 2; set `code`"),
    (with_column("status", "222011"), "", "holds 0, 1, 2; set `code`"),
    (BASE, "model.events.death.code=dead", "code: .*holds 0, 1"),
    (BASE + "A7,4,9,old,50,3,0\n", "", "d.csv:8: .*id A7.*same unit.*after_event"),
    (BASE.replace(",50,3,", ",50,0,"), "", "time is zero or less for id A7"),
    (with_column("time", ["2020-01-31"] * 6), "", "time is '2020-01-31'.*a date"),
    (with_column("age", ["31/01/1960"] * 6), "", "age is '31/01/1960'.*a date"),
    (BASE.replace("4,old", "4,Old"), "", "drug is 'old'.*other rows say 'Old'"),
    (BASE.replace("new", "old"), "", "drug is 'old' for all"),
    (BASE, "data.factors.drug=placebo", "no level 'placebo'; use one of new, old"),
    (BASE, "data.factors.drg=old", "did you mean 'drug'"),
    (BASE, "data.keep=age > 99", "nothing is left"),
    (BASE.replace("time", "follow-up"), "model.events.death.time=follow-up / 2", "write `follow-up`"),
    (BASE, "data.keep=age", "must compare"),
    (BASE, "model.markers.z.response=log(z)", r"d.csv:6: z is '-1'; log\(z\) is then not a finite"),
    (with_column("z", [1, 2, 2.5, 0, 0, 0]), "model.markers.z.family=poisson", "d.csv:4: z is '2.5'.*whole"),
    (with_column("z", [1, 2, 2, -1, 0, 0]), "model.markers.z.family=poisson", "d.csv:5: z is '-1'"),
    (with_column("z", "010120"), "model.markers.z.family=bernoulli", "d.csv:6: z is '2'.*0 or 1"),
    (with_column("z", "ababca"), "model.markers.z.family=bernoulli", "d.csv:6: z is 'c'.*two values"),
    (with_column("z", "012340"), "model.markers.z={family: binomial, trials: 3, fixed: t}", "d.csv:6: z is '4'"),
    (with_column("days", "120456"), "model.markers.z.offset=log(days)", "d.csv:4: days is '0'"),
]


@pytest.mark.parametrize(("content", "setting", "message"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_is_named(read, content, setting, message):
    with pytest.raises(InputError, match=message):
        read(content, *filter(None, [setting]))


@pytest.mark.parametrize("kind", [pa.timestamp("s"), pa.date32()], ids=str)
def test_typed_dates_are_not_taken_for_numbers(kind):
    with pytest.raises(InputError, match=r"row 1: time is .1970-01.*a date"):
        load(arrow(time=pa.array([9] * 6, kind)))


@pytest.mark.parametrize("block", [1, 40, 2**20])
def test_an_error_names_the_true_line_below_notes_and_empty_or_ragged_rows(read, monkeypatch, block):
    monkeypatch.setattr("jmsim.data.io.text.BLOCK", block)
    content = "Title\n" + with_column("note", ["a\nb\nc", *"ddddd"]).replace("\r\nA7", ",,\r\n\r\n  \r\nA7")
    assert contents(read(content)) == EXPECTED
    with pytest.raises(InputError, match=r"d.csv:12: z is 'x'"):
        read(content.replace("0.25", "x"))


def test_a_decimal_comma_in_every_row_is_not_taken_for_rs_row_names(read):
    with pytest.raises(InputError, match=r"d.csv:2: the header has 7 fields and this row has 8"):
        read("id,t,z,drug,age,time,status\n1,0,1,5,new,61,2,1\n2,0,2,5,old,50,3,0\n")
