"""A pilot subject's own values stay in the pool's file, and out of all that is shown."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml
from click.testing import CliRunner

import jmsim
from jmsim.api.simulate import table_bytes
from jmsim.cli.main import main
from jmsim.report.study.example import example
from jmsim.spec.sources.pool_file import anchored
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare_data
from jmsim.study.plan.job import Job

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"
DESIGN = {
    "design.N": 80,
    "design.jitter": 0.2,
    "design.entry": {"type": "uniform", "max": 1},
    "design.censoring": {"type": "exponential", "rate": 0.1},
}
SPLINE = {"model.events.death.terms": "arm + ns(age, df=2) + value(z)", "model.events.death.baseline": "unspecified"}
QUICK = "--replicates 2 --methods cox -j1"


def jm(command, *more, code=0):
    result = CliRunner().invoke(main, [*command.split(), *more])
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture(scope="module")
def pilot():
    return jmsim.simulate(TRIAL, settings=DESIGN)


@pytest.fixture(scope="module")
def fit(pilot):
    return jmsim.fit(TRIAL, pilot, settings=DESIGN | SPLINE)


@pytest.fixture(scope="module")
def plan(tmp_path_factory, fit):
    """A folder with a scenario and its pool, and the same written inline."""
    plan = tmp_path_factory.mktemp("plan")
    (plan / "p.yaml").write_text(jmsim.pilot_scenario(fit, plan / "p.pool.yaml"))
    (plan / "inline.yaml").write_text(jmsim.pilot_scenario(fit))
    return plan


@pytest.fixture
def folder(tmp_path, monkeypatch, plan, bare_figures):
    """The working directory, with its own copy of `plan`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(plan, "plan")
    return tmp_path


@pytest.fixture(scope="module")
def leaked(pilot):
    """Finds the numbers in a text that are a subject's own to within their last digit, of seven or more."""
    own = [np.array(pilot[name]) for name in ("age", "t", "entry", "time")]
    own = np.abs(np.concatenate([*own, own[3] - own[2]]))

    def find(text):
        numbers = re.findall(r"\d+\.\d{6,}", re.sub(r"(?s)<svg.*?</svg>", "", text))
        return [x for x in numbers if float(x) and np.isclose(own, float(x), rtol=1e-6, atol=0).any()]

    return find


def pool():
    return yaml.safe_load(Path("plan/p.pool.yaml").read_text())


def test_fit_writes_the_pool_beside_the_scenario_and_replaces_no_file(folder, pilot, leaked):
    Path("pilot.csv").write_bytes(table_bytes(pilot, None))
    command = ["fit", str(TRIAL), "pilot.csv", "--set=data.entry=entry", "--scenario=plan/new.yaml"]
    Path("plan/new.pool.yaml").write_text("mine")
    assert "new.pool.yaml: is already in use" in jm(*command, code=2)
    assert (Path("plan/new.pool.yaml").read_text(), Path("plan/new.yaml").exists()) == ("mine", False)
    assert not leaked(jm(*command, "--force"))
    assert not leaked(Path("plan/new.yaml").read_text())
    assert len(leaked(Path("plan/new.pool.yaml").read_text())) > 3 * 80


