"""`design.accrual` and `design.analysis`: a trial's calendar."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from jmsim.spec.fields import Block, Invalid, Positive, Whole


class Accrual(Block):
    """Subjects enrol at uniformly random dates, from date 0."""

    duration: Positive | None = None
    rate: Positive | None = None  # subjects in a unit of time

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.duration is None) == (self.rate is None):
            raise Invalid("needs either `duration` or `rate`, but not both")
        return self

    def length(self, subjects: int) -> float:
        return subjects / self.rate if self.rate else self.duration or 0.0


class Analysis(Block):
    """The end of follow-up for all subjects, at whichever of these comes first."""

    date: Positive | None = None
    after: Positive | None = None  # the end of accrual
    events: Annotated[Whole, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.date or self.after or self.events):
            raise Invalid("needs a `date`, a time `after` accrual, or a number of `events`")
        return self


def check_calendar(accrual: Accrual | None, analysis: Analysis | None, subjects: int) -> None:
    if accrual and not analysis:
        raise Invalid("matters only with `analysis`; add one, as in analysis: {date: 5}", "accrual")
    if analysis and analysis.events and analysis.events > subjects:
        raise Invalid(f"must be at most N, {subjects:,}", "analysis", "events")
    if accrual and analysis and analysis.date and analysis.date < (end := accrual.length(subjects)):
        problem = f"comes before accrual ends, at {end:g}; make it later, or give `after` in its place"
        raise Invalid(problem, "analysis", "date")
