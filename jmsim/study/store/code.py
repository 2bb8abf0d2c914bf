"""The code behind a method's results."""

from collections.abc import Iterable
from importlib.metadata import version

from pydantic import BaseModel, ConfigDict


class CodeVersion(BaseModel):
    """The versions of the code behind some results. Each starts at 1, and rises when a release changes results."""

    model_config = ConfigDict(frozen=True)

    use: str
    version: int = 1  # Of a built-in method.
    digest: str | None = None  # Of a user's method.
    generator: int = 1
    prediction: int | None = None  # The version of the scores of its predictions, if it has any.

    def same_method(self, other: "CodeVersion") -> bool:
        return (self.version, self.digest) == (other.version, other.digest)


def method_version(use: str) -> int:
    """The method's version in this release. That of a user's method is always 1."""
    from jmsim.methods.registry import METHODS  # It imports the models, which most readers of results never need.

    return METHODS[use].version if use in METHODS else 1


def release_in_words(releases: Iterable[str]) -> str:
    """A phrase for the earlier releases that made some results, which names them if they are known."""
    earlier = sorted(set(releases) - {version("jmsim")})
    return f"jmsim {' and '.join(earlier)}" if earlier else "an earlier release of jmsim"
