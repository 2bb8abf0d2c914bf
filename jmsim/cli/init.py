"""`jmsim init`."""

import shlex
from pathlib import Path

import click

from jmsim.cli.output import save
from jmsim.errors import InputError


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
    if file.exists() and not force:
        raise InputError(f"{file} exists; choose another name, or replace it with --force")
    save(file, Path(__file__).with_name("template.yaml").read_bytes())
    name = shlex.quote(str(file))
    click.echo(f"Wrote {file}. Edit it, preview it with `jmsim check {name}`, then `jmsim run {name}`.", err=True)
