"""DQNLAB_TEST_POSTGRES is a server's URL, with a password; DQNLAB_TEST_RESTART is a command that restarts it."""

import os
import socket
import subprocess
import uuid
from pathlib import Path

import psutil
import pytest
import sqlalchemy
from studies import SMALL, finished, running, trials_in

from support import QUICK_FLAGS, launch, wait_until


def test_an_unreachable_database_is_named_without_its_password(tune):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://me:hunter2@127.0.0.1:{unused.getsockname()[1]}/db"
        said = tune(*SMALL, "--storage", url, "--workers", 1)
    assert said.refused("127.0.0.1") and "hunter2" not in said.err


@pytest.mark.postgres
def test_two_hosts_share_a_study_through_a_killed_worker_and_a_restart():
    url, name = os.environ["DQNLAB_TEST_POSTGRES"], uuid.uuid4().hex
    words = *SMALL, "--steps", 12_000, "--storage", url, "--study", name, "--trials", 16, "--no-pruning"
    hosts = [launch("dqnlab_tune", *words, "--out", f"host-{count}", "--workers", count) for count in (1, 2)]

    def trials():
        return trials_in(url.replace("postgresql:", "postgresql+psycopg:"), name)

    wait_until(lambda: len(running(trials())) == 3)
    next(child for child in psutil.Process(hosts[1].pid).children() if "spawn_main" in str(child.cmdline())).kill()
    wait_until(lambda: len(finished(trials())) >= 4)
    before = finished(trials())
    if restart := os.environ.get("DQNLAB_TEST_RESTART"):
        subprocess.run(["bash", "-c", restart], check=True)
    outputs = [host.communicate(timeout=240) for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0], outputs
    after = trials()
    assert len(finished(after)) == 16 and not running(after) and all(trial in after for trial in before)
    assert Path("host-1/report.md").read_text() == Path("host-2/report.md").read_text()
    password = sqlalchemy.make_url(url).password
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert password not in str(outputs) and not any(password.encode() in content for content in files)


@pytest.mark.postgres
def test_a_second_host_adds_to_a_sweep(tune):
    words = "CartPole-v1", "--steps", 200, *QUICK_FLAGS, "--storage", os.environ["DQNLAB_TEST_POSTGRES"], "--workers", 1
    words += "--study", uuid.uuid4().hex, "--grid", "tau=0.5,1"
    for seeds in (1, 2):
        assert tune(*words, "--seeds", seeds, "--out", f"host-{seeds}").code == 0
    first, second = (Path(f"host-{seeds}/runs.csv").read_text().splitlines() for seeds in (1, 2))
    assert set(first) < set(second) and len(second) == 5  # with the same seconds, so they were not trained again
