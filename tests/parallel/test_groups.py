import json

from PIL import Image

import dqnlab
from support import QUICK, QUICK_FLAGS, final_tensors


def test_seeds_in_parallel_equal_single_runs_and_compare(cli, maze_run):
    said = cli("train", "maze", "--maze", 3, "--seeds", 3, "--out", "group", *QUICK_FLAGS)
    assert "3 of 3 seeds solved" in said.out
    alone = dqnlab.train("maze", maze=3, seed=2, **QUICK)
    assert final_tensors("group/seed-2") == final_tensors(alone.folder) != final_tensors("group/seed-1")
    table = cli("compare", "a|$b$=group", maze_run.folder).out
    assert r"a\|$b$" in table and "3 of 3" in table and "1 of 1" in table and Image.open("compare.png").width > 1000
    assert [one["mean"] for one in json.loads(cli("eval", "group", "--json", "--episodes", 10).out)][
        2
    ] == alone.evaluation.mean
    assert "over 3 seeds" in cli("eval", "group").out and "Wrote maze.gif" in cli("watch", "group").out
    assert cli("train", "maze", "--seeds", 2, "--out", "group").refused("already holds a run")
