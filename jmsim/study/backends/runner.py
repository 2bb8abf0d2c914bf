"""Running what a job's results folder lacks."""

import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from tqdm import tqdm

from jmsim.errors import JmsimError
from jmsim.study.backends.workers import Finished
from jmsim.study.plan.compute import Computed
from jmsim.study.plan.job import Job
from jmsim.study.plan.planning import series
from jmsim.study.plan.schedule import Shard, Task, schedule, undone
from jmsim.study.store import spans
from jmsim.study.store.pieces import Footer, Series, StoredPiece, failures, message, tabulate
from jmsim.study.store.store import Store, overlapping, retrying

Backend = Callable[[Sequence[Task]], Finished]

BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"

log = logging.getLogger("jmsim")


class LostFits(JmsimError):
    """A method could not be computed. All other work has been stored."""


def execute(job: Job, backend: Backend, shard: Shard, progress: bool = True) -> bool:
    """Compute and store the shard's missing pieces. True if the whole study is then stored."""
    job.record()
    planned = schedule(job.cells, shard)
    tasks = retrying(lambda: _missing(job, planned))
    name = job.plan.name + (f", shard {shard.index}/{shard.count}" if shard.count > 1 else "")
    if tasks:
        _work(job.store, tasks, backend, name if progress else None)
    elif progress:
        log.warning(f"{name}: nothing to run; its results are in {job.store.path}")
    return retrying(lambda: _resolve_overlaps(job.store))


def _missing(job: Job, tasks: Sequence[Task]) -> list[Task]:
    """What is left of the tasks, once the pieces that they rely on have been checked."""
    pieces = job.store.arrange().pieces
    by_cell: dict[str, list[Task]] = {}
    for task in tasks:
        by_cell.setdefault(task.cell.cell.id, []).append(task)
    _mention_surplus(job, pieces)
    left = []
    for cell_tasks in by_cell.values():
        cell, ranges = cell_tasks[0].cell, spans.union(task.replicates for task in cell_tasks)
        stored = {label: _checked(job.store, pieces.get(series(cell, label), []), ranges) for label in cell.methods}
        left += [rest for task in cell_tasks for rest in undone(task, stored)]
    return left


def _mention_surplus(job: Job, pieces: Mapping[Series, Sequence[StoredPiece]]) -> None:
    if any(
        piece.replicates[-1] > planned.replicates
        for cell, planned in job.plan.cells.items()
        for key in planned.methods.values()
        for piece in pieces.get(Series(cell, key), ())
    ):
        log.warning(f"{job.store.path} holds more replicates than were asked for; the table uses them all")


def _checked(store: Store, pieces: Sequence[StoredPiece], ranges: Sequence[range]) -> list[range]:
    """The stored replicates that overlap these ranges and whose files are undamaged."""
    relevant = (piece for piece in pieces if any(spans.overlap(piece.replicates, span) for span in ranges))
    return spans.union(piece.replicates for piece, _ in store.whole(relevant, StoredPiece.content))


def _work(store: Store, tasks: Sequence[Task], backend: Backend, name: str | None) -> None:
    """Run the tasks and store their results. A task that fails holds up no other, and is reported at the end."""
    lost: list[tuple[Task, BaseException]] = []
    bar = tqdm(
        desc=name,
        total=sum(task.microseconds for task in tasks),
        bar_format=BAR,
        disable=name is None,
        smoothing=0,
        miniters=1,
        mininterval=0.1 if sys.stderr.isatty() else 30,  # Keeps a cluster job's log short.
    )
    with bar, closing(_isolating_failures(backend, tasks)) as finished:
        for task, result in finished:
            if isinstance(result, BaseException):
                lost.append((task, result.with_traceback(None)))  # Its frames would keep their arrays alive.
            else:
                save(store, task, result)
            bar.update(task.microseconds)
    if lost:
        task, error = lost[0]
        reason = error if isinstance(error, JmsimError) else f"{type(error).__name__}: {error}"
        fits = sum(len(failed.replicates) for failed, _ in lost)
        raise LostFits(
            f"{fits:,} fit{'s' * (fits > 1)} could not be computed, first {task.labels[0]} on {task}: {reason}. "
            f"All other work is kept in {store.path}; the same command tries these again"
        ) from error


def _isolating_failures(backend: Backend, tasks: Sequence[Task]) -> Finished:
    """Yield results as the backend does, but errors only of tasks that have one method.

    Once a task of several methods fails, each method runs by itself for the rest of the work, so that the one
    at fault costs the others nothing.
    """
    unfinished = {id(task): task for task in tasks}
    with closing(backend(tasks)) as finished:
        for task, result in finished:
            if isinstance(result, BaseException) and len(task.labels) > 1:
                result.with_traceback(None)  # Its frames would keep their arrays alive.
                break
            del unfinished[id(task)]
            yield task, result
    if unfinished:
        yield from backend([replace(task, labels=(label,)) for task in unfinished.values() for label in task.labels])


def save(store: Store, task: Task, computed: Computed) -> None:
    """Store one piece for each of the task's methods."""
    for label in task.labels:
        method, estimates = task.cell.methods[label], computed.outcome.estimates[label]
        target = series(task.cell, label)
        rows = tabulate(target.cell, label, task.replicates, method.truths, estimates, computed.outcome.censored)
        footer = Footer(
            method=label,
            failed=failures(task.replicates, estimates),
            seconds=computed.seconds / len(task.labels),
            packages=computed.packages,
            message=message(task.replicates, estimates),
        )
        StoredPiece.write(store.estimates, target, task.replicates, rows, footer)


def _resolve_overlaps(store: Store) -> bool:
    """Merge what jobs that ran at the same time have both stored. True if nothing is missing."""
    contents = store.arrange()
    for pieces in filter(overlapping, contents.pieces.values()):
        for _ in store.load(pieces):
            pass  # Loading merges.
    return not any(map(contents.missing, contents.wanted))
