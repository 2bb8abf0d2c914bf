"""What is diagnosed, and how."""

from dataclasses import dataclass

import numpy as np

from jmsim.data.batch import Batch
from jmsim.fitting.results.state import State
from jmsim.methods.method import Work
from jmsim.model.events.event import EventModel
from jmsim.model.joint import JointModel
from jmsim.model.parameters import coefficient
from jmsim.numerics.arrays import Array
from jmsim.numerics.streams import Streams


@dataclass(frozen=True)
class FittedData:
    """A method's model, its estimates, and the one data set that it was fitted to."""

    model: JointModel
    batch: Batch
    state: State | None  # None if the method saves none
    seed: int
    recorded: Batch | None = None  # the data as they were, if `batch` has times drawn in place of grouped ones

    @property
    def work(self) -> Work:
        """For a fit that has to be made again."""
        return Work(self.batch, Streams(self.seed, [(1,)], [self.batch.size]), 0.95)

    @property
    def estimates(self) -> State:
        """The state, of a method that saves one."""
        assert self.state is not None
        return self.state

    def coefficients(self, event: EventModel) -> Array:
        """Zeros if there is no state, which a test then starts from."""
        estimates = dict(zip(self.state.names, self.state.theta, strict=True)) if self.state else {}
        return np.array([estimates.get(coefficient(event.name, c.name).name, 0.0) for c in event.terms.columns])


@dataclass(frozen=True)
class CheckOptions:
    level: float  # the chance that a correct model passes all the checks
    imputations: int  # of the visits after dropout
    others: int = 0  # the number of other checks that share the chance of a false alarm
    no_bands: str | None = None  # the reason, if the checks with bands would not be valid
