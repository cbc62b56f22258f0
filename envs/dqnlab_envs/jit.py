"""Compiling kernels with numba: the options that they share, and how they are called cheaply."""

import gc
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core import event

from dqnlab_envs.kernel_cache import KernelCache
from dqnlab_envs.linking import InnerCompiler

Kernel = Callable[..., Any]

_SHARED = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

if numba.config.DISABLE_JIT:
    raise OSError("dqnlab's kernels cannot run uncompiled: unset NUMBA_DISABLE_JIT")


def kernel(function: Kernel | None = None, **options: Any) -> Any:
    """Compile on first use, and cache. Kernels allocate nothing, so they count no references."""
    if function is None:
        return partial(kernel, **options)
    compiled = numba.njit(function, **_SHARED | options)
    compiled._cache = KernelCache(function)
    return compiled


def inner(function: Kernel | None = None, **options: Any) -> Any:
    """A function that only kernels call. It has no Python entry, and no machine code of its own."""
    if function is None:
        return partial(inner, **options)
    return numba.njit(function, no_cpython_wrapper=True, pipeline_class=InnerCompiler, **_SHARED | options)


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


class _CollectorPause(event.Listener):
    """A compilation makes many objects and frees few, so collecting meanwhile costs a tenth of its time."""

    def __init__(self) -> None:
        self._was_enabled: list[bool] = []

    def on_start(self, started: event.Event) -> None:
        self._was_enabled.append(gc.isenabled())
        gc.disable()

    def on_end(self, ended: event.Event) -> None:
        if self._was_enabled.pop():
            gc.enable()


event.register("numba:compile", _FirstCompileNotice())
event.register("numba:compile", _CollectorPause())
