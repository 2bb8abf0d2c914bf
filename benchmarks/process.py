"""Run a program, and measure it from outside."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
JMSIM = (sys.executable, "-m", "jmsim")
MISSING_PACKAGE = 3  # a peer script's exit code


class Failed(Exception):
    """A measured program ended in an error."""


class OutOfTime(BaseException):
    """Not an Exception, which a study would take for a failed fit."""


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@dataclass(frozen=True)
class Finished:
    output: str
    code: int
    wall: float  # seconds
    cpu: float  # seconds, its workers' included
    megabytes: float  # the peak resident memory of its largest process


def measure(*command: object, tolerated: int = 0) -> Finished:
    """A child's peak memory starts at its parent's, so this process must never import NumPy."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, cwd=ROOT, env=os.environ | ONE_THREAD
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode not in (0, tolerated):
            raise Failed(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Finished(output.read(), child.returncode, wall, usage.ru_utime + usage.ru_stime, megabytes)
