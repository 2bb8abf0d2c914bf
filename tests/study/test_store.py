import errno
import itertools
import json
import os
import shutil
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jmsim.study.results import results, summaries
from jmsim.study.results.results import find_studies, open_results
from jmsim.study.store import store
from jmsim.study.store.pieces import StoredPiece
from tests.study.support import assert_same, counts, jmsim, pieces, rows, run, scenario, snapshot, start, summary


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run(scenario(folder), "--methods", "nts")
    return folder / "study"


def recut(finished: Path, study: Path, ranges: list[range]) -> None:
    """Copy a study of one series, with its rows in these pieces."""
    shutil.copytree(finished, study, ignore=shutil.ignore_patterns("*.parquet"))
    whole = StoredPiece.named(*pieces(finished))
    table, footer = whole.read()
    for i, span in enumerate(ranges):
        part = table.filter(pc.field("replicate").isin(list(span)))
        StoredPiece.write(study / "estimates", whole.series, span, part, footer.model_copy(update={"seconds": i}))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)).map(sorted), min_size=1, max_size=12))
def test_jobs_that_merge_any_overlaps_at_once_neither_lose_nor_double_a_replicate(finished, ends):
    ranges = [range(first, last + 1) for first, last in ends]
    stored = sorted({replicate for span in ranges for replicate in span})
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(3) as pool:
        study = Path(scratch, "study")
        recut(finished, study, ranges)
        for opened in list(pool.map(open_results, [study] * 3)):
            assert set(opened.summary["replicates"].to_pylist()) == {len(stored)}
            assert (opened.unfinished is None) == (len(stored) == 12)
        assert_same(rows(study), rows(finished).filter(pc.field("replicate").isin(stored)))


def test_a_long_series_is_merged_and_summarised_in_parts_to_the_same_result(finished, study, monkeypatch):
    recut(finished, study, [range(r, r + 1) for r in range(1, 13)] + [range(5, 7)])
    expected = open_results(finished)
    for module in (store, summaries):
        monkeypatch.setattr(module, "CHUNK", 3)
    opened = open_results(study)
    assert [len(StoredPiece.named(path).replicates) for path in pieces(study)] == [3, 3, 3, 3]
    assert_same(opened.summary, expected.summary)
    assert_same(opened.estimates(), expected.estimates())
    for cell, info in expected.cells.items():
        assert opened.cells[cell].censored == pytest.approx(info.censored)


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_of_merging_loses_nothing(finished, tmp_path, monkeypatch):
    def dying(function, steps):
        def step(*arguments, **options):
            if next(steps) <= 0:
                raise Killed
            return function(*arguments, **options)

        return step

    for survived in itertools.count():
        study, steps = tmp_path / str(survived), itertools.count(survived, -1)
        recut(finished, study, [range(1, 6), range(4, 9), range(9, 13), range(9, 13)])
        with monkeypatch.context() as patch:
            for name in ("replace", "unlink", "fsync"):
                patch.setattr(os, name, dying(getattr(os, name), steps))
            try:
                open_results(study)
                break
            except Killed:
                pass
        assert open_results(study).unfinished is None
        assert_same(rows(study), rows(finished))
    assert survived > 5


def flip(content: bytes) -> bytes:
    """Alter a number in a way that leaves valid Parquet."""
    middle = len(content) // 3
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [flip, lambda content: content[:-100], lambda content: b""])
def test_a_damaged_piece_is_named_and_redone(file, study, computed, caplog, damage):
    run(file, "--replicates", 5)
    run(file)
    before, victim = rows(study), pieces(study)[0]
    victim.write_bytes(damage(victim.read_bytes()))
    computed.clear()
    run(file)
    assert victim.name in caplog.text and len(computed) == 5
    assert_same(rows(study), before)


def test_a_damaged_piece_never_displaces_a_whole_one_and_makes_a_report_unfinished(finished, study, caplog):
    recut(finished, study, [range(1, 13), range(3, 7)])
    victim = pieces(study)[0]
    victim.write_bytes(flip(victim.read_bytes()))
    assert "8 of its 12 fits are missing" in jmsim("report", study).stdout
    assert victim.name in caplog.text and list(counts(study).values()) == [4]


