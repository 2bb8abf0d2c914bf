"""`jmsim check`."""

from pathlib import Path

import click

from jmsim.cli.options import methods_option, replicates_option, set_option


@click.command("check")
@click.argument("file", type=click.Path(path_type=Path))
@set_option
@methods_option
@replicates_option
def command(
    file: Path, settings: tuple[str, ...], methods: tuple[str, ...] | None, replicates: int | None
) -> None:
    """Validate a scenario, and preview its data and run time.

    Nothing is stored. A model file is validated as far as it can be without data.

    \b
    Example:
      jmsim check study.yaml --set design.N=500
    """
    from jmsim.api.check import check

    click.echo(check(file, settings=settings, methods=methods, replicates=replicates), nl=False)
