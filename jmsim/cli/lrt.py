"""`jmsim lrt`."""

from pathlib import Path

import click

from jmsim.cli.fit import style_option
from jmsim.errors import InputError


@click.command("lrt")
@click.argument("first", type=click.Path(path_type=Path))
@click.argument("second", type=click.Path(path_type=Path), required=False)
@style_option
def command(first: Path, second: Path | None, style: str) -> None:
    """Test two nested fits by their likelihood ratio.

    FIRST and SECOND are saved by `jmsim fit --out`, and come in either order. One file that holds
    two fits will do.

    \b
    Example:
      jmsim lrt value.json value_and_slope.json
    """
    from jmsim.api.saved import load_fits
    from jmsim.inference.likelihood_ratio import likelihood_ratio_test
    from jmsim.inference.output import as_json

    saved = [(path, fit) for path in (first, second) if path for fit in load_fits(path).values()]
    if len(saved) != 2:
        raise InputError(f"a test takes two fits, not {len(saved)}; give two files of one, or one file of two")
    result = likelihood_ratio_test([(str(path) if second else fit.method, fit) for path, fit in saved])
    click.echo(as_json(result.to_dict()) if style == "json" else str(result), nl=False)
