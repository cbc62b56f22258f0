"""Compiled kernels on disk. A cache that is damaged or out of reach costs a compilation, and nothing else."""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

_DIGEST_BYTES = 32


@cache
def _source(path: Path) -> tuple[bytes, list[Path]]:
    """A file's text, and the files of ours that it imports. Importing from a package counts all its modules."""
    text, imported = path.read_bytes(), list[Path]()
    for name in re.findall(rb"^(?:from|import) (dqnlab[\w.]*)", text, re.MULTILINE):
        if file := getattr(sys.modules.get(name.decode()), "__file__", None):
            imported += Path(file).parent.glob("*.py") if Path(file).stem == "__init__" else [Path(file)]
    return text, imported


@cache
def sources_digest(path: Path) -> str:
    """Changes with any file whose functions or constants can be compiled into a kernel of this file."""
    paths = [path]
    for each in paths:
        paths += [imported for imported in _source(each)[1] if imported not in paths]
    return hashlib.sha256(b"".join(sorted(_source(each)[0] for each in paths))).hexdigest()[:16]


class KernelCache(caching.NullCache):
    """One checksummed file for each signature.

    numba's own cache would load damaged machine code, fail on a full disk, and miss a change in a called kernel.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        root = Path(numba.config.CACHE_DIR or user_cache / "dqnlab")
        self._folder = root / sources_digest(Path(function.__code__.co_filename))
        self._name = f"{function.__name__}-{function.__code__.co_firstlineno}"
        self._module = function.__module__

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = self._module, signature, codegen.magic_tuple(), numba.__version__, sys.version
        return self._folder / f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        rtsys.initialize(context)  # not all of `context.refresh`, whose slow imports only compiling needs
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        path, payload = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
        part = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            part.write_bytes(hashlib.sha256(payload).digest() + payload)
            part.replace(path)
        except OSError:
            with suppress(OSError):
                part.unlink()
