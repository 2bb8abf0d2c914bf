"""Users' own methods, from the command line and from Python."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import jmsim as api
from jmsim.errors import InputError
from jmsim.methods.plugins import loading as plugins
from tests.study.support import SCENARIO, assert_same, counts, jmsim, rows, run, scenario

ROOT = Path(__file__).parents[2]
NAME = "z.coef.Intercept"
PLUGIN = f"""
from pathlib import Path
import jmsim

@jmsim.method("{NAME}", files=["parts/shift.txt"])
def first(data, rng, scale=1):
    z = data["z"][data["t"] == 0] + float((Path(__file__).parent / "parts/shift.txt").read_text())
    return {{"{NAME}": (scale * z.mean(), z.std(ddof=1) / len(z) ** 0.5 + 1e-9 * rng.random())}}

@jmsim.method("{NAME}")
def fussy(data):
    print("thinking")
    if data["z"][0] > 0:
        raise ValueError("too\\nhigh")
    return {{"{NAME}": data["z"][0]}}
"""


def plugin(folder, text=PLUGIN, shift="0"):
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    (folder / "parts/shift.txt").write_text(shift)
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


def from_manual(folder, name):
    page = (ROOT / "docs/plugins.md").read_text(encoding="utf-8")
    (folder / name).write_text(re.search(rf"```python\n(# {name}\n.*?)```", page, re.DOTALL)[1])
    return folder / name


def of(table, method):
    return [row for row in table.to_pylist() if row["method"] == method]


def test_it_sees_exactly_the_replicates_data_and_is_scored_against_the_truth(tmp_path):
    file = scenario(tmp_path, methods={"doubled": {"use": "first", "scale": 2}})
    run(file, "--plugin", plugin(tmp_path))
    for row in of(rows(tmp_path / "study"), "doubled")[::5]:
        data = api.simulate(file, row["replicate"]).to_pydict()  # which needs no plugin
        z = [z for z, t in zip(data["z"], data["t"], strict=True) if t == 0]
        assert (row["estimate"], row["truth"]) == (pytest.approx(2 * np.mean(z)), 0)
        assert row["upper"] - row["estimate"] == pytest.approx(1.959964 * np.std(z, ddof=1) / 30**0.5)


def test_exceptions_are_counted_and_the_first_is_shown_wherever_the_study_is(tmp_path):
    file = scenario(tmp_path, methods=["fussy"])
    printed = run(file, "--plugin", plugin(tmp_path)).stdout
    high = [r for r in range(1, 13) if api.simulate(file, r)["z"][0].as_py() > 0]
    failed = [row for row in rows(tmp_path / "study").to_pylist() if row["status"] == "error"]
    assert [row["replicate"] for row in failed] == high and 0 < len(high) < 12
    assert all(row["estimate"] is None for row in failed) and "thinking" not in printed
    for text in printed, jmsim("report", tmp_path / "study").stdout:
        assert f"replicate {high[0]}: ValueError: too high (mine.py, line 14)" in " ".join(text.split())
    assert "ValueError: too high" in jmsim("check", file, "--plugin", tmp_path / "mine.py").stdout


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 1.0", "return a dict"),
        ("return {'b': 1}", "returned 'b'"),
        ("return {}", "nothing for 'a'"),
        ("return {'a': (1, 2, 3)}", "(estimate, se)"),
        ("return {'a': '1'}", "(estimate, se)"),
        ("return {'a': (float('nan'), 1)}", "estimate of nan"),
        ("return {'a': (1, float('nan'))}", "SE of nan"),
        ("return {'a': (1, -1)}", "SE of -1"),
        ("return {'a': (1, None, 3, 2)}", "interval (3, 2)"),
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_result_that_is_no_estimate_is_a_failure_with_a_reason(tmp_path, body, message):
    code = plugin(tmp_path, f"import jmsim\n@jmsim.method('a')\ndef odd(data):\n    {body}\n")
    fit = api.fit(SCENARIO, api.simulate(SCENARIO), method="odd", plugins=code)
    assert fit.status == "error" and message in fit.message


@pytest.mark.parametrize(
    ("change", "again"),
    [
        ({"text": PLUGIN.replace("scale * z", "1 + scale * z")}, {"first"}),
        ({"text": PLUGIN.replace("> 0", "> 1")}, {"fussy"}),
        ({"shift": "1"}, {"first"}),
        ({"text": "# A comment.\n\n" + PLUGIN}, set()),
        ({"text": PLUGIN + "LIMIT = 3\n"}, {"first", "fussy"}),
    ],
)
def test_an_edit_runs_again_only_what_it_could_change(tmp_path, computed, no_workers, change, again):
    file = scenario(tmp_path, methods=["nts", "first", "fussy"], replicates=3)
    run(file, "--plugin", plugin(tmp_path))
    computed.clear()
    run(file, "--plugin", plugin(tmp_path, **change))
    assert {label for label, _ in computed} == again
    assert list(counts(tmp_path / "study").values()) == [3, 3, 3]


def test_a_method_that_calls_another_depends_on_it(tmp_path):
    text = PLUGIN + f"\n@jmsim.method('{NAME}')\ndef outer(data):\n    return fussy(data)\n"
    before = plugins.load(plugin(tmp_path, text))
    after = plugins.load(plugin(tmp_path, text.replace("> 0", "> 1")))
    assert [name for name in before if before[name].digest != after[name].digest] == ["fussy", "outer"]


def test_workers_shards_and_dask_give_the_serial_rows(tmp_path, small_tasks, no_workers, monkeypatch):
    code = plugin(tmp_path / "code")
    ways = ("serial", "workers", "shards", "dask")
    files = {way: scenario(tmp_path / way, methods=["first", "fussy"], replicates=110) for way in ways}
    run(files["serial"], "--plugin", code)
    run(files["workers"], "--plugin", code, "--jobs", 2)
    for shard in "2/2", "1/2":
        run(files["shards"], "--plugin", code, "--shard", shard)
    for way in "workers", "shards":
        assert_same(rows(tmp_path / way / "study"), rows(tmp_path / "serial/study"))
    distributed, load = pytest.importorskip("distributed"), plugins.load

    def load_and_remove(sources):
        found = load(sources)
        shutil.rmtree(code.parent)  # so that no worker can read it
        return found

    monkeypatch.setattr("jmsim.study.plan.job.load", load_and_remove)
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        run(files["dask"], "--plugin", code, "--backend", "dask", "--scheduler", cluster.scheduler_address)
    assert_same(rows(tmp_path / "dask/study"), rows(tmp_path / "serial/study"))


def test_a_submitted_array_runs_the_plugin_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 41\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))  # Only the stand-in can be found.
    file, code = scenario(tmp_path, methods=["first"]), plugin(tmp_path / "my code")
    jmsim("submit", file, "--out", tmp_path, "--shards", 1, "--plugin", code)
    assert 'my code/mine.py"' in jmsim("status", tmp_path / "study").stdout
    shutil.rmtree(code.parent)
    (script,) = tmp_path.glob("study/slurm/*/array.sh")
    subprocess.run(["/bin/sh", script], env=os.environ | {"SLURM_ARRAY_TASK_ID": "1"}, check=True)
    assert {row["status"] for row in rows(tmp_path / "study").to_pylist()} == {"ok"}
    assert list(counts(tmp_path / "study").values()) == [12]


def test_a_function_can_be_given_itself_with_what_it_closes_over(tmp_path, computed):
    def estimates(value):
        @api.method(NAME)
        def constant(data, level):
            return {NAME: (value, None, value - level, value + level)}

        options = {"methods": ["constant"], "replicates": 2, "jobs": 1, "progress": False}
        return api.run(SCENARIO, out=tmp_path, plugins=[constant], **options).estimates().to_pydict()

    assert estimates(1.0)["lower"] == pytest.approx([0.05, 0.05])
    assert estimates(1.0)["se"] == [None, None] and len(computed) == 2
    assert estimates(2.0)["estimate"] == [2, 2]


def test_an_installed_packages_method_is_imported_only_when_named(tmp_path, monkeypatch):
    plugin(tmp_path, PLUGIN.replace(', files=["parts/shift.txt"]', "")).rename(tmp_path / "rival_package.py")
    (info := tmp_path / "rival-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rival\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[jmsim.methods]\nrival = rival_package:first\nlost = nowhere:f\n")
    monkeypatch.syspath_prepend(tmp_path)
    run(scenario(tmp_path, methods=["rival"]))
    assert {row["status"] for row in rows(tmp_path / "study").to_pylist()} == {"ok"}
    assert "nowhere:f could not be loaded" in run(scenario(tmp_path, methods=["lost"]), code=2).stderr


@pytest.mark.parametrize(
    "changes",
    [
        {"methods": ["mine.py"]},
        {"methods": ["mine:first"]},
        {"methods": {"first": {"use": "mine.first"}}},
        {"methods": {"first": {"plugin": "mine.py"}}},
        {"plugins": ["mine.py"]},
    ],
)
def test_a_scenario_cannot_load_code(tmp_path, monkeypatch, changes):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    plugin(tmp_path, "open('ran', 'w').close()\n" + PLUGIN)
    assert "unknown" in run(scenario(tmp_path, **changes), code=2).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("text", "methods", "message"),
    [
        ("def f(:", ["f"], "SyntaxError"),
        ("import jmsim\n1 / 0", ["f"], "ZeroDivisionError: division by zero (mine.py, line 2)"),
        ("def f(data): pass", ["f"], "has no method"),
        ("import jmsim\n@jmsim.method\ndef f(data): pass", ["f"], "name each parameter once"),
        (PLUGIN.replace("shift.txt", "lost.txt"), ["first"], "lost.txt"),
        (PLUGIN.replace('["parts', '["../parts'), ["first"], "must lie in the plugin's folder"),
        (PLUGIN.replace("def first", "def cox"), ["cox"], "both built in and a plugin's"),
        (PLUGIN, ["frist"], "did you mean 'first'?"),
        (PLUGIN, {"first": {"scael": 2}}, "did you mean 'scale'?"),
        (PLUGIN.replace("scale=1", "scale"), ["first"], "methods.first.scale: is missing"),
    ],
)
def test_a_bad_plugin_is_refused_before_anything_is_stored(tmp_path, text, methods, message):
    assert message in run(scenario(tmp_path, methods=methods), "--plugin", plugin(tmp_path, text), code=2).stderr
    assert not (tmp_path / "study").exists()


def test_an_unmarked_function_is_refused():
    with pytest.raises(InputError, match="names no parameters"):
        api.run(SCENARIO, plugins=[lambda data: {}])


def test_the_manuals_python_example_is_unbiased_and_fits_a_table_alike(tmp_path):
    code, file = from_manual(tmp_path, "slopes.py"), ROOT / "configs/lme_cox.yaml"
    results = api.run(file, out=tmp_path, plugins=[code], methods=["mean_slope"], replicates=100, jobs=1)
    (row,) = results.summary.to_pylist()
    assert row["used"] == 100 and abs(row["bias"]) < 3 * row["bias_mcse"] and row["coverage"] > 0.88
    jmsim("simulate", file, "--out", tmp_path / "data.csv")
    words = ["fit", file, tmp_path / "data.csv", "--plugin", code, "--method", "mean_slope"]
    assert "least-squares slope" in jmsim(*words, "--out", tmp_path / "fit.json").stdout
    saved = json.loads((tmp_path / "fit.json").read_text())["parameters"]["z.coef.t"]
    assert saved["estimate"] == pytest.approx(results.estimates()["estimate"][0].as_py())
    assert api.load_fit(tmp_path / "fit.json").ok


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_manuals_r_example_agrees_with_our_cox(tmp_path, no_workers):
    methods = {"r_cox": None, "cox": {"model": {"events": {"death": {"terms": "arm + age"}}}}}
    options = {"settings": {"methods": methods}, "replicates": 2, "jobs": 1}
    table = api.run(
        ROOT / "configs/trial.yaml", out=tmp_path, plugins=from_manual(tmp_path, "with_r.py"), **options
    ).estimates()
    ours = [(r["estimate"], r["se"]) for r in of(table, "cox") if r["parameter"] == "death.coef.arm"]
    np.testing.assert_allclose([(r["estimate"], r["se"]) for r in of(table, "r_cox")], ours, rtol=1e-4)
