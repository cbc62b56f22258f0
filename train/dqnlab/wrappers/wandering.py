"""Count-based exploration, for tasks whose observations recur exactly."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

_MOST_PLACES = 100_000  # past this, observations hardly recur, and the counts start again
_UNTRIED = 0  # a place with no visits, to which every action leads until it is tried


class Wander(gym.Wrapper):
    """An agent that meets an observation twice in one episode is going in circles.

    For the next `length` steps it takes the action that last led to the least visited observation.
    """

    def __init__(self, env: gym.Env, length: int) -> None:
        super().__init__(env)
        self._actions = actions = int(env.action_space.n)  # type: ignore[attr-defined]
        self._length = length
        # Ties go to the last action, and then to its neighbours, from either side in turn.
        apart = sorted(range(-actions // 2 + 1, actions // 2 + 1), key=abs)
        self._orders = [
            [[(last + side * step) % actions for step in apart] for side in (1, -1)] for last in range(actions)
        ]
        self._forget()

    def _forget(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._visits, self._leads = [0], [[_UNTRIED] * self._actions]

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        if len(self._visits) > _MOST_PLACES:
            self._forget()
        self._here = self._place(observation)
        self._met, self._left, self._last = {self._here}, 0, 0
        return observation, info

    def _place(self, observation: Any) -> int:
        if isinstance(observation, dict):
            observation = np.concatenate([np.ravel(observation[key]) for key in sorted(observation)])
        place = self._numbers.setdefault(np.asarray(observation).tobytes(), len(self._visits))
        if place == len(self._visits):
            self._visits.append(0)
            self._leads.append([_UNTRIED] * self._actions)
        self._visits[place] += 1
        return place

    def step(self, action: int) -> Any:
        result = self.env.step(action)
        place = self._leads[self._here][action] = self._place(result[0])
        self._left = self._left - 1 if self._left > 1 else self._length if place in self._met else 0
        self._met.add(place)
        self._here, self._last = place, action
        return result

    def choice(self) -> int | None:
        if not self._left:
            return None
        leads, visits = self._leads[self._here], self._visits
        return min(self._orders[self._last][visits[self._here] % 2], key=lambda action: visits[leads[action]])

    def state_dict(self) -> dict[str, Any]:
        return {
            "observations": np.frombuffer(b"".join(self._numbers), np.uint8).reshape(len(self._numbers), -1),
            "visits": np.array(self._visits),
            "leads": np.array(self._leads),
            "episode": [self._here, sorted(self._met), self._left, self._last],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._numbers = {row.tobytes(): number for number, row in enumerate(state["observations"], 1)}
        self._visits, self._leads = state["visits"].tolist(), state["leads"].tolist()
        self._here, met, self._left, self._last = state["episode"]
        self._met = set(met)
