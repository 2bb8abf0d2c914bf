"""`jmsim submit` against the real SLURM that `run` starts. Plain pytest does not collect this file."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.study.support import assert_same, jmsim, pieces, rows, run, scenario, wait_for


def slurm(*words: str) -> str:
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def only_the_test_cluster() -> None:
    assert "ClusterName=jmsim-test" in Path(os.environ["SLURM_CONF"]).read_text(), "run `make test-slurm`"


def submit(file: Path, *words: object) -> list[str]:
    """The ids of the array and of the report job."""
    return re.findall(r"(?:array|job) (\d+)", jmsim("submit", file, "--out", file.parent, *words).stdout)[:2]


def wait_for_the_queue() -> None:
    wait_for(lambda: not slurm("squeue", "--noheader"), 300)


@pytest.mark.parametrize(("name", "logs"), [("Ann's big study", 4), ('"a" $HOME 95%j `id`', 4), ("a\\b %j", 1)])
def test_an_array_runs_to_a_finished_report(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, name: str, logs: int
) -> None:
    for variable, value in {"TIMELIMIT": "3", "MEM_PER_NODE": "50M", "ARRAY_INX": "1-2", "OUTPUT": "lost.log"}.items():
        monkeypatch.setenv(f"SBATCH_{variable}", value)  # A user's profile may set these, and they must not win.
    changes = {"replicates": 60, "vary": {"design.N": [20, 60]}}
    file, comment = scenario(tmp_path / name, **changes), "it's #1 \\ of 2"
    options = ["--partition", "short", "--time", "7", "--memory", "900M", f'--sbatch=--comment "{comment}"']
    array, report = submit(file, "--shards", 4, "--set", "truth.death.coef.value(z)=0.25", *options)
    scenario(file.parent, sigma=3)  # An edit that the queued jobs must not see.
    for job in (array, report):
        shown = slurm("scontrol", "show", "job", job)
        for expected in ("Partition=short", "TimeLimit=00:07:00", "MinMemoryNode=900M", f"Comment={comment}"):
            assert expected in shown
    wait_for_the_queue()

    study = file.parent / "study"
    text = (study / "report.txt").read_text()
    assert "design.N=60" in text and "unfinished" not in text
    assert len(list(study.glob("slurm/*/shard-*.log"))) == logs
    run(scenario(tmp_path / "serial", **changes), "--set", "truth.death.coef.value(z)=0.25")
    assert_same(rows(study), rows(tmp_path / "serial" / "study"))


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_cancelled_shard_kept_to_its_cpus_and_leaves_a_report_that_says_so(tmp_path: Path, cpus: int) -> None:
    file, study = scenario(tmp_path, replicates=200_000), tmp_path / "study"
    array, _ = submit(file, "--shards", 1, "--cpus", cpus)
    wait_for(lambda: pieces(study))
    commands = [path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")]
    assert sum(b"LokyProcess" in command for command in commands) == (cpus if cpus > 1 else 0)
    slurm("scancel", array)
    wait_for_the_queue()

    assert "Finished work is kept" in next(study.glob("slurm/*/shard-1.log")).read_text()
    assert "unfinished" in (study / "report.txt").read_text().splitlines()[0]
    assert len(rows(study)) > 0


def test_what_slurm_refuses_is_passed_on(tmp_path: Path) -> None:
    result = jmsim("submit", scenario(tmp_path), "--out", tmp_path, "--shards", 2, "--partition", "none", code=1)
    assert "invalid partition" in result.stderr.lower()
    assert not slurm("squeue", "--noheader")
