"""Windows's and macOS's behaviour, simulated."""

import os
import threading
from pathlib import Path

import pytest

from dqnlab.common import system
from dqnlab.common.cores import cores, spare_cores
from dqnlab.common.files import write_bytes

COMMANDS = """
import os, pytest, dqnlab.cli, dqnlab_tune.cli

with open("held", "wb"), pytest.raises(PermissionError):
    os.remove("held")
quick = ["--maze", "1", "--steps", "600", "--no-early-stop"]
dqnlab.cli.main(["train", "maze", *quick, "--out", "my лаб"])
dqnlab.cli.main(["resume", "my лаб", "--steps", "900"])
dqnlab.cli.main(["eval", "my лаб"])
dqnlab.cli.main(["train", "maze", *quick, "--no-pictures", "--seeds", "2"])
dqnlab_tune.cli.main(["maze", *quick, "--grid", "tau=0.5,1", "--seeds", "1", "--workers", "1", "--study", "aux"])
dqnlab_tune.cli.main(["maze", *quick, "--trials", "2", "--workers", "1", "--study", "a:b?"])
"""


def test_runs_groups_sweeps_and_studies_work_on_a_simulated_windows(python):
    folders = [str(Path(__file__).parent / "simulated"), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    variables = {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "SIMULATED_UNDER": str(os.getpid())}
    variables |= {"PYTHONIOENCODING": "cp1252", "PYTHONWARNDEFAULTENCODING": "1"}
    said = python(COMMANDS, env=os.environ | variables, encoding="cp1252")
    assert '"my ' in said.stdout and "'my " not in said.stdout
    for made in ("my лаб/model.zip", "sweeps/_aux/runs.csv", "studies/a-b-/study.db"):
        assert Path(made).is_file()


@pytest.fixture
def on_windows(monkeypatch):
    monkeypatch.setattr(system, "NAME", "win32")


def test_a_file_that_is_open_elsewhere_is_waited_for_and_never_lost(on_windows, monkeypatch):
    closed, replace = threading.Event(), Path.replace

    def refusing(source, target):
        if not closed.is_set():
            raise PermissionError(13, "Access is denied", str(source))
        replace(source, target)

    write_bytes("runs.csv", b"old")
    monkeypatch.setattr(Path, "replace", refusing)
    with monkeypatch.context() as briefly, pytest.raises(OSError, match=r"another program: 'runs\.csv'"):
        briefly.setattr(system, "_PATIENCE_SECONDS", 0)
        write_bytes("runs.csv", b"new")
    assert [path.read_bytes() for path in Path().iterdir()] == [b"old"]
    threading.Timer(0.1, closed.set).start()
    write_bytes("runs.csv", b"new")
    assert Path("runs.csv").read_bytes() == b"new"


def test_windows_gets_no_more_workers_than_it_can_wait_for(on_windows, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128), raising=False)
    monkeypatch.delenv("DQNLAB_CORES", raising=False)
    assert (cores(), spare_cores()) == (61, 0)


def test_names_that_are_no_files_on_windows_are_changed(on_windows):
    assert list(map(system.file_name, ["NUL", "com1.x", "..", "console"])) == ["_NUL", "_com1.x", "_..", "console"]
