"""Each folder in `released` is a project as that release left it. Never edit or remake one.

Its study was run as it is written, with --set design.N=30, and with --methods nts,first --plugin mine.py.
Of its methods, `jm` and `nts` have since been corrected, and `logrank` has not.
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import jmsim as api
from jmsim.errors import InputError
from jmsim.methods.joint.jm import Jm
from jmsim.study.results.results import open_results
from tests.study.support import assert_same, counts, follow, jmsim, summary

RELEASED = Path(__file__).with_name("released")
STUDY = Path("results/study")
REQUESTS = ([], ["--set=design.N=30"], ["--methods=nts,first", "--plugin=mine.py"])


@pytest.fixture(params=sorted(path.name for path in RELEASED.iterdir()))
def release(request, tmp_path, monkeypatch, no_workers, bare_figures):
    monkeypatch.chdir(shutil.copytree(RELEASED / request.param, tmp_path / "project"))
    return request.param


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """The summary that this release gives."""
    out, project = tmp_path_factory.mktemp("fresh"), RELEASED / "0.2.0"
    for options in REQUESTS:
        jmsim("run", project / "study.yaml", "--out", out, *(o.replace("mine", str(project / "mine")) for o in options))
    return summary(out / "study")


def test_a_folder_opens_whole_and_names_the_methods_to_run_again(release, caplog):
    columns = ["cell", "method", "parameter", "replicates", "estimate"]
    before, words = pq.read_table(STUDY / "summary.parquet"), f"results of jm and nts come from jmsim {release},"
    assert_same(open_results(STUDY).summary.select(columns), before.select(columns))
    assert "finished, 18 fits, but out of date" in jmsim("status", STUDY).stdout
    for options in ["status"], *(["report", f"--format={style}"] for style in ("text", "latex", "csv", "html")):
        assert words in " ".join(jmsim(*options, STUDY).stdout.split())
    caplog.clear()
    assert len(api.summarize(STUDY / "estimates")) == len(before) and words in caplog.text


@pytest.mark.parametrize("command", ["status", "report"])
def test_the_commands_given_bring_it_up_to_date(release, fresh, caplog, computed, command):
    printed = jmsim(command, STUDY).stdout
    follow(printed + caplog.text)
    assert_same(summary(STUDY), fresh)
    assert {label for label, _ in computed} == {"jm", "nts"} and "corrected" not in jmsim("status", STUDY).stdout


def test_running_the_file_keeps_what_was_added_on_the_command_line(release, fresh):
    jmsim("run", "study.yaml")
    jmsim("clean", STUDY, "--delete")
    results = open_results(STUDY)
    assert_same(results.summary, fresh)
    assert results.warnings == []


def test_a_run_of_one_method_leaves_the_others_to_be_finished(release, fresh):
    assert "unfinished" in jmsim("run", "study.yaml", "--methods=logrank").stdout
    assert {method for _, method in counts(STUDY)} == {"logrank", "first"}
    jmsim("clean", STUDY, "--delete")
    follow(jmsim("status", STUDY).stdout)
    assert_same(summary(STUDY), fresh)


def test_an_edit_along_with_the_upgrade_stays_in_the_folder(release):
    Path("study.yaml").write_text(Path("study.yaml").read_text().replace("sigma: 0.4", "sigma: 0.9"))
    assert api.run("study.yaml", progress=False).path == STUDY
    assert [method for _, method in counts(STUDY)] == ["jm", "logrank"]


@pytest.mark.parametrize(
    "words",
    [
        ["contrast", "fit.json", "2 * z.coef.t"],
        ["lrt", "null.json", "fit.json"],
        ["predict", "fit.json", "visits.csv", "--landmark=0.5", "--times=1", "--draws=0"],
        ["accuracy", "fit.json", "visits.csv", "--landmark=0.3", "--horizon=1"],
        ["diagnose", "fit.json"],
    ],
    ids=lambda words: words[0],
)
def test_a_saved_fit_is_used_with_one_warning(release, caplog, words):
    assert jmsim(*words).stdout
    assert caplog.text.count("fit.json: The fit by jm comes from an earlier release") == 1


def test_the_command_given_fits_it_again(release, caplog):
    old = api.load_fit("fit.json")
    assert "has since been corrected" in old.outdated and "corrected" in str(old)
    follow(caplog.text)
    again, expected = api.load_fit("fit-refitted.json"), api.fit("study.yaml", "visits.csv", method="jm")
    assert again.outdated is None and again.parameters == expected.parameters


@pytest.mark.parametrize("method", ["phmm", "gamma_frailty", "cox", "cox_robust", "cox_stratified"])
def test_a_saved_fit_to_clusters_stands_for_its_model_file(tmp_path, method):
    file, saved = Path(__file__).parents[2] / "configs/phmm_centres.yaml", tmp_path / "fit.json"
    data = api.simulate(file)
    saved.write_text((fit := api.fit(file, data, method=method)).to_json())
    assert api.fit(saved, data).parameters == fit.parameters


def test_an_old_fit_stays_old_when_it_is_saved_again(release):
    Path("copy.json").write_text(api.load_fit("fit.json").to_json())
    assert api.load_fit("copy.json").outdated


def test_a_fit_by_a_method_that_is_unchanged_needs_nothing(release, caplog):
    assert api.load_fit("logrank.json").outdated is None and not caplog.text


def test_a_fit_records_what_tells_a_later_release_that_it_is_out_of_date(tmp_path, monkeypatch):
    project, file = RELEASED / "0.2.0", tmp_path / "fit.json"
    jmsim("fit", project / "study.yaml", project / "visits.csv", "--out", file)
    saved = json.loads(file.read_text())
    assert (saved["jmsim_version"], saved["method"]["version"]) == (version("jmsim"), Jm.version)
    assert api.load_fit(file).outdated is None
    monkeypatch.setattr(Jm, "version", Jm.version + 1)
    assert api.load_fit(file).outdated


def test_a_fit_whose_factors_were_coded_otherwise_predicts_as_its_release_did():
    """Its terms are `t:age + t:drug` and `age:value(z) + drug:value(z)`, with a coefficient for every drug."""
    visits = {
        "id": [1, 1, 2, 2],
        "t": [0, 1, 0, 1],
        "z": [-0.36, -0.41, -0.22, 0.69],
        "age": [-0.01, -0.01, 0.32, 0.32],
        "drug": ["B", "B", "A", "A"],
    }
    found = api.predict(
        RELEASED.with_name("frozen") / "factors-0.2.0.json", visits, landmark=1, times=[3], draws=0
    ).table
    assert found["survival"].to_pylist() == pytest.approx([0.6577329, 0.6140922], abs=1e-6)
    assert found["z.value"].to_pylist() == pytest.approx([-0.9216090, 1.9641420], abs=1e-6)


def test_an_added_request_that_is_now_refused_is_not_run_and_can_be_withdrawn(release, caplog, monkeypatch):
    def refuse_30_subjects(method, model, batch):
        if batch.size == 30:
            raise InputError("too few")

    monkeypatch.setattr(Jm, "check_data", refuse_30_subjects)
    api.run("study.yaml", progress=False, jobs=1, plugins="mine.py")
    (advice,) = (record.message for record in caplog.records if "is refused: methods.jm: too few" in record.message)
    jmsim(*advice.split()[-4:])
    assert "study: finished" in jmsim("status", STUDY).stdout


def test_an_old_project_with_its_scenario_in_a_subfolder_may_be_moved_and_edited(release):
    for file in STUDY.glob("plans/*/*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"file": "/gone/project/configs/study.yaml"}))
    Path("configs").mkdir()
    Path("configs/study.yaml").write_text(Path("study.yaml").read_text().replace("sigma: 0.4", "sigma: 0.9"))
    Path("study.yaml").unlink()
    assert api.run("configs/study.yaml", progress=False).path == STUDY
