"""`jmsim run`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from jmsim.cli.options import methods_option, plugin_option, replicates_option, set_option
from jmsim.errors import JmsimError
from jmsim.study.shell import command_line

results_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    help="Each study is stored in a folder of its own name below this one.",
)


@click.command(short_help="Run what is missing of a study, and print its table.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@results_option
@replicates_option
@methods_option
@set_option
@plugin_option
@click.option("--jobs", "-j", type=click.IntRange(min=1), metavar="J", help="Workers.  [default: one a CPU]")
@click.option("--shard", metavar="I/K", help="Do only the Ith of K equal shares of the work, counting from 1.")
@click.option("--backend", type=click.Choice(["local", "dask"]), help="Where to compute.  [default: local]")
@click.option("--scheduler", metavar="ADDRESS", help="The Dask scheduler, such as tcp://HOST:8786.")
def command(
    files: tuple[Path, ...],
    out: Path,
    replicates: int | None,
    methods: tuple[str, ...] | None,
    settings: tuple[str, ...],
    plugins: tuple[Path, ...],
    jobs: int | None,
    shard: str | None,
    backend: str | None,
    scheduler: str | None,
) -> None:
    """Run what is missing of each scenario FILE, then print its table.

    Work is stored as it finishes. After an interruption, or after adding replicates, cells or methods,
    the same command does only the rest.

    \b
    Examples:
      jmsim run study.yaml
      jmsim run study.yaml --replicates 2000 --methods jm,nts --set design.N=200
      jmsim run study.yaml --shard 3/20
    """
    if (backend == "dask") != (scheduler is not None):
        raise click.UsageError("--backend dask and --scheduler ADDRESS go together; give both or neither")
    with stoppable():
        from jmsim.api.run import run_jobs
        from jmsim.report.study.study import render
        from jmsim.study.plan.job import Job
        from jmsim.study.results.results import refresh

        queue = [Job.load(file, out, settings, methods, replicates, plugins) for file in dict.fromkeys(files)]
        finished = [job for job, whole in run_jobs(queue, jobs, shard, scheduler) if whole]
        results = [refresh(job.store, lasting=False, edition=job.plan.edition) for job in finished]
        if results:
            click.echo(render(results, "text").rstrip("\n"))
        if len(results) < len(queue):
            report = command_line(["jmsim", "report", out])
            click.echo(f"Shard {shard} is done. When all are, this gives the table:\n  {report}", err=True)


@contextmanager
def stoppable() -> Iterator[None]:
    """Treat a scheduler's SIGTERM as Ctrl-C, so that both unwind the run and end its workers."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except KeyboardInterrupt:
        raise JmsimError("stopped. Finished work is kept, and the same command does the rest") from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
