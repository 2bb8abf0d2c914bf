"""Running tasks on this machine."""

import logging
import os
import signal
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from multiprocessing import Pipe
from typing import Any

from jmsim.errors import JmsimError
from jmsim.study.plan.compute import Computed, compute, follow, release
from jmsim.study.plan.schedule import Task

Finished = Generator[tuple[Task, Computed | BaseException], None, None]

SMALL = 2_000_000  # Microseconds of work below which starting workers costs more than it saves.
TRIES = 3
WAKE_SECONDS = 0.5  # On Windows, Ctrl-C does not interrupt a wait, but takes effect after it.
# Where SLURM, PBS Pro, Torque, SGE and LSF state a job's CPUs. The first that is set counts.
ALLOTMENTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN", "NSLOTS", "LSB_DJOB_NUMPROC")
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

log = logging.getLogger("jmsim")


def locally(tasks: Sequence[Task], jobs: int | None = None) -> Finished:
    """Yield each task as it finishes, with its result or its error. Closing this ends the workers."""
    worthwhile = jobs != 1 and len(tasks) > 1 and sum(task.microseconds for task in tasks) > SMALL
    workers = min(worker_count(jobs), len(tasks)) if worthwhile else 1
    return _in_workers(tasks, workers) if workers > 1 or any(map(_may_end_its_process, tasks)) else _here(tasks)


def _may_end_its_process(task: Task) -> bool:
    return any(task.cell.methods[label].estimator.method.runs_users_code for label in task.labels)


def worker_count(jobs: int | None) -> int:
    """`jobs`, or else every usable CPU, but never more than a scheduler has allotted."""
    from joblib import cpu_count  # It heeds affinity and container quotas, but not these variables.

    jobs = jobs or cpu_count()
    values = (os.environ.get(name, "") for name in ALLOTMENTS)
    return min(jobs, next((int(value) for value in values if value.isdecimal() and int(value)), jobs))


def _here(tasks: Sequence[Task]) -> Finished:
    for task in tasks:
        try:
            yield task, compute(task, release())
        except Exception as error:
            yield task, error


def _in_workers(tasks: Sequence[Task], count: int) -> Finished:
    waiting, deaths = deque(tasks), Counter[int]()
    workers = [Worker() for _ in range(count)]
    running: dict[Future[Computed], tuple[Worker, Task]] = {}

    def feed(worker: Worker) -> None:
        if waiting:
            task = waiting.popleft()
            running[worker.start(task)] = worker, task

    try:
        for worker in workers:
            feed(worker)
        while running:
            for future in wait(running, WAKE_SECONDS, FIRST_COMPLETED).done:
                worker, task = running.pop(future)
                error = future.exception()
                if isinstance(error, BrokenExecutor):
                    deaths[id(task)] += 1
                    if deaths[id(task)] < TRIES:
                        log.warning(f"A worker died on {task}; starting another")
                        waiting.appendleft(task)
                        feed(worker)
                        continue
                    error = JmsimError(
                        f"its worker died {TRIES} times; mend the method, or lower --jobs if memory is short"
                    )
                feed(worker)  # Before the result is stored, so that the worker does not wait for the disk.
                yield task, error or future.result()
    finally:
        for worker in workers:
            worker.stop()


class Worker:
    """One process with an executor to itself, because a death breaks everything that shares an executor."""

    def __init__(self) -> None:
        self._watched, self._held = Pipe(duplex=False)  # The worker ends when the end held here is closed.
        self._executor = self._new()

    def start(self, task: Task) -> Future[Computed]:
        try:
            with _ctrl_c_blocked():
                return self._executor.submit(compute, task, release())
        except BrokenExecutor:
            self._executor.shutdown(kill_workers=True)
            self._executor = self._new()
            return self.start(task)

    def stop(self) -> None:
        self._executor.shutdown(kill_workers=True)
        self._watched.close()
        self._held.close()

    def _new(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        # Set before BLAS loads, these also spare each worker a pool of idle threads.
        one_thread = dict.fromkeys(THREADS, "1")
        return ProcessPoolExecutor(1, initializer=follow, initargs=(self._watched,), env=one_thread)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Block Ctrl-C for processes started inside, even during their imports: their parent ends them."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
