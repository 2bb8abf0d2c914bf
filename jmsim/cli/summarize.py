"""`jmsim summarize`."""

from pathlib import Path

import click

from jmsim.cli.options import chosen_format, deliver, format_option, out_option, split_names


@click.command("summarize")
@click.argument("table", type=click.Path(exists=True, path_type=Path))
@click.option("--by", metavar="A,B", callback=split_names, help="Further columns that tell scenarios apart.")
@click.option("--column", "renamed", metavar="OURS=YOURS", multiple=True, help="Your name for a column.")
@click.option("--truth", type=float, help="The true value, when the table has no column for it.")
@click.option("--level", default=0.95, show_default=True, help="Of the intervals; sets any missing limits.")
@format_option
@out_option
def command(
    table: Path,
    by: tuple[str, ...] | None,
    renamed: tuple[str, ...],
    truth: float | None,
    level: float,
    format: str | None,
    out: Path | None,
) -> None:
    """Bias, SEs and coverage of estimates made by any program.

    TABLE is CSV or Parquet, with the columns replicate, method, truth, estimate and se. It may also have
    scenario, cell, parameter, lower, upper and status.

    \b
    Examples:
      jmsim summarize estimates.csv
      jmsim summarize sims.csv --column replicate=run --column estimate=b --truth 0.5 --by n
    """
    pairs = [text.partition("=") for text in renamed]
    if not all(all(pair) for pair in pairs):
        raise click.BadParameter("write OURS=YOURS, as in estimate=b", param_hint="--column")
    from jmsim.api.summarize import summarize
    from jmsim.report.summary import render_summary

    columns = {ours.strip(): yours.strip() for ours, _, yours in pairs}
    summary = summarize(table, by=by or (), level=level, truth=truth, columns=columns)
    deliver(render_summary(summary, level, chosen_format(format, out)), out, [table])
