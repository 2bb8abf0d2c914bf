"""Filters on text, for one table or for each of a CDISC ADaM pair."""

import pytest

import jmsim
from jmsim.errors import InputError
from tests.data.support import ARM, cox, estimate, joint, numbers, read, rows_of, saved, stacked, stored

ADLB = rows_of(
    "USUBJID PARAMCD ADY AVAL ANL01FL ADT",
    ("01", "ALT", 1, "30", "Y", "2020-01-02"),
    ("01", "ALT", 8, "35", "Y", "2020-01-09"),
    ("01", "ALT", 9, "99", None, "2020-01-10"),
    ("01", "COLOUR", None, "yellow", "Y", "unknown"),
    ("02", "ALT", 2, "40", "Y", "2020-02-03"),
    ("03", "COLOUR", 1, "#DIV/0!", "Y", None),
)
ADTTE = rows_of(
    "USUBJID PARAMCD AVAL CNSR ARM STARTDT ADT",
    ("01", "OS", "10", 0, "A", "2020-01-01", "2020-01-11"),
    ("01", "PFS", "5", 0, "A", "2020-01-01", "2020-01-06"),
    ("02", "OS", "20", 1, "B", "2020-02-01", "2020-02-21"),
    ("02", "PFS", "not reached", 1, "B", "2020-02-01", None),
    ("03", "OS", "30", 2, "B", "2020-03-01", "2020-03-31"),
)
EACH = {"measurements": 'PARAMCD == "ALT" and ANL01FL == "Y"', "subjects": 'PARAMCD == "OS"'}


def adam(keep, t="ADY", time="AVAL", **data):
    return joint({"id": "USUBJID", "t": t, "keep": keep} | data, {"response": "AVAL"}, time=time, status="CNSR", code=0)


@pytest.mark.parametrize(
    "model",
    [
        adam(EACH),
        adam(['PARAMCD == "OS"', "PARAMCD == 'ALT'", 'ANL01FL != ""']),
        adam(EACH, t="ADT - STARTDT", time="ADT - STARTDT"),
        adam(EACH | {"measurements": 'ADY < 9 and PARAMCD == "ALT"'}),
    ],
    ids=["by table", "by where the text is", "dates", "a window of time"],
)
def test_aval_is_the_marker_in_one_table_and_the_time_in_the_other(model):
    batch, reading = read(model, ADLB, ADTTE)
    assert list(reading.ids) == ["01", "02", "03"]
    assert [part.tolist() for part in batch.markers["z"].rows()[:3]] == [[0, 0, 1], [1, 8, 2], [30, 35, 40]]
    assert (batch.end.tolist(), batch.events["death"].observed.tolist()) == ([10, 20, 30], [True, False, False])


def test_a_subject_who_fails_a_filter_goes_from_both_tables():
    keep = EACH | {"subjects": ['PARAMCD == "OS"', 'ARM == "B"']}
    events = ADTTE | {"CNSR": [0] * 5}
    assert read(adam(keep), ADLB, events)[0].markers["z"].rows()[2].tolist() == [40]
    flagged = ADLB | {"SAFFL": ["N"] * 4 + ["Y"] * 2}
    keep = ['SAFFL == "Y"', 'PARAMCD == "OS"', 'PARAMCD == "ALT"']
    assert list(read(adam(keep), flagged, events)[1].ids) == ["02", "03"]


def test_each_missing_filter_is_asked_for_and_the_advice_works():
    with pytest.raises(InputError, match=r'mixes the PARAMCD values ALT, COLOUR.*\{measurements: PARAMCD == "ALT"\}'):
        read(adam('PARAMCD == "OS"'), ADLB, ADTTE)
    with pytest.raises(InputError, match=r"row 2: id '01' is also at .*data.keep.subjects"):
        read(adam({"measurements": 'PARAMCD == "ALT"'}), ADLB, ADTTE)
    keep = {"measurements": 'PARAMCD == "ALT"', "subjects": 'PARAMCD == "OS"'}
    assert read(adam(keep), ADLB, ADTTE)[1].measurements == {"z": 4}


def test_one_table_is_filtered_before_its_other_rows_are_read(tmp_path):
    plain = numbers("plain.csv")
    junk = dict.fromkeys(plain, ["?"] * 3) | {"id": [None] * 3, "PARAMCD": ["PFS"] * 3}
    path = saved(tmp_path / "adtte.csv", stacked(junk, plain | {"PARAMCD": ["OS"] * 40}))
    model = cox({"keep": 'PARAMCD == "OS"'})
    assert estimate(model, path) == pytest.approx(ARM, abs=1e-6)
    fit = jmsim.fit(model, path)
    path = stored(fit, tmp_path)
    assert str(jmsim.diagnose(path)) == str(jmsim.diagnose(fit))


