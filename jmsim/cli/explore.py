"""`jmsim explore`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli import output
from jmsim.cli.fit import FILE, style_option, subjects_option
from jmsim.cli.options import encoding_option, set_option
from jmsim.cli.output import Outputs, force_option


@click.command("explore", short_help="See whether a marker follows the time left to live.")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@subjects_option
@click.option("--marker", metavar="NAME", help="Which one, if the model has several.")
@click.option("--width", type=float, help="Of an interval of time.  [default: a round one that suits the data]")
@click.option("--groups", type=int, default=9, show_default=True, help="Intervals; the last has no end.")
@click.option("--decimals", type=int, help="Round the means before their analysis of variance.")
@set_option
@encoding_option
@style_option
@click.option("--plot", type=FILE, help="Draw both alignments in a .png, .pdf or .svg file.")
@force_option
def command(file: Path, data: Path, style: str, plot: Path | None, force: bool, **options: Any) -> None:
    """See whether a marker follows the time since entry or the time left to live.

    Among those who died, tabulate its means by survival time and visit time, with their analysis
    of variance. FILE is a model file with a marker and an event, and DATA has a row for each visit.

    \b
    Example:
      jmsim explore model.yaml visits.csv --width 1 --plot alignment.png
    """
    from jmsim.api.explore import explore

    outputs = Outputs([file, data, options["subjects"]], force)
    outputs.claim_figure(plot)
    exploration = explore(file, data, **options)
    if plot:
        outputs.save(plot, exploration.plot(output.figure_format(plot)))
    click.echo(exploration.to_json() if style == "json" else str(exploration), nl=False)
