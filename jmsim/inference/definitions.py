"""The method and the parameters behind a fit, rebuilt from the names that a saved fit holds."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from jmsim.data.covariates import Known
from jmsim.errors import InputError
from jmsim.methods.method import Method
from jmsim.methods.registry import METHODS
from jmsim.model.build import build_model
from jmsim.model.parameters import Parameter, coefficient
from jmsim.spec.model.model import Model


def rebuild_method(use: str, options: Mapping[str, Any]) -> Method:
    """The built-in method with these options. A user's method is never loaded: a plain `Method` describes it."""
    # An option may be unknown, as when a user's method had a name that has since been built in.
    with suppress(InputError):
        if use in METHODS:
            return METHODS[use].read(dict(options))
    return Method()


def rebuild_parameters(names: Iterable[str], method: Method, spec: Model, known: Known) -> dict[str, Parameter]:
    """The parameter that each name stands for, as the model or else the method defines it.

    `spec` is the model as the method was asked to fit it, with its knots pinned.
    """
    defined: dict[str, Parameter] = {}
    with suppress(InputError, NotImplementedError):  # A plain `Method` defines none.
        model = build_model(method.adapt(spec), known, spec.knots)
        defined = {parameter.name: parameter for parameter in model.reported}
        defined = {parameter.name: parameter for parameter in method.parameters(model)} | defined
    return {name: defined.get(name) or _from_name(name, spec) for name in names}


def _from_name(name: str, spec: Model) -> Parameter:
    """A parameter that a user's method named, or that a method named after a covariate in the data.

    All that is known of it is the convention for names: OWNER.coef.TERM is a coefficient.
    """
    owner = max((part for part in (*spec.markers, *spec.events) if name.startswith(f"{part}.")), key=len, default="")
    if owner and name.startswith(prefix := coefficient(owner, "").name):
        return coefficient(owner, name.removeprefix(prefix))
    return Parameter(name, owner=owner)
