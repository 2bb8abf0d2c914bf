"""Fits of many markers at once. The designs follow `configs/models/seven_markers.yaml`."""

import json
import sys
from math import exp
from pathlib import Path
from typing import Any

from benchmarks.limits import judged
from benchmarks.process import JMSIM, measure
from benchmarks.speed import NoPeer, duration, exported, in_process

TRUTHS = {
    "gaussian": {"coef": [2, -0.1, 0.1, -0.2], "tau": [0.5, 0.06**0.5], "sigma": 0.4},
    "poisson": {"coef": [2, -0.1, 0.1, 0.2], "tau": [0.5**0.5, 0.3]},
    "bernoulli": {"coef": [1, -1, 1, -1], "tau": [2**0.5]},
}
TERMS = "Intercept", "t", "x1", "x2"


def scenario(families: list[str], subjects: int, baseline: str, association: float, rho: float) -> dict[str, Any]:
    """Each marker's departure from its mean enters the hazard, with alternating signs."""
    markers, truth, coefficients = {}, {}, {"x2": -0.2}
    for number, family in enumerate(families):
        name, values = f"y{number + 1}", TRUTHS[family]
        random = " + ".join(["1", "t"][: len(values["tau"])])
        markers[name] = {"family": family, "fixed": "1 + t + x1 + x2", "random": random}
        truth[name] = values | {key: dict(zip(TERMS, values[key], strict=False)) for key in ("coef", "tau")}
        coefficients[f"random({name})"] = association * (-1) ** number
    return {
        "seed": 1,
        "model": {"markers": markers, "events": {"death": {"baseline": baseline, "terms": " + ".join(coefficients)}}},
        "generate": {"events": {"death": {"baseline": "gompertz"}}},
        "truth": truth | {"death": {"coef": coefficients, "rate": exp(-2.7), "shape": 0.1}, "rho": rho},
        "design": {
            "N": subjects,
            "n_i": 10,
            "visits": {"from": 0, "to": 5},
            "covariates": {"x1": {"type": "normal"}, "x2": {"type": "bernoulli"}},
            "censoring": [{"type": "exponential", "rate": exp(-3.5)}, {"type": "administrative", "at": 5.1}],
        },
        "methods": ["jm"],
    }


MIXED = [*TRUTHS] * 3, 500, "gompertz", 0.3, 0.1
PBC_MARKERS = {
    "bilirubin": "log(serBilir)",
    "protein": "albumin",
    "sgot": "log(SGOT)",
    "platelet": "log(platelets)",
    "clotting": "log(prothrombin)",
    "phosphatase": "log(alkaline)",
}
DESIGNS = (
    ("seven Gaussian markers, N = 500, an unspecified baseline", 3, (["gaussian"] * 7, 500, "unspecified", 0.5, 0.0)),
    ("twenty Gaussian markers, 40 effects, N = 1,000", 60, (["gaussian"] * 20, 1000, "gompertz", 0.2, 0.2)),
    ("three each of Gaussian, Poisson and binary, N = 500", 30, MIXED),
)


def many_markers(folder: Path) -> list[list[str]]:
    rows, file = [], folder / "markers.yaml"
    for work, limit, design in DESIGNS:
        file.write_text(json.dumps(scenario(*design)))
        (data,) = in_process("export", scenario=str(file), settings=[], count=1, folder=str(folder))
        task = json.dumps({"scenario": str(file), "data": data, "repeats": 1})
        api, command = (
            measure(sys.executable, "-m", "benchmarks.api", "one_fit", task),
            measure(*JMSIM, "fit", file, data),
        )
        fit = json.loads(api.output)
        measured = f"{duration(fit['seconds'])}, {api.megabytes:.0f} MB (command: {duration(command.cpu)})"
        met = bool(fit["usable"]) and fit["seconds"] < limit and api.megabytes < 2000
        rows.append([f"`fit`, {work}", measured, judged(f"{limit} s and 2 GB", met)])
    return rows


def pbc_markers(folder: Path) -> list[list[str]]:
    """One, five and six straight lines, each with its current value in a Weibull hazard."""
    try:
        data, file, seconds = exported("pbc2", folder), folder / "pbc.yaml", {}
    except NoPeer as reason:
        return [["`fit`, several markers of `pbc2`", str(reason), ""]]
    for count in 1, 5, 6:
        names = list(PBC_MARKERS)[:count]
        markers = {name: {"response": PBC_MARKERS[name], "fixed": "1 + t", "random": "1 + t"} for name in names}
        death = {
            "time": "years",
            "status": "status2",
            "terms": " + ".join(["drug", *(f"value({name})" for name in names)]),
        }
        file.write_text(json.dumps({"data": {"t": "year"}, "model": {"markers": markers, "events": {"death": death}}}))
        seconds[count] = in_process("one_fit", scenario=str(file), data=data)["seconds"]
    growth = seconds[6] / seconds[1]
    return [
        ["`fit`, five markers of `pbc2`", duration(seconds[5]), judged("1 s", seconds[5] < 1)],
        ["The same with six", f"{duration(seconds[6])}, {growth:.1f}x one marker's", judged("20x", growth < 20)],
    ]


ROWS = {"many-markers": many_markers, "pbc-markers": pbc_markers}
