"""Training the same model on both back ends."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import dqnlab

BACKENDS = ["compiled", "torch"]
ALL_LAYERS = {"layer_norm": True, "dueling": True, "quantiles": 19, "mask_actions": True, "illegal_penalty": 0.5}


class Noise(gym.Env):
    """Random observations, rewards, endings and masks."""

    action_space = spaces.Discrete(4)

    def __init__(self, space):
        self.observation_space = space

    def _info(self):
        mask = self.np_random.random(4) < 0.5
        mask[self.np_random.integers(4)] = True
        return {"action_mask": mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), self._info()

    def step(self, action):
        reward, ends = self.np_random.normal(0, 2), self.np_random.random(2) < 0.1
        return self.observation_space.sample(), reward, *ends, self._info()


def filled(space, steps=200, **options):
    defaults = {"device": "cpu", "seed": 0, "learning_starts": 10**6, "buffer_size": 500, "learning_rate": 1e-3}
    return dqnlab.DQN("MlpPolicy", Noise(space), **defaults | options).learn(steps)


def parameters(model):
    return list(model.policy.parameters())


def assert_back_ends_agree(space, batch=37, **options):
    models = [filled(space, backend=backend, **options) for backend in BACKENDS]
    assert [model.engine.name for model in models] == BACKENDS
    for step in range(8):
        for model in models:
            model.train(1, batch)
            if step % 3 == 0:
                model.engine.blend_target(1 if step else 0.5)
        assert models[0].last_loss == pytest.approx(models[1].last_loss, rel=1e-4)
        if step == 0:
            torch.testing.assert_close(*([p.grad for p in parameters(m)] for m in models), atol=1e-6, rtol=1e-4)
    torch.testing.assert_close(*map(parameters, models), atol=1e-4, rtol=1e-3)
    observations = np.array([space.sample() for _ in range(40)])
    ours, theirs = (who.predict(observations, deterministic=True)[0] for who in (models[0], models[0].policy))
    assert np.array_equal(ours, theirs)
