"""A study as a SLURM job array, and a job that reports on it afterwards."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from secrets import token_hex

from jmsim.errors import InputError, JmsimError
from jmsim.methods.plugins.code import Script
from jmsim.study.plan.job import Job
from jmsim.study.store import files

SHARD_LOG, REPORT_LOG = "shard-%a.log", "report.log"


@dataclass(frozen=True)
class Resources:
    shards: int
    cpus: int = 1
    at_once: int | None = None
    partition: str | None = None
    time: str | None = None
    memory: str | None = None
    extra: Sequence[str] = ()  # Each as it would be typed after `sbatch`.

    def shared(self) -> list[list[str]]:
        """The directives of both jobs."""
        named = {"--partition": self.partition, "--time": self.time, "--mem": self.memory}
        return [*([f"{name}={value}"] for name, value in named.items() if value), *map(_words, self.extra)]


@dataclass(frozen=True)
class BatchScript:
    options: list[list[str]]  # Each is one option of sbatch, as its words.
    command: str
    log: str

    @property
    def text(self) -> str:
        # `exec` makes jmsim the process that SLURM signals.
        return "\n".join(["#!/bin/sh", *map(_directive, self.options), "", f"exec {self.command}", ""])


@dataclass(frozen=True)
class Submission:
    array: str  # Job ids.
    report: str
    folder: Path  # Holds the scripts and their logs.


def report_path(job: Job) -> Path:
    return job.store.path / "report.txt"


def scripts(job: Job, resources: Resources, scenario: Path) -> tuple[BatchScript, BatchScript]:
    """The scripts of the array and the report. Paths are absolute, and the Python is the one that runs this."""
    study, jmsim = job.store.path.absolute(), [sys.executable, "-m", "jmsim"]
    run = [*jmsim, "run", str(scenario.absolute()), "--out", str(study.parent), *job.plan.request.arguments()]
    report = [*jmsim, "report", str(study), "--out", str(report_path(job).absolute())]
    name = re.sub(r"[^\w.-]", "_", job.plan.name)
    limit = f"%{resources.at_once}" if resources.at_once else ""
    array = [f"--job-name={name}", f"--array=1-{resources.shards}{limit}", f"--cpus-per-task={resources.cpus}"]
    return (
        _script(array, SHARD_LOG, resources, f'{shlex.join(run)} --shard "$SLURM_ARRAY_TASK_ID/{resources.shards}"'),
        _script([f"--job-name={name}-report"], REPORT_LOG, resources, shlex.join(report)),
    )


def submit(job: Job, resources: Resources) -> Submission:
    """Queue both jobs. They read stored copies of the scenario and plugins, so that no edit can split the array."""
    folder = job.store.path / "slurm" / f"{time.strftime('%Y%m%d-%H%M%S')}-{token_hex(2)}"
    paths = job.plan.request.plugins
    homes = {Path(path): folder.absolute() / f"plugin-{n}" for n, path in enumerate(paths, 1)}
    copies = tuple(str(home / path.name) for path, home in homes.items())
    plan = job.plan.model_copy(update={"request": job.plan.request.model_copy(update={"plugins": copies})})
    shards, reporting = scripts(replace(job, plan=plan), resources, job.store.source_path(job.plan))
    texts = {"array.sh": shards.text, "report.sh": reporting.text}
    if (sbatch := shutil.which("sbatch")) is None:
        raise JmsimError("sbatch is not on PATH; submit from a SLURM login node, or see the scripts with --dry-run")
    job.record()
    for code in (plugin.code for plugin in job.plugins.values() if isinstance(plugin.code, Script)):
        code.copy(homes[code.path])
    for name, text in texts.items():
        files.write(folder / name, text.encode(errors="surrogateescape"))
    array = _sbatch(sbatch, shards, folder / "array.sh")
    try:
        # After any outcome: if a shard is killed, the report says what is missing and does not wait for ever.
        report = _sbatch(sbatch, reporting, folder / "report.sh", f"--dependency=afterany:{array}")
    except JmsimError as error:
        raise JmsimError(f"{error}\nThe array is queued as job {array}; run `jmsim report` when it ends") from None
    return Submission(array, report, folder)


def _script(job_options: Sequence[str], log: str, resources: Resources, command: str) -> BatchScript:
    options = [[option] for option in ("--nodes=1", "--ntasks=1", *job_options, f"--output={log}")]
    return BatchScript([*options, *resources.shared()], command, log)


def _directive(words: Sequence[str]) -> str:
    for word in words:
        if not word.isprintable():
            raise InputError(f"the SLURM option {word!r} has a line break or control character; remove it")
    # sbatch reads quotes as a shell does, except that a backslash escapes inside single quotes too.
    return "#SBATCH " + shlex.join(word.replace("\\", "\\\\") for word in words)


def _words(option: str) -> list[str]:
    try:
        words = shlex.split(option)
    except ValueError as error:
        raise InputError(f"--sbatch {option!r}: {str(error).lower()}; write it as you would for sbatch") from None
    if not words or not words[0].startswith("-"):
        raise InputError(f"--sbatch {option!r} is not an option; write, for example, --sbatch=--account=lab")
    if any(word.startswith(("-a", "--ar")) for word in words):
        raise InputError(f"--sbatch {option!r}: the array is set by --shards and --at-once; remove it")
    return words


def _log_options(folder: Path, name: str) -> list[str]:
    """Options that escape a log's path, which SLURM reads as a pattern. It fails a job whose log cannot open."""
    place = str(folder.resolve())
    if "\\" in place:  # This turns patterns off, so the shards share one log.
        return ["--open-mode=append", "--output=" + place.replace("\\", "\\\\") + f"/{name}"]
    return [f"--output={place.replace('%', '%%')}/{name}"] if "%" in place else []


def _sbatch(sbatch: str, script: BatchScript, path: Path, *further: str) -> str:
    """Submit from the script's folder, where its logs then go. Returns the job's id.

    An SBATCH_* variable overrides a script's #SBATCH line, and only the command line overrides the variable
    (sbatch(1), "Input environment variables"). So the script's options are repeated there.
    """
    options = [*chain(*script.options), *_log_options(path.parent, script.log), *further]
    done = subprocess.run(
        [Path(sbatch).absolute(), "--parsable", *options, path.absolute()],
        cwd=path.parent,
        # No option undoes this variable, which would make the report an array too.
        env={name: value for name, value in os.environ.items() if name != "SBATCH_ARRAY_INX"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode or not (match := re.search(r"(?m)^([0-9]+)(;.*)?$", done.stdout)):
        raise JmsimError(f"sbatch did not accept {path}: {(done.stderr or done.stdout).strip()}")
    sys.stderr.write(done.stderr)
    return match[1]
