"""Scenarios that share a name keep apart, and one scenario keeps its folder wherever it is run from."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

import jmsim as api
from jmsim.study.plan.job import Job
from jmsim.study.results.results import find_studies, open_results
from tests.study.support import SCENARIO, assert_same, counts, follow, jmsim, pieces, rows, scenario, snapshot, start


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, sigma=0.4, **changes):
    return scenario(Path(folder), sigma, **{"methods": ["nts"], "replicates": 4} | changes)


def run(source, **options):
    return api.run(source, jobs=1, progress=False, **options)


def sigma(table):
    (truth,) = {row["truth"] for row in table.to_pylist() if row["parameter"] == "z.sigma"}
    return truth


def stored(out="results"):
    """Each study's true sigma, by its folder's name less any hash."""
    return [(study.name[:6], sigma(open_results(study).summary)) for study in find_studies(out)]


@pytest.mark.parametrize("name", [{}, {"name": "study"}])
@pytest.mark.parametrize("as_mappings", [False, True])
def test_two_scenarios_of_one_name_each_keep_their_own_results(computed, as_mappings, name):
    sources = [write("a", 0.2, **name), write("b", 0.9, **name)]
    if as_mappings:
        sources = [yaml.safe_load(file.read_text()) for file in sources]
    first = run(sources[0])
    before = snapshot(first.path)
    second = run(sources[1])
    jmsim("clean", "results", "--delete")
    assert snapshot(first.path) == before and stored() == [("study", 0.2), ("study+", 0.9)]
    assert (sigma(first.estimates()), sigma(second.estimates())) == (0.2, 0.9)
    assert [run(source).path for source in sources] == [first.path, second.path] and len(computed) == 8


def test_one_command_runs_two_files_of_one_name(caplog):
    printed = jmsim("run", write("a", 0.2), write("b", 0.9)).stdout
    assert "z.sigma = 0.2" in printed and "z.sigma = 0.9" in printed
    assert stored() == [("study", 0.2), ("study+", 0.9)] and "holds another scenario of the same name" in caplog.text


def test_two_commands_at_once_each_print_their_own_table():
    processes = {value: start("run", write(str(value), value), "--jobs=1") for value in (0.2, 0.9)}
    for value, process in processes.items():
        printed, errors = process.communicate()
        assert f"z.sigma = {value}" in printed, errors
    assert sorted(value for _, value in stored()) == [0.2, 0.9]


def test_jobs_that_start_together_share_a_folder_only_with_their_own_scenario():
    files = [write(str(value), value) for value in (0.2, 0.5, 0.9)] * 2
    jobs = [Job.load(file, Path("results")) for file in files]
    with ThreadPoolExecutor(len(jobs)) as pool:
        folders = [job.store.path for job in pool.map(Job.recorded, jobs)]
    assert folders[:3] == folders[3:] and len(set(folders)) == len(find_studies("results")) == 3


def test_each_file_is_edited_in_its_own_folder():
    paths = [run(write("a", 0.2)).path, run(write("b", 0.9)).path]
    assert [run(write("a", 0.9)).path, run(write("b", 0.3)).path] == paths
    assert stored() == [("study", 0.9), ("study+", 0.3)]


@pytest.mark.parametrize(("edited", "other"), ["ab", "ba"])
def test_identical_files_share_a_folder_until_one_is_edited(computed, edited, other):
    assert run(write("a")).path == run(write("b")).path and len(computed) == 4
    run(write(edited, 0.9))
    assert stored() == [("study", 0.4), ("study+", 0.9)]
    run(write(other, 0.2))
    assert stored() == [("study", 0.2), ("study+", 0.9)]


def test_identical_files_with_different_plugins_keep_apart(no_workers):
    for value in "12":
        file = write(value, methods=["mine"])
        Path(value, "mine.py").write_text(f"import jmsim\n@jmsim.method('a')\ndef mine(data): return {{'a': {value}}}")
        run(file, plugins=Path(value, "mine.py"))
    assert [open_results(study).summary["estimate"].to_pylist() for study in find_studies("results")] == [[1], [2]]


def test_shards_from_checkouts_that_are_edited_alike_share_a_folder():
    for value in 0.4, 0.9:
        for shard, file in enumerate([write("a", value), write("b", value)], 1):
            last = run(file, shard=f"{shard}/2")
        assert stored() == [("study", value)] and last.unfinished is None


def test_shards_that_are_copied_together_make_a_folder_that_its_file_still_edits(computed):
    for shard, checkout in enumerate("ab", 1):
        run(write(checkout), out=f"{checkout}/results", shard=f"{shard}/2")
    shutil.copytree("b/results", "a/results", dirs_exist_ok=True)
    assert run("a/study.yaml", out="a/results").unfinished is None and len(computed) == 4
    run(write("a", 0.9), out="a/results")
    assert stored("a/results") == [("study", 0.9)]


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_project_keeps_each_file_with_its_folder(transfer):
    for name, value in ("a", 0.2), ("b", 0.9):
        run(write(f"old/{name}", value), out="old/results")
    transfer("old", "new")
    for name, value in ("b", 0.8), ("a", 0.3):
        run(write(f"new/{name}", value), out="new/results")
    assert stored("new/results") == [("study", 0.3), ("study+", 0.8)]


def test_results_that_are_copied_elsewhere_resume_and_follow_edits(computed):
    run(write("here"), out="here/results")
    shutil.copytree("here/results", "there/scratch/results")
    run(write("there/work", replicates=6), out="there/scratch/results")
    assert len(computed) == 6
    run(write("there/work", 0.9), out="there/scratch/results")
    assert stored("there/scratch/results") == [("study", 0.9)]


def test_a_file_that_has_gone_is_continued_but_never_displaced(computed):
    run(write("a"))
    shutil.rmtree("a")
    run(write("b", 0.9))
    run(write("c", methods=["nts", "oracle"]))
    assert stored() == [("study", 0.4), ("study+", 0.9)] and len(computed) == 3 * 4


def test_projects_that_link_to_one_results_folder_keep_apart():
    Path("scratch").mkdir()
    for name, value in ("a", 0.2), ("b", 0.9):
        file = write(name, value)
        Path(name, "results").symlink_to(Path("scratch").absolute())
        run(file, out=f"{name}/results")
    assert stored("scratch") == [("study", 0.2), ("study+", 0.9)]


def test_a_mapping_that_asks_for_more_computes_only_that(computed):
    mapping = SCENARIO | {"methods": ["nts"], "replicates": 2}
    run(mapping)
    run(mapping | {"replicates": 3, "methods": ["nts", "oracle"], "vary": {"design.N": [20, 30]}})
    assert len(computed) == 2 * 2 * 3 and stored() == [("study", 0.4)]


def test_a_mapping_with_another_option_computes_only_that_method_and_displaces_nothing(computed):
    first = run(SCENARIO | {"methods": {"oracle": None, "nts": None}})
    before, changed = snapshot(first.path), SCENARIO | {"methods": {"oracle": None, "nts": {"reml": True}}}
    computed.clear()
    second = run(changed)
    assert {label for label, _ in computed} == {"nts"} and snapshot(first.path) == before
    assert_same(second.estimates(), run(changed, out="fresh").estimates())


def test_what_is_copied_from_another_scenario_is_no_more_than_was_asked_for():
    run(write("a", replicates=6))
    assert set(run(write("b", replicates=4)).summary["replicates"].to_pylist()) == {4}


def test_a_mapping_and_a_file_do_not_displace_each_other():
    file = write("a")
    run(file)
    run(yaml.safe_load(write("b", 0.9).read_text()))
    run(write("c", 0.2))
    assert sorted(stored()) == [("study", 0.4), ("study+", 0.2), ("study+", 0.9)]


@pytest.mark.parametrize("name", [{}, {"name": "study"}])
@pytest.mark.parametrize("copy", ["scenario.yaml", "plans/*/*.yaml"])
def test_a_folders_own_copy_resumes_it(computed, copy, name):
    files = [write("a", 0.2, **name), write("b", 0.9, **name)]
    paths = [run(file, shard="1/2").path for file in files]
    for path in paths:
        finished = run(*path.glob(copy))
        assert (finished.path, finished.unfinished) == (path, None)
    assert [run(file).path for file in files] == paths and len(computed) == 8


def test_the_commands_of_status_finish_each_study_in_its_own_folder():
    for name, value in ("a", 0.2), ("b", 0.9):
        run(write(name, value), shard="1/2")
    write("b", 0.5)
    follow(jmsim("status", "results").stdout)
    assert stored() == [("study", 0.2), ("study+", 0.9)]
    assert [list(counts(study).values()) for study in find_studies("results")] == [[4], [4]]


def test_a_damaged_record_of_the_file_costs_no_work(computed):
    study = run(write("a")).path
    before = rows(study)
    (record,) = study.glob("origins/*")
    record.write_text("{")
    assert_same(rows(run("a/study.yaml").path), before)
    run(write("a", 0.9))
    assert len(computed) == 8 and len(pieces(study, "superseded")) == 1


def test_a_file_whose_plugin_is_edited_does_not_displace_its_twin(no_workers):
    for folder, value in ("a", 1), ("b", 1), ("b", 2):
        file = write(folder, methods=["mine"])
        Path(folder, "mine.py").write_text(f"import jmsim\n@jmsim.method('a')\ndef mine(data): return {{'a': {value}}}")
        run(file, plugins=Path(folder, "mine.py"))
    assert [open_results(study).summary["estimate"].to_pylist() for study in find_studies("results")] == [[1], [2]]


def test_another_file_at_a_moved_projects_old_path_is_another_scenario():
    run(write("a"), out="a/results")
    Path("a").rename("b")
    run(write("a", 0.9), out="b/results")
    assert stored("b/results") == [("study", 0.4), ("study+", 0.9)]


def test_a_method_that_dies_does_not_cost_the_next_file_its_turn():
    Path("mine.py").write_text("import os, jmsim\n@jmsim.method('a')\ndef mine(data): os._exit(1)")
    first, second = write("a", methods=["mine"], name="first", replicates=1), write("b", name="second")
    one_try = "from jmsim.study.backends import workers; workers.TRIES = 1"
    with start("run", first, second, "--plugin=mine.py", before=one_try) as process:
        process.communicate()
    assert (process.returncode, sigma(open_results(Path("results/second")).summary)) == (1, 0.4)
