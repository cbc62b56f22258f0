"""Compiling kernels with numba: where the code is cached, and how it is called cheaply."""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core import event

Kernel = Callable[..., Any]


@cache
def _cache_folder(package: Path) -> str:
    # numba notices a change only in a kernel's own file, not in the kernels that it calls.
    sources = b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    root = Path(numba.config.CACHE_DIR or user_cache / "dqnlab")
    return str(root / hashlib.sha256(sources).hexdigest()[:16])


def kernel(function: Kernel | None = None, *, variant: str = "", **options: Any) -> Any:
    """Compile on first use, and cache. Kernels allocate nothing, so they count no references.

    A function that is compiled with two sets of options needs a `variant`, to be cached apart.
    """
    if function is None:
        return partial(kernel, variant=variant, **options)
    compiled = numba.njit(function, **{"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True} | options)
    config = numba.config
    configured = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR = _cache_folder(Path(function.__code__.co_filename).parent) + variant
    config.CACHE_LOCATOR_CLASSES = "UserProvidedCacheLocator"  # the other places would serve stale code
    with suppress(RuntimeError):  # nowhere to write: each process compiles for itself
        compiled.enable_caching()
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = configured
    return compiled


def inner(function: Kernel | None = None, **options: Any) -> Any:
    """A function that only kernels call. It compiles faster for having no Python entry."""
    if function is None:
        return partial(inner, **options)
    return numba.njit(
        function, _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )


def entry(compiled: Any, *example: Any) -> Kernel:
    """The machine code for arguments typed like `example`. Calls to it skip numba's type checks."""
    return compiled.compile(tuple(numba.typeof(argument) for argument in example))


class _FirstCompileNotice(event.Listener):
    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("dqnlab"):
            self.given = True
            print("Compiling dqnlab's kernels for this CPU; later runs reuse them.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompileNotice())
