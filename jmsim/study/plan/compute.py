"""What a worker does. Workers only compute: they import no Parquet writer and touch no file."""

import os
import platform
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from multiprocessing.connection import Connection

from jmsim.errors import JmsimError
from jmsim.numerics.threads import one_thread
from jmsim.study.cells.cell import ReplicateResults
from jmsim.study.plan.schedule import Task


@dataclass(frozen=True)
class Computed:
    outcome: ReplicateResults
    seconds: float
    packages: dict[str, list[str]]


def compute(task: Task, planner: str) -> Computed:
    """Run a task that was planned by that release of jmsim."""
    if planner != release():
        raise JmsimError(f"a worker has jmsim {release()}, not {planner}; install one version everywhere")
    start = time.perf_counter()
    with one_thread():
        outcome = task.cell.run(task.replicates, task.labels)
    return Computed(outcome, time.perf_counter() - start, versions())


@cache
def versions() -> dict[str, list[str]]:
    """The versions that can change a number."""
    return {"python": [platform.python_version()]} | {name: [version(name)] for name in ("jmsim", "numpy", "scipy")}


def release() -> str:
    return versions()["jmsim"][0]


def follow(parent: Connection) -> None:
    """End this worker when its parent ends, however that happens, and leave Ctrl-C to the parent.

    `parent` is a pipe on which nothing is ever sent. Every operating system closes the other end when the
    process that holds it dies, whereas a process on Windows keeps the id of a dead parent.
    """

    def watch() -> None:
        with suppress(EOFError, OSError):
            parent.recv_bytes()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
