"""The data of a study's replicates."""

import io
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from jmsim.data.batch import Batch
from jmsim.data.export import to_table
from jmsim.data.io.header import MAX_ROWS
from jmsim.data.io.suffixes import FORMATS, UNREADABLE, is_parquet
from jmsim.errors import InputError
from jmsim.numerics.threads import one_thread
from jmsim.report.writers import csv
from jmsim.spec.model.columns import column_or_expression
from jmsim.spec.model.event import Event
from jmsim.spec.sources.source import FileOrMapping
from jmsim.spec.study.file import MAX_REPLICATES
from jmsim.spec.study.scenario import Scenario
from jmsim.spec.study.study import Cell, Settings, Study, load_study
from jmsim.study.cells.cell import prepare_data


def simulate(
    scenario: FileOrMapping, replicate: int | Sequence[int] = 1, *, settings: Settings = (), cell: int | str = 1
) -> pa.Table:
    """Exactly the data that a study fits in this replicate, with a row for each visit.

    `scenario` is a file or its content as a mapping, and `settings` replace values at dotted paths.
    Replicates and cells count from 1; `cell` may also be an id from the results. Several replicates,
    such as `range(1, 11)`, come one after another, with a first column `replicate`.
    """
    study = load_study(scenario, settings)
    return simulate_cell(study, choose_cell(study, cell), replicate)


def choose_cell(study: Study, choice: int | str) -> Cell:
    for number, cell in enumerate(study.cells, 1):
        if str(choice) in (str(number), cell.id):
            return cell
    raise InputError(f"there is no cell '{choice}'; give a number from 1 to {len(study.cells)}, or a cell's id")


def simulate_cell(study: Study, cell: Cell, replicate: int | Sequence[int]) -> pa.Table:
    replicates = [replicate] if isinstance(replicate, str) or not isinstance(replicate, Sequence) else replicate
    _check_replicates(replicates, cell.scenario)
    with study.blame(cell), one_thread():
        prepared = prepare_data(cell)
        tables = [_as_the_file_reads_it(prepared.simulate([int(r)]), cell.scenario) for r in replicates]
    if replicates is not replicate:
        return tables[0]
    if "replicate" in tables[0].column_names:
        raise InputError("the data already have a column 'replicate'; rename it, or simulate one at a time")
    numbered = (
        table.add_column(0, "replicate", pa.repeat(int(number), len(table)))
        for number, table in zip(replicates, tables, strict=True)
    )
    return pa.concat_tables(numbered, promote_options="permissive")


def _check_replicates(replicates: Sequence[int], scenario: Scenario) -> None:
    design = scenario.design
    rows = design.N * max(1, sum(design.visit_count(name) for name in scenario.generating.markers))
    most = max(1, MAX_ROWS // rows)
    if not 1 <= len(replicates) <= most:
        raise InputError(f"a table holds from 1 to {most:,} replicates of this size, not {len(replicates):,}")
    if invalid := [number for number in replicates if number not in range(1, MAX_REPLICATES + 1)]:
        raise InputError(f"the replicate must be from 1 to {MAX_REPLICATES:,}, not {invalid[0]}")


def _as_the_file_reads_it(batch: Batch, scenario: Scenario) -> pa.Table:
    """Use the scenario's column names and status codes, so that it is a model file for this table."""
    model, data = scenario.generating.with_codes(scenario.generating.implied_codes), scenario.data
    coding = {name: (event.status, _written_code(event)) for name, event in model.events.items()}
    for name, event in model.events.items():
        if event.recurrent and any(other.status == event.status for other in model.competing.values()):
            problem = "a simulated table has a row for each visit, where a recurrent event needs a column of its own"
            raise InputError(f"{problem}; name another", ("model", "events", name, "status"))
    time_columns = {name: column_or_expression(e.time).column or f"{name}_time" for name, e in model.events.items()}
    table = to_table(batch, coding, time_columns if model.separate else None)
    times = {"t": data.t, "entry": data.entry} | {
        "time": None if model.separate else next((e.time for e in model.events.values()), None)
    }
    names = {name: text and column_or_expression(text).column for name, text in times.items()} | {"id": data.id}
    names |= {name: marker.response.column for name, marker in model.markers.items() if marker.response}
    renamed = [names.get(name) or name for name in table.column_names]
    return table.rename_columns(renamed) if len(set(renamed)) == len(renamed) else table


def _written_code(event: Event) -> str:
    """Of several codes the first is written, since the model does not tell them apart."""
    code = next(iter(event.codes), True)
    return code if isinstance(code, str) else str(int(code))


def table_bytes(table: pa.Table, path: Path | None) -> bytes:
    """The content of a Parquet file if the name asks for one, and otherwise of a CSV file."""
    if path and path.suffix.lower() in (*FORMATS, *UNREADABLE, ".tsv"):
        raise InputError(f"{path}: only CSV and Parquet can be written; end the name in .csv or .parquet")
    if path and is_parquet(path):
        import pyarrow.parquet as pq

        pq.write_table(table, buffer := io.BytesIO())
        return buffer.getvalue()
    rows = (row for batch in table.to_batches(10_000) for row in batch.to_pylist())
    return csv.write(table.column_names, rows).encode()
