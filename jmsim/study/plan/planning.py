"""What a plan records of a cell: the keys of its methods, and the code behind each."""

from jmsim.study.cells.cell import PreparedCell
from jmsim.study.store import files
from jmsim.study.store.pieces import Series
from jmsim.study.store.plans import PlannedCell


def series(cell: PreparedCell, label: str) -> Series:
    return Series(cell.cell.id, files.digest([label, cell.methods[label].fingerprint]))


def planned(cell: PreparedCell) -> PlannedCell:
    return PlannedCell(
        settings=cell.cell.settings,
        notes=cell.notes,
        replicates=cell.cell.scenario.replicates,
        level=cell.cell.scenario.level,
        methods={label: series(cell, label).key for label in cell.methods},
        against={
            label: {name: value for name, value in method.against.items() if value != 0}
            for label, method in cell.methods.items()
        },
        code={label: method.code for label, method in cell.methods.items()},
        method_notes={label: method.notes for label, method in cell.methods.items() if method.notes},
    )
