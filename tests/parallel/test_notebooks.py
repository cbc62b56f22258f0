"""What a notebook or a plain script needs of the Python interface."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import stable_baselines3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import dqnlab

UNGUARDED = """
import gymnasium as gym, dqnlab
print("began")

class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 1, 7.0, True, False, {}

gym.register("Mine-v0", "__main__:Mine")
print(dqnlab.train("Mine-v0", seeds=1, steps=10, eval_episodes=10, pictures=False, quiet=True)[0].evaluation.mean)
"""


def test_a_script_with_no_guard_and_an_environment_of_its_own():
    Path("script.py").write_text(UNGUARDED)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["began", "7.0"], done.stderr


def test_a_result_shows_its_pictures_and_stands_for_its_folder(maze_run):
    assert maze_run._repr_html_().count("data:image/png") == 2
    assert dqnlab.evaluate(maze_run, 2) == dqnlab.evaluate(maze_run.folder, 2)


def test_a_loaded_model_scores_as_its_zip_does_until_it_changes(lander_run):
    model = dqnlab.load(lander_run)
    assert dqnlab.evaluate(model, 3) == dqnlab.evaluate(lander_run, 3) == dqnlab.evaluate(model, 3, env="lander")
    assert dqnlab.evaluate(model, 3, env=gym.make("LunarLander-v3")) == dqnlab.evaluate(lander_run, 3)
    model.q_net.q_net[-1].bias.detach()[2] += 100
    assert dqnlab.evaluate(model, 3) != dqnlab.evaluate(lander_run, 3)
    with pytest.raises(dqnlab.InputError, match="4 actions"):
        dqnlab.evaluate(model, env="CartPole-v1")


@pytest.mark.parametrize("kind", [dqnlab.DQN, stable_baselines3.DQN])
def test_a_model_is_scored_in_a_copy_of_its_own_environment(kind):
    def make():
        return gym.make("CartPole-v1", max_episode_steps=40)

    env = VecNormalize(DummyVecEnv([make]))
    model = kind("MlpPolicy", env, buffer_size=300, seed=3, policy_kwargs={"net_arch": [8]}).learn(200)
    before, plain, returns = env.venv.envs[0].unwrapped.state.copy(), make(), []
    for seed in range(5):
        (observation, _), ended, total = plain.reset(seed=seed), False, 0
        while not ended:
            observation, reward, *ends, _ = plain.step(
                model.predict(env.normalize_obs(observation), deterministic=True)[0]
            )
            ended, total = any(ends), total + reward
        returns.append(total)
    assert dqnlab.evaluate(model, 5, seed=0).returns == returns and (env.venv.envs[0].unwrapped.state == before).all()
