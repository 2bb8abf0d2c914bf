"""A small real study, and ways to run it and look at what it stored."""

import copy
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from click.testing import CliRunner, Result

from jmsim.cli.main import main

KEY = ["cell", "replicate", "method", "parameter"]
SCENARIO = {
    "seed": 7,
    "replicates": 12,
    "model": {"markers": {"z": {"fixed": "1 + t", "random": "1"}}, "events": {"death": {"terms": "value(z)"}}},
    "truth": {
        "z": {"coef": {"Intercept": 0, "t": 0.5}, "tau": {"Intercept": 1}, "sigma": 0.4},
        "death": {"coef": {"value(z)": 0.5}, "rate": 1, "shape": 1.5},
    },
    "design": {"N": 30, "n_i": 4, "visits": {"from": 0, "to": 1}, "censoring": {"type": "administrative", "at": 1.5}},
    "methods": {"jm": None, "nts": None},
}
LONG = {"replicates": 500, "methods": {"jm": None, "nts": None, "mts": {"bootstraps": 5}}}
# What the fixture `small_tasks` does, for another process.
SMALL_TASKS = (
    "from jmsim.study.backends import workers; from jmsim.study.plan import schedule; "
    "schedule.MOST_REPLICATES = 50; workers.SMALL = 0"
)


def scenario(folder: Path, sigma: float = 0.4, **changes: Any) -> Path:
    """Write, or edit, `folder/study.yaml`."""
    document = copy.deepcopy(SCENARIO) | changes
    document["truth"]["z"]["sigma"] = sigma
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "study.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
    return folder / "study.yaml"


def jmsim(*words: object, code: int = 0) -> Result:
    """Run a command in this process."""
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run(file: Path, *words: object, code: int = 0) -> Result:
    """Run a scenario into the folder `study` beside it."""
    return jmsim("run", file, "--out", file.parent, "--jobs", 1, *words, code=code)


def follow(advice: str) -> None:
    """Type each command that the text gives on a line of its own."""
    lines = [line for line in advice.splitlines() if line.startswith("  jmsim ")]
    assert lines, advice
    for line in lines:
        jmsim(*shlex.split(line)[1:])


def start(*words: object, before: str = "", **options: Any) -> subprocess.Popen[str]:
    """Start a command as the leader of a new process group, after the Python statements `before`."""
    program = f"{before}\nfrom jmsim.cli.main import main\nmain()"
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)


def pieces(study: Path, folder: str = "estimates") -> list[Path]:
    return sorted((study / folder).glob("[!.]*.parquet"))


def snapshot(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(study: Path) -> pa.Table:
    """The estimates as any Parquet reader sees them, having checked that no row is doubled."""
    table = pq.read_table(study / "estimates")
    assert len(table.group_by(KEY).aggregate([])) == len(table)
    return table.sort_by([(name, "ascending") for name in KEY])


def counts(study: Path) -> dict[tuple[str, str], int]:
    """Replicates by cell and method."""
    table = rows(study).group_by(["cell", "method"]).aggregate([("replicate", "count_distinct")])
    return {(row["cell"], row["method"]): row["replicate_count_distinct"] for row in table.to_pylist()}


def summary(study: Path) -> pa.Table:
    return pq.read_table(study / "summary.parquet")


def assert_same(table: pa.Table, expected: pa.Table) -> None:
    assert table.schema.equals(expected.schema)
    for name in expected.column_names:
        if pa.types.is_floating(expected[name].type):
            np.testing.assert_allclose(table[name], expected[name], rtol=0, atol=1e-6, err_msg=name)
        else:
            assert table[name].equals(expected[name]), name