@pytest.mark.parametrize("name", ["manifest.json", "summary.parquet", "scenario.yaml", "plans/*/*.json"])
@pytest.mark.parametrize("content", [b"", b"\xff\x00", b"[]", b'{"format_version": 1}'])
def test_any_other_damaged_file_is_written_again_with_no_work_redone(finished, file, study, computed, name, content):
    shutil.copytree(finished, study)
    (victim,) = study.glob(name)
    victim.write_bytes(content)
    run(file, "--methods", "nts")
    assert victim.read_bytes() != content and not computed


def test_a_stray_copy_is_set_aside_and_never_deleted(finished, study, caplog):
    shutil.copytree(finished, study)
    for _ in range(2):
        shutil.copy(pieces(study)[0], study / "estimates" / "mine.parquet")
        jmsim("report", study)
    jmsim("clean", study, "--delete")
    assert_same(rows(study), rows(finished))
    assert "mine.parquet" in caplog.text and len(pieces(study, "damaged")) == 2


def test_a_full_disk_gives_a_clear_error_and_leaves_earlier_results_whole(file, study):
    run(file)
    before = rows(study)
    limit = "import resource, jmsim.api.run; resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))"
    process = start("run", file, "--out", file.parent, "--replicates", 100, before=limit)
    _, errors = process.communicate()
    assert process.returncode == 1 and "free some space" in errors and "Traceback" not in errors
    assert_same(rows(study), before)
    assert not list(study.rglob(".*"))


def test_a_read_only_folder_can_be_reported_but_not_run(finished, file, study, monkeypatch, caplog):
    recut(finished, study, [range(1, 9), range(5, 13)])
    before = snapshot(study)

    def refuse(*arguments, **options):  # Permissions would not stop root.
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    for name in ("mkdir", "replace", "unlink"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert jmsim("report", study).stdout == jmsim("report", finished).stdout
    assert open_results(study).estimates().num_rows == rows(finished).num_rows
    assert "without updating" in caplog.text
    assert f"cannot write in {study}" in run(file, code=1).stderr
    assert snapshot(study) == before


@pytest.mark.parametrize("name", ["manifest.json", "plans/*/*.json"])
def test_a_newer_format_is_refused_and_left_alone(finished, file, study, name):
    shutil.copytree(finished, study)
    (record,) = study.glob(name)
    record.write_text(json.dumps({"format_version": 2}))
    before = snapshot(study)
    for words in (
        ["report", study],
        ["status", study],
        ["clean", study, "--delete"],
        ["run", file, "--out", file.parent],
    ):
        assert "upgrade jmsim" in jmsim(*words, code=2).stderr
    assert snapshot(study) == before


def test_somebody_s_own_folder_is_not_taken_over(file, study):
    study.mkdir()
    (study / "scenario.yaml").write_text("mine")
    assert "not a results folder" in run(file, code=2).stderr
    assert snapshot(study) == {study / "scenario.yaml": b"mine"}


def test_a_summary_that_is_open_in_another_program_costs_only_that_file(file, study, monkeypatch, caplog):
    run(file, "--replicates", 5)
    before, replace = summary(study), os.replace

    def as_on_windows(source, target):
        if Path(target).name == "summary.parquet":
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    assert "12 replicates" in run(file).stdout
    assert "summary.parquet is open in another program" in caplog.text
    assert summary(study) == before and list(counts(study).values()) == [12, 12]


def test_colleagues_can_read_what_is_stored(file, study):
    before = os.umask(0o022)
    try:
        run(file)
    finally:
        os.umask(before)
    assert all(path.stat().st_mode & stat.S_IROTH for path in study.rglob("*"))


def test_a_job_that_ends_during_a_report_is_in_the_summary(file, study, monkeypatch):
    run(file)
    publish = results._publish

    def late(*arguments):
        monkeypatch.undo()
        run(file, "--set", "design.N=20")
        publish(*arguments)

    monkeypatch.setattr(results, "_publish", late)
    open_results(study)
    assert set(summary(study)["design.N"].to_pylist()) == {20, 30}


def test_studies_are_found_at_any_depth(finished, tmp_path):
    for name in ("b", "a/deep/c"):
        shutil.copytree(finished, tmp_path / name)
    (tmp_path / "link").symlink_to(finished)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "a" / "manifest.json").write_text('{"format_version": 7, "of": "another program"}')
    assert find_studies(tmp_path) == [tmp_path / name for name in ("a/deep/c", "b", "link")]
    assert "is not a folder" in jmsim("status", tmp_path / "absent", code=2).stderr
