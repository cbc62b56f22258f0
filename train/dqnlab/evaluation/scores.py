"""A policy's score on the test seeds."""

from contextlib import closing
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

from dqnlab.common.control import Progress
from dqnlab.common.text import number
from dqnlab.evaluation import intervals
from dqnlab.evaluation.sharing import Sharing
from dqnlab.tasks.episodes import Episode, Policy
from dqnlab.tasks.profile import TaskProfile
from dqnlab.wrappers.checks import repeats


@dataclass(frozen=True, repr=False)
class Evaluation:
    env: str
    episodes: int
    first_seed: int
    mean: float
    interval: tuple[float, float] | None  # 95%, for the mean
    success_rate: float | None  # by the environment's `is_success`, or else the threshold
    threshold: float | None  # the target, where it is a return
    returns: list[float]
    successes: list[bool] | None
    path_length: float | None = None  # these three are medians over the solved episodes
    shortest_path: float | None = None
    path_ratio: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        text = f"mean return {number(self.mean)}"
        if self.interval and self.interval[0] < self.interval[1]:
            text += " (95% interval {} to {})".format(*map(number, self.interval))
        if self.successes is not None:
            text += f"; {sum(self.successes):,} of {self.episodes:,} episodes solved"
        if self.path_length is not None and self.shortest_path is not None:
            text += f"; path {self.path_length:g} steps, shortest {self.shortest_path:g} (ratio {self.path_ratio:.2f})"
        return text

    def __repr__(self) -> str:
        return f"<Evaluation on {self.env}: {self}>"


def score_policy(
    policy: Policy,
    task: TaskProfile,
    env_id: str,
    seeds: range,
    target: float | None,
    progress: Progress,
    may_share: bool = False,
) -> Evaluation:
    """`may_share` promises that the policy keeps nothing from one episode to the next."""

    def play(number: int) -> tuple[Episode, int | None]:
        episode = task.play(policy, seeds[number], progress.poll)
        return episode, task.shortest_path() if episode.success else None

    played, paths = [], []
    sharing = Sharing(lambda: may_share and repeats(task.env))
    with closing(sharing.in_order(play, len(seeds), len(seeds))) as series:
        for progress.done, (episode, fewest) in enumerate(series, 1):
            played.append(episode)
            if fewest:
                paths.append((episode.steps, fewest, episode.steps / fewest))
    returns, successes = [episode.total for episode in played], None
    threshold = None if task.scores_success else target
    if any(episode.success is not None for episode in played):
        successes = [bool(episode.success) for episode in played]
    elif threshold is not None:
        successes = [total >= threshold for total in returns]
    mean = intervals.mean(returns)
    interval, rate = mean[1:] if len(seeds) > 1 else None, fmean(successes) if successes else None
    medians = map(median, zip(*paths, strict=True))
    return Evaluation(env_id, len(seeds), seeds[0], mean.value, interval, rate, threshold, returns, successes, *medians)
