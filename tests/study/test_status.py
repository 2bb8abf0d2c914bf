import shlex

from jmsim.study.status import status
from tests.study.support import counts, jmsim, pieces, run, scenario, snapshot


def finish(study):
    """Type what `status` says to."""
    for line in jmsim("status", study).stdout.split("To finish it:\n")[1].splitlines():
        program, *words = shlex.split(line)
        assert program == "jmsim"
        jmsim(*words)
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
