"""Presets that several kinds of task build on."""

from typing import Any

Preset = dict[str, Any]

NO_AIDS: Preset = {
    "double_q": False,
    "n_steps": 1,
    "tau": 1.0,
    "learning_rate_decay": 1.0,
    "scale_inputs": False,
    "average_steps": 0,
}

# SB3's own defaults, for a budget of this size.
PLAIN: Preset = NO_AIDS | {
    "learning_rate": 1e-4,
    "buffer_size": 1_000_000,
    "learning_starts": 100,
    "batch_size": 32,
    "train_freq": 4,
    "target_update_interval": 10_000,
    "exploration_steps": 30_000,
}

ZOO: Preset = NO_AIDS | {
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

GENERIC: Preset = {
    "normalize": True,
    "paced": True,
    "net_arch": (128, 128, 128),
    "scale_inputs": False,
    "loss": "mse",
    "weight_decay": 0.1,
    "gamma": 0.997,
    "n_steps": 5,
    "advantage": 0.3,
    "illegal_penalty": 0.1,
    "train_freq": 2,
    "tau": 0.3,
    "exploration_steps": 5000,
    "hold_random": 10,
    "average_steps": 2000,
}
