"""`jmsim contrast`."""

from pathlib import Path

import click

from jmsim.cli.fit import style_option


@click.command("contrast")
@click.argument("fit", type=click.Path(path_type=Path))
@click.argument("combinations", metavar="COMBINATION...", nargs=-1, required=True)
@click.option("--method", metavar="LABEL", help="Which fit, if the file holds several.")
@style_option
def command(fit: Path, combinations: tuple[str, ...], method: str | None, style: str) -> None:
    """Estimate and test combinations of a fit's parameters.

    FIT is saved by `jmsim fit --out`. A COMBINATION is a sum of parameters times numbers, in quotes;
    put -- before one that starts with a minus. A name may be in backticks. Several are also tested together.

    \b
    Example:
      jmsim contrast fit.json 'CD4.coef.t + CD4.coef.t:drug[ddI]'
    """
    from jmsim.api.contrast import contrast
    from jmsim.api.saved import load_fit
    from jmsim.inference.output import as_json

    result = contrast(load_fit(fit, method), *combinations)
    click.echo(as_json(result.to_dict()) if style == "json" else str(result), nl=False)
