"""`jmsim status`."""

from pathlib import Path

import click


@click.command(short_help="Show what is done, missing and failed.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Count the replicates done, missing and failed in a study, or in all studies below DIR.

    A failed replicate is done: its method gave no estimate, and would give none again. An unfinished
    study ends with the commands that finish it, as does one whose methods a release has since corrected.
    Nothing is changed.

    \b
    Example:
      jmsim status results/lme_cox
    """
    from jmsim.report.study.status import render_status
    from jmsim.study.results.results import find_studies
    from jmsim.study.results.status import status

    click.echo("\n\n".join(render_status(status(study)) for study in find_studies(folder)))
