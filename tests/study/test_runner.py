"""However a study is run, it gives the same numbers."""

import json
import random
import shutil
import signal

import pytest
import yaml

import jmsim as api
from jmsim.spec.study.study import load_study
from jmsim.study.backends import workers
from jmsim.study.cells.cell import prepare
from jmsim.study.results.results import open_results
from tests.study.support import (
    LONG,
    SCENARIO,
    SMALL_TASKS,
    assert_same,
    counts,
    jmsim,
    pieces,
    rows,
    run,
    scenario,
    start,
    summary,
)


def test_a_run_stores_what_the_methods_gave(file, study):
    result = run(file)
    cell = prepare(load_study(file).cells[0])
    outcome = cell.run(range(1, 13), ["jm", "nts"])
    stored = rows(study).to_pylist()
    assert len(stored) == 12 * sum(len(method.parameters) for method in cell.methods.values())
    for row in stored:
        estimates, replicate = outcome.estimates[row["method"]], row["replicate"] - 1
        parameter = estimates.parameters.index(row["parameter"])
        for name in ("estimate", "se", "lower", "upper"):
            value = float("nan") if row[name] is None else row[name]
            assert value == pytest.approx(getattr(estimates, name)[parameter, replicate], nan_ok=True)
        assert row["truth"] == cell.methods[row["method"]].truths[parameter]
        assert (row["cell"], row["status"]) == (cell.cell.id, estimates.status[replicate])
    assert summary(study).column_names[:5] == ["scenario", "cell", "method", "parameter", "truth"]
    assert open_results(study).cells[cell.cell.id].censored == pytest.approx(outcome.censored.mean())
    assert "death.coef.value(z)" in result.stdout and "left" in result.stderr


def test_the_folder_says_how_it_was_made(file, study, computed):
    run(file, "--set", "design.N=25", "--replicates", 5)
    manifest = json.loads((study / "manifest.json").read_text())
    assert manifest["format_version"] == 1 and {"jmsim", "numpy"} <= manifest["packages"].keys()
    assert manifest["timings"]["compute_seconds"] > 0
    assert yaml.safe_load((study / "scenario.yaml").read_text())["design"]["N"] == 25
    computed.clear()
    jmsim("run", study / "scenario.yaml", "--out", study.parent)
    assert not computed


