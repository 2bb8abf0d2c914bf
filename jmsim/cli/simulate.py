"""`jmsim simulate`."""

import re
from pathlib import Path

import click

from jmsim.cli import output
from jmsim.cli.options import set_option
from jmsim.cli.output import Outputs, force_option


def _replicates(_ctx: click.Context, _option: click.Parameter, text: str) -> int | range:
    if not (match := re.fullmatch(r"(-?\d{1,12})(?:-(\d{1,12}))?", text.strip())):
        raise click.BadParameter(f"give a number or a range, such as 7 or 1-100, not '{text}'")
    return range(int(match[1]), int(match[2]) + 1) if match[2] else int(match[1])


@click.command("simulate")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--replicate",
    default="1",
    show_default=True,
    metavar="K",
    callback=_replicates,
    help="Counting from 1. A range, such as 1-100, adds a column `replicate`.",
)
@click.option("--cell", metavar="C", help="The cell's number in `jmsim check`, or its id in the results.  [default: 1]")
@set_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .parquet file, in place of CSV on standard output.",
)
@force_option
def command(
    file: Path, replicate: int | range, cell: str | None, settings: tuple[str, ...], out: Path | None, force: bool
) -> None:
    """Write exactly the data that replicates of a study fit.

    There is a row for each visit: id, t, the markers, covariates, time and status.
    Recurrences, missed visits and changes of covariates have rows too.

    \b
    Example:
      jmsim simulate study.yaml --replicate 7 --out data.csv
    """
    from jmsim.api.simulate import choose_cell, simulate_cell, table_bytes
    from jmsim.spec.study.study import load_study

    outputs = Outputs([file], force)
    outputs.claim(out, output.DATA)
    study = load_study(file, settings)
    chosen = choose_cell(study, cell or 1)
    if cell is None and len(study.cells) > 1:
        first = f"This is the first of {len(study.cells)} cells, {chosen.description}"
        click.echo(f"{first}; choose another with --cell or --set.", err=True)
    content = table_bytes(simulate_cell(study, chosen, replicate), out)
    if out:
        outputs.save(out, content)
    else:
        click.echo(content, nl=False)
