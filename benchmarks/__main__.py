"""`python -m benchmarks [NAME...]` prints Markdown tables, a row at a time."""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import limits, prediction, speed
from benchmarks.process import JMSIM, ROOT, measure

LIMITS = limits.ROWS | prediction.ROWS
NAMES = [*speed.ROWS, *LIMITS, "scale"]


@click.command(help=f"Run the benchmarks with these names, or all: {', '.join(NAMES)}.")
@click.argument("names", nargs=-1, metavar="[NAME]...", type=click.Choice(NAMES))
def main(names: tuple[str, ...]) -> None:
    chosen = names or NAMES
    packages = ", ".join(f"{name} {version(name)}" for name in ("jmsim", "numpy", "scipy"))
    click.echo(f"{platform.machine()}, {os.cpu_count()} CPUs; Python {platform.python_version()}, {packages}")
    with tempfile.TemporaryDirectory() as scratch:
        # Not timed: a fresh installation compiles its modules on first use.
        measure(*JMSIM, "run", "configs/lme_cox.yaml", "--replicates=2", "--jobs=1", f"--out={scratch}")
        peers: speed.PeerTimes = {}
        for name in _table(speed.HEADER, [name for name in speed.ROWS if name in chosen]):
            _row([name, *speed.ROWS[name](Path(tempfile.mkdtemp(dir=scratch)), peers)])
        for name in _table(limits.HEADER, [name for name in LIMITS if name in chosen]):
            for row in LIMITS[name](Path(tempfile.mkdtemp(dir=scratch))):
                _row([name, *row])
    if "scale" in chosen:
        click.echo()
        sys.exit(subprocess.run([sys.executable, "-m", "benchmarks.scale"], cwd=ROOT).returncode)


def _table(header: tuple[str, ...], names: list[str]) -> list[str]:
    if names:
        click.echo()
        _row(header)
        _row(["---"] * len(header))
    return names


def _row(cells: Iterable[str]) -> None:
    click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
