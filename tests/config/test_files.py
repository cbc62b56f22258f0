import os
from pathlib import Path

import pytest

import dqnlab
from dqnlab.config.settings import FIELDS
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.resolving import resolve
from support import FIXTURES


def test_flags_beat_the_file_and_the_file_beats_the_preset():
    Path("a.toml").write_text('preset = "zoo"\ngamma = 0.5\ntau = 0.5')
    settings = resolve({"env": "lander", "tau": "0.25"}, "a.toml")
    assert (settings.tau, settings.gamma, settings.net_arch) == (0.25, 0.5, (256, 256))


@pytest.mark.parametrize("text", ["steps = 1e5", "steps = 100_000", "\ufeffsteps = 100000  \r\n\r\n", 'steps = "1e5"'])
def test_settings_files_as_people_save_them(text):
    Path("mes réglages.toml").write_bytes(text.encode())
    assert resolve({"env": "maze"}, "mes réglages.toml").steps == 100_000


def test_a_removed_setting_is_named(cli):
    Path("a.toml").write_text("wander = 8")
    assert cli("train", "maze", "--config", "a.toml").refused("wander has been removed")


def test_a_misspelt_key_gets_the_nearest_name(cli):
    Path("a.toml").write_text("bufer_size = 10")
    assert cli("train", "maze", "--config", "a.toml").refused("a.toml", "buffer_size")


def test_a_stored_file_is_not_changed_by_what_its_preset_has_become(monkeypatch):
    before = resolve({}, FIXTURES / "run-2/config.toml")
    monkeypatch.setitem(TaskProfile.presets, "default", dict.fromkeys(FIELDS, "new") | {"env_kwargs": {"new": 1}})
    assert repr(resolve({}, FIXTURES / "run-2/config.toml")) == repr(before)


@pytest.mark.parametrize("value", [None, {1: 2}, object(), [b"bytes"]], ids=range(4))
def test_what_cannot_be_stored_is_refused_before_training(value):
    with pytest.raises(dqnlab.InputError, match=r"env_kwargs\.spoil cannot be stored"):
        dqnlab.train("Counter-v0", env_kwargs={"spoil": value})
    assert not os.listdir()
