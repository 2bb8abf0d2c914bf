"""Run a simulation study."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

from jmsim.errors import InputError, JmsimError
from jmsim.methods.plugins.loading import Sources
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.study import Settings
from jmsim.study.backends import dask
from jmsim.study.backends.runner import Backend, LostFits, execute
from jmsim.study.backends.workers import locally
from jmsim.study.plan.job import Job
from jmsim.study.plan.schedule import Shard
from jmsim.study.results.results import Results, refresh


def run(
    scenario: FileOrMapping,
    *,
    out: str | os.PathLike[str] = "results",
    settings: Settings = (),
    methods: Sequence[str] | None = None,
    replicates: int | None = None,
    jobs: int | None = None,
    shard: str | None = None,
    scheduler: str | None = None,
    plugins: Sources = (),
    progress: bool = True,
) -> Results:
    """Run what `out/<name>` lacks of a scenario, and return all that is stored there.

    If that folder holds another scenario of the same name, this one gets a folder beside it: see the result's `path`.

    `scenario` is a file or a mapping of the same shape. `settings` replace values in it, as in
    `{"design.N": 200}`. `jobs` is the number of workers (by default, one for each usable CPU), `shard`
    is "I/K", and `scheduler` is the address of a Dask cluster to compute on. `plugins` are files of
    your own methods, or the functions themselves.
    """
    job = Job.load(scenario, Path(out), settings, methods, replicates, plugins)
    ((job, _),) = run_jobs([job], jobs, shard, scheduler, progress)
    return refresh(job.store, edition=job.plan.edition)


def run_jobs(
    queue: Sequence[Job], jobs: int | None, shard: str | None, scheduler: str | None, progress: bool = True
) -> Iterator[tuple[Job, bool]]:
    """Run jobs in turn. Yield each once it has run, with False if other shards have work left in its study."""
    part = Shard() if shard is None else Shard.parse(shard)
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be a whole number from 1, not {jobs!r}; leave it out to use every CPU")
    backend: AbstractContextManager[Backend]
    backend = nullcontext(partial(locally, jobs=jobs)) if scheduler is None else dask.connect(scheduler)
    lost: list[LostFits] = []
    with backend as workers:
        for job in map(Job.recorded, queue):
            finished = False
            for work in chain([job], job.repeats()):
                try:
                    finished = execute(work, workers, part, progress)
                except LostFits as error:  # It must not cost the other requests and studies their turn.
                    lost.append(error)
            yield job, finished or part.count == 1
    if lost:
        raise JmsimError("\n".join(map(str, lost))) from lost[0].__cause__
