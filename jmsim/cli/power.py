"""`jmsim power`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli import output
from jmsim.cli.options import plugin_option, set_option, split_names
from jmsim.cli.output import Outputs, force_option
from jmsim.errors import JmsimError

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("power", short_help="Find the sample size, or other setting, that gives a power.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--parameter", required=True, metavar="NAME", help="The parameter or estimand to test.")
@click.option("--target", type=float, default=0.9, show_default=True, help="The power to reach.")
@click.option(
    "--over", metavar="PATH", help="The setting to find.  [default: the events if the trial stops at some, or design.N]"
)
@click.option("--between", type=float, nargs=2, metavar="LOW HIGH", help="The range to search.")
@click.option(
    "--methods",
    "--method",
    metavar="A,B",
    callback=split_names,
    help="Search for each of these.  [default: the file's first that is fit for inference]",
)
@click.option("--against", type=float, help="The value to reject.  [default: the parameter's own: 0, or 1 for a ratio]")
@click.option(
    "--null", metavar="PATH=VALUE", multiple=True, help="A further setting for the type I error. May be repeated."
)
@click.option("--mcse", type=float, default=0.01, show_default=True, help="Monte Carlo SE of the power.")
@set_option
@click.option("--cell", metavar="K", help="Which of several cells, counting from 1.")
@plugin_option
@click.option("--jobs", "-j", type=click.IntRange(min=1), metavar="J", help="Workers.  [default: one a CPU]")
@click.option("--format", "style", type=click.Choice(["text", "json", "csv"]), default="text", show_default=True)
@click.option("--out", type=_FILE, help="Also save the result, as JSON.")
@click.option("--figure", type=_FILE, help="Also draw the power curve, as .pdf, .svg or .png.")
@force_option
def command(file: Path, style: str, out: Path | None, figure: Path | None, force: bool, **options: Any) -> None:
    """Find by simulation the value of a setting in the scenario FILE at which a test has the target power.

    Prints it with its Monte Carlo interval, the type I error and the power curve. Exits with 1 if no value
    in the range reaches the target.

    \b
    Examples:
      jmsim power trial.yaml --parameter death.coef.arm --target 0.9
      jmsim power trial.yaml --parameter death.coef.arm --over truth.death.coef.arm
    """
    from jmsim.api.power import power

    outputs = Outputs([file, *options["plugins"]], force)
    outputs.claim(out, output.POWER)
    outputs.claim_figure(figure)
    result = power(file, **options)
    if out:
        outputs.save(out, result.to_json().encode())
    click.echo({"text": result.__str__, "json": result.to_json, "csv": result.to_csv}[style](), nl=False)
    if figure:  # Last, so that a long search is not lost if its file is refused.
        outputs.save(figure, result.figure(output.figure_format(figure)))
    if failed := [label for label in options["methods"] or () if label not in result.methods]:
        raise JmsimError(f"the search failed for {', '.join(failed)}")
    if short := [label for label, finding in result.methods.items() if finding.verdict == "never"]:
        raise JmsimError(f"the target was not reached by {', '.join(short)}")
