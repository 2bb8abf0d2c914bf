"""Users' own methods."""

from dataclasses import dataclass

MARK = "__jmsim_method__"  # the attribute in which `@jmsim.method` leaves what it was told


@dataclass(frozen=True)
class Declared:
    """What `@jmsim.method` was told. A function's stored results are keyed on its pickle, which names this module."""

    parameters: tuple[str, ...]
    files: tuple[str, ...]
    version: str
