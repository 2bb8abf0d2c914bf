"""A `Results` object returns its own rows for as long as it lives."""

import pickle
import shutil

import pytest

import jmsim as api
from jmsim.api import run as run_module
from jmsim.study.results import rows
from jmsim.study.store import store
from tests.study.support import jmsim, pieces, run, scenario


@pytest.mark.parametrize("in_memory", [rows.IN_MEMORY, 100])
def test_later_runs_merges_and_deletions_change_nothing(file, study, monkeypatch, in_memory):
    monkeypatch.setattr(rows, "IN_MEMORY", in_memory)
    monkeypatch.setattr(store, "MOST_PIECES", 1)
    results = api.run(file, out=file.parent, replicates=5, progress=False)
    expected, stored = results.estimates(), pieces(study)
    assert len(expected) == sum(results.summary["replicates"].to_pylist())
    run(file, "--set", "design.N=20")
    run(file)
    assert not set(stored) & set(pieces(study)) and results.estimates() == expected
    run(scenario(file.parent, sigma=0.9))
    jmsim("clean", study, "--delete")
    assert results.estimates() == expected
    shutil.rmtree(study)
    assert results.estimates() == pickle.loads(pickle.dumps(results)).estimates() == expected
    assert list(file.parent.iterdir()) == [file]


def test_a_run_gives_its_own_table_if_its_file_is_edited_and_run_meanwhile(file, study, monkeypatch):
    execute = run_module.execute

    def overtaken(*arguments):
        monkeypatch.undo()
        finished = execute(*arguments)
        run(scenario(file.parent, sigma=0.9))
        return finished

    monkeypatch.setattr(run_module, "execute", overtaken)
    results = api.run(file, out=file.parent, progress=False)
    for table in results.summary, results.estimates():
        assert {row["truth"] for row in table.to_pylist() if row["parameter"] == "z.sigma"} == {0.4}
    assert "z.sigma = 0.9" in jmsim("report", study).stdout
