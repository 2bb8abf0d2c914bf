"""A user's function as a method: called on one data set at a time, with its failures counted."""

import copy
import math
import sys
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import PrivateAttr

from jmsim.data.batch import Batch
from jmsim.errors import InputError, JmsimError, suggest
from jmsim.fitting.results.estimates import Estimates
from jmsim.fitting.results.summary import with_intervals
from jmsim.methods.memory import Need
from jmsim.methods.method import Method, Work
from jmsim.methods.plugins.code import Function, Plugin
from jmsim.methods.plugins.loading import explain
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Role
from jmsim.numerics.arrays import Array
from jmsim.spec.fields import is_number, show

_SUPPLIED = ("rng", "level")  # arguments that a function gets if it names them
_SHAPES = "an estimate, (estimate, se) or (estimate, se, lower, upper)"


class UserMethod(Method):
    """Its fields, like any method's options, are what its stored results depend on."""

    predicts: ClassVar[bool] = False
    runs_users_code: ClassVar[bool] = True

    digest: str
    options: dict[str, Any]
    _plugin: Plugin = PrivateAttr()
    _against: dict[str, float | None] = PrivateAttr()  # No estimate depends on it, so it is not a field.

    @classmethod
    def of(cls, plugin: Plugin, options: dict[str, Any]) -> Self:
        known, options = [name for name in plugin.arguments if name not in _SUPPLIED], dict(options)
        against = {} if "against" in known else options.pop("against", {})
        for key in options:
            if key in _SUPPLIED or not (key in known or plugin.open_ended):
                raise InputError(f"is not an option of '{plugin.name}'; {suggest(key, known)}", (key,))
        if missing := [key for key in known if plugin.arguments[key] and key not in options]:
            raise InputError(f"is missing, and '{plugin.name}' has no default for it; add it", (missing[0],))
        method = cls(digest=plugin.digest, options=options)
        method._plugin, method._against = plugin, _null_values(against, plugin)
        return method

    @property
    def summary(self) -> str:  # type: ignore[override]
        return self._plugin.summary

    @classmethod
    def fits_kind(cls, kind: str) -> bool:
        return True

    @property
    def grouping_covariate(self) -> str | None:
        """An option `by` that is a text names a covariate, as it does for the built-in methods."""
        return by if isinstance(by := self.options.get("by"), str) else None

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        """Each is tested against the value stated, or as the model's parameter of its name is, or against zero."""
        of_model = {parameter.name: parameter for parameter in model.reported}
        named = (of_model.get(name, Parameter(name)) for name in self._plugin.parameters)
        return tuple(
            Parameter(p.name, Role.OTHER, p.owner, null_value=self._against.get(p.name, p.null_value)) for p in named
        )

    def check_data(self, model: JointModel, batch: Batch) -> None:
        with ExitStack() as stack:  # A worker loads it from a copy, which lacks any file that it does not declare.
            self._open(stack)

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        return []

    def cost(self, model: JointModel) -> float:
        return 2e-4  # Unknown; guessing high makes tasks small, so that every worker gets some.

    def fit(self, model: JointModel, work: Work) -> Estimates:
        count = work.batch.datasets
        values, messages = np.full((4, len(self._plugin.parameters), count), np.nan), [""] * count
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))  # Standard output is for results.
            function = self._open(stack)
            file = getattr(getattr(function, "__code__", None), "co_filename", None)
            for number in range(count):
                data = _columns(work.batch.take(np.array([number])))
                try:
                    values[..., number] = self._read(function(data, **self._arguments(work, number)))
                except (Exception, SystemExit) as error:
                    messages[number] = explain(error, file)
        status = np.array(["error" if message else "ok" for message in messages], object)
        diagnostics = {"message": np.array(messages, object)}
        estimate, se, lower, upper = values
        wald = with_intervals(
            self.parameters(model), estimate, se, status, np.full(count, np.nan), diagnostics, work.level
        )
        given = ~np.isnan(lower)
        return replace(wald, lower=np.where(given, lower, wald.lower), upper=np.where(given, upper, wald.upper))

    def _open(self, stack: ExitStack) -> Function:
        """Failing here says nothing about the method, so nothing is stored, and the next run tries again."""
        try:
            return stack.enter_context(self._plugin.code.opened())
        except (Exception, SystemExit) as error:
            raise JmsimError(
                f"'{self._plugin.name}' could not be loaded to run: {explain(error, None)}. Install what "
                "it imports on every worker, and list what it reads under `files`"
            ) from None

    def _arguments(self, work: Work, number: int) -> dict[str, Any]:
        supplied = {"rng": work.streams.generator(number, "plugin"), "level": work.level}
        wanted = {name: value for name, value in supplied.items() if name in self._plugin.arguments}
        return copy.deepcopy(self.options) | wanted

    def _read(self, result: Any) -> Array:
        """The estimates, SEs, lower and upper limits (4, parameter) in what the function returned."""
        names = self._plugin.parameters
        if not isinstance(result, Mapping):
            raise InputError(f"returned {type(result).__name__}; return a dict from parameter to {_SHAPES}")
        if undeclared := [str(name) for name in result if name not in names]:
            raise InputError(f"returned '{undeclared[0]}', which @jmsim.method lacks; {suggest(undeclared[0], names)}")
        if missing := [name for name in names if name not in result]:
            raise InputError(f"returned nothing for '{missing[0]}'")
        return np.array([_numbers(name, result[name]) for name in names]).T


def _null_values(against: Any, plugin: Plugin) -> dict[str, float | None]:
    if not isinstance(against, dict):
        example = f"{{{plugin.parameters[0]}: 1}}"
        raise InputError(f"must give values by parameter, as in {example}, not {show(against)}", ("against",))
    for name, value in against.items():
        if name not in plugin.parameters:
            problem = f"is not a parameter of '{plugin.name}'; {suggest(name, plugin.parameters)}"
            raise InputError(problem, ("against", name))
        if value is not None and not is_number(value):
            raise InputError(f"must be a number, or null for no test, not {show(value)}", ("against", name))
    return {name: None if value is None else float(value) for name, value in against.items()}


def _numbers(name: str, entry: Any) -> list[float]:
    try:
        given = np.array(entry, float).ravel().tolist()
    except (TypeError, ValueError):
        given = []
    if len(given) not in (1, 2, 4) or isinstance(entry, str):
        raise InputError(f"returned {entry!r} for '{name}'; give {_SHAPES}")
    estimate, se, lower, upper = given + [math.nan] * (4 - len(given))
    # None says that there is no SE. NaN is how a fit that went wrong usually shows.
    withheld = len(given) == 1 or np.array(entry, object).ravel()[1] is None
    if not math.isfinite(estimate) or not (withheld or 0 < se < math.inf):
        raise InputError(f"returned an estimate of {estimate:g} with an SE of {se:g} for '{name}'")
    if len(given) == 4 and not lower <= upper:
        raise InputError(f"returned the interval ({lower:g}, {upper:g}) for '{name}'")
    return [estimate, se, lower, upper]


def _columns(batch: Batch) -> dict[str, Any]:
    """The table that `jmsim simulate` writes, as arrays that the function is free to change."""
    from jmsim.data.export import to_table  # Arrow is slow to import, and no other method needs it.

    table = to_table(batch)
    return {name: np.array(table[name].to_numpy()) for name in table.column_names}
