from pathlib import Path

import pyarrow as pa
import pytest

from jmsim.study.backends import runner, workers
from jmsim.study.plan import schedule
from tests.study.support import LONG, rows, run, scenario


@pytest.fixture
def file(tmp_path: Path) -> Path:
    return scenario(tmp_path)


@pytest.fixture
def study(tmp_path: Path) -> Path:
    """Where `file` is stored."""
    return tmp_path / "study"


@pytest.fixture
def computed(monkeypatch: pytest.MonkeyPatch) -> list[tuple[str, int]]:
    """Each method and replicate that this process stores from now on."""
    found, save = [], runner.save

    def spy(store, task, result):
        found.extend((label, replicate) for label in task.labels for replicate in task.replicates)
        save(store, task, result)

    monkeypatch.setattr(runner, "save", spy)
    return found


@pytest.fixture
def small_tasks(monkeypatch: pytest.MonkeyPatch) -> None:
    """Makes a test's little study behave as a big one: many tasks, and worth starting workers for."""
    monkeypatch.setattr(schedule, "MOST_REPLICATES", 50)
    monkeypatch.setattr(workers, "SMALL", 0)


@pytest.fixture(scope="session")
def serial(tmp_path_factory: pytest.TempPathFactory) -> pa.Table:
    """The rows of the LONG study, from one process and one go."""
    folder = tmp_path_factory.mktemp("serial")
    run(scenario(folder, **LONG))
    return rows(folder / "study")