def test_knots_are_not_subjects_values(folder, fit, leaked):
    assert leaked(json.dumps(fit.model.knots))
    assert not leaked(Path("plan/p.yaml").read_text())
    (written,) = load_study("plan/p.yaml").cells[0].scenario.model.knots.values()
    (placed,) = fit.model.knots.values()
    assert written[1:-1] == pytest.approx(placed[1:-1], abs=0.005 * np.diff(placed).min())
    assert (written[0], written[-1]) == (10 * (placed[0] // 10), 10 * (placed[-1] // 10 + 1))


def test_the_truth_belongs_to_the_rounded_knots(folder, pilot):
    written = yaml.safe_load(Path("plan/p.yaml").read_text())
    again = jmsim.fit("plan/p.yaml", pilot)
    coefficients = {name: again.parameters[f"death.coef.{name}"].estimate for name in written["truth"]["death"]["coef"]}
    assert written["truth"]["death"]["coef"] == pytest.approx(coefficients, rel=1e-4)


def test_python_keeps_a_file_that_is_not_the_same_pool(folder, fit):
    assert jmsim.pilot_scenario(fit, "plan/p.pool.yaml") == Path("plan/p.yaml").read_text()
    with pytest.raises(jmsim.InputError, match="already in use"):
        jmsim.pilot_scenario(fit, "plan/p.yaml")


def test_a_pool_gives_the_same_cell_in_a_file_inline_or_with_its_censoring_outside(folder):
    older = yaml.safe_load(Path("plan/inline.yaml").read_text())
    older["design"]["censoring"] = older["design"]["pool"].pop("censoring")
    by_path = load_study("plan/inline.yaml", {"design.pool": Path("p.pool.yaml")})
    studies = [*map(load_study, ["plan/p.yaml", "plan/inline.yaml", older]), by_path]
    assert len({study.cells[0].id for study in studies}) == 1


@pytest.mark.parametrize("name", ["p", "inline"])
def test_nothing_that_is_shown_holds_a_subjects_values(folder, leaked, name):
    shown = jm(f"run plan/{name}.yaml {QUICK} --shard 1/2") + jm(f"status results/{name}")
    shown += jm(f"run plan/{name}.yaml {QUICK} --shard 2/2") + jm(f"submit plan/{name}.yaml --shards 2 --dry-run")
    shutil.rmtree("plan")
    shutil.move(f"results/{name}", "moved")
    jm("report moved --out report.html")
    page = Path("report.html").read_text()
    assert not leaked(shown + page)
    assert ("p.pool.yaml" if name == "p" else "withheld-") in page
    assert "even grid of times" in page


def test_cells_that_vary_the_pool_or_its_censoring_are_told_apart_without_their_values(folder, leaked):
    scenario, own = yaml.safe_load(Path("plan/p.yaml").read_text()), pool()
    Path("plan/q.yaml").write_text(yaml.safe_dump(own | {"entry": [0] * 80}))
    times = own["censoring"]["times"]
    scenario["vary"] = [
        {"design.pool": "q.yaml"},
        {"design.pool": own},
        {"design.censoring": [{"type": "empirical", "times": times}]},
        {"design.censoring.times": times[1:]},
        {"design.pool.covariates.age": own["covariates"]["age"][::-1]},
    ]
    Path("plan/v.yaml").write_text(yaml.safe_dump(scenario, sort_keys=False))
    cells = load_study("plan/v.yaml").cells
    assert cells[0].description == "design.pool='q.yaml'"
    assert len({cell.description for cell in cells}) == 5
    assert not leaked(str([(cell.description, cell.settings) for cell in cells]))


def test_a_pool_given_as_a_setting_is_not_in_the_commands_that_repeat_a_study(folder, leaked):
    jmsim.run("plan/p.yaml", settings={"design.pool": pool()}, methods=["cox"], replicates=2, jobs=1)
    shown = "".join(jm(f"report results/p --format {style}") for style in ("text", "markdown", "latex", "csv", "html"))
    assert "--set=design.pool=" in shown
    assert not leaked(shown)


def test_a_cell_that_was_not_given_a_setting_does_not_show_the_scenarios_own_values(folder, leaked):
    older = yaml.safe_load(Path("plan/inline.yaml").read_text())
    older["design"]["censoring"] = older["design"]["pool"].pop("censoring")
    Path("plan/older.yaml").write_text(yaml.safe_dump(older, sort_keys=False))
    settings = ["design.N=80", "design.pool=p.pool.yaml", "design.censoring={type: administrative, at: 3}"]
    settings.append(f"design.pool.entry={pool()['entry'][::-1]}")
    shown = "".join(jm(f"run plan/older.yaml {QUICK} --set", setting) for setting in settings)
    shown += jm("status results/older") + jm("clean results/older")
    shown += "".join(jm(f"report results/older --format {style}") for style in ("markdown", "latex", "csv", "html"))
    assert "withheld-" in shown
    assert not leaked(shown)


def test_a_stored_copy_finds_a_pool_that_a_setting_names(folder):
    Path("plan/other.yaml").write_text(yaml.safe_dump(pool() | {"entry": [0] * 80}))
    job = Job.load("plan/p.yaml", Path("results"), ["design.pool=other.yaml"])
    job.record()
    queued = Job.load(job.store.source_path(job.plan), Path("results"), job.plan.request.settings)
    assert (queued.plan.request, queued.plan.cells.keys()) == (job.plan.request, job.plan.cells.keys())


def test_the_example_figure_draws_nothing_at_a_subjects_own_time(folder):
    batch = prepare_data(load_study("plan/p.yaml").cells[0]).simulate([1])
    times = np.concatenate([line.get_xdata() for axes in example(batch, True).axes for line in axes.lines])
    assert len(times) > 20
    assert times == pytest.approx(times.round(1))


def test_stored_work_is_keyed_on_the_pools_content_and_needs_no_other_file(folder):
    before = Job.load("plan/p.yaml", Path("results"))
    before.record()
    Path("plan/p.pool.yaml").write_text(yaml.safe_dump(pool() | {"entry": [0] * 80}))
    after = Job.load("plan/p.yaml", Path("results"))
    assert after.plan.edition != before.plan.edition
    assert after.plan.cells.keys().isdisjoint(before.plan.cells)
    queued = Job.load(before.store.source_path(before.plan), Path("results"))  # what `submit`'s jobs run
    assert (queued.plan.edition, queued.plan.cells) == (before.plan.edition, before.plan.cells)


def test_a_setting_names_a_pool_from_the_scenarios_folder(folder):
    Path("plan/p.pool.yaml").rename("plan/other.yaml")
    settings = ["design.N=30", "design.pool=other.yaml"]
    assert load_study("plan/p.yaml", settings).cells[0].settings == {"design.N": 30, "design.pool": "other.yaml"}
    assert anchored(settings, Path("plan/p.yaml")) == ("design.N=30", f'design.pool="{folder}/plan/other.yaml"')


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, r"p\.yaml:\d+: design\.pool: there is no file 'p\.pool\.yaml'"),
        ("", r"p\.pool\.yaml: is not a pool"),
        ("id,age\n1,61.2345\n", r"p\.pool\.yaml: is not a pool"),
        ("covariates: {age: [61.2345, 3", r"p\.pool\.yaml:1: not valid YAML;"),
        ("covariates: {age: 1, 612345}", r"p\.pool\.yaml:1: covariates: inside braces"),
        ("covariates: {age: [1, x61.2345]}", r"p\.pool\.yaml:1: covariates\.age\.1: is not a level"),
        ("visits: {z: [[1]]}\nentry: [-61.2345]", r"p\.pool\.yaml:2: entry\.0: must be 0 or more$"),
        ("visits: [[61.2345]]", r"p\.pool\.yaml:1: visits: must be keys with values$"),
        ("entry: [61.2345]", r"design\.censoring\.times: is missing, and there is no pool with `censoring`"),
    ],
)
def test_a_missing_or_malformed_pool_gives_a_short_error_without_its_values(folder, content, problem):
    Path("plan/p.pool.yaml").unlink() if content is None else Path("plan/p.pool.yaml").write_text(content)
    with pytest.raises(jmsim.InputError, match=problem) as caught:
        load_study("plan/p.yaml")
    assert "2345" not in str(caught.value)


