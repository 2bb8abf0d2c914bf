"""`jmsim report`."""

from pathlib import Path

import click

from jmsim.cli.options import chosen_format, deliver, format_option, out_option

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("report")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@format_option
@out_option
@click.option("--compare", type=FILE, help="A table of published results, to show beside these.")
@click.option("--names", type=FILE, help="A YAML file that translates the published table's names.")
def command(
    folder: Path, format: str | None, out: Path | None, compare: Path | None, names: Path | None
) -> None:
    """Print the tables of a study, or of all studies below DIR.

    The table for --compare has the columns parameter, method and replicates; any of estimate, bias, se,
    sample_se, coverage, model_se, rmse and power; and, if needed, design (the study's name) and setting
    (such as N=100).

    \b
    Examples:
      jmsim report results/lme_cox
      jmsim report results --format latex --out tables.tex
      jmsim report results --compare published.csv
    """
    if names and not compare:
        raise click.UsageError("--names translates a published table; give that with --compare")
    from jmsim.report.comparison import render_comparison
    from jmsim.report.published import read_published
    from jmsim.report.study import render
    from jmsim.study.results import find_studies, open_results

    format = chosen_format(format, out)
    published = read_published(compare, names) if compare else None
    results = [open_results(study) for study in find_studies(folder)]
    if out or format == "csv":  # Otherwise the warning heads what is printed.
        for warning in filter(None, (study.unfinished for study in results)):
            click.echo(warning, err=True)
    text = render(results, format) if published is None else render_comparison(results, published, format)
    deliver(text, out, [compare, names])
