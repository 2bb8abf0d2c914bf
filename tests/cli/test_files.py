"""`init`, `check`, `simulate` and `fit`, as a newcomer uses them."""

import csv
import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import main

CONFIGS = Path(__file__).parents[2] / "configs"


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture(autouse=True)
def scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("init", "s.yaml")
    return tmp_path / "s.yaml"


def test_init_replaces_a_file_only_when_told_to(scenario):
    scenario.write_text("mine")
    assert "--force" in run("init", "s.yaml", code=2).stderr
    assert scenario.read_text() == "mine"
    run("init", "s.yaml", "--force")
    assert "truth:" in scenario.read_text()


def test_the_templates_commented_blocks_are_valid_too(scenario):
    scenario.write_text(re.sub(r"(?m)^( *)# (cox:|vary:|  (?!jmsim))", r"\1\2", scenario.read_text()))
    assert "4 cells, fitted by jm, two_stage, cox" in run("check", "s.yaml", "--replicates", 1).stdout


def test_check_previews_the_designs_censoring_and_visits_and_stores_nothing(tmp_path):
    settings = ("--set", "design.truncation=false", "--set", "design.censoring={type: quantile, fraction: 0.25}")
    output = run("check", "s.yaml", "--replicates", 2, *settings).stdout
    assert re.search(r"200 +150\.0 +25\.0% +6\.0", output)
    assert "Expected run time" in output
    assert [path.name for path in tmp_path.iterdir()] == ["s.yaml"]


@pytest.mark.parametrize(
    ("command", "old", "new"),
    [
        *((command, "sigma: 0.5", "sigma: -1") for command in ("check", "simulate")),
        *((command, "shape: 1.3", "shap: 1.3") for command in ("check", "simulate")),
        ("check", "  jm:", "  jn:"),  # `simulate` uses no method, so that it needs no plugin.
    ],
)
def test_what_the_models_refuse_is_reported_at_its_line(scenario, command, old, new):
    text = scenario.read_text()
    scenario.write_text(text.replace(old, new))
    line = text.count("\n", 0, text.index(old)) + 1
    assert f"s.yaml:{line}: " in run(command, "s.yaml", code=2).stderr


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("fit/*.yaml")), ids=lambda file: file.stem)
def test_check_says_which_columns_a_model_file_needs(file):
    assert re.search(r"columns (id, day|id, year|patient, obstime|time, status)", run("check", file).stdout)


@pytest.mark.parametrize(
    ("setting", "meant"),
    [("model.events.death.baseline=weibul", "weibull"), ("methods={jm: {}, nts: {rml: true}}", "reml")],
)
def test_check_finds_a_model_files_misspellings_without_data(setting, meant):
    assert f"did you mean '{meant}'" in run("check", CONFIGS / "fit/aids.yaml", "--set", setting, code=2).stderr


@pytest.mark.parametrize("terms", ["ns(t, df=3)", "factor(t)", 'I(arm == "B")'])
def test_check_takes_a_model_file_whose_columns_depend_on_the_data(terms):
    Path("m.yaml").write_text(f"model:\n  markers:\n    z:\n      fixed: 1 + {terms}\n      random: 1\n")
    assert "This is a model file" in run("check", "m.yaml").stdout


def test_simulate_writes_every_digit():
    run("simulate", "s.yaml", "--replicate", 3, "--out", "d.csv")
    written = [{name: float(value) for name, value in row.items()} for row in rows("d.csv")]
    assert list(written[0]) == ["id", "t", "z", "arm", "time", "status"]
    assert written == jmsim.simulate("s.yaml", 3).to_pylist() != jmsim.simulate("s.yaml", 4).to_pylist()


def test_simulate_says_which_of_several_cells_it_took():
    vary = "--set", "vary.design.N=[10, 20]"
    assert "first of 2 cells, design.N=10" in run("simulate", "s.yaml", *vary).stderr
    second = run("simulate", "s.yaml", *vary, "--cell", 2)
    assert (second.stdout, second.stderr) == (run("simulate", "s.yaml", "--set", "design.N=20").stdout, "")
    assert "from 1 to 2" in run("simulate", "s.yaml", *vary, "--cell", 3, code=2).stderr


@pytest.mark.parametrize("file", ["d.csv", "d.parquet"])
def test_a_scenario_reads_its_own_data_whatever_its_names_levels_and_code(scenario, file):
    text = scenario.read_text().replace('"t:arm"', '"t:arm[=a, 1]"').replace("{arm:", '{"arm[=a, 1]":')
    text = text.replace("type: balanced", 'type: balanced, levels: [z, "=a, 1"]')
    text = text.replace("form: ph", "code: dead\n      time: Days")
    scenario.write_text(text + "data: {id: who, t: when}")
    run("simulate", "s.yaml", "--out", file)
    fit = json.loads(run("fit", "s.yaml", file, "--format", "json").stdout)
    assert fit["data"]["levels"] == {"arm": ["z", "=a, 1"]}
    assert abs(fit["parameters"]["death.coef.value(z)"]["estimate"] - 0.7) < 0.3
    assert file != "d.csv" or {row["arm"] for row in rows(file)} == {"z", "'=a, 1"}


def test_fit_prints_what_it_read_and_saves_the_same_numbers():
    run("simulate", "s.yaml", "--out", "d.csv")
    output = run("fit", "s.yaml", "d.csv", "--out", "fit.json").stdout
    fit, data = json.loads(Path("fit.json").read_text()), rows("d.csv")
    events = len({row["id"] for row in data if row["status"] == "1"})
    for fact in "200 subjects", f"{len(data):,} measurements", f"{events} events", f"{fit['loglik']:.3f}":
        assert fact in output
    printed = re.search(r"death\.coef\.value\(z\)(.*)", output)[1].split()[:4]
    saved = fit["parameters"]["death.coef.value(z)"]
    assert list(map(float, printed)) == pytest.approx(
        [saved[k] for k in ("estimate", "se", "lower", "upper")], abs=1e-3
    )
    assert "Caution" not in output
    assert "Caution" in run("fit", "s.yaml", "d.csv", "--method", "nts").stdout


def test_a_failed_fit_says_why_without_nan_and_exits_1():
    Path("d.csv").write_text(re.sub(r"(?m),1$", ",0", run("simulate", "s.yaml").stdout))
    output = run("fit", "s.yaml", "d.csv", code=1).stdout
    assert "no subject had the event" in output
    assert not re.search(r"(?i)\bnan\b", output)
    fit = json.loads(run("fit", "s.yaml", "d.csv", "--format", "json", code=1).stdout)
    assert (fit["status"], fit["loglik"], fit["parameters"]["z.sigma"]["se"]) == ("no_events", None, None)


def test_out_never_replaces_an_input(scenario):
    run("simulate", "s.yaml", "--out", "d.csv")
    before = scenario.read_text(), rows("d.csv")
    assert "is an input" in run("simulate", "s.yaml", "--out", "s.yaml", code=2).stderr
    assert "is an input" in run("fit", "s.yaml", "d.csv", "--out", "./d.csv", code=2).stderr
    assert (scenario.read_text(), rows("d.csv")) == before
