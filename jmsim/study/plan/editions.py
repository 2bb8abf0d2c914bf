"""Editions of a scenario, and what two of them have in common."""

import json
from collections.abc import Mapping
from typing import Any

from jmsim.spec.study.study import Cell, Study
from jmsim.study.plan.compute import release
from jmsim.study.store import files


def edition(scenario: Mapping[str, Any]) -> str:
    """A hash of the scenario and the release. It ignores comments and layout, but not order, as covariates need."""
    return files.digest([json.dumps(scenario), release()])


def same_analysis(before: Cell | None, after: Cell | None, label: str) -> bool:
    """Whether both ask for this method on the same data with the same settings, whatever code then runs it."""
    if before is None or after is None or before.id != after.id or label not in before.scenario.methods:
        return False
    old, new = before.scenario, after.scenario
    return (old.methods[label], old.level, old.prediction) == (new.methods.get(label), new.level, new.prediction)


def only_adds(before: Study, after: Study) -> bool:
    """Whether `after` asks for every method in every cell of `before`."""
    cells = {cell.id: cell for cell in after.cells}
    return all(same_analysis(old, cells.get(old.id), label) for old in before.cells for label in old.scenario.methods)
