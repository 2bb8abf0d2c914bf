"""Start-stop rows give what R's survival package gives, or an error with the id."""

import numpy as np
import pyarrow as pa
import pytest

import jmsim
from jmsim.errors import InputError
from tests.data.support import FILES, cox, estimate, joint, numbers, read, rows_of, stored

ENTRY = {"entry": "tstart"}
DEATH = cox(ENTRY, time="tstop", status="death", terms="arm + trt")
HEADER = "id tstart tstop status trt z"
ROWS = [("a", 0, 1, 0, 0, 1.5), ("a", 1, 3, 1, 1, 2.5), ("b", 0.5, 2, 0, 0, 3.5), ("b", 2, 4, 0, 0, None)]
SMALL = cox(ENTRY, time="tstop", terms="trt")


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"status": "death"}, {"arm": (-0.099814512, 0.37867881), "trt": (-1.420504166, 0.77353356)}),
        (
            {"status": "flare", "recurrent": True},
            {"arm": (0.0029779888, 0.29347065), "trt": (0.0406177423, 0.39101987)},
        ),
    ],
    ids=["death", "recurrent"],
)
def test_tmerge_rows_give_coxphs_estimates_in_any_order(event, expected):
    table = pa.table(numbers("tmerge.csv"))
    shuffled = table.take(np.random.default_rng(1).permutation(len(table)))
    for name, values in expected.items():
        model = cox(ENTRY, time="tstop", terms="arm + trt", **event)
        assert estimate(model, shuffled, f"death.coef.{name}") == pytest.approx(values, abs=1e-6)


def test_a_saved_fit_knows_what_changes_and_reads_the_rows_again(tmp_path):
    fit = jmsim.fit(DEATH, FILES / "tmerge.csv")
    assert fit.columns.varying == ("trt",)
    assert "trt differs between a subject's intervals, so is taken to change over time." in fit.reading.notes
    path = stored(fit, tmp_path)
    assert str(jmsim.diagnose(path, FILES / "tmerge.csv")) == str(jmsim.diagnose(fit))
    new = rows_of("id arm tstart trt", ("never", 0, 0, 0), ("early", 0, 0, 0), ("early", 0, 0.5, 1))
    found = jmsim.predict(path, new, 1, [3], draws=0).table.to_pydict()
    survival = dict(zip(found["id"], found["survival"], strict=True))
    assert survival["early"] == pytest.approx(survival["never"] ** np.exp(-1.420504166), rel=1e-5)


def test_a_marker_competing_events_and_recurrences_share_the_rows():
    model = joint(ENTRY | {"t": "tstart"}, time="tstop", code=2, terms="trt + value(z)")
    model["model"]["events"] |= {"other": {"code": 3}, "flare": {"recurrent": True, "status": "status", "code": 1}}
    rows = [("a", 0, 1, 1, 0, 1.5), ("a", 1, 3, 2, 1, 2.5), ("b", 0.5, 2, 1, 0, 3.5), ("b", 2, 4, 3, 0, None)]
    batch, _ = read(model, rows_of(HEADER, *rows))
    assert (batch.entry.tolist(), batch.end.tolist()) == ([0, 0.5], [3, 4])
    assert [batch.events[name].observed.tolist() for name in ("death", "other")] == [[True, False], [False, True]]
    assert [part.tolist() for part in batch.events["flare"].occurrences()] == [[0, 1], [1, 2]]
    assert [part.tolist() for part in batch.markers["z"].rows()[:3]] == [[0, 0, 1], [0, 1, 0.5], [1.5, 2.5, 3.5]]
    assert batch.covariates.change_times["trt"][1].tolist() == [1, np.inf]


def test_the_table_of_subjects_may_have_the_intervals():
    model = joint(ENTRY, time="tstop", terms="trt + value(z)")
    model["model"]["events"]["flare"] = {"recurrent": True}
    intervals = rows_of(HEADER, *ROWS) | {"flare": [1, 0, 0, 1]}
    del intervals["z"]
    batch, _ = read(model, rows_of("id t z", ("a", 0.5, 1.0), ("a", 2.5, 2.0)), intervals)
    assert (batch.entry.tolist(), batch.end.tolist()) == ([0, 0.5], [3, 4])
    assert batch.events["death"].observed.tolist() == [True, False]
    assert [part.tolist() for part in batch.events["flare"].occurrences()] == [[0, 1], [1, 4]]
    assert batch.markers["z"].rows()[1].tolist() == [0.5, 2.5]
    assert batch.covariates.change_times["trt"][1].tolist() == [1, np.inf]


def test_baseline_covariates_may_be_in_a_second_table():
    rows, plain = numbers("tmerge.csv"), numbers("plain.csv")
    del rows["arm"]
    assert estimate(DEATH, rows, subjects=plain) == pytest.approx((-0.099814512, 0.37867881), abs=1e-6)


