"""`python -m benchmarks [NAME...]` prints the Markdown of docs/performance.md's results."""

import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click

from benchmarks import commands, limits, many_markers, prediction, scale, speed, wide
from benchmarks.process import JMSIM, Failed, measure

Rows = list[list[str]]
PEER_TIMES: speed.PeerTimes = {}


def _beside_peer(name: str, folder: Path) -> Rows:
    return [speed.ROWS[name](folder, PEER_TIMES)]


TABLES: dict[str, tuple[str, tuple[str, ...], dict[str, Callable[[Path], Rows]]]] = {
    "wide": ("Every model and method", wide.HEADER, wide.ROWS),
    "targets": ("Worked examples", speed.HEADER, {name: partial(_beside_peer, name) for name in speed.ROWS}),
    "limits": (
        "Time and memory",
        limits.HEADER,
        limits.ROWS | many_markers.ROWS | prediction.ROWS | scale.ROWS | commands.ROWS,
    ),
}
ROWS = {name: row for *_, rows in TABLES.values() for name, row in rows.items()}
GROUPS = {group: list(rows) for group, (*_, rows) in TABLES.items()}
GROUPS["wide"] += ["long-subject", "commands"]
GROUPS["scale"] = list(scale.ROWS)
ALONE = ("help", "thesis", "power", "workers")  # Wall times, which need the whole machine.


@click.command(help=f"Run these groups ({', '.join(GROUPS)}) or rows, or all.\n\nRows: {', '.join(ROWS)}.")
@click.argument("names", nargs=-1, metavar="[NAME]...", type=click.Choice([*GROUPS, *ROWS]))
@click.option("--jobs", "-j", type=click.IntRange(1), default=1, help="Rows at once: at most one a core.")
def main(names: tuple[str, ...], jobs: int) -> None:
    wanted = {row for name in names or ROWS for row in GROUPS.get(name, [name])}
    chosen = [name for name in ROWS if name in wanted]
    try:
        setting = _setting(jobs)
    except Failed as error:
        sys.exit(str(error))
    with tempfile.TemporaryDirectory() as scratch:
        # Not timed: a fresh installation compiles its modules on first use.
        measure(*JMSIM, "run", "configs/lme_cox.yaml", "--replicates=2", "--jobs=1", f"--out={scratch}")
    with ThreadPoolExecutor(jobs) as pool:
        together = [name for name in chosen if name not in ALONE]
        results = dict(zip(together, pool.map(_run, together), strict=True))
    results |= {name: _run(name) for name in chosen if name in ALONE}
    click.echo(setting)
    for title, header, rows in TABLES.values():
        lines = [_line([name, *row]) for name in rows for row in results.get(name) or ()]
        if lines:
            click.echo("\n".join([f"\n### {title}\n", _line(header), _line(["---"] * len(header)), *lines]))
    if failed := [name for name, rows in results.items() if rows is None]:
        sys.exit(f"These rows failed, and are left out: {' '.join(failed)}")


def _run(name: str) -> Rows | None:
    """Progress goes to standard error, so that the output can be redirected."""
    start = time.perf_counter()
    try:
        with tempfile.TemporaryDirectory() as folder:
            rows = ROWS[name](Path(folder))
    except Failed as error:
        click.echo(f"{name}: {error}", err=True)
        return None
    click.echo("\n".join([f"{name}, {time.perf_counter() - start:.0f} s", *map(_line, rows)]), err=True)
    return rows


def _setting(jobs: int) -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    packages = ", ".join(f"{name} {version(name)}" for name in ("jmsim", "numpy", "scipy"))
    peers = []
    for ask in (partial(speed.run_r, "versions"), partial(speed.run_jmstate, "version")):
        try:
            peers.append(ask())
        except speed.NoPeer as reason:
            peers.append(str(reason))
    machine = f"{next(models, platform.machine())}, {os.cpu_count()} CPUs, `--jobs {jobs}`"
    return f"{machine}. Python {platform.python_version()}, {packages}.\n{'; '.join(peers)}."


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
