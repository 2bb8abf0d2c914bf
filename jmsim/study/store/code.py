"""The code behind a method's results."""

from collections.abc import Iterable
from importlib.metadata import version

from pydantic import BaseModel, ConfigDict


class Code(BaseModel):
    """A version rises whenever a release gives other results. The defaults are those of the first release."""

    model_config = ConfigDict(frozen=True)

    use: str
    version: int = 1  # Of a built-in method.
    digest: str | None = None  # Of a user's method.
    generator: int = 1
    prediction: int | None = None  # The version of the scores of its predictions, if it has any.

    def same_method(self, other: "Code") -> bool:
        return (self.version, self.digest) == (other.version, other.digest)


def method_version(use: str) -> int:
    """In this release. A user's method has only ever the first."""
    from jmsim.methods.registry import METHODS  # It imports the models, which most readers of results never need.

    return METHODS[use].version if use in METHODS else 1


def release_in_words(releases: Iterable[str]) -> str:
    """Those earlier ones that made some results, if they are known."""
    earlier = sorted(set(releases) - {version("jmsim")})
    return f"jmsim {' and '.join(earlier)}" if earlier else "an earlier release of jmsim"
