"""Which of a run's policies is the best, and whether it solves the task."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from dqnlab.common.errors import InputError
from dqnlab.episodes import Policy, play
from dqnlab.seeds import validation_seed
from dqnlab.settings import Settings
from dqnlab.task import maze_of, threshold
from dqnlab_envs.dynamics import STRIDE

PATH_MEASURE = "steps to the goal"
_SHORTLIST = 5
_SURE = 2.5  # standard errors
_CLASSIC_STEPS = 100
_UNSETTLED_PATIENCE = 4


class Candidate(NamedTuple):
    rank: tuple[float, ...]
    steps: int
    weights: np.ndarray


def _bound(scores: list[float], errors: float) -> float:
    """Their mean, plus so many standard errors."""
    return fmean(scores) + errors * float(np.std(scores, ddof=1)) / math.sqrt(len(scores))


def _is_behind(bar: float, scores: list[float]) -> bool:
    return len(scores) >= 10 and _bound(scores, 1.5) < bar


class Judge:
    """For episodes that differ: a quick screen, then a confirmation on fresh episodes."""

    def __init__(self, settings: Settings, env: gym.Env, policy_of: Callable[[np.ndarray], Policy]) -> None:
        self.settings, self.env, self._policy_of = settings, env, policy_of
        self.target = threshold(env) if math.isnan(settings.target) else settings.target
        self._maze = maze_of(env)
        self.measure = "success rate" if self._maze else "return"
        self.shortlist: list[Candidate] = []
        self.solved_at: int | None = None
        self.quality = math.nan  # of the policy last considered: never nan again, and higher is better
        self._episodes = 0

    @property
    def has_succeeded(self) -> bool:
        """Whether some policy so far has done the task."""
        return self.solved_at is not None

    def shortfall(self, quality: float) -> float:
        """From 0 for a quality that solves the task towards 1 for a hopeless one."""
        gap = max(0.0, (self.target or 0) - quality)
        return gap / (gap + (abs(self.target or 0) or 1))

    def is_due(self, returns: list[float], epsilon: float) -> bool:
        """Whether to evaluate now, ahead of the timetable."""
        return False

    def consider(self, weights: np.ndarray, steps: int) -> float:
        """Evaluate a policy, and return its score."""
        settings, policy = self.settings, self._policy_of(weights)
        bar = -math.inf if self.target is None else self.target
        screen, full = settings.screen_episodes, settings.eval_episodes
        # Episodes cost more than learning does, so a screen gives a policy no benefit of the doubt.
        scores, rank = self._race(policy, screen, lambda so_far: len(so_far) >= screen / 10 and fmean(so_far) < bar)
        if self.solved_at is None and settings.stop_rule == "greedy" and self.target is not None and rank[0] >= bar:

            def is_proven(so_far: list[float]) -> bool:
                # The margin covers the noise of these episodes, and of as many that a user plays later.
                # Half way it is twice as wide: so few episodes may have missed the rare disasters.
                errors = _SURE * (2 * full / len(so_far)) ** 0.5
                return len(so_far) in (max(10, full // 2), full) and _bound(so_far, -errors) >= bar

            def is_hopeless(so_far: list[float]) -> bool:
                return len(so_far) >= 5 and _bound(so_far, 1 - _SURE * (2 * len(so_far) / full) ** 0.5) < bar

            scores, rank = self._race(policy, full, lambda so_far: is_proven(so_far) or is_hopeless(so_far))
            if is_proven(scores):
                self.solved_at, self.shortlist = steps, []
        self._list(Candidate(rank, steps, weights))
        self.quality = rank[0]
        return rank[0]

    def _race(
        self, policy: Policy, most: int, is_decided: Callable[[list[float]], bool]
    ) -> tuple[list[float], tuple[float, float]]:
        """Play fresh episodes until their scores decide the matter. Returns those, and the policy's rank."""
        scores: list[float] = []
        totals: list[float] = []
        while not scores or not (len(scores) == most or is_decided(scores)):
            episode = play(policy, self.env, validation_seed(self.settings.seed, self._episodes), self._looping())
            self._episodes += 1
            scores.append(float(bool(episode.success)) if self._maze else episode.total)
            totals.append(episode.total)
        return scores, (fmean(scores), fmean(totals))

    def _looping(self) -> Callable[[], bool] | None:
        """A greedy agent that is back in a state of a maze will go round for ever."""
        maze, seen = self._maze, set()
        if not maze:
            return None

        def is_back() -> bool:
            state = maze.state.tobytes()
            back = state in seen
            seen.add(state)
            return back

        return is_back

    def _list(self, candidate: Candidate) -> None:
        self.shortlist = sorted([*self.shortlist, candidate], key=lambda c: c[:2], reverse=True)[:_SHORTLIST]

    def winner(self, last: Candidate | None) -> Candidate:
        """The screens were short, so their leaders and the last policy meet on longer ones."""
        if self.solved_at is not None and self.settings.early_stop:
            return self.shortlist[0]
        played, best = self._episodes, None
        for candidate in [*self.shortlist, *([last] if last else [])]:
            self._episodes = played  # the same episodes for all; and a run that goes on has lost none
            policy, bar = self._policy_of(candidate.weights), best.rank[0] if best else -math.inf
            scores, rank = self._race(policy, self.settings.eval_episodes, partial(_is_behind, bar))
            if not best or (len(scores) == self.settings.eval_episodes and rank > best.rank):
                best = candidate._replace(rank=rank)
        self._episodes = played
        assert best
        return best

    def accepts(self, scores: list[float]) -> bool:
        """The verdict on the saved zip's scores. An unconfirmed policy must clear their noise too."""
        return self.target is not None and _bound(scores, 0 if self.solved_at else -_SURE) >= self.target

    def state(self) -> dict[str, Any]:
        return {"shortlist": self.shortlist, "solved_at": self.solved_at, "episodes": self._episodes}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.shortlist = [Candidate(tuple(rank), steps, weights) for rank, steps, weights in state["shortlist"]]
        self.solved_at, self._episodes = state["solved_at"], state["episodes"]


