"""Finding the files that a results folder names, after the project has been moved or copied."""

import ntpath
import os
import posixpath
from pathlib import Path

from jmsim.errors import Key
from jmsim.spec.pool import file_of
from jmsim.spec.subject_data import POOL, rewritten_setting
from jmsim.study.plans import Plan, Request


def same(one: str | Path, other: str | Path) -> bool:
    """Whether both paths lead to one file or folder."""
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


def followed(file: str, then: str, now: Path) -> str:
    """Where to look for a file that was recorded while the results folder was at `then`."""
    results_moved_alone = os.path.isfile(file) and not os.path.isdir(then)
    if same(then, now) or results_moved_alone:
        return file
    paths = posixpath if then.startswith("/") else ntpath  # The record may come from another operating system.
    try:
        steps = paths.relpath(file, then).split(paths.sep)
    except ValueError:  # They were on different drives.
        return file
    return os.path.abspath(now.joinpath(*steps))


def folder_then(plan: Plan, now: Path) -> str:
    """Where the results were when the plan was made.

    Release 0.2.0 did not record it. If there is a sign of a move, it is taken to be the default: below the scenario.
    """
    if plan.folder or plan.file is None:
        return plan.folder or os.path.abspath(now)
    usual = str(Path(plan.file).parent / Path(os.path.abspath(now)).parent.name / plan.name)
    return usual if os.path.isdir(usual) or not os.path.isfile(plan.file) else os.path.abspath(now)


def request_now(plan: Plan, now: Path) -> Request:
    """The plan's request, with its plugins and pools where they are now."""
    then = folder_then(plan, now)

    def found(file: str) -> str:
        return place if os.path.isfile(place := followed(file, then, now)) else file

    def pool(key: Key, value: object) -> object:
        name = file_of(value) if key == POOL else None
        return value if name is None or found(name) == name else found(name)

    settings = tuple(rewritten_setting(setting, pool) for setting in plan.request.settings)
    return plan.request.model_copy(update={"settings": settings, "plugins": tuple(map(found, plan.request.plugins))})
