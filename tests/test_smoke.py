"""One pass through each dependency. .ci/lowest-versions runs it on the oldest versions that we allow."""

from pathlib import Path

import stable_baselines3
from PIL import Image

from support import QUICK_FLAGS


def test_train_resume_watch_and_compare(cli):
    assert cli("train", "maze", "--out", "a").out.startswith("Solved") and stable_baselines3.DQN.load("a/model.zip")
    assert "8,000 steps" in cli("resume", "a", "--steps", 8000, "--no-early-stop", "--no-pictures").out
    assert cli("watch", "a", "--gif", "a.gif").code == 0 and Image.open("a.gif").n_frames > 30
    for seed in range(2):
        assert cli("train", "lander", "--steps", 1100, "--seed", seed, "--out", f"b/{seed}", *QUICK_FLAGS).code == 0
    assert "0 of 2" in cli("compare", "b").out and Image.open("compare.png").width > 1000


def test_a_study_in_a_folder_with_an_awkward_name(tune):
    words = "maze", "--steps", 1000, "--trials", 2, "--finalists", 1, "--final-seeds", 2, "--workers", 1, *QUICK_FLAGS
    assert tune(*words, "--out", "100% a?b").code == 0
    assert Path("100% a?b/study.db").stat().st_size and Path("100% a?b/best.zip").exists()
