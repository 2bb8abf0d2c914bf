from types import SimpleNamespace

import jmsim as api
from jmsim.study import shell
from jmsim.study.results.status import status
from tests.study.support import SCENARIO, counts, follow, jmsim, pieces, run, scenario, snapshot


def finish(study):
    """Type what `status` says to."""
    follow(jmsim("status", study).stdout)
    assert "study: finished" in jmsim("status", study).stdout


def test_status_counts_by_cell_and_method_and_changes_nothing(file, study):
    run(file, "--set", "design.N=20", "--methods", "nts")
    run(file, "--shard", "2/3")
    before, progress = snapshot(study), status(study).progress
    assert {(row.cell, row.method): row.done for row in progress} == counts(study)
    assert [row.done + row.missing for row in progress] == [12] * 3
    assert snapshot(study) == before


def test_the_commands_shown_finish_the_study(tmp_path):
    file = scenario(tmp_path / "Ann's study")
    run(file, "--shard", "1/3", "--replicates", 7, "--set", "truth.death.coef.value(z)=0")
    run(file, "--shard", "2/3", "--methods", "nts,oracle")
    assert f'"{file}"' in jmsim("status", file.parent).stdout
    finish(file.parent / "study")
    assert sorted(counts(file.parent / "study").values()) == [7, 7, 12, 12]


def test_they_do_so_after_the_file_is_edited_and_the_folder_renamed(file, study):
    run(file, "--shard", "1/2")
    started = counts(study).keys()
    scenario(file.parent, sigma=2)
    moved = study.rename(study.with_name("old study"))
    finish(moved)
    assert counts(moved) == dict.fromkeys(started, 12) and not study.exists()


def test_a_piece_cut_short_is_named_and_counts_as_missing(file, study, caplog):
    run(file)
    victim = pieces(study)[0]
    victim.write_bytes(victim.read_bytes()[:500])
    assert sorted(row.missing for row in status(study).progress) == [0, 12]
    assert victim.name in caplog.text


def test_they_leave_each_method_with_the_options_that_it_was_given_last(file, study):
    run(file, "--set", "methods.nts.reml=true", "--shard", "1/2")
    run(file, "--methods", "nts")
    finish(study)
    assert [row.settings for row in status(study).progress] == [{}, {}]


def test_they_leave_each_cell_with_the_shared_settings_that_it_was_given_last(file, study):
    run(file, "--shard", "1/2")
    run(file, "--methods", "mixed", "--set", "prediction={landmark: 0.3, horizon: 1}")
    run(file, "--methods", "mixed")
    finish(study)
    assert {method: n for (_, method), n in counts(study).items()} == {"jm": 12, "nts": 12, "mixed": 12}


def test_they_find_plugins_and_pools_in_a_project_that_has_moved(tmp_path, no_workers):
    file = scenario(tmp_path / "old")
    (file.parent / "mine.py").write_text("import jmsim\n@jmsim.method('a')\ndef mine(data): return {'a': 1}")
    (file.parent / "pool.yaml").write_text("covariates: {age: [50, 60]}")
    run(file, "--plugin", file.parent / "mine.py", "--methods=mine", "--set=design.pool=pool.yaml", "--shard=1/2")
    moved = file.parent.rename(tmp_path / "new")
    assert str(moved / "study.yaml") in jmsim("status", moved).stdout
    finish(moved / "study")
    assert list(counts(moved / "study").values()) == [12]


def test_no_command_is_given_for_a_function_that_came_from_python(tmp_path, no_workers):
    mine = api.method("a")(lambda data: {"a": 1})
    mine.__name__ = "mine"
    api.run(SCENARIO, out=tmp_path, plugins=[mine], methods=["mine"], shard="1/2", progress=False)
    assert status(tmp_path / "study").commands == ["(in Python, the call of jmsim.run that gave the function mine)"]


def test_on_windows_they_have_no_single_quotes(tmp_path, monkeypatch):
    file = scenario(tmp_path / "my studies")
    run(file, "--shard", "1/2", "--methods", "jm,nts", "--set", "truth.death.coef.value(z)=0")
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))
    options = '"--set=truth.death.coef.value(z)=0" "--methods=jm,nts"'
    assert status(file.parent / "study").commands == [f'jmsim run "{file}" --out "{file.parent}" {options}']
