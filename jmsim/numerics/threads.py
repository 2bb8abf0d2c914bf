"""Keeping the linear algebra libraries to one thread. The matrices are small, and results then repeat exactly."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    return _controller(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _controller(modules_imported: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is done again only when an import may have loaded another."""
    return ThreadpoolController()
