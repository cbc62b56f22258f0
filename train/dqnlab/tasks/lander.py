"""Gymnasium's LunarLander."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from dqnlab.tasks.presets import NO_AIDS, PLAIN, ZOO, Preset
from dqnlab.tasks.profile import Keys, Symmetry, TaskProfile

_DEFAULT: Preset = {
    "loss": "mse",
    "learning_rate": 1.5e-3,
    "learning_rate_decay": 0.2,
    "weight_decay": 0.1,
    "gamma": 0.995,
    "n_steps": 4,
    "double_q": False,
    "advantage": 0.3,
    "target_update_interval": 1,
    "tau": 0.05,
    "exploration_steps": 2000,
    "exploration_final_eps": 0.08,
    "reward_shift": -0.5,
    "reward_scale": 0.03,
    "action_costs": (0.0, 0.2, 0.2, 0.2),
    "episode_cut": 500,
    "mirror": True,
    "average_steps": 3000,
}

_BEST = _DEFAULT | {
    "steps": 2_000_000,
    "early_stop": False,
    "envs": 8,
    "learning_rate": 1e-3,
    "learning_rate_decay": 0.03,
    "schedule_steps": 1_850_000,
    "weight_decay": 0.0,
    "train_freq": 4,
    "target_update_interval": 4,
    "tau": 0.03,
    "buffer_size": 500_000,
    "exploration_final_eps": 0.01,
    "reward_shift": -0.1,
    "action_costs": (),
    "average_steps": 50_000,
    "eval_every": 100_000,
    "screen_episodes": 30,
    "eval_episodes": 400,
}

_CLASSIC = NO_AIDS | {
    "steps": 3_000_000,
    "max_episodes": 3000,
    "net_arch": (48,),
    "activation": "tanh",
    "max_grad_norm": 1e15,
    "buffer_size": 500_000,
    "learning_starts": 20_000,
    "batch_size": 32,
    "target_update_interval": 10_000,
    "exploration_shape": "exponential",
    "exploration_steps": 50_000,
    "stop_rule": "classic",
    "eval_every": 10_000,
}


class Lander(TaskProfile):
    """A lander in wrappers or under another id may observe anything, so it is treated as any other environment."""

    id, name = "LunarLander-v3", "lander"
    retired_ids = ("LunarLander-v2",)
    presets: ClassVar[Mapping[str, Preset]] = {
        "default": _DEFAULT,
        "best": _BEST,
        "classic": _CLASSIC,
        "plain": PLAIN,
        "zoo": ZOO,
    }

    @classmethod
    def presets_for(cls, given: Mapping[str, Any]) -> Mapping[str, Preset]:
        return TaskProfile.presets if given.get("wrappers") else cls.presets

    @classmethod
    def trial_steps(cls, spec: object) -> int:
        return 60_000

    def quickened(self) -> Self:
        from dqnlab.wrappers.lander import QuickLander

        self.env = QuickLander(self.env)
        return self

    def input_scales(self) -> Mapping[int, Sequence[float]]:
        # Its declared bounds are far wider than its flights.
        return {feature: (gain, 0.0) for feature, gain in enumerate((3.0, 2.0, 2.0, 2.0, 4.0, 3.0, 1.0, 1.0))}

    def symmetry(self) -> Symmetry:
        # Left for right: x, its speed, the angle and its speed; the legs; the side engines.
        return {"features": [0, 1, 2, 3, 4, 5, 7, 6], "signs": [-1, 1, -1, 1, -1, -1, 1, 1], "actions": [0, 3, 2, 1]}

    def keys(self) -> Keys:
        return {"right": 3, "up": 2, "left": 1, "": 0}