def test_a_saved_fit_keeps_each_tables_filter_and_predicts_from_measurements_alone(tmp_path):
    plain = numbers("plain.csv")
    events = {"USUBJID": plain["id"], "AVAL": plain["time"], "CNSR": [1 - s for s in plain["status"]]}
    events = stacked(events | {"PARAMCD": ["OS"] * 40}, events | {"PARAMCD": ["PFS"] * 40})
    rows = [(i, "ALT", t, (i * 7 + 3 * (t > 0) * i) % 11 + i / 4, "Y") for i in range(1, 41) for t in (0, 0.005)]
    visits = rows_of("USUBJID PARAMCD ADY AVAL ANL01FL", *rows, (1, "AST", 0, 1000, "Y"))
    path = stored(jmsim.fit(adam(EACH), visits, subjects=events, method="two_stage"), tmp_path)
    both = jmsim.predict(path, visits, 0.006, [2], subjects=events, draws=0)
    assert both.table.equals(jmsim.predict(path, visits, 0.006, [2], draws=0).table)
    assert '1 rows fail PARAMCD == "ALT" and were left out.' in both.notes


def test_a_subjects_own_text_may_be_on_their_first_row_only():
    table = rows_of("id t z sex time status", (1, 0, 1, "F", 3, 1), (1, 1, 2, None, 3, 1), (2, 0, 3, "M", 3, 1))
    assert read(joint({"keep": 'sex == "F"'}), table)[0].markers["z"].rows()[2].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("keep", "codes", "message"),
    [
        ('PARAMCD == "0S"', ["OS", "OS", "PFS"], "data.keep: PARAMCD is never '0S'.*did you mean 'OS'"),
        ('PARAMCD == "OS"', ["OS", "os", "PFS"], "row 2: PARAMCD is 'os'; other rows say 'OS'"),
        ({"subjects": 'PARAMCD == "OS"'}, ["OS"] * 3, "no table of subjects"),
        ({"subject": 'PARAMCD == "OS"'}, ["OS"] * 3, "data.keep.subject: unknown key; did you mean 'subjects'"),
        ('PARAMCD == "OS" or PARAMCD > 1', ["OS"] * 3, "both text and a number"),
    ],
)
def test_a_faulty_filter_is_named(keep, codes, message):
    with pytest.raises(InputError, match=message):
        read(cox({"keep": keep}), {"arm": [0, 1, 0], "time": [1, 2, 3], "status": [1, 1, 1], "PARAMCD": codes})


def test_a_measured_subject_with_no_row_for_the_chosen_outcome_is_not_lost_in_silence():
    events = ADTTE | {"PARAMCD": ["OS", "PFS", "DFS", "PFS", "OS"]}
    with pytest.raises(InputError, match="no row for id 02"):
        read(adam(EACH), ADLB, events)
    assert read(adam(EACH, incomplete="drop"), ADLB, events)[1].ids == ["01", "03"]


def imputed(**columns):
    """Each subject has two measured rows with z of 1 and 2, and then an imputed one with z of 9."""
    rows = rows_of("id t z time status", *[(i, t, z, 5, 1) for i in range(4) for t, z in enumerate([1, 2, 9])])
    return rows | columns


@pytest.mark.parametrize(
    ("keep", "column"),
    [
        ("FLAG == 1", [1, 1, None] * 4),
        ("FLAG == 1", [True, True, None] * 4),
        ("FLAG != 1", [None, None, 1] * 4),
        ('FLAG == ""', ["", "", "LOCF", "", "", "WOCF"] * 2),
    ],
)
@pytest.mark.parametrize("subjects", [None, {"id": [0, 1, 2, 3]}], ids=["one table", "two tables"])
def test_a_flag_belongs_to_its_row(keep, column, subjects):
    batch, _ = read(joint({"keep": keep}), imputed(FLAG=column), subjects)
    assert batch.markers["z"].rows()[2].tolist() == [1, 2] * 4


def test_a_blank_that_may_be_the_subjects_value_or_none_is_refused_until_it_is_filled_in():
    model, types = joint({"keep": 'DTYPE != "LOCF"'}), ["", "", "LOCF", "", "", "WOCF"] * 2
    with pytest.raises(InputError, match=r"row 1: DTYPE is missing.*fill it in on every row"):
        read(model, imputed(DTYPE=types))
    batch, _ = read(model, imputed(DTYPE=[own or "SEEN" for own in types]))
    assert batch.markers["z"].counts().tolist() == [2, 3, 2, 3]


def test_a_subject_whose_own_text_is_unknown_does_not_cost_the_others_their_later_rows():
    sex = [own if row == 0 else "" for own in ("F", "", "M", "F") for row in range(3)]
    assert read(joint({"keep": 'sex == "F"'}), imputed(sex=sex))[0].markers["z"].counts().tolist() == [3, 3]
