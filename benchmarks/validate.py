"""The long validation study: does each method recover the truth? Prints Markdown, and resumes if stopped."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import sqrt
from pathlib import Path
from typing import Any

import jmsim
from benchmarks.hard_fits import many_markers, starts_from_the_truth, yearly_grids
from benchmarks.process import ROOT

CONFIGS = ROOT / "configs"
COVERAGE = (0.93, 0.97)
MARGIN = 2  # Monte Carlo SEs by which a coverage may lie outside that band
LAST = "three_markers"  # by far the slowest

# Mean estimate, mean SE, SD and coverage in J. Murray's thesis, from 300 replicates.
PUBLISHED_REPLICATES = 300
PUBLISHED = {
    "death.coef.random(y1)": (0.499, 0.094, 0.099, 0.96),
    "death.coef.random(y2)": (-0.490, 0.087, 0.087, 0.95),
    "death.coef.random(y3)": (0.464, 0.094, 0.089, 0.94),
}

# Mean estimate and SD in as many replicates of the twin study, by a separate program.
TWINS = {
    "onset.genetic": (1.0372, 0.2781),
    "onset.common": (0.3021, 0.2054),
    "onset.share.genetic": (0.3429, 0.0818),
    "onset.share.common": (0.1015, 0.0698),
}

NOISY = {"truth.z.sigma": 1.2, "design.visits": {"rate": 2.5, "to": 5}, "departures.effects": {"type": "normal"}}
FEW_CENTRES = {"model.events.relapse.random": "1", "truth.rho": None, "design.N": 200, "design.clusters.count": 20}
FURTHER = ("yearly_grids", "two_maxima", "many_markers")  # checks in hard_fits.py

Row = dict[str, Any]  # of a study's summary


@dataclass(frozen=True)
class Study:
    name: str
    file: str  # under configs/, without .yaml
    replicates: int | None = None  # by default, the file's
    settings: dict[str, Any] = field(default_factory=dict)
    methods: tuple[str, ...] = ("jm",)  # the file's labels, or methods' names
    bias: float | None = None  # the most allowed, in sample SEs


STUDIES = (
    *(Study(path.stem, f"models/{path.stem}") for path in sorted(CONFIGS.glob("models/*.yaml")) if path.stem != LAST),
    Study("lme_cox", "lme_cox", 5000),
    Study("lme_cox_2000", "lme_cox", 2000, {"design.N": 2000}, bias=0.1),
    Study("lme_cox_2000_truncated", "lme_cox", 2000, {"design.N": 2000, "design.truncation": True}, bias=0.1),
    *(Study(name, name, 1000) for name in ("poisson_aft", "bernoulli_aft", "nlme_aft")),
    *(Study(name, name, methods=("phmm",)) for name in ("phmm_centres", "phmm_twins")),
    Study("revival", "revival", methods=("revival", "revival_uncensored")),
    Study("robustness", "robustness", 500, {"design.N": 1000}, ("conditional_score",), bias=0.25),
    Study("robustness_locf", "robustness", 100, {"design.N": 1000}, ("locf",)),  # It is meant to miss.
    Study("noisy_score", "robustness", 500, NOISY, ("conditional_score",)),
    *(
        Study(f"slope_sd_{sd}", "models/exponential", 1000, {"design.N": 100, "truth.z.tau.t": sd}, ("jm", "mixed"))
        for sd in (0, 0.03, 0.06, 0.1)
    ),
    *(
        Study(
            f"centre_sd_{sd}", "phmm_centres", 1000, FEW_CENTRES | {"truth.relapse.tau": {"Intercept": sd}}, ("phmm",)
        )
        for sd in (0, 0.1, 0.3)
    ),
    Study(LAST, f"models/{LAST}"),
)


def run(study: Study, out: Path, jobs: int | None) -> dict[str, list[Row]]:
    """The rows that have a truth, by a title for each cell and method."""
    results = jmsim.run(
        CONFIGS / f"{study.file}.yaml",
        out=out / study.name,
        settings=study.settings,
        methods=study.methods,
        replicates=study.replicates,
        jobs=jobs,
    )
    groups: dict[str, list[Row]] = {}
    for row in results.summary.to_pylist():
        if row["truth"] is not None and row["method"] in study.methods:
            varied = [f"{name} = {row[name]}" for name in results.settings if name not in study.settings]
            method = [] if study.methods == ("jm",) else [row["method"]]
            groups.setdefault(", ".join([study.name, *varied, *method]), []).append(row)
    return groups


def standardised(row: Row) -> float:
    return row["bias"] / row["sample_se"]


def misses(study: Study, rows: Sequence[Row]) -> Iterator[str]:
    low, high = COVERAGE
    for row in rows:
        if row["coverage"] is None:
            yield f"`{row['parameter']}` has no interval"
            continue
        nearest = min(max(row["coverage"], low), high)
        if abs(row["coverage"] - nearest) > MARGIN * sqrt(nearest * (1 - nearest) / row["used_interval"]):
            yield f"`{row['parameter']}` {row['coverage']:.1%}"
        if study.bias is not None and abs(standardised(row)) > study.bias:
            yield f"`{row['parameter']}` bias {standardised(row):+.2f}"


def coverages(rows: Sequence[Row]) -> str:
    found = [100 * row["coverage"] for row in rows if row["coverage"] is not None]
    return f"{min(found):.1f}-{max(found):.1f}" if found else ""


def line(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*titles: str) -> str:
    return line(*titles) + "\n" + "|---" * len(titles) + "|"


def recovery(study: Study, title: str, rows: Sequence[Row]) -> str:
    worst = max((row for row in rows if row["sample_se"]), key=lambda row: abs(standardised(row)))
    return line(
        title,
        f"{rows[0]['replicates']:,}",
        rows[0]["failures"] or 0,
        f"{standardised(worst):+.2f} `{worst['parameter']}`",
        coverages([row for row in rows if ".coef." in row["parameter"]]),
        coverages([row for row in rows if ".coef." not in row["parameter"]]),
        ", ".join(misses(study, rows)) or "none",
    )


def gap(row: Row, mean: float, sd: float) -> str:
    """Two studies agree within three times the root of their summed squared Monte Carlo SEs."""
    ratio = (row["estimate"] - mean) / sqrt(row["estimate_mcse"] ** 2 + sd**2 / PUBLISHED_REPLICATES)
    return f"{ratio:+.1f}" + (" (differs)" if abs(ratio) > 3 else "")


def twin_comparison(row: Row) -> str:
    mean, sd = TWINS[row["parameter"]]
    ours, theirs = f"{row['estimate']:.3f} / {row['sample_se']:.3f}", f"{mean:.3f} / {sd:.3f}"
    return line(f"`{row['parameter']}`", f"{row['truth']:.3f}", ours, theirs, gap(row, mean, sd))


def comparison(row: Row) -> str:
    mean, se, sd, coverage = PUBLISHED[row["parameter"]]
    return line(
        f"`{row['parameter']}`",
        row["truth"],
        f"{row['estimate']:.3f} / {row['se']:.3f} / {row['sample_se']:.3f} / {row['coverage']:.0%}",
        f"{mean:.3f} / {se:.3f} / {sd:.3f} / {coverage:.0%}",
        gap(row, mean, sd),
    )


def main() -> None:
    names = [*(study.name for study in STUDIES), *FURTHER]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STUDY", help=", ".join(names))
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "validate")
    parser.add_argument("-j", "--jobs", type=int, help="workers (default: one for each CPU)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no study {', '.join(sorted(unknown))}; --help lists them")
    done = [
        (study, title, rows)
        for study in STUDIES
        if study.name in options.names or not options.names
        for title, rows in run(study, options.out, options.jobs).items()
    ]
    print(header("Study", "Replicates", "Failed", "Worst bias / SD", "`coef` cover %", "Others %", "Misses"))
    print(*(recovery(*entry) for entry in done), sep="\n")
    for rows in (rows for _, title, rows in done if title == LAST):
        print("\n" + header("Association", "Truth", "Mean / SE / SD / coverage", "Published", "Gap in MC SEs"))
        print(*(comparison(row) for row in rows if row["parameter"] in PUBLISHED), sep="\n")
    for rows in (rows for study, _, rows in done if study.name == "phmm_twins"):
        print("\n" + header("Twins", "Truth", "Mean / SD", "Separate program", "Gap in MC SEs"))
        print(*(twin_comparison(row) for row in rows if row["parameter"] in TWINS), sep="\n")
    if "yearly_grids" in (options.names or names):
        print("\n" + header("Fit", "Parameter", "Truth", "Exact times", "Yearly grid", "Yearly grid, `ties: breslow`"))
        print(*(line(*cells) for cells in yearly_grids()), sep="\n")
    if "two_maxima" in (options.names or names):
        print("\n" + starts_from_the_truth())
    if "many_markers" in (options.names or names):
        print("\n" + header("Markers", "Replicates", "Usable", "Parameters", "Mean cover %", "Range"))
        print(*(line(*cells) for cells in many_markers(options.out, options.jobs)), sep="\n")


if __name__ == "__main__":
    main()
