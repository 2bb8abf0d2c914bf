"""Results of R's survival 3.5.3 on one untidy table. `python -m tests.from_r.frozen` computes them again."""

import csv
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from tests.methods.test_survival import rows, scattered

HERE = Path(__file__).parent


@cache
def table():
    """With wards that differ in their hazards, and a follow-up time that has no ties."""
    visits = rows().to_pylist()
    more = ({"ward": int(12 * scattered(v["id"], 2)), "exact": v["time"] + scattered(v["id"], 39) / 2} for v in visits)
    return pa.Table.from_pylist([visit | own for visit, own in zip(visits, more, strict=True)])


def frozen(name, case):
    with (HERE / f"{name}.csv").open() as file:
        found = [row for row in csv.DictReader(file) if row["case"] == case]
    assert found
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(table(), f"{folder}/visits.csv")
        subprocess.run(["Rscript", "survival.R", f"{folder}/visits.csv"], cwd=HERE, check=True)
