"""What differs on Windows, imitated here."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from jmsim.cli.main import main
from jmsim.spec.sources import file_names
from jmsim.study.store import files
from tests.study.support import assert_same, counts, jmsim, pieces, rows, run, scenario, snapshot

LABEL = "≥65"
# Any use of the locale's encoding by jmsim's own code is an error.
STRICT = "import warnings; warnings.filterwarnings('error', category=EncodingWarning, module='jmsim')"


def under_cp1252(*words, code=0):
    program = f"{STRICT}\nfrom jmsim.cli.main import main\nmain()"
    command = [sys.executable, "-X", "warn_default_encoding", "-c", program, *map(str, words)]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == code, done.stderr
    return done


def hold_open(monkeypatch, path):
    """Windows then refuses to replace, move or delete it."""

    def guarded(function):
        def call(*paths, **options):
            if path in map(Path, paths):
                raise PermissionError(13, "Access is denied", str(paths[0]))
            return function(*paths, **options)

        return call

    monkeypatch.setattr(os, "replace", guarded(os.replace))
    monkeypatch.setattr(os, "unlink", guarded(os.unlink))
    monkeypatch.setattr(files, "PAUSES", (0,))


def test_redirected_output_is_utf8_and_the_same_as_a_saved_file(tmp_path):
    file = scenario(tmp_path, methods={LABEL: {"use": "nts"}})
    assert LABEL in under_cp1252("run", file, "--out", tmp_path).stdout.decode()
    jmsim("report", tmp_path / "study", "--out", tmp_path / "saved.csv")
    assert under_cp1252("report", tmp_path / "study", "--format", "csv").stdout == (tmp_path / "saved.csv").read_bytes()
    assert "'≥66'" in under_cp1252("report", tmp_path / "study", "--method", "≥66", code=2).stderr.decode()


def test_the_token_that_stops_powershells_parsing_is_ignored(tmp_path):
    assert "is valid" in jmsim("--%", "check", scenario(tmp_path), "--replicates", 1).stdout


def test_on_windows_a_pattern_of_scenarios_is_expanded_and_one_of_parameters_is_not(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        scenario(tmp_path).rename(f"{name}.yaml")
    for words in ["run", "*.yaml", "--replicates", "2"], ["report", "results/b", "--parameter", "*"]:
        on_windows = SimpleNamespace(platform="win32", argv=["jmsim", *words], stdout=None, stderr=None)
        monkeypatch.setattr("jmsim.cli.main.sys", on_windows)
        capsys.readouterr()
        main(standalone_mode=False)
    assert sorted(os.listdir("results")) == ["a", "b"] and "z.sigma" in capsys.readouterr().out


def test_an_open_summary_is_named_and_costs_no_result(tmp_path, monkeypatch, caplog):
    file, study = scenario(tmp_path), tmp_path / "study"
    run(file, "--replicates", 3)
    hold_open(monkeypatch, study / "summary.parquet")
    assert "Coverage" in run(file).stdout
    assert f"{study / 'summary.parquet'} is open in another program" in caplog.text
    assert set(counts(study).values()) == {12} and not list(study.rglob(files.TEMPORARY))


def test_an_open_piece_that_must_move_is_named_and_kept(tmp_path, monkeypatch):
    study = tmp_path / "study"
    run(scenario(tmp_path))
    before, piece = rows(study), pieces(study)[0]
    with monkeypatch.context() as patch:
        hold_open(patch, piece)
        message = run(scenario(tmp_path, sigma=0.9), code=1).stderr
    assert f"{piece} is open in another program" in message and "writable" not in message
    run(scenario(tmp_path))
    assert_same(rows(study), before)


def test_a_file_that_is_open_for_a_moment_is_replaced_after_it(tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("old")
    hold_open(monkeypatch, path)
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: monkeypatch.undo()))
    files.write(path, b"new")
    assert snapshot(tmp_path) == {path: b"new"}


def test_a_protected_folder_is_not_taken_for_an_open_file(tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("old")
    hold_open(monkeypatch, path)
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(files.WriteError, match="make it a writable folder"):
        files.remove(path)


@pytest.mark.parametrize("name", ["dose: high", "why?", "N<50", "aux", "Con.1", "final."])
def test_a_name_that_windows_forbids_is_refused_there_before_any_work(tmp_path, monkeypatch, name):
    file = scenario(tmp_path, name=name)
    monkeypatch.setattr(file_names, "sys", SimpleNamespace(platform="win32"))
    assert "Windows allows" in run(file, code=2).stderr
    assert "Windows allows" in jmsim("init", tmp_path / name, code=2).stderr
    assert list(tmp_path.iterdir()) == [file] and file_names.forbidden("console") is None


def test_polars_can_read_the_estimates_at_every_moment_of_a_run(tmp_path, monkeypatch):
    polars, study, fsync, read = pytest.importorskip("polars"), tmp_path / "study", os.fsync, []
    run(scenario(tmp_path), "--replicates", 3)
    (study / "estimates" / ".jmsim-0123.tmp").write_bytes(b"PAR1")  # As an earlier release left it.
    jmsim("report", study)

    def while_a_file_is_being_written(descriptor):
        read.append(len(polars.read_parquet(study / "estimates")))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", while_a_file_is_being_written)
    run(scenario(tmp_path))
    assert read[0] < read[-1] == len(rows(study))
