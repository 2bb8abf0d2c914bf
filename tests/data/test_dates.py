"""Differences of dates, and durations, are days."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import jmsim
from jmsim.errors import InputError
from tests.data.support import ARM, FILES, cox, estimate, joint, numbers, read, saved

START = [date(2020, 1, 31), date(2019, 12, 1), date(2023, 3, 14)]
END = [date(2020, 3, 1), date(2021, 1, 2), date(2023, 3, 15)]
DAYS = [30, 398, 1]
REST = {"id": [1, 2, 3], "arm": [0, 1, 0], "status": [1, 1, 0]}
MODEL = cox(time="end - start")


def ends(table, model=MODEL):
    return read(model, table)[0].end.tolist()


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d%b%Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"],
)
@pytest.mark.parametrize("clock", ["", " 13:30", "T00:00:00Z", ":01:02:03"])
def test_written_dates_differ_by_days(tmp_path, form, clock):
    start, end = ([day.strftime(form).upper() + clock for day in days] for days in (START, END))
    assert ends(saved(tmp_path / "d.csv", REST | {"start": start, "end": end})) == DAYS


def test_hours_and_time_zones_count():
    end = ["2020-02-01T12:00:00+06:00", "12/02/2019 6:00 PM", "03/15/2023 12:00 AM"]
    assert ends(REST | {"start": START, "end": end}) == [1.25, 1.75, 1]


@pytest.mark.parametrize("kind", [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("ns", "UTC")], ids=str)
def test_typed_dates_differ_by_days_also_from_written_ones(tmp_path, kind):
    end = pa.array(END).cast(pa.timestamp("s") if pa.types.is_timestamp(kind) else kind).cast(kind)
    pq.write_table(pa.table(REST | {"start": list(map(str, START)), "end": end}), tmp_path / "d.parquet")
    assert ends(tmp_path / "d.parquet") == DAYS


@pytest.mark.parametrize("suffix", ["xlsx", "dta", "sav", "xpt"])
def test_other_programs_dates_and_timestamps_differ_by_days(tmp_path, suffix):
    noon = [datetime(day.year, day.month, day.day, 12) for day in END]
    frame, path = (
        pytest.importorskip("pandas").DataFrame(REST | {"start": START, "end": noon}),
        tmp_path / f"d.{suffix}",
    )
    if suffix == "xlsx":
        frame.to_excel(path, index=False)
    else:
        getattr(pytest.importorskip("pyreadstat"), f"write_{suffix.replace('xpt', 'xport')}")(frame, path)
    assert ends(path) == [days + 0.5 for days in DAYS]


@pytest.mark.parametrize(("time", "later"), [("end - start", 0), ("seen - start", 0.25), ("weeks", 0)])
def test_rs_dates_timestamps_and_difftimes_are_days(time, later):
    pytest.importorskip("rdata")
    expected = [round(100 * time) + later for time in numbers("plain.csv")["time"]]
    assert ends(FILES / "typed.rds", cox(time=time)) == expected


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "polars", "text"])
def test_a_duration_is_days_and_the_output_says_so(library):
    table = pa.table(REST | {"time": [timedelta(days=2, hours=12), timedelta(days=1), timedelta(hours=6)]})
    if library == "text":
        table = REST | {"time": ["2 days 12:00:00", "1 days", "0.25 days"]}
    elif library != "pyarrow":
        table = pytest.importorskip(library).DataFrame(table.to_pydict())
    batch, reading = read(cox(), table)
    assert batch.end.tolist() == [2.5, 1, 0.25]
    assert reading.notes == ["time is a duration, and was read in days."]


def test_visits_entry_and_filters_may_be_in_dates():
    table = REST | {"start": START, "end": END, "visit": END, "z": [1, 2, 3], "joined": [START[0], END[0], START[2]]}
    data = {"t": "(visit - start + 1) / 7", "entry": "(joined - start) / 7", "keep": "end > start + 1"}
    batch, _ = read(joint(data, time="(max(end, visit) - start + 1) / 7"), table)
    assert batch.markers["z"].rows()[1].tolist() == batch.end.tolist() == [31 / 7, 57]
    assert batch.entry.tolist() == [0, 13]


def test_every_command_says_that_the_unit_is_days(tmp_path):
    plain, start = numbers("plain.csv"), datetime(2020, 1, 1, tzinfo=UTC)
    table = plain | {"start": [start] * 40, "end": [start + timedelta(round(100 * time)) for time in plain["time"]]}
    fit = jmsim.fit(MODEL, table)
    note = "In end - start, a difference of dates is in days."
    assert note in jmsim.predict(fit, table, 50, [200]).notes
    for result in fit, jmsim.accuracy(fit, table, 50, 200), jmsim.diagnose(fit, table):
        assert note in str(result)


def test_an_ambiguous_order_is_refused_until_the_dates_are_written_as_advised():
    table = REST | {"start": START, "end": ["01/03/2024", "02/01/2024", "05/05/2024"]}
    with pytest.raises(InputError, match=r"row 1: end is '01/03/2024'.*day or the month comes first.*2024-01-31"):
        ends(table)
    assert ends(table | {"end": ["2020-03-01", "2021-01-02", "2023-03-15"]}) == DAYS


@pytest.mark.parametrize(
    ("columns", "time", "message"),
    [
        ({"end": ["13/03/2024", "14/01/2024", "05/13/2024"]}, "end - start", "row 3: end is '05/13/2024'.*order"),
        ({"end": ["2024-02-30", "2024-01-01", "2024-01-01"]}, "end - start", "row 1: end is '2024-02-30'"),
        ({"end": ["2024-01-01", "2024-01", "2024-01-01"]}, "end - start", "row 2: end is '2024-01'; not a whole"),
        ({"end": ["31JAN24"] * 3}, "end - start", "row 1: end is '31JAN24'.*not a whole"),
        ({"end": [45000] * 3}, "end - start", "start is '2020-01-31'.*a date, where end - start must be a number"),
        ({"end": [20240131] * 3, "start": [20231201] * 3}, "end - start", "a date written as one number"),
        ({}, "end", "a date, where end must be a number"),
        ({}, "end + start", "a date, where"),
        ({}, "end / 7 - start", "a date, where"),
    ],
)
def test_what_is_no_difference_of_dates_is_refused(columns, time, message):
    with pytest.raises(InputError, match=message):
        ends(REST | {"start": START, "end": END} | columns, cox(time=time))


@pytest.mark.parametrize(
    ("writer", "form", "unit", "zero"),
    [
        ("dta", "%tdDD/NN/CCYY", 1, date(1960, 1, 1)),
        ("dta", "%tcCCYY.NN.DD_HH:MM", 86_400_000, date(1960, 1, 1)),
        ("xport", "DATE11.", 1, date(1960, 1, 1)),
        ("xport", "E8601DT19.", 86_400, date(1960, 1, 1)),
        ("sav", "EDATE10", 86_400, date(1582, 10, 14)),
        ("sav", "DTIME12", 86_400, None),
        ("xport", "TIME12.", 86_400, None),
    ],
)
def test_a_display_format_marks_a_date_or_a_duration(tmp_path, writer, form, unit, zero):
    counts = [float(unit * (end - (zero or start)).days) for start, end in zip(START, END, strict=True)]
    frame = pytest.importorskip("pandas").DataFrame(REST | {"start": list(map(str, START)), "end": counts})
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{writer}")
    write(frame, path := tmp_path / f"d.{writer.replace('xport', 'xpt')}", variable_format={"end": form})
    assert ends(path, MODEL if zero else cox(time="end")) == DAYS


def test_a_term_may_be_a_difference_of_dates_but_not_a_date():
    plain, years = numbers("plain.csv"), "I((start - born)/365)"
    start = [date(2020, 1, 1) + timedelta(7 * i) for i in range(40)]
    born = [day - timedelta(365 * (50 + arm)) for day, arm in zip(start, plain["arm"], strict=True)]
    table = plain | {"start": start, "born": born}
    assert estimate(cox(terms=years), table, f"death.coef.{years}") == pytest.approx(ARM, abs=1e-6)
    with pytest.raises(InputError, match="a date, where born must be a number"):
        read(cox(terms=f"{years} + born"), table)


def test_a_difftime_in_weeks_beside_a_plain_number_is_refused_and_the_advice_works():
    pytest.importorskip("rdata")
    with pytest.raises(InputError, match=r"weeks is a duration in weeks.*write weeks / 7 if arm is in weeks"):
        read(cox({"entry": "arm"}, time="weeks"), FILES / "typed.rds")
    expected = [round(100 * time) / 7 for time in numbers("plain.csv")["time"]]
    assert ends(FILES / "typed.rds", cox({"entry": "arm / 100"}, time="weeks / 7")) == pytest.approx(expected)


def test_a_living_subject_is_predicted_though_the_date_of_their_end_is_blank():
    days = [str(np.datetime64("2020-01-01") + round(100 * time)) for time in numbers("plain.csv")["time"]]
    table = numbers("plain.csv") | {"start": ["2020-01-01"] * 40, "end": days}
    fit = jmsim.fit(cox(time="end - start"), table)
    living = {"id": [1], "arm": [1], "start": ["2021-05-01"]}
    blank, absent = (
        jmsim.predict(fit, t, 10, [50], draws=0).table for t in (living | {"end": [""], "status": [""]}, living)
    )
    assert blank == absent
