"""Importing the slow libraries a little faster."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LEAST_ADDRESS_SPACE = 1.2e9  # with less, torch aborts the process as it loads


def _check_address_space() -> None:
    if sys.platform == "linux":
        import resource

        if 0 < (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) < _LEAST_ADDRESS_SPACE:
            raise MemoryError(f"ulimit -v allows {limit / 1e9:.2f} GB, which is too little to load torch and numba")


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector off the libraries' objects, which it would walk many times and again at exit."""
    _check_address_space()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
