import gc
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from dqnlab_envs import kernel_cache
from dqnlab_envs.jit import inner

CALLER = """\
from dqnlab_envs.jit import kernel
from dqnlab_trial.other.constants import ANSWER

@kernel
def answer():
    return ANSWER
"""


@pytest.fixture
def answer(tmp_path, monkeypatch):
    """Imports a kernel afresh. Returns its result, and whether it came from the cache."""
    Path("dqnlab_trial/other").mkdir(parents=True)
    Path("dqnlab_trial/caller.py").write_text(CALLER)
    Path("dqnlab_trial/other/constants.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def call():
        kernel_cache._source.cache_clear()
        kernel_cache.sources_digest.cache_clear()
        for name in [name for name in sys.modules if name.startswith("dqnlab_trial")]:
            del sys.modules[name]
        compiled = importlib.import_module("dqnlab_trial.caller").answer
        return compiled(), bool(compiled.stats.cache_hits)

    return call


def stored():
    return [path for path in Path("cache").rglob("*") if path.is_file()]


def test_a_change_in_an_imported_file_is_noticed(answer):
    assert [answer(), answer()] == [(42, False), (42, True)]
    Path("dqnlab_trial/other/constants.py").write_text("ANSWER = 43")
    assert answer() == (43, False)


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"*", b"+")])
def test_a_damaged_cache_is_mended(answer, damage):
    answer()
    (path,) = stored()
    path.write_bytes(damage(path.read_bytes()))
    assert [answer(), answer()] == [(42, False), (42, True)]


def test_a_cache_that_cannot_be_read_or_replaced(answer):
    answer()
    (path,) = stored()
    path.unlink()
    path.mkdir()
    assert answer() == (42, False) and not stored()


def test_a_full_disk_leaves_no_part_of_a_file(answer, monkeypatch):
    def write_bytes(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    assert answer() == (42, False) and not stored()


def test_without_the_compiler_a_command_says_one_line():
    command = [sys.executable, "-m", "dqnlab", "eval", "maze"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert done.returncode and done.stderr.count("\n") == 1 and "unset NUMBA_DISABLE_JIT" in done.stderr


def test_compiling_leaves_the_collector_as_it_was_even_when_it_fails():
    failing = numba.njit(lambda: object())
    for switch in (gc.disable, gc.enable):
        switch()
        with pytest.raises(numba.TypingError):
            failing()
        assert gc.isenabled() == (switch is gc.enable)


def test_an_inner_function_has_machine_code_only_inside_its_caller():
    @inner
    def doubled(value):
        return 2 * value

    assert numba.njit(lambda value: doubled(value) + 1)(20) == 41
    (compiled,) = doubled.overloads.values()
    assert f"{compiled.fndesc.mangled_name}:" not in compiled.library.get_asm_str()


PLAIN_STEP = """
from dqnlab_envs import env, geometry, trail

maze = env.ContinuousMaze(observation="tiles")
maze.step((1.0, 0.0))
print(*(bool(kernel.signatures) for kernel in (geometry.free_fraction, trail.lay, trail.sense)))
"""


def test_a_maze_with_no_trail_compiles_none_of_its_kernels(python, tmp_path):
    said = python(PLAIN_STEP, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert said.stdout.split() == ["True", "False", "False"]
