"""`jmsim report`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli.reporting import ReportRequest, report_options

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("report")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@report_options
@click.option("--compare", type=FILE, help="A table of published results, to show beside these.")
@click.option("--names", type=FILE, help="A YAML file that translates the published table's names.")
def command(folder: Path, compare: Path | None, names: Path | None, **options: Any) -> None:
    """Tables, figures or a web page of a study, or of all below DIR.

    The table for --compare has the columns parameter, method and replicates; any of estimate, bias, se,
    sample_se, coverage, model_se, rmse and power; and, if needed, design (the study's name) and setting
    (such as N=100).

    \b
    Examples:
      jmsim report results/lme_cox
      jmsim report results/lme_cox --out report.html --figures figures
      jmsim report results --method jm,nts --cell N=100 --common
      jmsim report results --format latex --out tables.tex
      jmsim report results --compare published.csv
    """
    if names and not compare:
        raise click.UsageError("--names translates a published table; give that with --compare")
    if compare and any(options[name] for name in ("parameters", "methods", "cells", "reference", "measures")):
        raise click.UsageError("with --compare the published table chooses the rows and measures; edit that")
    from jmsim.report.study.comparison import render_comparison
    from jmsim.report.study.published import read_published
    from jmsim.report.study.study import render
    from jmsim.report.study.view import view_studies
    from jmsim.study.results.results import find_studies, open_results

    request = ReportRequest.read(options, compare, names)
    published = read_published(compare, names, options["encoding"]) if compare else None
    views = view_studies([open_results(study, lasting=False) for study in find_studies(folder)], request.selection)
    results = [view.stored for view in views if view.stored]
    if request.out or request.format in ("csv", "html"):  # Otherwise the warning heads what is printed.
        for warning in filter(None, (study.unfinished for study in results)):
            click.echo(warning, err=True)

    def text() -> str:
        if published is None:
            return render(results, request.format, request.selection.shown, request.selection.every_row)
        return render_comparison(results, published, request.format)

    request.write(views, None if request.format == "html" and published is None else text)
