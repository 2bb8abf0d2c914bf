"""`jmsim accuracy`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli.fit import subjects_option
from jmsim.cli.options import encoding_option
from jmsim.cli.predict import label_option, landmark_option, seed_option


@click.command("accuracy")
@click.argument("fit", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@landmark_option
@click.option("--horizon", type=float, required=True, metavar="H", help="Counted from zero, like the landmark.")
@click.option("--folds", type=int, metavar="K", help="Cross-validate by subject, fitting the model K times.")
@click.option("--groups", type=int, default=5, show_default=True, help="Of risk, in the table of calibration.")
@subjects_option
@label_option
@seed_option
@encoding_option
@click.option("--format", type=click.Choice(["text", "csv", "json"]), default="text", show_default=True)
def command(fit: Path, data: Path, method: str | None, format: str, **options: Any) -> None:
    """Score a fit's predictions: AUC, Brier score and calibration.

    FIT is saved by `jmsim fit --out`. DATA is the table that was fitted, or new data with the same
    columns, those of the events included. The measures are corrected for censoring.

    \b
    Example:
      jmsim accuracy fit.json visits.csv --landmark 5 --horizon 7 --folds 10
    """
    from jmsim.api.accuracy import accuracy
    from jmsim.api.saved import load_fit

    scores = accuracy(load_fit(fit, method), data, **options)
    for note in scores.notes if format == "csv" else ():
        click.echo(note, err=True)
    click.echo({"text": scores.__str__, "csv": scores.to_csv, "json": scores.to_json}[format](), nl=False)
