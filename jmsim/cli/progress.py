"""A line on the terminal that says how far a long fit has come."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from jmsim.fitting.progress import LISTENER
from jmsim.report.writers.layout import one_line

DELAY = 3  # seconds, within which most fits end and show nothing


@contextmanager
def showing_progress() -> Iterator[None]:
    with tqdm(bar_format="{elapsed} {desc}", delay=DELAY, disable=None, leave=False, dynamic_ncols=True) as line:

        def show(stage: str) -> None:
            line.set_description_str(one_line(stage), refresh=False)
            line.update()

        token = LISTENER.set(show)
        try:
            yield
        finally:
            LISTENER.reset(token)
