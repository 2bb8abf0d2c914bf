"""What a study is after its scenario is edited, or run again with other options."""

import pyarrow.parquet as pq
import pytest

from jmsim.spec.yaml.document import parse_yaml
from jmsim.study.cells import cell
from jmsim.study.plan import job
from jmsim.study.results.results import open_results
from tests.study.support import assert_same, counts, jmsim, pieces, rows, run, scenario, summary

MTS = {"jm": None, "mts": {"bootstraps": 5}}


def distinct(study, name):
    return list(dict.fromkeys(summary(study)[name].to_pylist()))


def test_an_edit_moves_old_results_aside_and_reverting_it_brings_them_back(file, study, computed):
    run(file)
    before = rows(study)
    run(scenario(file.parent, sigma=0.8))
    assert len(distinct(study, "cell")) == 1 and len(counts(study)) == 2
    assert not set(rows(study)["cell"].to_pylist()) & set(before["cell"].to_pylist())
    assert pq.read_table(study / "superseded").num_rows == before.num_rows
    computed.clear()
    run(scenario(file.parent))
    assert not computed
    assert_same(rows(study), before)


def test_an_edited_method_is_redone_alone(tmp_path, study, computed):
    run(scenario(tmp_path, methods=MTS))
    computed.clear()
    run(scenario(tmp_path, methods=MTS | {"mts": {"bootstraps": 6}}))
    assert {label for label, _ in computed} == {"mts"}
    assert list(counts(study).values()) == [12, 12]
    assert set(pq.read_table(study / "superseded")["method"].to_pylist()) == {"mts"}


def test_a_new_version_of_the_generator_redoes_everything(file, study, computed, monkeypatch):
    run(file)
    monkeypatch.setattr(cell, "VERSION", cell.VERSION + 1)
    run(file)
    assert len(computed) == 2 * 24 and len(pieces(study)) == len(pieces(study, "superseded")) == 2


def test_a_new_cell_is_all_that_is_run(tmp_path, study, computed):
    run(scenario(tmp_path))
    run(scenario(tmp_path, vary={"design.N": [20, 30]}))
    assert len(computed) == 2 * 24 and distinct(study, "design.N") == [20, 30]


def test_jobs_with_other_settings_add_cells_in_a_fixed_order(file, study):
    for options in (["--set", "design.N=100"], [], ["--set", "design.N=20"]):
        run(file, *options, "--methods", "nts")
    assert distinct(study, "design.N") == [30, 20, 100]
    assert [info.given for info in open_results(study).cells.values()] == [(), ("design.N",), ("design.N",)]


def test_cells_added_before_an_edit_stay_only_as_far_as_the_edit_leaves_them_alone(tmp_path, study):
    run(scenario(tmp_path, methods=MTS), "--set", "design.N=20")
    (added,) = distinct(study, "cell")
    run(scenario(tmp_path, methods=MTS | {"mts": {"bootstraps": 6}}, replicates=13))
    assert {method: n for (cell, method), n in counts(study).items() if cell == added} == {"jm": 12}
    assert open_results(study).unfinished is None
    run(scenario(tmp_path, sigma=0.8, methods=MTS))
    assert added not in distinct(study, "cell")


def test_asking_for_less_destroys_nothing(file, study, computed, caplog):
    run(file)
    before = rows(study)
    run(file, "--replicates", 3, "--methods", "nts")
    run(scenario(file.parent, replicates=4))
    assert len(computed) == 24 and distinct(study, "replicates") == [12]
    assert "more replicates than were asked for" in caplog.text
    assert_same(rows(study), before)


def test_asking_for_fewer_replicates_withdraws_the_call_for_more(file, study):
    run(file, "--replicates", 100, "--shard", "1/20")
    assert open_results(study).unfinished
    assert "unfinished" not in run(file).stdout


def test_methods_run_one_by_one_share_a_table(file, study):
    for method in ("nts", "oracle", "jm"):
        run(file, "--methods", method)
    assert set(distinct(study, "method")) == {"jm", "nts", "oracle"}


def test_methods_at_different_levels_never_share_a_cell(file, study):
    run(file)
    run(file, "--methods", "nts", "--set", "level=0.5")
    results = open_results(study)
    for row in results.summary.to_pylist():
        assert row["method"] == "nts" or results.cells[row["cell"]].level == 0.95


def test_a_clock_that_is_behind_cannot_hide_the_latest_run(file, study, monkeypatch):
    run(file)
    monkeypatch.setattr(job.time, "time_ns", lambda: 1)
    run(scenario(file.parent, sigma=0.8))
    assert 0.8 in summary(study)["truth"].to_pylist()


def test_settings_of_any_kind_become_columns(tmp_path, study):
    cells = [
        {"design.censoring": {"type": "administrative", "at": 2}, "seed": 2**63 - 1},
        {"design.censoring.at": 1, "design.truncation": False, "seed": 1},
    ]
    run(scenario(tmp_path, vary=cells, replicates=2), "--set", "replicates=3")
    assert distinct(study, "design.censoring") == ['{"type": "administrative", "at": 2}', None]
    assert distinct(study, "design.censoring.at") == [2, 1]
    assert distinct(study, "design.truncation") == [None, False]
    assert distinct(study, "seed") == [2**63 - 1, 1]
    assert distinct(study, "replicates") == [3]
    assert "design.censoring.at" in jmsim("report", study, "--format", "csv").stdout


@pytest.mark.parametrize("value", ["1e-3", "010", "no", "oN", "", "~", "1_0", "a: b", "é\n'", 1e-7, 3, None, True])
def test_a_stored_scenario_reads_back_as_it_was(value):
    document = {"key": [value], str(value): value}
    assert parse_yaml(job._yaml(document).decode(), "copy")[0] == document
