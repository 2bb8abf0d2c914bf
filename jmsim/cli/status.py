"""`jmsim status`."""

from pathlib import Path

import click


@click.command(short_help="Show what is done, missing and failed.")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Count the replicates done, missing and failed in a study, or in all studies below DIR.

    A failed replicate is done: its method gave no estimate, and would give none again. An unfinished
    study ends with the commands that finish it, as does one whose methods a release has since corrected.
    Nothing is changed.

    \b
    Example:
      jmsim status results/lme_cox
    """
    from tabulate import tabulate

    from jmsim.report.study.summary import describe
    from jmsim.study.results.results import find_studies
    from jmsim.study.results.status import status

    sections = []
    for study in map(status, find_studies(folder)):
        rows = [
            [
                f"{row.cell} {describe(row.settings)}",
                row.method,
                row.done,
                row.missing,
                sum(row.failed.values()),
                ", ".join(f"{reason}: {count}" for reason, count in row.failed.items()),
            ]
            for row in study.progress
        ]
        done, missing = sum(row.done for row in study.progress), sum(row.missing for row in study.progress)
        state = f"unfinished, {done:,} fits done and {missing:,} missing" if missing else f"finished, {done:,} fits"
        state += ", but out of date" * bool(study.outdated and not missing)
        headers, align = ("cell", "method", "done", "missing", "failed", ""), ("left", "left", *["right"] * 3, "left")
        sections += [f"{study.name}: {state}", tabulate(rows, headers, "plain", disable_numparse=True, colalign=align)]
        if study.outdated:
            sections.append(f"{study.outdated} Run them again.")
        if study.commands:
            sections.append("\n  ".join(["To finish it:", *study.commands]))
    click.echo("\n\n".join(sections))
