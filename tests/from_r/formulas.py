"""Generated formulas, and what R makes of them. `python -m tests.from_r.formulas` computes formulas.csv again."""

import csv
import random
import subprocess
import tempfile
from functools import cache
from itertools import product
from pathlib import Path
from statistics import NormalDist

import pyarrow as pa
import pyarrow.csv

HERE = Path(__file__).parent

# As jmsim and R write them. R would take a bare comparison for a factor, and its `poly` is orthogonal by default.
IN_R = {
    "I(t > 1)": "as.numeric(t > 1)",
    'I(b == "v")': "as.numeric(b == 'v')",
    "min(t, 2)": "pmin(t, 2)",
    "poly(x, 2)": "poly(x, 2, raw = TRUE)",
}


@cache
def table():
    """Every combination of the factors has ten subjects, with four visits each. `random()` never changes its stream."""
    uniform, rows = random.Random(1).random, []

    def normal():
        return round(NormalDist().inv_cdf(uniform()), 3)

    for number, (a, b, c, dose, _) in enumerate(product("pq", "uvw", "mn", (1, 2, 4), range(10))):
        own = {"id": number, "a": a, "b": b, "c": c, "dose": dose, "x": normal(), "w": normal()}
        own |= {"time": round(3 + 5 * uniform(), 6), "status": int(uniform() < 0.9)}
        level = normal() + (a == "q") + dose / 4
        rows += [own | {"t": t, "z": round(level + t * (b == "v") / 3 + normal(), 3)} for t in range(4)]
    return pa.Table.from_pylist(rows)


def generated():
    """(kind, formula) for a marker, a Cox model, and a Cox model stratified by b."""
    rng, cases = random.Random(2), {}
    for kind, count in ("marker", 260), ("cox", 330), ("strata", 400):
        while len(cases) < count:
            # Two functions of one variable would be collinear in ways that only the data show.
            pool = ["a", "c", "w", rng.choice(["x", "x", "poly(x, 2)", "abs(x)"]), rng.choice(["dose", "factor(dose)"])]
            pool += ["b" if kind == "strata" else rng.choice(["b", "b", 'I(b == "v")'])]
            pool += [rng.choice(["t", "t", "factor(t)", "I(t > 1)", "min(t, 2)"])] * (kind == "marker")
            pool = rng.sample(pool, 4)
            text = " + ".join(_term(rng, pool) for _ in range(rng.randint(1, 3)))
            cases[kind, rng.choice(["", "", "0 + "]) + text] = None
    return list(cases)


def _term(rng, pool):
    shapes = ["{}", "{}:{}", "{}:{}", "{}*{}", "{}:{}:{}", "{}*{}:{}", "({} + {}):{}", "({} + {} + {})^2"]
    return rng.choice([*shapes, "{0}*{1} - {0}"]).format(*rng.sample(pool, 3))


def frozen():
    with (HERE / "formulas.csv").open() as file:
        return list(csv.DictReader(file))


def _in_r(formula):
    for ours, theirs in IN_R.items():
        formula = formula.replace(ours, theirs)
    return formula


if __name__ == "__main__":
    cases = [{"kind": kind, "formula": formula, "r": _in_r(formula)} for kind, formula in generated()]
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(table(), f"{folder}/visits.csv")
        pyarrow.csv.write_csv(pa.Table.from_pylist(cases), f"{folder}/cases.csv")
        subprocess.run(["Rscript", "formulas.R", folder], cwd=HERE, check=True)
