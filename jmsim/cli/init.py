"""`jmsim init`."""

from pathlib import Path

import click

from jmsim.cli import output
from jmsim.cli.output import Outputs
from jmsim.study.shell import command_line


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
    outputs.claim(file, output.SCENARIO)
    outputs.save(file, Path(__file__).with_name("template.yaml").read_bytes())
    check, run = (command_line(["jmsim", name, file]) for name in ("check", "run"))
    click.echo(f"Wrote {file}. Edit it, preview it with `{check}`, then `{run}`.", err=True)
