"""The commands that repeat a study's requests."""

import json
from collections.abc import Iterable
from contextlib import suppress

from jmsim.errors import InputError
from jmsim.spec.sources.paths import parse_settings
from jmsim.study.shell import command_line
from jmsim.study.store.moves import request_now
from jmsim.study.store.origins import content, read_origins
from jmsim.study.store.plans import Plan, PlannedSeries, current
from jmsim.study.store.store import Store


def commands(store: Store, plans: list[Plan], lacking: Iterable[PlannedSeries]) -> list[str]:
    """The commands that compute the `lacking` series of a study with these plans, if run in this order."""
    plans, asking = current(plans), {id(entry.plan) for entry in lacking}
    chosen: list[Plan] = []
    for plan in plans:
        # A repeated request becomes the latest, so any that had overruled it must be repeated after it.
        if id(plan) in asking or any(_may_overrule(plan, earlier) for earlier in chosen):
            chosen.append(plan)
    scenario = _scenario(store, plans[-1]) if chosen else ""
    return list(dict.fromkeys(_command(store, plan, scenario) for plan in chosen))


def _may_overrule(later: Plan, earlier: Plan) -> bool:
    return later.request.settings != earlier.request.settings and not later.cells.keys().isdisjoint(earlier.cells)


def _command(store: Store, plan: Plan, scenario: str) -> str:
    folder, request = store.path.resolve(), request_now(plan, store.path)
    if request.functions:
        return f"(in Python, the call of jmsim.run that gave the function {', '.join(request.functions)})"
    words = ["jmsim", "run", scenario, "--out", str(folder.parent), *request.arguments()]
    if folder.name != plan.name:  # The folder was renamed.
        words.append(f"--set={_naming(folder.name)}")
    return command_line(words)


def _naming(name: str) -> str:
    """The setting of this name, in quotes only if YAML would read it as something else."""
    with suppress(InputError):
        if parse_settings([f"name={name}"])[0][1] == name:
            return f"name={name}"
    return f"name={json.dumps(name, ensure_ascii=False)}"


def _scenario(store: Store, plan: Plan) -> str:
    """The user's own file while it still says what it said, and otherwise the stored copy."""
    copy = store.source_path(plan).resolve()
    said = content(copy)
    files = filter(None, (origin.place(store) for origin in read_origins(store)))
    return next((file for file in files if said is None or content(file) == said), str(copy))
