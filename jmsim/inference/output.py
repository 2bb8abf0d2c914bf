"""How a result is written as text and as JSON."""

import json
from collections.abc import Callable
from typing import Any

from jmsim.registry import Registry

# By the name of a result's class. Formatting is the job of `report/`, which lies above and registers these.
FORMATTERS: Registry[Callable[[Any], str]] = Registry({}, extensions=("jmsim.report.fit.formatters",))


class Printable:
    """A result whose `str` is what its command prints."""

    def __str__(self) -> str:
        return FORMATTERS[type(self).__name__](self)


def as_json(content: Any) -> str:
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