class ClassicJudge(Judge):
    """The classic lander's rule, which goes by the returns of training episodes."""

    _met = False

    def is_due(self, returns: list[float], epsilon: float) -> bool:
        last, target = returns[-100:], math.inf if self.target is None else self.target
        self._met = len(last) == 100 and epsilon < 0.1 and fmean(last) >= target
        self._met = self._met and sum(total >= target for total in last) >= 90 and self.solved_at is None
        return self._met

    def consider(self, weights: np.ndarray, steps: int) -> float:
        if self._met:
            self.solved_at, self.shortlist = steps, []
        return super().consider(weights, steps)


class MazeJudge(Judge):
    """For one maze with one start, where a single episode tells all. It never sees the shortest path."""

    def __init__(self, settings: Settings, env: gym.Env, policy_of: Callable[[np.ndarray], Policy]) -> None:
        super().__init__(settings, env, policy_of)
        if not math.isnan(settings.target):
            raise InputError("a single maze has no target score: it is solved when the greedy path arrives")
        self.measure, self.target = PATH_MEASURE, None
        self._step_limit = env.get_wrapper_attr("step_limit")
        self._arrivals = 0  # since the best path was found

    @property
    def has_succeeded(self) -> bool:
        return bool(self.shortlist and self.shortlist[0].rank[0])

    def shortfall(self, quality: float) -> float:
        return max(0.0, -quality - self._step_limit) * STRIDE / math.sqrt(2)

    def is_due(self, returns: list[float], epsilon: float) -> bool:
        due = self.settings.stop_rule == "classic" and len(returns) > self._episodes
        self._episodes = len(returns)
        self._after_episode = due
        return due

    def _rank(self, weights: np.ndarray) -> tuple[float, float]:
        assert self._maze
        episode = play(self._policy_of(weights), self.env, 0, self._looping())
        return (1, -episode.steps) if episode.success else (0, -math.dist(self._maze.position, self._maze.goal))

    def consider(self, weights: np.ndarray, steps: int) -> float:
        arrived, closeness = rank = self._rank(weights)
        self._arrivals += bool(arrived)
        if not self.shortlist or rank > self.shortlist[0].rank:
            self.shortlist, self._arrivals = [Candidate(rank, steps, weights)], 0
        best = self.shortlist[0]
        self.quality = closeness if arrived else closeness / STRIDE - self._step_limit
        if self.settings.stop_rule == "classic":
            solved = self._after_episode and arrived and -closeness <= _CLASSIC_STEPS
        else:  # a maze that took longer to get through gets longer to straighten its path
            patience = max(self.settings.patience, best.steps // 2)
            # A policy that seldom arrives is still changing, and has had few chances to show a shorter path.
            patience *= 1 if self._arrivals >= self.settings.arrivals else _UNSETTLED_PATIENCE
            solved = self.has_succeeded and steps - best.steps >= patience
        if solved and self.solved_at is None:
            self.solved_at = steps
        return -closeness if arrived else math.nan

    def winner(self, last: Candidate | None) -> Candidate:
        latest = [last._replace(rank=self._rank(last.weights))] if last else []
        return max([*self.shortlist, *latest], key=lambda candidate: candidate.rank)

    def accepts(self, scores: list[float]) -> bool:
        return all(scores)

    def state(self) -> dict[str, Any]:
        return super().state() | {"arrivals": self._arrivals}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._arrivals = state.get("arrivals", 0)  # format 1 has none


def judge_for(settings: Settings, env: gym.Env, policy_of: Callable[[np.ndarray], Policy]) -> Judge:
    maze = maze_of(env)
    kind = MazeJudge if maze and not maze.varies else ClassicJudge if settings.stop_rule == "classic" else Judge
    return kind(settings, env, policy_of)
