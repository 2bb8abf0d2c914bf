"""`jmsim fit`."""

from pathlib import Path

import click

from jmsim.cli import output
from jmsim.cli.options import encoding_option, plugin_option, set_option, split_names
from jmsim.cli.output import Outputs, force_option
from jmsim.errors import InputError, JmsimError

style_option = click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
FILE = click.Path(dir_okay=False, path_type=Path)
subjects_option = click.option(
    "--subjects", type=FILE, help="A second table, with a row for each subject, joined by id."
)


@click.command("fit")
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@subjects_option
@click.option(
    "--method",
    "--methods",
    "methods",
    metavar="A,B",
    callback=split_names,
    help="Labels from the file, or registered methods.  [default: a model file's first, else by the model]",
)
@set_option
@plugin_option
@encoding_option
@style_option
@click.option("--out", type=FILE, help="Also save the fit, as JSON.")
@click.option("--clusters", type=FILE, help="Also write each cluster's effects with intervals, as CSV.")
@click.option("--baseline", type=FILE, help="Also write an unspecified baseline hazard, as CSV.")
@click.option("--scenario", type=FILE, help="Also write a scenario with the first fit as its truth, and its pool.")
@force_option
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
    clusters: Path | None,
    baseline: Path | None,
    scenario: Path | None,
    force: bool,
) -> None:
    """Fit a model to one data set.

    FILE is a model file or a scenario. DATA is a table with a row for each visit.
    A fit that fails says why and exits with 1.

    \b
    Example:
      jmsim fit model.yaml visits.csv --method jm,two_stage --out fit.json
    """
    from jmsim.api.fit import fit_methods
    from jmsim.cli.progress import showing_progress
    from jmsim.report.fit.tables import baseline_table, cluster_table

    outputs = Outputs([file, data, subjects, *plugins], force)
    outputs.claim(out, output.FIT)
    outputs.claim(clusters, output.CLUSTERS)
    outputs.claim(baseline, output.BASELINE)
    outputs.claim(scenario, output.SCENARIO)
    outputs.claim(pool := scenario and _pool_beside(scenario), output.POOL)
    with showing_progress():
        fits = fit_methods(
            file, data, methods or [None], subjects=subjects, settings=settings, encoding=encoding, plugins=plugins
        )
    if out:  # First, so that a long fit is not lost to a closed pipe.
        outputs.save(out, fits.to_json().encode())
    click.echo(fits.to_json() if style == "json" else str(fits), nl=False)
    for path, table in (clusters, cluster_table), (baseline, baseline_table):
        if path and any(fit.ok for fit in fits.values()):
            outputs.save(path, table(fits).encode())
    if scenario and pool and (first := next(iter(fits.values()))).ok:
        from jmsim.api.pilot import pilot_files

        written = pilot_files(first, pool.name)
        outputs.save(pool, (written.pool or "").encode())
        outputs.save(scenario, written.scenario.encode())
        private = "holds subjects' own covariates and times"
        click.echo(f"Wrote {scenario}, which can be shared, and {pool}, which {private}.", err=True)
    for label, fit in fits.items():
        if not fit.ok:
            raise JmsimError(f"the fit{f' by {label}' * (len(fits) > 1)} failed: {fit.message}")


def _pool_beside(scenario: Path) -> Path:
    if scenario.exists() and (not scenario.is_file() or scenario.absolute().is_relative_to("/dev")):
        raise InputError(f"{scenario}: a scenario's pool is written beside it; name an ordinary file")
    return scenario.with_name(f"{scenario.stem}.pool.yaml")
