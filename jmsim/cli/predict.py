"""`jmsim predict`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli import output
from jmsim.cli.fit import FILE, subjects_option
from jmsim.cli.options import encoding_option, split_names
from jmsim.cli.output import Outputs, force_option
from jmsim.errors import InputError

_FORMATS = {".txt": "text", ".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}

landmark_option = click.option(
    "--landmark", type=float, required=True, metavar="L", help="The time up to which the data are used."
)
label_option = click.option("--method", metavar="LABEL", help="Which fit, if the file holds several.")
seed_option = click.option("--seed", type=int, default=1, show_default=True)


def _times(_ctx: click.Context, _option: click.Parameter, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"give numbers separated by commas, such as 6,8,10, not '{text}'") from None


@click.command("predict")
@click.argument("fit", type=click.Path(path_type=Path))
@click.argument("data", metavar="NEWDATA", type=click.Path(path_type=Path))
@landmark_option
@click.option(
    "--times", required=True, metavar="A,B", callback=_times, help="Counted from zero, not from the landmark."
)
@subjects_option
@click.option("--id", "ids", metavar="A,B", callback=split_names, help="Only these subjects.")
@label_option
@click.option("--draws", type=int, default=200, show_default=True, help="For the intervals; 0 gives none.")
@click.option("--level", type=float, help="Of the intervals.  [default: the fit's]")
@seed_option
@encoding_option
@click.option(
    "--format",
    type=click.Choice(["text", "csv", "parquet"]),
    help="By default text, or what the ending of --out implies.",
)
@click.option("--out", type=FILE, help="Write to this file instead of printing.")
@click.option("--plot", type=FILE, help="Draw the first subjects, visit by visit, in a .png, .pdf or .svg file.")
@force_option
def command(
    fit: Path,
    data: Path,
    method: str | None,
    format: str | None,
    out: Path | None,
    plot: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """Predict survival and markers for subjects alive at a landmark.

    FIT is saved by `jmsim fit --out`. NEWDATA has the columns that were fitted, but needs none for
    the events. Nothing in it after the landmark is used.

    \b
    Example:
      jmsim predict fit.json patients.csv --landmark 5 --times 6,8,10 --plot patients.png
    """
    from jmsim.api.predict import predict
    from jmsim.api.saved import load_fit
    from jmsim.api.simulate import table_bytes

    format = _checked_format(format, out)
    outputs = Outputs([fit, data, options["subjects"]], force)
    outputs.claim(out, output.PREDICTIONS)
    outputs.claim_figure(plot)
    predictions = predict(load_fit(fit, method), data, **options)
    for note in predictions.notes:
        click.echo(note, err=True)
    content = str(predictions).encode() if format == "text" else table_bytes(predictions.table, Path(f"table.{format}"))
    if out:
        outputs.save(out, content)
    else:
        click.echo(content, nl=False)
    if plot:
        from jmsim.report.prediction.plot import SUBJECTS

        outputs.save(plot, predictions.plot(output.figure_format(plot)))
        if len(predictions.ids) > SUBJECTS:
            click.echo(f"The plot shows the first {SUBJECTS} subjects; choose others with --id.", err=True)


def _checked_format(format: str | None, out: Path | None) -> str:
    if format == "parquet" and not out:
        raise InputError("Parquet cannot be printed; name a file with --out")
    implied = _FORMATS.get(out.suffix.lower()) if out else format or "text"
    if not (format or implied) or (format and implied and format != implied):
        raise InputError(f"{out}: end the name in .csv, .parquet or .txt, to suit any --format")
    return format or implied or ""
