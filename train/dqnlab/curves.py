"""A run's TensorBoard events."""

import math
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

_CURVES = {
    "score": "eval/greedy_score",
    "return": "rollout/ep_rew_mean",
    "loss": "train/loss",
    "epsilon": "rollout/exploration_rate",
}


class Curves:
    """Events that a killed run wrote past its checkpoint are purged."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=steps + 1 if steps else None, flush_secs=2)

    def add(self, history: list[dict[str, float]]) -> None:
        row, before = history[-1], history[-2] if len(history) > 1 else {"steps": 0, "seconds": 0}
        speed = (row["steps"] - before["steps"]) / (row["seconds"] - before["seconds"])
        for tag, value in [("time/fps", speed), *((tag, row[name]) for name, tag in _CURVES.items())]:
            if math.isfinite(value):
                self._writer.add_scalar(tag, value, row["steps"])

    def close(self) -> None:
        self._writer.close()
