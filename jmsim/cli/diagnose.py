"""`jmsim diagnose`."""

from pathlib import Path
from typing import Any

import click

from jmsim.cli import output
from jmsim.cli.fit import FILE, subjects_option
from jmsim.cli.options import encoding_option
from jmsim.cli.output import Outputs, force_option
from jmsim.errors import InputError


@click.command("diagnose")
@click.argument("fit", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path), required=False)
@subjects_option
@click.option("--method", metavar="LABEL", help="Which fit, if the file holds several.")
@click.option("--out", type=FILE, help="The page.  [default: FIT's name with -diagnostics.html]")
@click.option("--residuals", type=FILE, help="Also write every residual, as .csv or .parquet.")
@click.option("--curves", type=FILE, help="Also write the checks and curves with their bands, likewise.")
@click.option("--imputations", type=int, default=5, show_default=True, help="Of visits after dropout.")
@click.option("--level", type=float, default=0.95, show_default=True, help="Of all the checks together.")
@click.option("--seed", type=int, default=1, show_default=True)
@encoding_option
@force_option
def command(
    fit: Path,
    data: Path | None,
    subjects: Path | None,
    method: str | None,
    out: Path | None,
    residuals: Path | None,
    curves: Path | None,
    force: bool,
    **options: Any,
) -> None:
    """See whether a model fits its data.

    FIT was saved by `jmsim fit --out`. DATA is the table that was fitted, and may be left out
    if it is still where the fit found it. Prints the checks, and draws them on one HTML page.

    \b
    Example:
      jmsim diagnose fit.json visits.csv --residuals residuals.csv
    """
    import pyarrow as pa

    from jmsim.api.diagnose import diagnose, tables
    from jmsim.api.saved import load_fit
    from jmsim.api.simulate import table_bytes

    loaded = load_fit(fit, method)
    data, subjects = tables(loaded, data, subjects)
    out = out or fit.with_name(f"{fit.stem}-diagnostics.html")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{out}: end the name of --out in .html; tables go to --residuals and --curves")
    outputs = Outputs([fit, data, subjects], force)
    outputs.claim(out, output.DIAGNOSTICS)
    for path, kind in (residuals, output.RESIDUALS), (curves, output.CURVES):
        table_bytes(pa.table({}), path)  # It refuses a format that it cannot write.
        outputs.claim(path, kind)
    diagnosis = diagnose(loaded, data, subjects=subjects, **options)
    outputs.save(out, diagnosis.html().encode())
    if residuals:
        outputs.save(residuals, table_bytes(diagnosis.residuals, residuals))
    if curves:
        outputs.save(curves, table_bytes(diagnosis.curves, curves))
    click.echo(str(diagnosis), nl=False)
    click.echo(f"Wrote {out}", err=True)
