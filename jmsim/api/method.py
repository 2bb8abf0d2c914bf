"""The mark that makes a user's function a method."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from jmsim.errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


def method(*parameters: str, files: Sequence[str] = (), version: object = None) -> Callable[[F], F]:
    """Mark a function from one data set to estimates of these parameters. The function is not changed.

    `files` lie beside a plugin file, and travel with it. Change `version` when an installed package
    that the function relies on has changed, so that its stored results are computed again.
    """
    from jmsim.methods.plugins import MARK, Declared

    named = all(isinstance(name, str) and name.strip() and name.isprintable() for name in parameters)
    if not parameters or not named or len(set(parameters)) < len(parameters):
        raise InputError('name each parameter once, as in @jmsim.method("death.coef.arm")')
    declared = Declared(parameters, (files,) if isinstance(files, str) else tuple(files), str(version))

    def mark(function: F) -> F:
        setattr(function, MARK, declared)
        return function

    return mark
