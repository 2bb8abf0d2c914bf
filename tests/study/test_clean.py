import os
import re

from tests.study.support import assert_same, counts, jmsim, pieces, rows, run, scenario, snapshot


def test_clean_lists_old_results_and_deletes_them_only_when_told(file, study, computed):
    run(file)
    run(scenario(file.parent, sigma=0.8))
    before, current = snapshot(study), rows(study)
    assert "12 replicates of jm" in jmsim("clean", study).stdout
    assert snapshot(study) == before
    jmsim("clean", study, "--delete")
    assert not pieces(study, "superseded") and len(list(study.glob("plans/*"))) == 1
    assert "nothing is unused" in jmsim("clean", study).stdout
    run(file)
    assert len(computed) == 2 * 24
    assert_same(rows(study), current)


def test_what_other_options_added_is_in_use_until_it_is_forgotten(file, study):
    run(file)
    run(file, "--set", "design.N=20")
    run(scenario(file.parent, replicates=5), "--methods", "nts")
    listing = jmsim("clean", study, "--delete").stdout
    assert list(counts(study).values()) == [12] * 4
    jmsim("clean", study, "--forget", re.search(r"(\w+)  --set=design.N=20", listing)[1])
    assert len(counts(study)) == 2 and len(pieces(study, "superseded")) == 2
    assert "has no request" in jmsim("clean", study, "--forget", "nonsense", code=2).stderr


def test_only_abandoned_temporary_files_are_deleted(file, study):
    run(file)
    old, new = (study / f".jmsim-{name}.tmp" for name in ("old", "new"))
    old.touch()
    new.touch()
    os.utime(old, (0, 0))
    jmsim("clean", study, "--delete")
    assert new.exists() and not old.exists()


def test_nothing_is_deleted_on_the_word_of_a_damaged_plan(file, study):
    run(file)
    run(file, "--set", "design.N=20")
    next(study.glob("plans/*/*.json")).write_text("{")
    before = snapshot(study)
    assert "plan is damaged" in jmsim("clean", study, "--delete", code=1).stderr
    assert snapshot(study) == before
