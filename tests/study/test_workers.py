import contextlib
import os
import signal
from types import SimpleNamespace

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from jmsim.errors import JmsimError
from jmsim.study.backends import workers
from jmsim.study.plan.compute import compute, release
from jmsim.study.plan.schedule import Task
from tests.study.support import SMALL_TASKS, counts, pieces, scenario, start, wait_for


class Probe:
    """Stands in for a cell. Its outcome describes the process, which it ends on replicates in `fatal`."""

    cell = SimpleNamespace(id="probe")

    def __init__(self, cost=1.0, fatal=(), once=None):
        built_in = SimpleNamespace(method=SimpleNamespace(runs_users_code=False))
        self.methods, self.fatal, self.once = {"m": SimpleNamespace(cost=cost, estimator=built_in)}, fatal, once

    def run(self, replicates, labels):
        if replicates[0] in self.fatal and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid(), {pool["num_threads"] for pool in threadpool_info()}


def tasks(probe, count):
    return [Task(probe, range(r, r + 1), ("m",)) for r in range(1, count + 1)]


@pytest.fixture(autouse=True)
def no_allotment(monkeypatch):
    for name in workers.ALLOTMENTS:
        monkeypatch.delenv(name, raising=False)


def test_a_small_job_starts_no_worker_and_uses_one_thread():
    with threadpool_limits(2):  # `make test` starts with one
        outcomes = [result.outcome for _, result in workers.locally(tasks(Probe(cost=0.1), 5), jobs=2)]
    assert [(pid, threads) for pid, threads in outcomes] == [(os.getpid(), {1})] * 5


def test_a_dead_worker_s_task_is_redone_by_another(tmp_path, caplog, monkeypatch):
    for name in workers.THREADS:
        monkeypatch.setenv(name, "2")  # `make test` sets one
    results = list(workers.locally(tasks(Probe(fatal=[2], once=tmp_path / "died"), 6), jobs=2))
    assert sorted(task.replicates[0] for task, _ in results) == [1, 2, 3, 4, 5, 6]
    assert all(result.outcome[0] != os.getpid() and result.outcome[1] == {1} for _, result in results)
    assert caplog.text.count("A worker died on replicates 2-2") == 1


def test_a_task_that_kills_every_worker_is_given_up_alone(monkeypatch):
    monkeypatch.setattr(workers, "TRIES", 2)
    results = {task.replicates[0]: result for task, result in workers.locally(tasks(Probe(fatal=[1]), 4), jobs=2)}
    assert "died 2 times" in str(results.pop(1))
    assert len({result.outcome[0] for result in results.values()}) <= 2 and len(results) == 3


@pytest.mark.parametrize("name", workers.ALLOTMENTS)
def test_workers_keep_to_the_cpus_allotted(monkeypatch, name):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    assert workers.worker_count(None) == 64
    monkeypatch.setenv(name, "3")
    assert [workers.worker_count(jobs) for jobs in (None, 2, 8)] == [3, 2, 3]


def test_a_worker_of_another_release_computes_nothing():
    with pytest.raises(JmsimError, match=f"has jmsim {release()}, not 0.0"):
        compute(tasks(Probe(), 1)[0], "0.0")


def alive(group):
    """The group's processes, leaving out those that have ended and await their parent."""
    found = []
    for process in pytest.importorskip("psutil").process_iter(["status"]):
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(process.pid) == group and process.info["status"] != "zombie":
                found.append(process.pid)
    return found


def test_workers_end_with_a_killed_parent_whose_id_does_not_change_as_on_windows(tmp_path, study):
    frozen_id = "import os\nparent = os.getppid()\nos.getppid = lambda: parent\n"
    (tmp_path / "sitecustomize.py").write_text(frozen_id)
    search = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    words = "run", scenario(tmp_path, replicates=1_000_000), "--out", tmp_path, "--jobs", 2
    with start(*words, before=SMALL_TASKS, env=os.environ | {"PYTHONPATH": search}) as process:
        try:
            wait_for(lambda: len(pieces(study)) >= 2 or process.poll() is not None)
            assert len(alive(process.pid)) >= 3
            process.kill()
            wait_for(lambda: not alive(process.pid), 60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_a_signal_keeps_finished_work_and_leaves_no_worker(tmp_path, study, send, number):
    file = scenario(tmp_path, replicates=1_000_000)
    process = start("run", file, "--out", tmp_path, "--jobs", 2, before=SMALL_TASKS)
    try:
        wait_for(lambda: len(pieces(study)) >= 2 or process.poll() is not None)
        assert process.returncode is None, process.communicate()[1]
        assert len(alive(process.pid)) >= 3
        stored = pieces(study)
        send(process.pid, number)
        _, errors = process.communicate(timeout=60)
        wait_for(lambda: not alive(process.pid), 60)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert set(stored) <= set(pieces(study)) and min(counts(study).values()) >= 50
    if number != signal.SIGKILL:
        assert process.returncode == 1 and "Finished work is kept" in errors and "Traceback" not in errors