@pytest.mark.parametrize(
    "settings",
    [
        ["design.pool.entry.0=-61.2345"],
        ["design.pool.entry.0=61.2345", "design.pool.entry.0.x=1"],
        ["design.censoring.times=[-61.2345]"],
        ["design=[{pool: {entry: [61.2345]}}]"],
        ["vary=[{design.pool.entry: [61.2345]}]"],
    ],
)
def test_an_error_about_inline_values_does_not_quote_them(folder, settings):
    with pytest.raises(jmsim.InputError) as caught:
        load_study("plan/inline.yaml", settings)
    assert "2345" not in str(caught.value)


def test_a_marker_and_a_covariate_far_from_zero_keep_their_digits(pilot):
    far = {name: 1e6 + np.array(pilot[name]) / scale for name, scale in (("z", 1), ("age", 10))}
    table = pa.table({name: far.get(name, pilot[name]) for name in pilot.column_names})
    fit = jmsim.fit({"model": {"markers": {"z": {"fixed": "1 + t + I(age - 1e6)", "random": "1"}}}}, table)
    scenario = yaml.safe_load(jmsim.pilot_scenario(fit))
    assert np.unique(scenario["design"]["pool"]["covariates"]["age"]) == pytest.approx(np.unique(far["age"]), abs=1e-8)
    intercept = fit.parameters["z.coef.Intercept"].estimate
    assert scenario["truth"]["z"]["coef"]["Intercept"] == pytest.approx(intercept, abs=1e-8)
