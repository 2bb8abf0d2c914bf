from pathlib import Path

import pytest
from hypothesis import settings

from jmsim.methods.plugins.user_method import UserMethod

# The same examples on every run, and no verdict that depends on the machine's load.
settings.register_profile("jmsim", derandomize=True, deadline=None, database=None)
settings.load_profile("jmsim")

# These start first, so that no process is left with a long file when the others have finished.
LONG_FILES = (
    "methods/test_joint.py",
    "manual/test_examples.py",
    "methods/test_recovery.py",
    "methods/test_phmm.py",
    "diagnostics/test_checks.py",
    "study/test_runner.py",
    "api/test_power.py",
    "study/test_histories.py",
    "study/test_plugins.py",
    "study/test_workers.py",
)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    place = {Path(__file__).parent / name: number for number, name in enumerate(LONG_FILES)}
    items.sort(key=lambda item: place.get(item.path, len(place)))


@pytest.fixture(scope="session")
def shared() -> Path:
    """Outside reference results and public data, whose licences keep them out of this repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("no reference data beside the checkout")
    return folder


@pytest.fixture
def no_workers(monkeypatch: pytest.MonkeyPatch) -> None:
    """Lets a small study run plugins in this process, which spares each run the start of a worker."""
    monkeypatch.setattr(UserMethod, "runs_users_code", False)


@pytest.fixture
def bare_figures(monkeypatch: pytest.MonkeyPatch) -> None:
    """For tests that do not look at figures: these are saved without ticks or fitted margins, most of their cost."""
    monkeypatch.setattr("matplotlib.axis.Axis.draw", lambda axis, renderer: None)
    monkeypatch.setattr("matplotlib.figure.Figure.get_layout_engine", lambda figure: None)
