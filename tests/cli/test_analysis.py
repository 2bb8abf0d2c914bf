"""An analysis from the command line: fit, test, contrast, and plan a study."""

import json
from pathlib import Path

import pyarrow.compute as pc
import pytest
from click.testing import CliRunner
from pyarrow.csv import write_csv

import jmsim
from jmsim.cli.main import main

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def printed(*arguments):
    return json.loads(run(*arguments, "--format", "json").stdout)


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = jmsim.simulate(TRIAL)
    write_csv(table, "d.csv")
    return table


def test_two_tables_give_the_fit_of_one(data):
    write_csv(data.select(["id", "t", "z"]), "visits.csv")
    subjects = data.filter(pc.field("t") == 0).drop_columns(["t", "z"])
    write_csv(subjects.sort_by("age"), "subjects.csv")
    one, two = printed("fit", TRIAL, "d.csv"), printed("fit", TRIAL, "visits.csv", "--subjects", "subjects.csv")
    assert (two["parameters"], two["fingerprint"]) == (one["parameters"], one["fingerprint"])
    refused = run("fit", TRIAL, "visits.csv", "--subjects", "subjects.csv", "--out", "subjects.csv", code=2)
    assert "is an input" in refused.stderr


def test_out_never_replaces_a_workbook_that_a_sheet_is_read_from():
    Path("book.xlsx").write_text("mine")
    assert "is an input" in run("fit", TRIAL, "book.xlsx#visits", "--out", "book.xlsx", code=2).stderr


def test_saved_fits_are_tested_from_two_files_or_from_one():
    large = printed("fit", TRIAL, "d.csv", "--out", "large.json")
    small = printed("fit", TRIAL, "d.csv", "--set", "model.events.death.terms=value(z)", "--out", "small.json")
    test = printed("lrt", "large.json", "small.json")
    assert (test["statistic"], test["df"]) == (pytest.approx(2 * (large["loglik"] - small["loglik"])), 2)
    label = "methods.less={use: jm, model: {events: {death: {terms: value(z)}}}}"
    run("fit", TRIAL, "d.csv", "--set", label, "--method", "jm,less", "--out", "both.json")
    assert f"chi-square {test['statistic']:.3f} on 2 df" in run("lrt", "both.json").stdout
    assert "two fits, not 1" in run("lrt", "large.json", code=2).stderr
    assert "not a saved fit" in run("lrt", "large.json", "d.csv", code=2).stderr


def test_a_contrast_takes_one_of_several_saved_fits():
    fits = printed("fit", TRIAL, "d.csv", "--method", "jm,two_stage", "--out", "both.json")["fits"]
    slope = "z.coef.t + z.coef.t:arm"
    assert "choose one with --method" in run("contrast", "both.json", slope, code=2).stderr
    result = printed("contrast", "both.json", slope, "--method", "two_stage")["contrasts"][slope]
    parts = [fits["two_stage"]["parameters"][name]["estimate"] for name in slope.split(" + ")]
    assert result["estimate"] == pytest.approx(sum(parts))


def test_a_written_scenario_runs_and_is_never_replaced():
    assert "covariates" in run("fit", TRIAL, "d.csv", "--scenario", "next.yaml").stderr
    assert "death.coef.value(z)" in run("run", "next.yaml", "--replicates", 3, "--jobs", 1).stdout
    Path("next.yaml").write_text("mine")
    assert "in use" in run("fit", TRIAL, "d.csv", "--scenario", "next.yaml", code=2).stderr
    assert Path("next.yaml").read_text() == "mine"
