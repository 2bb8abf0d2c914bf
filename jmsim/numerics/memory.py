"""Keep NumPy's temporaries from going back to the operating system between uses."""

from functools import cache

import numpy as np


@cache
def retain_heap() -> None:
    """Free one large block, which makes glibc reuse smaller ones instead of mapping each afresh.

    See M_MMAP_THRESHOLD in mallopt(3). The block is never touched, and elsewhere this does nothing.
    """
    np.empty(31 << 20, np.uint8)
