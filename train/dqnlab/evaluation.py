"""A saved agent's score: the reloaded zip, on the unmodified environment."""

from dataclasses import asdict, dataclass
from functools import lru_cache
from statistics import fmean, median
from typing import Any

from dqnlab import intervals
from dqnlab.archive import Archive
from dqnlab.common.files import PathLike
from dqnlab.episodes import greedy, play
from dqnlab.seeds import FIRST_TEST_SEED
from dqnlab.settings import to_number
from dqnlab.task import maze_of, threshold
from dqnlab.zips import rebuild, task_of
from dqnlab_envs import shortest_path_length


@dataclass(frozen=True)
class Evaluation:
    env: str
    episodes: int
    first_seed: int
    mean: float
    interval: tuple[float, float] | None  # 95%, for the mean
    success_rate: float | None  # by the environment's `is_success`, or else its reward threshold
    threshold: float | None
    returns: list[float]
    successes: list[bool] | None
    path_length: float | None = None  # these three are medians over a maze's solved episodes
    shortest_path: float | None = None
    path_ratio: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        spread = " (95% interval {:.1f} to {:.1f})".format(*self.interval) if self.interval else ""
        text = f"mean return {self.mean:.1f}{spread}"
        if self.successes is not None:
            text += f"; {sum(self.successes):,} of {self.episodes:,} episodes solved"
        if self.path_ratio is not None:
            text += f"; path {self.path_length:g} steps, shortest {self.shortest_path:g} ({self.path_ratio:.2f}×)"
        return text


def evaluate(
    source: PathLike, episodes: int = 100, seed: int = FIRST_TEST_SEED, env: str | None = None, **overrides: Any
) -> Evaluation:
    """Greedy episodes on reset seeds from `seed` up. `overrides`, such as `maze=`, go to the environment."""
    episodes, seed = (to_number("episodes", episodes, int, 1, 10**7), to_number("seed", seed, int, 0, 2**32 - 1))
    archive = Archive(source)
    task = task_of(archive, env, **overrides)
    with task.make() as environment:
        policy, maze = greedy(rebuild(archive, environment, device="cpu")), maze_of(environment)
        shortest = lru_cache(1)(shortest_path_length)
        played, paths = [], []
        for number in range(episodes):
            played.append(episode := play(policy, environment, seed + number))
            if maze and episode.success and (fewest := shortest(maze.maze, maze.start, maze.goal)):
                paths.append((episode.steps, fewest, episode.steps / fewest))
        bar = None if maze else threshold(environment)
    returns, successes = [episode.total for episode in played], None
    if any(episode.success is not None for episode in played):
        successes = [bool(episode.success) for episode in played]
    elif bar is not None:
        successes = [total >= bar for total in returns]
    mean = intervals.mean(returns)
    interval, rate = mean[1:] if episodes > 1 else None, fmean(successes) if successes else None
    medians = map(median, zip(*paths, strict=True))
    return Evaluation(task.id, episodes, seed, mean.value, interval, rate, bar, returns, successes, *medians)
