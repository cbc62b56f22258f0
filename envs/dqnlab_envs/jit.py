"""Compiling kernels with numba: the options that they share, and how they are called cheaply."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event

from dqnlab_envs.kernel_cache import KernelCache

Kernel = Callable[..., Any]

if numba.config.DISABLE_JIT:
    raise OSError("dqnlab's kernels cannot run uncompiled: unset NUMBA_DISABLE_JIT")


def kernel(function: Kernel | None = None, **options: Any) -> Any:
    """Compile on first use, and cache. Kernels allocate nothing, so they count no references."""
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(function, **{"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True} | options)
    compiled._cache = KernelCache(function)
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
