"""The checks that need generated data. `check`, `run`, `submit` and `power` all make them before any work."""

from collections.abc import Sequence

from jmsim.errors import under
from jmsim.spec.study import Study
from jmsim.study.cell import PreparedCell

TRIAL_MEASUREMENTS = 1_000_000  # Shared among up to 20 cells; further cells get as many each.


def validate(study: Study, cells: Sequence[PreparedCell]) -> None:
    """Raise InputError if a cell's first replicates cannot be generated, or a method cannot take the first."""
    for prepared in cells:
        count = min(trial_replicates(prepared, len(cells)), prepared.cell.scenario.replicates)
        with study.blame(prepared.cell):
            check_methods(prepared)
            if count > 1:
                prepared.run(range(2, count + 1), [])


def check_methods(prepared: PreparedCell) -> None:
    """Raise InputError if a method cannot take the cell's first replicate."""
    first = prepared.simulate([1])
    for label, method in prepared.methods.items():
        with under("methods", label):
            method.estimator.method.check_data(method.estimator.model, first)


def trial_replicates(prepared: PreparedCell, cells: int) -> int:
    """As many as can be generated in a moment, when the study has this many cells."""
    scenario = prepared.cell.scenario
    visits = sum(scenario.design.visit_count(name) for name in scenario.generating.markers)
    measurements = max(scenario.design.N * max(visits, 10), 500)
    return max(1, TRIAL_MEASUREMENTS // min(cells, 20) // measurements)
