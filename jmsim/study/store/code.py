"""The code behind a method's results."""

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
