"""`jmsim clean`."""

from pathlib import Path

import click

from jmsim.errors import InputError
from jmsim.study.shell import quoted


@click.command(short_help="List, or delete, results that are no longer used.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--delete", is_flag=True, help="Delete what is listed. This cannot be undone.")
@click.option(
    "--forget",
    metavar="REQUEST",
    multiple=True,
    help="Withdraw an earlier run's --set and --methods from the study, by the id listed. May be repeated.",
)
def command(folder: Path, delete: bool, forget: tuple[str, ...]) -> None:
    """List what a study, or each study below DIR, no longer uses: mostly results from before an edit.

    \b
    Examples:
      jmsim clean results/lme_cox
      jmsim clean results/lme_cox --delete
    """
    from jmsim.study.results.results import find_studies, open_results
    from jmsim.study.store import clean

    studies = find_studies(folder)
    if forget:
        if len(studies) > 1:
            raise InputError(f"--forget takes one study, and {folder} holds {len(studies)}; name its folder")
        clean.forget(studies[0], forget)
        open_results(studies[0], lasting=False)
    unused = {study: clean.unused(study) for study in studies}
    for study, entries in unused.items():
        lines = [f"  {entry.what} ({entry.size / 1000:,.0f} kB)" for entry in entries]
        if delete:
            clean.delete(entries)
        state = (
            "nothing is unused" if not entries else "deleted" if delete else "no longer used (--delete removes them)"
        )
        click.echo("\n".join([f"{study}: {state}", *lines]))
        if len(requests := clean.requests(study)) > 1:
            click.echo(f"{study}: requests in use (--forget withdraws one)")
            for request, options in requests.items():
                click.echo(f"  {request}  {' '.join(map(quoted, options)) or 'the scenario as it is written'}")
