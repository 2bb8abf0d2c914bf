"""`jmsim submit`."""

from pathlib import Path

import click

from jmsim.cli.options import methods_option, plugin_option, replicates_option, set_option
from jmsim.cli.output import REPORT, may_replace
from jmsim.cli.run import results_option
from jmsim.errors import InputError
from jmsim.study.shell import command_line


@click.command(short_help="Run a study as a SLURM job array.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--shards", type=click.IntRange(1, 100_000), required=True, metavar="K", help="Jobs in the array.")
@results_option
@replicates_option
@methods_option
@set_option
@plugin_option
@click.option("--cpus", type=click.IntRange(min=1), default=1, metavar="C", help="For each shard.  [default: 1]")
@click.option("--at-once", type=click.IntRange(min=1), metavar="N", help="Run at most N shards at a time.")
@click.option("--partition", metavar="NAME", help="As for sbatch.")
@click.option("--time", metavar="LIMIT", help="For each job, as for sbatch: 2:00:00.")
@click.option("--memory", "--mem", metavar="SIZE", help="For each job, as for sbatch's --mem: 4G.")
@click.option("--sbatch", "extra", metavar="OPTION", multiple=True, help="Any other sbatch option. May be repeated.")
@click.option("--dry-run", is_flag=True, help="Print the scripts; write and submit nothing.")
def command(
    file: Path,
    shards: int,
    out: Path,
    replicates: int | None,
    methods: tuple[str, ...] | None,
    settings: tuple[str, ...],
    plugins: tuple[Path, ...],
    cpus: int,
    at_once: int | None,
    partition: str | None,
    time: str | None,
    memory: str | None,
    extra: tuple[str, ...],
    dry_run: bool,
) -> None:
    """Submit the scenario FILE to SLURM as an array of K shards, and a job that then writes the report.

    Submitting again does only what is missing.

    \b
    Example:
      jmsim submit study.yaml --shards 50 --cpus 4 --time 2:00:00 --sbatch=--account=lab
    """
    from jmsim.study.backends.slurm import Resources, report_path, scripts, submit
    from jmsim.study.plan.job import Job

    resources = Resources(shards, cpus, at_once, partition, time, memory, extra)
    job = Job.load(file, out, settings, methods, replicates, plugins)
    if not may_replace(report_path(job), REPORT):  # The report job would find that out only when the study ends.
        raise InputError(f"{report_path(job)}: exists, and is not a report as jmsim wrote it; rename or delete it")
    if dry_run:
        array, report = scripts(job, resources, file)
        click.echo(f"{array.text}\n{report.text}", nl=False)
        click.echo(
            "Nothing was submitted. A real submission runs a stored copy of the scenario, "
            "and gives the second script --dependency=afterany:<the array's id>.",
            err=True,
        )
        return
    submission = submit(job, resources)
    click.echo(f"Submitted array {submission.array} of {shards} shards, and report job {submission.report}.")
    click.echo(f"Scripts and logs: {submission.folder}")
    click.echo(f"Report, when done: {report_path(job)}")
    click.echo(f"Progress: {command_line(['jmsim', 'status', job.store.path])}")
