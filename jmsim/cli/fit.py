"""`jmsim fit`."""

from pathlib import Path

import click

from jmsim.cli.options import set_option
from jmsim.cli.output import check_destination, save
from jmsim.errors import JmsimError


@click.command("fit")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option(
    "--method",
    metavar="NAME",
    help="A label from the file, or any registered method.  [default: a model file's first, else jm]",
)
@set_option
@click.option("--encoding", metavar="NAME", help="Of a text table, such as cp1252.  [default: utf-8]")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Also save the fit, as JSON.")
def command(
    file: Path,
    data: Path,
    method: str | None,
    settings: tuple[str, ...],
    encoding: str | None,
    style: str,
    out: Path | None,
) -> None:
    """Fit a model to one data set.

    FILE is a model file or a scenario. DATA is a CSV or Parquet table with a row for each visit.
    A fit that fails says why and exits with 1.

    \b
    Example:
      jmsim fit model.yaml visits.csv --method two_stage --out fit.json
    """
    from jmsim.api.fit import fit

    if out:
        check_destination(out, [file, data])
    result = fit(file, data, method=method, settings=settings, encoding=encoding)
    click.echo(result.to_json() if style == "json" else str(result), nl=False)
    if out:
        save(out, result.to_json().encode())
    if not result.ok:
        raise JmsimError(f"the fit failed: {result.message}")
