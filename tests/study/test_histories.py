"""Whatever has been done to a results folder, its table is what fresh runs of its captions give.

Each history is a random sequence of a user's steps in two projects whose files share a name and an --out.
JMSIM_HISTORIES=200 tries that many.
"""

import json
import os
import random
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

import jmsim as api
from jmsim.methods.two_stage.two_step import TwoStage
from jmsim.study.plan import editions
from jmsim.study.results import corrections
from jmsim.study.results.results import Results, open_results
from tests.study.support import assert_same, follow, jmsim, scenario

HISTORIES, STEPS = int(os.environ.get("JMSIM_HISTORIES", 4)), 16
PLUGIN = """
import jmsim
import helper

@jmsim.method("a")
def mine(data, level, scale=1):
    estimate = scale * data["z"].mean() + {} + helper.SHIFT
    return {{"a": (estimate, 1, estimate - level, estimate + level)}}
"""
EDITS = {
    "sigma": [0.4, 0.6],
    "replicates": [2, 3],
    "level": [0.95, 0.9],
    "methods": [["two_stage", "mine"], ["two_stage"], {"two_stage": {"reml": True}, "mine": {"scale": 2}}],
    "prediction": [None, {"landmark": 0.3, "horizon": 0.8, "N": 20}],
    "vary": [None, {"truth.death.rate": [1, 2]}],
}
SETTINGS = [
    {"design.N": 20},
    {"design.N": 25},
    {"level": 0.8},
    {"prediction": {"landmark": 0.3, "horizon": 1.2, "N": 20}},
    {"estimands": {"twice": {"value": "2 * `z.coef.t`", "against": 1}}},
    {"methods.two_stage.hold": True},
    {"methods.mine.scale": 3},
]
METHODS = [["two_stage"], ["mine"], ["mixed"], ["oracle", "mine"]]
MEASURES = ["method", "parameter", "truth", "against", "replicates", "estimate", "se", "coverage", "power"]


@dataclass
class Project:
    folder: Path
    written: dict = field(default_factory=lambda: {key: values[0] for key, values in EDITS.items()})
    code: dict = field(default_factory=lambda: {"mine.py": 0, "deep.py": 0})
    path: Path | None = None  # of its results
    last: dict = field(default_factory=dict)  # the options of its last run

    def write(self, folder=None):
        folder = folder or self.folder
        scenario(folder, **{key: value for key, value in self.written.items() if value is not None})
        (folder / "mine.py").write_text(PLUGIN.format(self.code["mine.py"]))
        (folder / "helper.py").write_text("from deep import SHIFT")
        (folder / "deep.py").write_text(f"SHIFT = {10 * self.code['deep.py']}")

    def run(self, out, folder=None, **options):
        folder = folder or self.folder
        return api.run(folder / "study.yaml", out=out, plugins=folder / "mine.py", jobs=1, progress=False, **options)


class History:
    def __init__(self, seed, folder, monkeypatch):
        self.random, self.folder, self.monkeypatch = random.Random(seed), folder, monkeypatch
        self.out, self.upgrades = folder / "results", 0
        self.projects = [Project(folder / "a"), Project(folder / "b")]
        self.projects[1].written["seed"] = 8
        self.fresh_runs = {}
        self.returned: list[tuple[Results, object]] = []
        for project in self.projects:
            project.write()
        fit = TwoStage.fit

        def as_released(method, model, work):
            found = fit(method, model, work)
            return replace(found, estimate=found.estimate + self.upgrades)

        monkeypatch.setattr(TwoStage, "fit", as_released)

    def step(self):
        project, other = self.projects[:: self.random.choices([1, -1], [3, 1])[0]]
        steps = [self.edit_the_file, self.edit_the_code, self.run, self.upgrade, self.clean]
        step = self.random.choices(steps, [3, 3, 6, 1, 1])[0] if project.path else self.run
        before = other.path and step != self.upgrade and open_results(other.path).estimates()
        print(project.folder.name, step.__name__)
        step(project)
        self.check(project)
        assert not before or open_results(other.path).estimates() == before

    def edit_the_file(self, project):
        key = self.random.choice(list(EDITS))
        project.written[key] = self.random.choice([value for value in EDITS[key] if value != project.written[key]])
        project.write()
        self.run(project)

    def edit_the_code(self, project):
        name = self.random.choice(list(project.code))
        project.code[name] = 1 - project.code[name]
        project.write()
        self.run(project)

    def run(self, project):
        settings = {} if self.random.random() < 0.4 else self.random.choice(SETTINGS)
        methods = None if self.random.random() < 0.6 else self.random.choice(METHODS)
        print("  ", project.written, project.code, settings, methods)
        project.last = {"settings": settings, "methods": methods}
        results = project.run(self.out, **project.last)
        assert project.path in (None, results.path)
        project.path = results.path
        self.returned.append((results, results.estimates()))
        shown = {(row["cell"], row["method"]) for row in results.summary.to_pylist()}
        assert shown >= {(cell, label) for cell, own in results.contents.latest.cells.items() for label in own.methods}

    def upgrade(self, _):
        """To a release that corrects `two_stage`. Each study then keeps all its cells and methods."""
        asked = {p.path: self.asked(p) for p in self.projects if p.path}
        self.upgrades += 1
        self.monkeypatch.setattr(TwoStage, "version", TwoStage.version + 1)
        self.monkeypatch.setattr(editions, "release", lambda: f"9.{self.upgrades}")
        self.monkeypatch.setattr(corrections, "version", lambda package: f"9.{self.upgrades}")
        for project in (project for project in self.projects if project.path):
            results = open_results(project.path)
            assert bool(results.outdated) == ("two_stage" in results.summary["method"].to_pylist())
            if self.random.random() < 0.7:
                results = project.run(self.out, **project.last)
            if results.warnings:
                follow(jmsim("status", project.path).stdout)
            assert not open_results(project.path).warnings and self.asked(project) >= asked[project.path]
            self.check(project)

    def clean(self, project):
        before = open_results(project.path).estimates()
        jmsim("clean", self.out, "--delete")
        assert open_results(project.path).estimates() == before

    def asked(self, project):
        return {(series.cell, entry.method) for series, entry in open_results(project.path).contents.wanted.items()}

    def check(self, project):
        results = open_results(project.path)
        rows = results.summary.to_pylist()
        for cell, method in dict.fromkeys((row["cell"], row["method"]) for row in rows):
            shown = results.summary.filter([(row["cell"], row["method"]) == (cell, method) for row in rows])
            fresh = self.fresh(project, results.cells[cell].settings, method, shown["replicates"][0].as_py())
            assert_same(shown.select(MEASURES), fresh.summary.select(MEASURES))
            assert results.cells[cell].level == fresh.level and list(fresh.cells) == [cell]

    def fresh(self, project, caption, method, replicates):
        """One method under a caption's settings, in a new folder."""
        code = {"mine": project.code, "two_stage": self.upgrades}.get(method)
        key = json.dumps([project.written, code, caption, method, replicates])
        if key not in self.fresh_runs:
            project.write(folder := self.folder / f"fresh-{len(self.fresh_runs)}")
            options = {"settings": caption, "methods": [method], "replicates": replicates}
            self.fresh_runs[key] = project.run(folder, folder, **options)
        return self.fresh_runs[key]


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_after_any_history_each_number_is_what_its_caption_gives(seed, tmp_path, monkeypatch, no_workers):
    history = History(seed, tmp_path, monkeypatch)
    for _ in range(STEPS):
        history.step()
    assert all(results.estimates() == rows for results, rows in history.returned)
