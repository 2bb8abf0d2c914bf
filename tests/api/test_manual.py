import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_manuals_python_example_runs_and_refits_the_studys_own_replicate(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    page, names = (ROOT / "docs/python.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    rows = names["results"].estimates().to_pylist()
    stored = {row["parameter"]: row["estimate"] for row in rows if (row["method"], row["replicate"]) == ("jm", 7)}
    refitted = {name: parameter.estimate for name, parameter in names["fit"].parameters.items()}
    assert refitted == pytest.approx(stored, abs=1e-5)
    assert names["summary"]["bias"].to_pylist() == pytest.approx(names["results"].summary["bias"].to_pylist())
