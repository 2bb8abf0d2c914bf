"""Every number in a table was computed under the settings and code that its caption names."""

import shutil

import pytest

from jmsim.study.results.results import open_results
from tests.study.support import assert_same, counts, follow, jmsim, rows, run, scenario, summary

pytestmark = pytest.mark.usefixtures("no_workers")

PREDICTING = {"methods": ["jm", "two_stage"], "replicates": 2, "prediction": {"landmark": 0.3, "horizon": 0.8, "N": 50}}


def plugin(folder, value, name="mine.py"):
    (folder / name).write_text(f"import jmsim\n@jmsim.method('a')\ndef mine(data): return {{'a': {value}}}\n")
    return f"--plugin={folder / name}"


def by_size(study):
    return {row["design.N"]: row["estimate"] for row in summary(study).to_pylist() if row["method"] == "mine"}


def captions(study):
    return [info.settings for info in open_results(study).cells.values()]


def test_an_edited_plugin_is_run_again_in_cells_that_were_added_by_set(tmp_path, study, computed):
    file = scenario(tmp_path, methods=["nts", "mine"])
    run(file, plugin(tmp_path, 1))
    run(file, plugin(tmp_path, 1), "--set", "design.N=20")
    computed.clear()
    run(file, plugin(tmp_path, 2))
    assert by_size(study) == {30: 2, 20: 2} and {label for label, _ in computed} == {"mine"}
    computed.clear()
    run(file, plugin(tmp_path, 1))
    assert by_size(study) == {30: 1, 20: 1} and not computed


@pytest.mark.parametrize("name", ["mine.py", "another.py"])
def test_after_a_run_of_part_of_the_study_the_old_codes_cells_are_missing_until_they_are_run(file, study, name):
    run(file, "--methods=mine", plugin(file.parent, 1))
    run(file, "--methods=mine", plugin(file.parent, 1), "--set", "design.N=20")
    assert "unfinished" in run(file, "--methods=mine", plugin(file.parent, 2, name)).stdout
    assert by_size(study) == {30: 2}
    follow(jmsim("status", study).stdout)
    assert by_size(study) == {30: 2, 20: 2}


def test_folders_that_are_copied_together_never_show_two_versions_of_a_plugin(tmp_path):
    for value, size in (1, 20), (2, 25):
        file = scenario(tmp_path / str(value), methods=["mine"])
        run(file, plugin(file.parent, value), f"--set=design.N={size}")
    shutil.copytree(tmp_path / "1/study", tmp_path / "2/study", dirs_exist_ok=True)
    jmsim("report", tmp_path / "2/study")
    assert by_size(tmp_path / "2/study") == {25: 2}


def test_a_plugins_results_outlive_an_edit_that_is_run_without_it_only_if_the_edit_leaves_them_alone(file, study):
    run(file, "--methods=oracle,mine", plugin(file.parent, 1))
    run(scenario(file.parent, replicates=13))
    assert {method for _, method in counts(study)} == {"jm", "nts", "oracle", "mine"}
    run(scenario(file.parent, level=0.9))
    assert {method for _, method in counts(study)} == {"jm", "nts"}


@pytest.mark.parametrize("replicates", range(3, 7))  # Each gives other editions, whose hashes sort in another order.
def test_a_request_is_carried_on_from_the_edition_that_was_run_last(tmp_path, study, replicates):
    written = {"methods": ["mine"], "replicates": replicates}
    run(scenario(tmp_path, **written), plugin(tmp_path, 1), "--set", "design.N=20")
    written["prediction"] = PREDICTING["prediction"]
    run(scenario(tmp_path, **written), plugin(tmp_path, 1))
    run(scenario(tmp_path, **written | {"replicates": 2}), plugin(tmp_path, 2))
    assert by_size(study) == {30: 2, 20: 2}


@pytest.mark.parametrize(
    "setting", ["prediction.horizon=1.2", "prediction=null", "level=0.8", "estimands.twice=2 * `z.coef.t`"]
)
def test_a_setting_for_some_methods_is_not_claimed_for_the_others(tmp_path, study, computed, setting):
    file, fresh = scenario(tmp_path, **PREDICTING), scenario(tmp_path / "fresh", **PREDICTING)
    run(file)
    before = summary(study)
    for each in file, fresh:
        run(each, "--set", setting, "--methods", "jm")
    assert_same(summary(study), summary(fresh.parent / "study"))
    computed.clear()
    run(file, "--methods", "jm")
    assert_same(summary(study), before)
    assert not computed


def test_nor_is_a_value_that_an_estimand_is_tested_against(tmp_path, study):
    file = scenario(tmp_path, estimands={"slope": {"value": "`z.coef.t`", "against": 0}})
    run(file)
    run(file, "--set", "estimands.slope.against=0.5", "--methods", "jm")
    assert {row["against"] for row in summary(study).to_pylist() if row["parameter"] == "slope"} == {0.5}


def test_nor_is_a_fitted_model_that_leaves_the_data_alone(tmp_path, study):
    file = scenario(tmp_path, generate={"events": {"death": {"baseline": "weibull"}}})
    run(file)
    (cell,) = {cell for cell, _ in counts(study)}
    run(file, "--set", "model.events.death.baseline=exponential", "--methods", "jm")
    assert list(counts(study)) == [(cell, "jm")] and "death.shape" not in summary(study)["parameter"].to_pylist()


def test_a_setting_that_says_what_the_file_says_displaces_nothing(tmp_path, study):
    run(file := scenario(tmp_path, **PREDICTING))
    run(file, "--set", "prediction.horizon=0.8", "--set", "level=0.95", "--methods", "jm")
    assert {method for _, method in counts(study)} == {"jm", "two_stage"}


def test_a_methods_option_is_in_the_caption_only_while_the_method_has_it(file, study):
    run(file, "--set", "methods.nts.reml=true")
    run(file, "--methods", "jm")
    assert captions(study) == [{"methods.nts.reml": True}]
    assert "reml: true" in jmsim("report", study, "--format=html").stdout.split("Performance measures")[0]
    run(file, "--set", "methods.nts.reml=true")
    run(file, "--methods", "nts")
    assert captions(study) == [{}] and len(counts(study)) == 2


def test_a_whole_list_of_methods_in_a_caption_is_that_of_the_table(file, study):
    run(file, "--set", "methods={nts: {reml: true}, two_stage: {reml: true}}")
    run(file)
    assert captions(study) == [{"methods": {"jm": None, "nts": None, "two_stage": {"reml": True}}}]


def test_cells_that_were_drawn_from_a_pool_before_its_edit_leave_the_table(file, study):
    (file.parent / "pool.yaml").write_text("covariates: {age: [50, 60]}")
    for size in 20, 25:
        run(file, "--set=design.pool=pool.yaml", f"--set=design.N={size}")
    before = rows(study)
    run(file, "--methods=nts", "--set=design.pool=pool.yaml", "--set=design.N=20")
    assert_same(rows(study), before)
    (file.parent / "pool.yaml").write_text("covariates: {age: [50, 70]}")
    run(file, "--set=design.pool=pool.yaml", "--set=design.N=20")
    assert captions(study) == [{"design.pool": "pool.yaml", "design.N": 20}]
