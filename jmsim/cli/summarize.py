"""`jmsim summarize`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli.options import split_names
from jmsim.cli.reporting import ReportRequest, report_options
from jmsim.study.shell import command_line


@click.command("summarize")
@click.argument("table", type=click.Path(exists=True, path_type=Path))
@click.option("--by", metavar="A,B", callback=split_names, help="Further columns that tell scenarios apart.")
@click.option("--column", "renamed", metavar="OURS=YOURS", multiple=True, help="Your name for a column.")
@click.option("--truth", type=float, help="The true value, when the table has no column for it.")
@click.option("--against", type=float, help="The value tested, when the table has no column for it.  [default: 0]")
@click.option("--level", default=0.95, show_default=True, help="Of the intervals; sets any missing limits.")
@report_options
def command(table: Path, by: tuple[str, ...] | None, renamed: tuple[str, ...], level: float, **options: Any) -> None:
    """Bias, SEs and coverage of estimates made by any program.

    TABLE is CSV or Parquet, with the columns replicate, method, truth, estimate and se. It may also have
    scenario, cell, parameter, against, lower, upper and status.

    \b
    Examples:
      jmsim summarize estimates.csv --reference CC --out report.html
      jmsim summarize sims.csv --column replicate=run --column estimate=b --truth 0.5 --by n
    """
    pairs = [text.partition("=") for text in renamed]
    if not all(all(pair) for pair in pairs):
        raise click.BadParameter("write OURS=YOURS, as in estimate=b", param_hint="--column")
    from jmsim.report.study.summary import render_summary
    from jmsim.report.study.view import view_table
    from jmsim.study.results.external import CONSTANTS, read_estimates

    request = ReportRequest.read(options, table)
    selection, columns = request.selection, {standard.strip(): given.strip() for standard, _, given in pairs}
    constants = {name: options[name] for name in CONSTANTS}
    estimates, keys = read_estimates(table, by or (), level, constants, columns, options["encoding"])
    view = view_table(table.stem, estimates, keys, level, selection)

    def text() -> str:
        return render_summary(
            view.summary, level, request.format, selection.shown, selection.notes, selection.every_row
        )

    words = ["jmsim", "summarize", str(table), *(f"--column={pair}" for pair in renamed), f"--level={level}"]
    words += [f"--by={','.join(by)}"] if by else []
    words += [f"--{name}={value}" for name, value in constants.items() if value is not None]
    words += [f"--encoding={options['encoding']}"] if options["encoding"] else []
    again = command_line([*words, *selection.arguments(), "--out=report.html"])
    request.write([view], None if request.format == "html" else text, again)
