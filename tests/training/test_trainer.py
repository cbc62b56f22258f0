import numpy as np
import pytest

from dqnlab.tasks.resolving import resolve
from dqnlab.training import schedules
from support import trained


@pytest.mark.parametrize(("envs", "train_freq"), [(1, 1), (4, 1), (3, 4), (16, 4)])
def test_settings_count_transitions(envs, train_freq):
    trainer = trained(env="CartPole-v1", envs=envs, train_freq=train_freq, steps=480, learning_starts=0)
    assert (trainer.steps, trainer.learner._n_updates) == (480, 480 // train_freq)


def test_a_knee_falls_halfway_at_once_and_then_slowly():
    given = {"exploration_shape": "knee", "exploration_steps": 1000, "exploration_final_eps": 0.2}
    falling = [schedules.epsilon(resolve({"env": "lander"} | given), steps, 0) for steps in (0, 10, 500, 1000, 2000)]
    assert falling == pytest.approx([1, 0.6, 0.4, 0.2, 0.2])


def test_classic_schedules():
    maze, lander = (resolve({"env": env, "preset": "classic"}) for env in ("maze", "lander"))
    assert [schedules.epsilon(maze, 0, episode) for episode in (0, 2, 16, 24, 25)] == [1, 0.95**2, 0.1, 0.1, 0.95**25]
    assert [schedules.episode_cut(maze, episode) for episode in (0, 1, 16, 25)] == [2000, 500, 300, 500]
    assert schedules.epsilon(lander, 50_000, 0) == pytest.approx(0.05 + 0.95 / np.e)


def test_the_classic_maze_agent_explores_as_described():
    learner = trained(env="maze", preset="classic", steps=600).learner
    shares = np.bincount(learner.replay_buffer.actions[:600].ravel()) / 600
    assert shares == pytest.approx([0.35, 0.3, 0.05, 0.3], abs=0.06) and learner.batch_size == 500


@pytest.mark.parametrize(("env", "preset"), [("lander", "default"), ("maze", "navigator")])
def test_a_zip_on_raw_observations_acts_as_the_learner_on_scaled_ones(env, preset):
    short = {"steps": 1500, "average_steps": 0, "eval_every": 1500, "screen_episodes": 3}
    trainer = trained(env=env, preset=preset, scale_inputs=True, **short)
    trainer.task.env.observation_space.seed(0)
    raw = np.array([trainer.task.env.observation_space.sample() for _ in range(200)])
    learned = trainer.learner.predict(
        np.array([trainer.envs.copies[0].env.env.observation(row) for row in raw]), deterministic=True
    )[0]
    assert np.array_equal(trainer.export(trainer.snapshot()).predict(raw, deterministic=True)[0], learned)
