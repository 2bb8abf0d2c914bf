"""Running tasks on an existing Dask cluster. Results come back over the network and are stored here."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from jmsim.errors import InputError, JmsimError
from jmsim.study.backends.runner import Backend
from jmsim.study.backends.workers import Finished
from jmsim.study.plan.compute import compute, release
from jmsim.study.plan.schedule import Task

IN_FLIGHT = 4096  # Tasks handed over at a time: enough for any cluster, and a bound on this process's memory.
CONNECT_SECONDS = 10

log = logging.getLogger("jmsim")


@contextmanager
def connect(scheduler: str) -> Iterator[Backend]:
    client = _client(scheduler)
    dask_log = logging.getLogger("distributed.client")
    level = dask_log.level
    dask_log.setLevel(logging.CRITICAL)  # It logs a lost scheduler as a page of tracebacks; jmsim says it in a line.
    try:
        if not client.nthreads():
            log.warning(f"The scheduler at {scheduler} has no workers yet; waiting for some")
        yield partial(_on_cluster, client)
    finally:
        client.close()  # The scheduler then drops the tasks that have not started.
        dask_log.setLevel(level)


def _client(scheduler: str) -> Any:
    if not scheduler.strip():  # Dask would take an empty address as leave to start a cluster of its own.
        raise InputError("--scheduler is empty; write an address such as tcp://HOST:8786")
    try:
        import distributed
    except ImportError:
        raise JmsimError("Dask is not installed; in jmsim's folder, run: pip install '.[dask]'") from None

    class Client(distributed.Client):  # type: ignore[misc]
        def __del__(self) -> None:
            """Dask's own makes a client that never connected hang for 20 seconds when Python exits."""

    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise JmsimError(f"no Dask scheduler answers at {scheduler}; check the address and that it runs") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"--scheduler '{scheduler}': {error}; write it as tcp://HOST:8786") from None


def _on_cluster(client: Any, tasks: Sequence[Task]) -> Finished:
    """Yield each task as it finishes, with its result or error. The scheduler reruns the task of a dead worker."""
    from distributed import as_completed

    waiting, running, finished = iter(tasks), {}, as_completed(loop=client.loop)

    def submit(count: int) -> None:
        for task in islice(waiting, count):
            future = client.submit(partial(compute, task, release()), pure=False)
            running[future] = task
            finished.add(future)

    submit(IN_FLIGHT)
    for future in finished:
        task = running.pop(future)
        try:
            result = future.result()
        except CancelledError:
            raise JmsimError("lost the Dask scheduler. Finished work is kept; run again to do the rest") from None
        except Exception as error:
            result = error
        future.release()
        submit(1)
        yield task, result