def test_python_runs_a_mapping_and_returns_its_results(tmp_path, capsys):
    results = api.run(SCENARIO, out=tmp_path, settings={"design.N": 20}, methods=["nts"], progress=False)
    assert capsys.readouterr() == ("", "")
    assert (results.settings, results.unfinished) == (("design.N",), None)
    assert results.summary.equals(summary(results.path))
    assert results.estimates().num_rows == rows(results.path).num_rows == 12 * results.summary.num_rows


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": -1}, {"shard": "0/2"}, {"scheduler": ""}])
def test_python_refuses_bad_options(tmp_path, options):
    with pytest.raises(api.InputError):
        api.run(SCENARIO, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_failed_replicates_are_stored_and_never_redrawn(file, study, computed):
    options = ("--set", "truth.death.rate=0.01", "--methods", "nts")
    run(file, *options)
    failed = {row["replicate"] for row in rows(study).to_pylist() if row["status"] == "no_events"}
    assert failed and all(row["estimate"] is None for row in rows(study).to_pylist() if row["replicate"] in failed)
    assert f"no_events: {len(failed)}" in summary(study)["failures"][0].as_py()
    assert f"no_events: {len(failed)}" in jmsim("status", study).stdout
    run(file, *options)
    assert len(computed) == 12


def test_one_bad_cell_in_the_last_file_stops_everything_before_any_work(tmp_path):
    good = scenario(tmp_path / "a")
    bad = scenario(tmp_path / "b", name="other", vary={"truth.death.shape": [1, -1]})
    assert "shape" in jmsim("run", good, bad, "--out", tmp_path / "out", code=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_task_that_raises_costs_only_itself(tmp_path, study, small_tasks, monkeypatch):
    file, compute = scenario(tmp_path, replicates=150), workers.compute
    with monkeypatch.context() as patch:
        patch.setattr(workers, "compute", lambda task, v: 1 / 0 if 51 in task.replicates else compute(task, v))
        message = run(file, code=1).stderr
    assert "replicates 51-100" in message and "ZeroDivisionError" in message
    assert set(counts(study).values()) == {100}


def test_two_workers_give_the_serial_results(tmp_path, study, serial, small_tasks):
    run(scenario(tmp_path, **LONG), "--jobs", 2)
    assert_same(rows(study), serial)


def test_seven_shards_in_any_order_give_the_serial_results(tmp_path, study, serial, computed):
    file = scenario(tmp_path, **LONG)
    for done, index in enumerate([5, 2, 7, 1, 6, 3, 4], 1):
        assert ("Coverage" in run(file, "--shard", f"{index}/7").stdout) == (done == 7)
        if done == 3:
            assert "unfinished" in jmsim("report", study).stdout.splitlines()[0]
    assert len(computed) == 500 * 3
    assert_same(rows(study), serial)
    assert len(pieces(study)) == 3


def test_200_replicates_and_then_500_with_another_method_give_the_serial_results(tmp_path, study, serial, computed):
    run(scenario(tmp_path, replicates=200))
    run(scenario(tmp_path, **LONG))
    assert len(computed) == 500 * 3
    assert_same(rows(study), serial)


def test_two_runs_at_once_give_the_serial_results(tmp_path, study, serial):
    words = "run", scenario(tmp_path, **LONG), "--out", tmp_path, "--jobs", 1
    processes = [start(*words, before=SMALL_TASKS), start(*words, before=SMALL_TASKS.replace("50", "70"))]
    for process in processes:
        table, errors = process.communicate()
        assert process.returncode == 0 and "unfinished" not in table, errors
    assert_same(rows(study), serial)
    assert set(summary(study)["replicates"].to_pylist()) == {500}


def test_folders_from_two_machines_can_be_copied_together(tmp_path):
    run(scenario(tmp_path / "a"), "--shard", "1/2")
    run(scenario(tmp_path / "a"), "--replicates", 5)
    run(scenario(tmp_path / "b"), "--shard", "2/2")
    run(scenario(tmp_path / "b"), "--set", "design.N=20")
    shutil.copytree(tmp_path / "b" / "study", tmp_path / "a" / "study", dirs_exist_ok=True)
    assert "unfinished" not in jmsim("report", tmp_path / "a").stdout
    run(scenario(tmp_path / "whole", vary={"design.N": [30, 20]}))
    assert_same(rows(tmp_path / "a" / "study"), rows(tmp_path / "whole" / "study"))


# Forking from a process that has done its imports spares each victim a second of start-up. The first
# child is left alone, to time a fifth of the study; each moment is a share of that time. Every
# fifth counts from when a new piece is stored, so that some fall amid the work however slow the machine.
KILLER = """
import glob, os, signal, sys, time
import jmsim.api.run, jmsim.report.study.study
from jmsim.cli.main import main

def child(*more):
    if not (pid := os.fork()):
        main([*sys.argv[1:], *more], standalone_mode=False)
        os._exit(0)
    return pid

def stored():
    return set(glob.glob(sys.argv[sys.argv.index("--out") + 1] + "/study/estimates/*.parquet"))

start = time.monotonic()
os.waitpid(child("--set", "name=timing", "--replicates", "100"), 0)
seconds = time.monotonic() - start
for number, moment in enumerate(MOMENTS):
    before, pid = stored(), child()
    while number % 5 == 0 and stored() <= before and not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.002)
    time.sleep(moment * seconds)
    os.kill(pid, signal.SIGKILL)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
sys.exit()
"""


def test_a_run_killed_at_20_random_moments_gives_the_serial_results(tmp_path, study, serial):
    file, rng = scenario(tmp_path, **LONG), random.Random(0)
    program = f"{SMALL_TASKS.replace('50', '10')}\nMOMENTS = {[rng.uniform(0, 0.6) for _ in range(20)]}{KILLER}"
    output, errors = start("run", file, "--out", tmp_path, "--jobs", 1, before=program).communicate()
    assert "Traceback" not in errors and "damaged" not in errors
    assert output.splitlines().count(str(-signal.SIGKILL)) > 10
    assert pieces(study)
    assert "damaged" not in run(file).stderr
    assert_same(rows(study), serial)
