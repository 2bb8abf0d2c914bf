"""Stored estimates with the values that they are tested against, which their plan holds.

Plans from release 0.2.0 and earlier hold none, and their pieces may hold truths that do not carry over to the
method. Both are then worked out from the scenario in the plan.
"""

import json
import logging
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmsim.errors import InputError
from jmsim.study.store.plans import PlannedSeries

if TYPE_CHECKING:
    from jmsim.generate.population import Population
    from jmsim.spec.study.study import Cell

log = logging.getLogger("jmsim")


@dataclass(frozen=True)
class Scoring:
    against: dict[str, float | None]  # by parameter; any other is tested against zero
    unscored: frozenset[str] = frozenset()  # parameters whose stored truth is withdrawn


def annotated(rows: pa.Table, wanted: PlannedSeries) -> pa.Table:
    """The rows of one series, with the column `against` after `truth`."""
    encoded = pc.dictionary_encode(rows["parameter"]).combine_chunks()
    names, place = tuple(encoded.dictionary.to_pylist()), rows.column_names.index("truth")
    if (against := wanted.cell.against.get(wanted.method)) is not None:
        scoring = Scoring(against)
    else:
        scoring = _from_scenario(json.dumps(wanted.plan.document), wanted.series.cell, wanted.method, names)
    if scoring.unscored:
        withdrawn = np.array([name in scoring.unscored for name in names])[encoded.indices.to_numpy()]
        rows = rows.set_column(place, "truth", pc.if_else(withdrawn, None, rows["truth"]))
    return with_against(
        rows, pa.array([scoring.against.get(n, 0.0) for n in names], pa.float64()).take(encoded.indices)
    )


def with_against(rows: pa.Table, against: pa.Array) -> pa.Table:
    return rows.add_column(rows.column_names.index("truth") + 1, "against", against)


@lru_cache(maxsize=4096)
def _from_scenario(document: str, cell_id: str, label: str, names: tuple[str, ...]) -> Scoring:
    """A method's tests and truths, from its scenario. This imports the models, as no other reader of results does."""
    from jmsim.methods.plugins.code import Pickled, Plugin
    from jmsim.methods.plugins.loading import using
    from jmsim.methods.registry import METHODS
    from jmsim.study.cells.cell import prepare_method

    try:
        cell, population = _population(document, cell_id)
        use = cell.scenario.methods[label].use
        # Stored results load no code, so a user's method is known by its parameters alone.
        stand_in = Plugin(use, "", names, arguments={}, open_ended=True, digest="", code=Pickled(b""))
        with using({} if use in METHODS else {use: stand_in}):
            method = prepare_method(cell, label, population, population.sample())
    except InputError as error:
        log.warning(f"The results of {label} in cell {cell_id} have no tests ({error}); run the scenario again")
        return Scoring(dict.fromkeys(names))
    unscored = (name for name, truth in zip(method.parameters, method.truths, strict=True) if truth is None)
    return Scoring({name: method.against.get(name) for name in names}, frozenset(unscored))


@lru_cache(maxsize=4)
def _population(document: str, cell_id: str) -> tuple["Cell", "Population"]:
    from jmsim.generate.population import Population

    if (cell := _cells(document).get(cell_id)) is None:
        raise InputError("this release would generate other data from their scenario")
    return cell, Population.of(cell.scenario)


@lru_cache(maxsize=4)
def _cells(document: str) -> dict[str, "Cell"]:
    from jmsim.spec.study.study import load_study

    return {cell.id: cell for cell in load_study(json.loads(document)).cells}
