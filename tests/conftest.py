import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import pytest
import torch
from hypothesis import settings

import dqnlab
import dqnlab.cli
import dqnlab_tune.cli
from dqnlab.parallel.pool import Pool

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"

ROOT = Path(__file__).parents[1]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("postgres") and not os.environ.get("DQNLAB_TEST_POSTGRES"):
        pytest.skip("DQNLAB_TEST_POSTGRES names no server")


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def shared():
    if not (folder := ROOT.parent / "shared").is_dir():
        pytest.skip("no ../shared")
    return folder


class Said(NamedTuple):
    code: int
    out: str
    err: str

    def refused(self, *words):
        """Whether the command failed with one line that holds these words."""
        lines = [line for line in self.err.strip().splitlines() if not line.startswith("Compiling")]
        assert self.code and len(lines) == 1 and all(word in lines[0] for word in words), self
        return True


def _command(main, capsys):
    def call(*words):
        capsys.readouterr()
        code = 0
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return Said(1, out, err + code) if isinstance(code, str) else Said(code, out, err)

    return call


@pytest.fixture
def cli(capsys):
    return _command(dqnlab.cli.main, capsys)


@pytest.fixture
def tune(capsys):
    return _command(dqnlab_tune.cli.main, capsys)


@pytest.fixture
def python():
    def run(code, *arguments, **options):
        done = subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


class InThisProcess(Pool):
    """A worker takes seconds to start, so tests that need only one do its jobs here."""

    def __init__(self, size, control, wrap=lambda job: job):
        self.size, self.control, self._wrap, self._processes = size, control, wrap, {}
        gc.freeze()  # as a worker does, since each trial ends with a collection

    def run(self, jobs):
        return [pickle.loads(cloudpickle.dumps(self._wrap(job)))(self.control) for job in jobs]


@pytest.fixture
def jobs_in_this_process(monkeypatch):
    for module in ("dqnlab_tune.api", "dqnlab.parallel.groups"):
        monkeypatch.setattr(f"{module}.Pool", lambda size, *more: (InThisProcess if size == 1 else Pool)(size, *more))
        monkeypatch.setattr(f"{module}.cores", lambda: 1)


@pytest.fixture(scope="session")
def maze_run(tmp_path_factory):
    return dqnlab.train("maze", maze=3, out=tmp_path_factory.mktemp("maze"), quiet=True, value_gif=True)


@pytest.fixture(scope="session")
def lander_run(tmp_path_factory):
    return dqnlab.train("lander", steps=3000, eval_episodes=10, out=tmp_path_factory.mktemp("lander"), quiet=True)
