"""`jmsim submit` against a stand-in for sbatch. `make test-slurm` uses a real SLURM."""

import os
import subprocess

import pytest

from tests.study.support import counts, jmsim, scenario, summary

SBATCH = """#!/bin/sh
echo "$*" >> "${0%/*}/calls"
echo '41;cluster'
"""


@pytest.fixture(autouse=True)
def sbatch(tmp_path, monkeypatch):
    """The only program on PATH, so that no test can reach a real cluster."""
    program = tmp_path / "bin" / "sbatch"
    program.parent.mkdir()
    program.write_text(SBATCH)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    return program


def submit(file, *words, code=0):
    return jmsim("submit", file, "--out", file.parent, "--shards", 2, *words, code=code)


def test_the_scripts_finish_the_study_as_it_was_submitted(tmp_path, sbatch):
    file = scenario(tmp_path / "Ann's $HOME `id` study")
    study = file.parent / "study"
    submit(file, "--set", "truth.death.coef.value(z)=0.25")
    scenario(file.parent, sigma=3)
    assert "0 fits done and 24 missing" in jmsim("status", study).stdout
    assert "unfinished" in jmsim("report", study).stdout
    array, report = sorted(study.glob("slurm/*/*.sh"))
    calls = (sbatch.parent / "calls").read_text().splitlines()
    assert len(calls) == 2 and calls[0].endswith(f" {array}") and calls[1].endswith(f"afterany:41 {report}")
    for script, index in ((array, "2"), (array, "1"), (report, "")):
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": index}
        subprocess.run(["/bin/sh", script], env=environment, cwd=script.parent, check=True)
    assert list(counts(study).values()) == [12, 12] and {0.25, 0.4} <= set(summary(study)["truth"].to_pylist())
    assert "Coverage" in (study / "report.txt").read_text()


def test_every_option_is_on_the_command_line_where_no_variable_overrides_it(file, sbatch, monkeypatch):
    sbatch.write_text(SBATCH.replace('echo "$*"', 'echo "$(printf "%s|" "$@")$SBATCH_ARRAY_INX|$SBATCH_QOS"'))
    for name, value in {"PARTITION": "short", "TIMELIMIT": "1", "ARRAY_INX": "1-9", "QOS": "normal"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    options = "--partition", "long", "--time", "2:00:00", "--memory", "4G", "--sbatch", "--comment 'a b'"
    submit(file, "--cpus", 4, "--at-once", 1, *options)
    array, report = (call.split("|") for call in (sbatch.parent / "calls").read_text().splitlines())
    first = ["--parsable", "--nodes=1", "--ntasks=1"]
    shared = ["--partition=long", "--time=2:00:00", "--mem=4G", "--comment", "a b"]
    own = ["--job-name=study", "--array=1-2%1", "--cpus-per-task=4", "--output=shard-%a.log"]
    assert array[:-3] == [*first, *own, *shared]
    own = ["--job-name=study-report", "--output=report.log"]
    assert report[:-3] == [*first, *own, *shared, "--dependency=afterany:41"]
    assert report[-2:] == ["", "normal"]  # The report is no array, and a default that was not replaced still holds.


def test_a_dry_run_prints_both_scripts_and_does_nothing(file, study, sbatch):
    options = "--partition", "long", "--time", "2:00:00", "--memory", "4G", "--sbatch", "--comment 'a b'"
    lines = submit(file, "--dry-run", "--cpus", 4, "--at-once", 1, *options).stdout.splitlines()
    for both in ("--partition=long", "--time=2:00:00", "--mem=4G", "--comment 'a b'"):
        assert lines.count(f"#SBATCH {both}") == 2
    assert lines.count("#SBATCH --array=1-2%1") == lines.count("#SBATCH --cpus-per-task=4") == 1
    assert not study.exists() and not (sbatch.parent / "calls").exists()


@pytest.mark.parametrize(
    "option",
    ["--partition=a\nb", "--sbatch=account", "--sbatch=--comment='", "--sbatch=--array=1-9", "--set=design.N=0"],
)
def test_a_bad_option_submits_nothing(file, study, sbatch, option):
    submit(file, option, code=2)
    assert not study.exists() and not (sbatch.parent / "calls").exists()


def test_an_edited_report_is_noticed_before_anything_is_submitted(file, study, sbatch):
    study.mkdir()
    (study / "report.txt").write_text("My notes")
    assert "report.txt: exists" in submit(file, code=2).stderr and not (sbatch.parent / "calls").exists()


def test_without_slurm_nothing_runs_here_instead(file, study, sbatch):
    sbatch.unlink()
    assert "sbatch is not on PATH" in submit(file, code=1).stderr
    assert not study.exists()


def test_a_refusal_is_passed_on(file, sbatch):
    sbatch.write_text("#!/bin/sh\necho 'Invalid account' >&2\nexit 1\n")
    assert "Invalid account" in submit(file, code=1).stderr
