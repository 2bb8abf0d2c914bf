"""`jmsim check`."""

from pathlib import Path

import click

from jmsim.cli.options import methods_option, plugin_option, replicates_option, set_option


@click.command("check")
@click.argument("file", type=click.Path(path_type=Path))
@set_option
@methods_option
@replicates_option
@plugin_option
@click.option(
    "--mcse", type=float, default=0.01, show_default=True, help="Say how many replicates give this Monte Carlo SE."
)
def command(
    file: Path,
    settings: tuple[str, ...],
    methods: tuple[str, ...] | None,
    replicates: int | None,
    plugins: tuple[Path, ...],
    mcse: float,
) -> None:
    """Validate a scenario, and preview its data and run time.

    Nothing is stored. A model file is validated as far as it can be without data.

    \b
    Example:
      jmsim check study.yaml --set design.N=500
    """
    from jmsim.api.check import check

    preview = check(file, settings=settings, methods=methods, replicates=replicates, plugins=plugins, mcse=mcse)
    click.echo(preview, nl=False)