def test_a_marker_needs_its_time_named_and_the_advice_works():
    with pytest.raises(InputError, match=r"set data.t to .* may be tstart"):
        read(joint(ENTRY, time="tstop"), rows_of(HEADER, *ROWS))
    assert read(joint(ENTRY | {"t": "tstart"}, time="tstop"), rows_of(HEADER, *ROWS))[1].measurements == {"z": 3}


def test_a_measurement_that_tmerge_carries_forward_is_not_used_twice():
    rows = [(i, *row) for i in range(12) for row in [(0, 1, 0, 0, i, 0), (1, 2, 0, 1, i, 0), (2, 3, 1, 1, i + 0.5, 2)]]
    table = rows_of(f"{HEADER} measured", *rows)
    with pytest.raises(InputError, match=r"row 2: z is '0'.*carried forward.*give data.t"):
        read(joint(ENTRY | {"t": "tstart"}, time="tstop", terms="trt"), table)
    batch, _ = read(joint(ENTRY | {"t": "measured"}, time="tstop", terms="trt"), table)
    assert batch.markers["z"].rows()[1].tolist() == [0, 2] * 12


def test_intervals_that_start_at_zero_may_be_clustered():
    rows = numbers("tmerge.csv")
    rows["centre"] = [number % 4 for number in rows["id"]]
    model = cox(ENTRY, time="tstop", status="death", terms="arm + trt", cluster="centre")
    batch, _ = read(model, rows)
    assert (batch.size, batch.entry, batch.covariates["centre"][:4].tolist()) == (40, None, [1, 2, 3, 0])


def test_round_off_between_a_stop_and_the_next_start_is_no_gap():
    rows = [("a", 0, 0.1 + 0.2, 0, 0, 1), ("a", 0.3, 1, 1, 1, 1), ("b", 0, 0.3, 1, 0, 1)]
    batch, _ = read(SMALL, rows_of(HEADER, *rows))
    assert batch.covariates.change_times["trt"][1, 0] == batch.end[1] == 0.3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", 1.5, 3, 1, 1, 1), "row 2: follow-up has a gap for id a; one stops at 1 and the next starts at 1.5"),
        (("a", 0.5, 3, 1, 1, 1), "row 2: intervals overlap for id a"),
        (("a", 1, 0.5, 1, 1, 1), "row 2: an interval stops before it starts for id a"),
        (("a", 1, None, 1, 1, 1), "row 2: an interval has no stop for id a"),
        (("a", None, 3, 1, 1, 1), "tstop differs between the rows of|no start for id a"),
        (("a", 1, 3, None, 1, 1), "row 2: status is missing; this is the last interval of id a"),
    ],
)
def test_a_faulty_interval_is_named(row, message):
    with pytest.raises(InputError, match=message):
        read(SMALL, rows_of(HEADER, ROWS[0], row, *ROWS[2:]))


def test_an_event_before_the_last_interval_must_be_called_recurrent():
    table = rows_of(HEADER, *ROWS) | {"status": [1, 1, 0, 0]}
    with pytest.raises(InputError, match=r"row 1: .*goes on after death for id a.*`recurrent: true`"):
        read(SMALL, table)
    model = cox(ENTRY, time="tstop", terms="trt", recurrent=True, status="status")
    assert read(model, table)[0].events["death"].occurrences()[1].tolist() == [1, 3]


def test_a_covariate_that_is_blank_until_it_starts_is_not_carried_back():
    with pytest.raises(InputError, match="trt is unknown at the start of follow-up for id a"):
        read(SMALL, rows_of(HEADER, *ROWS) | {"trt": [None, 1, 0, 0]})


def test_intervals_without_an_entry_are_pointed_to_it():
    with pytest.raises(InputError, match=r"tstop differs between the rows of ids a, b.*data.entry"):
        read(cox(time="tstop", terms="trt"), rows_of(HEADER, *ROWS))


def test_an_interval_may_be_repeated_for_each_visit_in_it():
    rows = [("a", 0, 1, 1, 0, 1.5, 0), ("a", 0, 1, 1, 0, 2.5, 0.5), ("a", 1, 3, 0, 1, 3.5, 2)]
    batch, _ = read(joint(ENTRY, time="tstop", status="status", recurrent=True), rows_of(f"{HEADER} t", *rows))
    assert batch.events["death"].occurrences()[1].tolist() == [1]
    assert batch.markers["z"].rows()[1].tolist() == [0, 0.5, 2]


def test_copies_that_no_covariate_of_the_model_explains_are_noticed_and_rounding_is_not():
    rng = np.random.default_rng(1)
    z = (rng.normal(size=(60, 1)) + 0.15 * rng.normal(size=(60, 4))).round(1)
    model = joint(ENTRY | {"t": "tstart"}, time="tstop", terms="value(z)")

    def table(values):
        rows = [(i, t, t + 1, int(t == 3), float(own[t])) for i, own in enumerate(values) for t in range(4)]
        return rows_of("id tstart tstop status z", *rows)

    assert read(model, table(z))[1].measurements == {"z": 240}
    with pytest.raises(InputError, match="carried forward"):
        read(model, table(z[:, [0, 0, 1, 1]]))
