"""`jmsim fit`."""

from pathlib import Path

import click

from jmsim.cli.options import plugin_option, set_option, split_names
from jmsim.cli.output import check_destination, save
from jmsim.errors import InputError, JmsimError

style_option = click.option(
    "--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True
)
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("fit")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--subjects", type=_FILE, help="A second table, with a row for each subject, joined by id.")
@click.option(
    "--method",
    "--methods",
    "methods",
    metavar="A,B",
    callback=split_names,
    help="Labels from the file, or registered methods.  [default: a model file's first, else jm]",
)
@set_option
@plugin_option
@click.option("--encoding", metavar="NAME", help="Of a text table, such as cp1252.  [default: utf-8]")
@style_option
@click.option("--out", type=_FILE, help="Also save the fit, as JSON.")
@click.option("--scenario", type=_FILE, help="Also write a new scenario with the first fit as its truth.")
def command(
    file: Path,
    data: Path,
    subjects: Path | None,
    methods: tuple[str, ...] | None,
    settings: tuple[str, ...],
    plugins: tuple[Path, ...],
    encoding: str | None,
    style: str,
    out: Path | None,
    scenario: Path | None,
) -> None:
    """Fit a model to one data set.

    FILE is a model file or a scenario. DATA is a table with a row for each visit.
    A fit that fails says why and exits with 1.

    \b
    Example:
      jmsim fit model.yaml visits.csv --method jm,two_stage --out fit.json
    """
    from jmsim.api.fit import fit_methods

    tables = [path for path in (data, subjects) if path]
    books = [path.parent / path.name.partition("#")[0] for path in tables]  # as in book.xlsx#visits
    _check_destinations(out, scenario, [file, *tables, *books, *plugins])
    fits = fit_methods(
        file,
        data,
        methods or [None],
        subjects=subjects,
        settings=settings,
        encoding=encoding,
        plugins=plugins,
    )
    if out:  # First, so that a long fit is not lost to a closed pipe.
        save(out, fits.to_json().encode())
    click.echo(fits.to_json() if style == "json" else str(fits), nl=False)
    if scenario and (first := next(iter(fits.values()))).ok:
        from jmsim.api.pilot import pilot_scenario

        save(scenario, pilot_scenario(first).encode())
        click.echo(f"Wrote {scenario}. It holds subjects' own covariates and visit times.", err=True)
    for label, fit in fits.items():
        if not fit.ok:
            raise JmsimError(f"the fit{f' by {label}' * (len(fits) > 1)} failed: {fit.message}")


def _check_destinations(out: Path | None, scenario: Path | None, inputs: list[Path]) -> None:
    if out:
        check_destination(out, inputs)
    if scenario:
        # A scenario is there to be edited, so an old one is somebody's work.
        if scenario.is_file() or (out and out.resolve() == scenario.resolve()):
            raise InputError(f"{scenario}: is already in use; choose another name for --scenario")
        check_destination(scenario)
