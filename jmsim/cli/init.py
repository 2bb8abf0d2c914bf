"""`jmsim init`."""

import shlex
from pathlib import Path

import click

from jmsim.cli import kinds
from jmsim.cli.output import Outputs


@click.command("init")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default="scenario.yaml")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def command(file: Path, force: bool) -> None:
    """Write a commented scenario that runs as it stands.

    FILE defaults to scenario.yaml.

    \b
    Example:
      jmsim init study.yaml
    """
    outputs = Outputs([], force)
    outputs.claim(file, kinds.SCENARIO)
    outputs.save(file, Path(__file__).with_name("template.yaml").read_bytes())
    name = shlex.quote(str(file))
    click.echo(f"Wrote {file}. Edit it, preview it with `jmsim check {name}`, then `jmsim run {name}`.", err=True)
