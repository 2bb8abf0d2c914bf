"""Finding the files that a results folder names, after the project has been moved or copied."""

import ntpath
import os
import posixpath
from pathlib import Path

from jmsim.errors import Key
from jmsim.spec.design.pool import file_of
from jmsim.spec.sources.subject_data import POOL, rewritten_setting
from jmsim.study.store.plans import Plan, Request


def same(one: str | Path, other: str | Path) -> bool:
    """Whether both paths lead to one file or folder."""
    try:
        return os.path.samefile(one, other)
    except (OSError, ValueError):
        return False


def followed(file: str, then: str, now: Path) -> str:
    """Where to look for a file that was recorded while the results folder was at `then`."""
    results_moved_alone = os.path.isfile(file) and not os.path.isdir(then)
    return file if same(then, now) or results_moved_alone else moved_along(file, then, now)


def moved_along(file: str, then: str, now: Path) -> str:
    """Where the file is if it went with the results."""
    paths = posixpath if then.startswith("/") else ntpath  # The record may come from another operating system.
    try:
        steps = paths.relpath(file, then).split(paths.sep)
    except ValueError:  # They were on different drives.
        return file
    return os.path.abspath(now.joinpath(*steps))


def folder_then(plan: Plan, now: Path) -> str:
    """Where the results were when the plan was made.

    Release 0.2.0 did not record it. If there is a sign of a move, the results are taken to have been in the
    scenario's folder or in one above it, as they are when `configs/study.yaml` is run.
    """
    here = os.path.abspath(now)
    if plan.folder or plan.file is None:
        return plan.folder or here
    usual = [str(above / Path(here).parent.name / plan.name) for above in Path(plan.file).parents]
    if os.path.isfile(plan.file):  # A copy has left the results in their first place too.
        return here if any(same(place, now) for place in usual) else next(filter(os.path.isdir, usual), here)
    return next((place for place in usual if os.path.isfile(followed(plan.file, place, now))), usual[0])


def request_now(plan: Plan, now: Path) -> Request:
    """The plan's request, with its plugins and pools where they are now."""
    then = folder_then(plan, now)

    def located(file: str) -> str:
        return place if os.path.isfile(place := followed(file, then, now)) else file

    def pool(key: Key, value: object) -> object:
        name = file_of(value) if key == POOL else None
        return value if name is None or located(name) == name else located(name)

    settings = tuple(rewritten_setting(setting, pool) for setting in plan.request.settings)
    return plan.request.model_copy(update={"settings": settings, "plugins": tuple(map(located, plan.request.plugins))})
