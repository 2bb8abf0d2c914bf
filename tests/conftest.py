from pathlib import Path

import pytest
from hypothesis import settings

# The same examples on every run, and no verdict that depends on the machine's load.
settings.register_profile("jmsim", derandomize=True, deadline=None, database=None)
settings.load_profile("jmsim")


@pytest.fixture(scope="session")
def shared() -> Path:
    """Outside reference results and public data, whose licences keep them out of this repository."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("no reference data beside the checkout")
    return folder
