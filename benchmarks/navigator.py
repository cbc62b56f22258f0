"""How often the navigator arrives, with no training on the maze: the shipped one, another zip, or new seeds."""

import argparse
import tempfile
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import dqnlab
from common import SHARED_MAZES, across_cores, heading, show, target
from dqnlab.common.control import Control
from dqnlab_envs.varied import KINDS

STEP_LIMIT = 5000
FIRST_SEED = 9000
TUNED, UNSEEN = "contest files, used in tuning", "contest files, the rest"


class Score(NamedTuple):
    arrived: int
    mazes: int
    steps: float | None  # these two are medians over the arrivals
    ratio: float | None

    @property
    def share(self) -> float:
        return self.arrived / self.mazes


def on_generated(source: Any, kind: str, episodes: int) -> Score:
    scored = dqnlab.evaluate(source, episodes, new_mazes="test", maze_kind=kind, step_limit=STEP_LIMIT)
    return Score(sum(scored.successes or ()), episodes, scored.path_length, scored.path_ratio)


def on_files(source: Any, files: list[Path]) -> Score:
    each = [dqnlab.evaluate(source, 1, maze=file, step_limit=STEP_LIMIT) for file in files]
    paths = [(scored.path_length, scored.path_ratio) for scored in each if scored.success_rate]
    steps, ratio = map(median, zip(*paths, strict=True)) if paths else (None, None)
    return Score(len(paths), len(files), steps, ratio)


def scores(source: Any) -> dict[str, Score]:
    found = {kind: on_generated(source, kind, 1000 if kind == "corridor" else 200) for kind in KINDS if kind != "mixed"}
    if contest := sorted(SHARED_MAZES.glob("contest/*")):
        files = {TUNED: contest[::3], UNSEEN: [file for file in contest if file not in contest[::3]]}
        for name in ("contest-large", "grids", "corridors", "pictures"):
            files[f"{name} files"] = sorted(SHARED_MAZES.glob(f"{name}/*"))
        found |= {name: on_files(source, group) for name, group in files.items()}
    return found


def train_and_score(seed: int, _: Control) -> tuple[str, dict[str, tuple[Any, ...]]]:
    with tempfile.TemporaryDirectory() as folder:
        dqnlab.train("maze", preset="navigator", seed=seed, out=folder, quiet=True, pictures=False)
        # A worker cannot send back a class of this script.
        return f"seed {seed}", {mazes: tuple(score) for mazes, score in scores(folder).items()}


def report(name: str, found: dict[str, Score]) -> None:
    rows = [
        [mazes, f"{score.arrived:,} of {score.mazes:,}", f"{score.steps or 0:.0f}", f"{score.ratio or 0:.2f}"]
        for mazes, score in found.items()
    ]
    show([name, f"arrives within {STEP_LIMIT:,} steps", "median steps", "× shortest"], rows)
    corridors = found["corridor"]
    print(target("99% of corridors, paths within 10%", corridors.share >= 0.99 and (corridors.ratio or 0) <= 1.1))
    if UNSEEN in found:
        print(target("95% of the contest files not used in tuning", found[UNSEEN].share >= 0.95))
        print(target("all the grids", found["grids files"].share == 1))
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default="navigator", help="a zip or a run's folder [the shipped one]")
    parser.add_argument("--seeds", type=int, default=0, metavar="N", help="train and score N new seeds instead")
    arguments = parser.parse_args()
    heading()
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
    results = across_cores(train_and_score, seeds) if seeds else [(arguments.source, scores(arguments.source))]
    for name, found in results:
        report(name, {mazes: Score(*score) for mazes, score in found.items()})


if __name__ == "__main__":
    main()
