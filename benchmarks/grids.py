"""The preset for grids and pictures: scores on MinAtar and on small RGB games, and speed beside SB3 and SBX."""

from statistics import fmean, median
from typing import Any

import gymnasium as gym
import minatar.gym
import stable_baselines3
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import dqnlab
from common import across_cores, chosen_parts, in_turn, learn_timer, ratio, run_once, show, target

SEEDS, STEPS = range(9000, 9003), 3_000_000
# DQN after 5 million steps and Rainbow after 10 million, as read off published plots.
# The preset was tuned on the first three games alone.
ANCHORS = {"Asterix": (17, 42), "Freeway": (50, 57), "Seaquest": (20, 10), "Breakout": (10, 11)}
ANCHORS |= {"SpaceInvaders": (44, 92)}
PIXEL_GAMES: dict[str, tuple[str, dict[str, int], int]] = {
    "Catch, 20 × 20": ("Catch", {}, 50_000),
    "Forage, 32 × 32": ("Forage", {}, 500_000),
    "Catch, 70 × 70, on CnnPolicy": ("Catch", {"scale": 7}, 30_000),
}
USUAL: dict[str, Any] = {"batch_size": 32, "train_freq": 1, "buffer_size": 100_000, "seed": 0, "device": "cpu"}


class UsualConvolution(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, 16 * 8 * 8)
        self.convolution = nn.Conv2d(space.shape[2], 16, 3)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.convolution(observations.permute(0, 3, 1, 2))).flatten(1)


def _timer(kind: Any, game: str, steps: int) -> Any:
    if f"MinAtar/{game}-v1" not in gym.registry:
        minatar.gym.register_envs()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    network = {"net_arch": [128], "features_extractor_class": UsualConvolution}
    return learn_timer(kind("MlpPolicy", gym.make(f"MinAtar/{game}-v1"), policy_kwargs=network, **USUAL), steps)


def speed() -> None:
    """SBX's DQN has no policy with a convolution that takes so small a picture."""
    rows = []
    for game in ANCHORS:
        ours, stock = in_turn([_timer(dqnlab.DQN, game, 1000), _timer(stable_baselines3.DQN, game, 150)])
        rows.append([game, f"{1 / median(ours):,.0f}", f"{1 / median(stock):,.0f}", ratio(stock, ours, 8)])
    show(["learn(), 16 filters and 128 units, batch 32", "dqnlab steps/s", "SB3", "× SB3"], rows)


def scores() -> None:
    rows, beaten = [], [0, 0]
    for game, anchors in ANCHORS.items():
        runs = across_cores(run_once, [{"env": f"MinAtar/{game}-v1", "steps": STEPS, "seed": seed} for seed in SEEDS])
        means, timer = [run["evaluation"]["mean"] for run in runs], _timer(stable_baselines3.DQN, game, 300)
        share = median(run["seconds"] for run in runs) / (200_000 * median(in_turn([timer])[0]))
        beaten = [count + (fmean(means) > anchor) for count, anchor in zip(beaten, anchors, strict=True)]
        each = "; ".join(f"{mean:.1f}" for mean in means)
        rows.append([game, f"{fmean(means):.1f}", each, *anchors, target(f"{share:.2f}, at most 1", share <= 1)])
    show(["game", "mean", "each seed", "DQN", "Rainbow", "time ÷ SB3's for 200,000 steps"], rows)
    print(target(f"above DQN on {beaten[0]} of 5 games, and Rainbow on {beaten[1]}", beaten[0] == 5 and beaten[1] >= 3))


def pixels() -> None:
    rows = []
    for name, (game, options, steps) in PIXEL_GAMES.items():
        settings = {"env": f"pixel_games:{game}-v0", "env_kwargs": options, "steps": steps}
        runs = across_cores(run_once, [settings | {"seed": seed} for seed in SEEDS])
        rows.append([name, f"{steps:,}", "; ".join(f"{run['evaluation']['mean']:.3g}" for run in runs)])
    show(["game", "steps", "score of each seed"], rows)


if __name__ == "__main__":
    for part in chosen_parts(__doc__, speed, scores, pixels):
        part()
