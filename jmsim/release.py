"""The releases of jmsim, as messages name them."""

from collections.abc import Iterable
from importlib.metadata import version


def release_in_words(releases: Iterable[str]) -> str:
    """The earlier releases that made some results, if they are known."""
    earlier = sorted(set(releases) - {version("jmsim")})
    return f"jmsim {' and '.join(earlier)}" if earlier else "an earlier release of jmsim"
