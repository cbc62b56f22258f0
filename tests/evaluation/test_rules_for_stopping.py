import math
import random
from statistics import fmean, stdev

import numpy as np
import pytest

import dqnlab
from dqnlab.evaluation.path_rule import PathRule
from dqnlab.evaluation.rule import Snapshot, Training
from dqnlab.evaluation.target_rule import TargetRule, TrainingReturnsRule
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.profile import SinglePath, TaskProfile
from dqnlab.tasks.resolving import resolve
from support import QUICK, Counter, trained


def noisy_rule(mean, kind=TargetRule, **settings):
    """A rule over episodes of 100 steps whose returns spread by 80, and the list of those played."""
    played = []

    def player(snapshot):
        def play(purpose, number):
            played.append(random.Random(f"{purpose} {number}").gauss(mean, 80))
            return Episode(played[-1], 100, None)

        return play

    return kind(resolve({"env": "Counter-v0"} | settings), player, TaskProfile(Counter())), played


def curve(rule, evaluations):
    snapshots = (Snapshot((), 300 * number, np.zeros(1)) for number in range(1, evaluations + 1))
    return [rule.evaluate(snapshot, Training([], 0)).score for snapshot in snapshots]


@pytest.mark.parametrize(("mean", "met", "most_episodes"), [(-100, False, 300), (195, False, 4000), (260, True, 2200)])
def test_stopping_allows_for_noise_and_gives_up_early(mean, met, most_episodes):
    rule, played = noisy_rule(mean, target=200)
    curve(rule, 100)
    assert (rule.met_at is not None) == met and len(played) <= most_episodes


def test_a_curve_is_unbiased_and_the_same_for_any_target():
    curves = [curve(noisy_rule(195, target=target)[0], 1000) for target in (200, -400, 10**6, math.nan)]
    assert all(other == curves[0] for other in curves)
    assert abs(fmean(curves[0]) - 195) < 3 * stdev(curves[0]) / 1000**0.5


def test_with_no_target_to_confirm_a_run_plays_only_the_curves_episodes():
    rule, played = noisy_rule(0)
    curve(rule, 20)
    assert len(played) == 20


def test_long_episodes_space_out_the_evaluations_unless_eval_every_is_given():
    def steps(**settings):
        trainer = trained(env="Counter-v0", env_kwargs={"length": 700}, steps=3100, learning_starts=10**6, **settings)
        return [row["steps"] for row in trainer.evaluator.history]

    assert steps() == [1000, 3100] and steps(eval_every=1000) == [1000, 2000, 3000]


@pytest.mark.parametrize(("steps", "most_episodes", "least_wins"), [(1000, 44, 60), (10**6, 363, 95)])
def test_the_race_costs_what_the_run_can_afford_and_finds_the_best(steps, most_episodes, least_wins):
    """Five policies score 0, and one leads by so many standard deviations."""
    wins, lead = 0, 0.6 if steps > 1000 else 1
    for trial in range(100):
        played = []

        def player(snapshot, played=played, trial=trial):
            def play(purpose, number):
                played.append(random.Random(f"{trial} {snapshot.steps} {number}").gauss(snapshot.weights, 1))
                return Episode(played[-1], 100, None)

            return play

        rule = TargetRule(resolve({"env": "Counter-v0"}), player, TaskProfile(Counter()))
        *shortlist, last = (Snapshot((), place, lead * (place == trial % 6)) for place in range(6))
        rule.load_state_dict({"shortlist": shortlist, "met_at": None, "evaluated_at": steps, "episode_steps": 100})
        wins += rule.select(last).steps == trial % 6
        assert len(played) <= most_episodes
    assert wins >= least_wins


def test_a_runs_history_is_the_same_for_any_target():
    def scores(target):
        trainer = trained(
            env="CartPole-v1", steps=1500, eval_every=300, target=target, eval_episodes=10, early_stop=False
        )
        return [row["score"] for row in trainer.evaluator.history]

    assert scores(5) == scores(400) and len(set(scores(5))) > 1


@pytest.mark.parametrize(("target", "words"), [(-4000, "Solved"), (4000, "Not solved")])
def test_the_verdict_and_the_score_use_the_runs_target_and_give_the_margin(target, words):
    result = dqnlab.train("lander", steps=100, target=target, **QUICK)
    margin = (
        f"{abs(result.evaluation.mean - target):,.0f} {'above' if target < 0 else 'below'} the target of {target:,}"
    )
    assert str(result).startswith(words) and margin in str(result)
    assert result.evaluation.success_rate == dqnlab.evaluate(result.folder, 10).success_rate == result.solved


def test_solved_means_that_the_mean_reaches_the_target():
    rule = noisy_rule(0, target=0.04)[0]

    def verdict(mean):
        return rule.verdict(dqnlab.Evaluation("", 2, 0, mean, (mean - 0.001, mean + 0.001), 0.5, 0.04, [], []))

    assert verdict(0.0423) == (True, "the mean return is 0.0023 above the target of 0.04")
    assert not verdict(0.0399)[0] and "within the noise" in verdict(0.0399)[1]


@pytest.mark.parametrize(
    ("lengths", "met_at"),
    [([70] * 9, 400), ([0] * 20, None), ([0, 70, 70, 68, 68, 0, 0, 68], 700), ([0] * 15 + [70] * 9, 2000)],
)
def test_a_path_must_settle(lengths, met_at):
    """The steps of each evaluation's path, with 0 for one that did not arrive."""

    def player(snapshot):
        return lambda *_: Episode(0, snapshot.weights, snapshot.weights > 0, 0.5)

    rule = PathRule(resolve({"env": "Counter-v0", "patience": 300}), player, SinglePath(200, 70))
    for number, length in enumerate(lengths, 1):
        rule.evaluate(Snapshot((), 100 * number, length), Training([], 0))
    assert rule.met_at == met_at


def test_the_classic_lander_rule():
    rule = noisy_rule(0, TrainingReturnsRule, target=200)[0]
    assert rule.is_due(Training([250] * 90 + [0] * 10, 0.09))
    assert not rule.is_due(Training([250] * 90 + [0] * 10, 0.1))
    assert not rule.is_due(Training([300] * 89 + [0] * 11, 0.09))
    assert not rule.is_due(Training([210] * 90 + [0] * 10, 0.09))
