"""A real scheduler and two worker processes, on loopback."""

import socket

import pytest

from jmsim.study.backends import dask, runner
from tests.study.support import LONG, assert_same, counts, rows, run, scenario, start

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path_factory):
    """A new one each time, as the tests kill its workers or close it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("elsewhere"))  # The workers' relative paths lead nowhere useful.
        cluster = distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        )
    with cluster:
        yield cluster


def on_dask(file, address, code=0):
    return run(file, "--backend", "dask", "--scheduler", address, code=code)


def after_the_first_task(monkeypatch, action):
    save = runner.save

    def once(*arguments):
        monkeypatch.setattr(runner, "save", save)
        save(*arguments)
        action()

    monkeypatch.setattr(runner, "save", once)


def test_dask_gives_the_serial_results_though_a_worker_dies(cluster, tmp_path, serial, small_tasks, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dask, "IN_FLIGHT", 4)
    after_the_first_task(monkeypatch, cluster.workers[0].process.process.kill)
    on_dask(scenario(tmp_path, **LONG).relative_to(tmp_path), cluster.scheduler_address)
    assert_same(rows(tmp_path / "study"), serial)
    assert cluster.scheduler.n_tasks >= 10


def test_losing_the_scheduler_keeps_finished_work(cluster, tmp_path, study, small_tasks, monkeypatch):
    after_the_first_task(monkeypatch, cluster.close)
    result = on_dask(scenario(tmp_path, replicates=20_000), cluster.scheduler_address, code=1)
    assert "lost the Dask scheduler" in result.stderr and min(counts(study).values()) >= 50


def test_an_absent_scheduler_is_an_error_and_nothing_runs_here_instead(file, study, monkeypatch):
    monkeypatch.setattr(dask, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        result = on_dask(file, f"tcp://127.0.0.1:{silent.getsockname()[1]}", code=1)
    assert "no Dask scheduler answers" in result.stderr and not study.exists()


def test_a_malformed_address_is_one_line_of_error(file):
    process = start("run", file, "--out", file.parent, "--backend", "dask", "--scheduler", "tpc://127.0.0.1:1")
    _, errors = process.communicate()
    assert process.returncode == 2 and errors.count("\n") == 1 and "tcp://HOST:8786" in errors


def test_the_backend_needs_an_address(file):
    assert "--scheduler" in run(file, "--backend", "dask", code=2).stderr
