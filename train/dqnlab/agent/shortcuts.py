"""Which of SB3's methods the loop may skip, because no user has changed them."""

from typing import TYPE_CHECKING

import numpy as np

from dqnlab.agent.stepping import can_step_directly
from dqnlab.backends.overrides import has_stock_acting, is_stock

if TYPE_CHECKING:
    from dqnlab.agent.base import BaseDQN

_LOOP = ("collect_rollouts", "train", "_on_step", "_sample_action", "_store_transition")


class Shortcuts:
    def __init__(self, model: "BaseDQN") -> None:
        space = model.action_space
        self.acting = is_stock(model, "predict") and is_stock(space, "sample") and has_stock_acting(model.policy)
        self.direct_env = model.env if can_step_directly(model.env) else None
        self.learning_rate = is_stock(model, "_update_learning_rate")
        self.episode_statistics = is_stock(model, "_update_info_buffer")
        self.stock_start = is_stock(model, "_setup_learn", "_init_callback")  # or else they may add a callback
        self.stock_loop = is_stock(model, *_LOOP)  # then only a callback can change the model between steps
        self.plain_actions = space.start == 0 and space.dtype == np.int64  # type: ignore[attr-defined]
        self._attributes = [vars(owner) for owner in (model, space, model.env) if owner is not None]
        self._count = sum(map(len, self._attributes))

    def is_current(self) -> bool:
        """False once a method may have been set on one of the instances."""
        return sum(map(len, self._attributes)) == self._count
