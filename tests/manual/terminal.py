"""Runs the manual's examples quickly, and without reaching beyond a scratch folder."""

import re
import subprocess

from tests.study.support import jmsim

# A real shell does the quoting, globs and pipes. Its `jmsim` only records the words, which then run in this
# process. A scheduler runs its first job at once; what installs, copies or serves does nothing.
SHELL = r"""
set -euo pipefail
exec 3>&1
jmsim() { printf '%s\0' "$@" >&3; echo >&3; }
qsub() { PBS_O_WORKDIR=. PBS_ARRAY_INDEX=1 PBS_ARRAYID=1 SGE_TASK_ID=1 eval "$(cat)"; }
bsub() { LSB_JOBINDEX=1 eval "${@: -1}"; }
make() {
    grep -q "^$1:" Makefile
    if [ "$1" = thesis ]; then eval "$(grep -o 'jmsim run configs/thesis.*' Makefile) --methods naive"; fi
}
pip() { :; }
python3() { :; }
../jmstate/bin/pip() { :; }
rsync() { :; }
dask() { :; }
"""
PLACEHOLDERS = {
    "FILE": "study.yaml",
    "DIR": "results/study",
    "I/K": "1/2",
    "K": "1",
    "DATA": "visits.csv",
    "ADDRESS": "tcp://HOST:8786",
}
# The last of a repeated option counts. A large effect and the log-rank test keep a search for power short.
QUICK = {
    "run": ["--replicates", 2, "--jobs", 1],
    "submit": ["--replicates", 2],
    "power": ["--mcse", 0.1, "--methods", "logrank", "--set", "truth.death.coef.arm=-1.5", "--jobs", 1],
    "predict": ["--draws", 20],
    "accuracy": ["--folds", 2],
}


def shell(text: str, **placeholders: str) -> str:
    """What the commands print. Each must succeed."""
    for placeholder, value in (PLACEHOLDERS | placeholders).items():
        text = re.sub(rf"\b{placeholder}\b", value, text)
    done = subprocess.run(["bash", "-c", SHELL + text], capture_output=True, text=True, input="")
    assert done.returncode == 0, f"{text}\n{done.stderr}"
    calls = [line.split("\0")[:-1] for line in done.stdout.splitlines() if line.endswith("\0")]
    return "".join(jmsim(*words, *QUICK.get(words[0], ())).stdout for words in calls)
