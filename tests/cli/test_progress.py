"""A long fit says how far it has come, on a terminal and nowhere else."""

import io
from functools import partial

import pytest
from tqdm import tqdm

import jmsim
from jmsim.cli import progress
from tests.likelihood.support import CONFIGS

SETTINGS = {"design.N": 30, "truth.z.tau.t": 0.01}


@pytest.mark.parametrize("terminal", [True, False])
def test_the_steps_and_the_profile_intervals_are_shown(monkeypatch, terminal):
    file, stream = CONFIGS / "lme_cox.yaml", io.StringIO()
    monkeypatch.setattr(stream, "isatty", lambda: terminal)
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "tqdm", partial(tqdm, file=stream, mininterval=0, miniters=1))
    with progress.showing_progress():
        jmsim.fit(file, jmsim.simulate(file, settings=SETTINGS), method="jm")
    shown = stream.getvalue()
    assert ("approaching the maximum, step 1" in shown and "profile interval 1 of" in shown) if terminal else not shown
