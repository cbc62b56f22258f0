"""Named starting points for the settings of each kind of task."""

from typing import Any

from dqnlab.common.errors import unknown

MAZE_ID, LANDER_ID = "dqnlab_envs:DiscreteMaze-v0", "LunarLander-v3"
_ALIASES = {"maze": MAZE_ID, "DiscreteMaze-v0": MAZE_ID, "lander": LANDER_ID, "LunarLander-v2": LANDER_ID}

_PLAIN_DQN = {
    "double_q": False,
    "n_steps": 1,
    "tau": 1.0,
    "learning_rate_decay": 1.0,
    "scale_inputs": False,
    "average_steps": 0,
}

_MAZE = {
    "env_kwargs": {"observation": "fourier"},
    "steps": 1_000_000,
    "learning_rate": 3e-3,
    "learning_rate_decay": 1.0,
    "gamma": 0.998,  # with less, waiting behind a wall near the goal can beat a long way round
    "n_steps": 4,
    "short_returns": 2,
    "advantage": 0.8,
    "batch_size": 64,
    "train_freq": 4,
    "target_update_interval": 40,
    "tau": 1.0,
    "buffer_size": 10_000,
    "learning_starts": 200,
    "exploration_initial_eps": 0.01,
    "exploration_final_eps": 0.04,  # rising, to find short cuts once the way is known
    "wander": 8,
    "patience": 3000,
    "arrivals": 5,
    "reward_shift": -0.4,
    "reward_scale": 0.12,
    "scale_inputs": False,
    "average_steps": 0,
    "eval_every": 200,
}

_CLASSIC_MAZE = _PLAIN_DQN | {
    "env_kwargs": {"reward": "course"},
    "steps": 50_000,
    "net_arch": (100, 100),
    "loss": "mse",
    "learning_rate": 0.005,
    "max_grad_norm": 1e15,
    "gamma": 0.9,
    "buffer_size": 5000,
    "learning_starts": 100,
    "batch_size": 2000,
    "growing_batch": True,
    "target_update_interval": 500,
    "exploration_shape": "course",
    "random_weights": (0.35, 0.3, 0.05, 0.3),
    "stop_rule": "classic",
}

_NAVIGATOR = {
    "env_kwargs": {"observation": "sensors", "new_mazes": "train"},
    "steps": 1_600_000,
    "early_stop": False,
    "envs": 8,
    "net_arch": (64, 64),
    "learning_rate": 2e-3,
    "learning_rate_decay": 0.01,
    "schedule_steps": 1_600_000,
    "gamma": 0.98,
    "n_steps": 8,
    "advantage": 0.9,
    "train_freq": 8,
    "buffer_size": 300_000,
    "exploration_steps": 20_000,
    "exploration_final_eps": 0.01,
    "reward_scale": 0.5,
    "scale_inputs": False,
    "mirror": True,
    "average_steps": 100_000,
    "eval_every": 100_000,
    "screen_episodes": 300,
    "eval_episodes": 1000,
}

_LANDER = {
    "loss": "mse",
    "learning_rate": 1.5e-3,
    "learning_rate_decay": 0.2,
    "gamma": 0.995,
    "n_steps": 4,
    "double_q": False,
    "advantage": 0.3,
    "target_update_interval": 1,
    "tau": 0.03,
    "exploration_steps": 2000,
    "exploration_final_eps": 0.03,
    "reward_shift": -0.5,
    "reward_scale": 0.03,
    "action_costs": (0.0, 0.2, 0.2, 0.2),
    "episode_cut": 500,
    "mirror": True,
    "average_steps": 3000,
}

_BEST_LANDER = _LANDER | {
    "steps": 2_000_000,
    "early_stop": False,
    "envs": 8,
    "learning_rate": 1e-3,
    "learning_rate_decay": 0.03,
    "schedule_steps": 1_850_000,
    "train_freq": 4,
    "target_update_interval": 4,
    "buffer_size": 500_000,
    "exploration_final_eps": 0.01,
    "reward_shift": -0.1,
    "action_costs": (),
    "average_steps": 50_000,
    "eval_every": 100_000,
    "screen_episodes": 30,
    "eval_episodes": 400,
}

_CLASSIC_LANDER = _PLAIN_DQN | {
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

_ZOO = _PLAIN_DQN | {
    "steps": 100_000,
    "net_arch": (256, 256),
    "learning_rate": 6.3e-4,
    "buffer_size": 50_000,
    "learning_starts": 0,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": 4,
    "exploration_final_eps": 0.1,
    "exploration_steps": 12_000,
    "eval_every": 2000,
}

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    MAZE_ID: {"default": _MAZE, "classic": _CLASSIC_MAZE, "navigator": _NAVIGATOR},
    LANDER_ID: {"default": _LANDER, "best": _BEST_LANDER, "classic": _CLASSIC_LANDER, "zoo": _ZOO},
}
_GENERIC = {"loss": "mse", "double_q": False, "advantage": 0.3, "hold_random": 10, "reward_scale": 0.1}
_ANY_OTHER: dict[str, dict[str, Any]] = {"default": _GENERIC, "zoo": _ZOO}


def env_id(name: str) -> str:
    return _ALIASES.get(name, name)


def short_name(name: str) -> str:
    return {MAZE_ID: "maze", LANDER_ID: "lander"}.get(env_id(name), name)


def preset(env: str, name: str) -> dict[str, Any]:
    available = PRESETS.get(env_id(env), _ANY_OTHER)
    if name not in available:
        raise unknown(f"{short_name(env)} preset", name, available)
    return available[name]
