"""What a search sees of a study: settings as points of a unit cube, and values as losses."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from dqnlab.config.settings import FIELDS
from dqnlab_tune.space import Space


class Problem(NamedTuple):
    space: Space
    minimizes: bool  # steps, whose noise grows with their size; any other objective is a score

    @property
    def early_report(self) -> int:
        """The first report that counts as a run's early sign. A score's run is pruned there or never, so it waits."""
        return 1 if self.minimizes else 3

    def loss(self, value: float) -> float:
        return math.log(value) if self.minimizes else -value

    def value(self, loss: Any) -> Any:
        return np.exp(loss) if self.minimizes else -loss

    def distributions(self) -> dict[str, BaseDistribution]:
        def one(name: str, entry: Mapping[str, Any]) -> BaseDistribution:
            if "choices" in entry:
                return CategoricalDistribution(entry["choices"])
            return (IntDistribution if FIELDS[name].type is int else FloatDistribution)(**entry)

        return {name: one(name, entry) for name, entry in self.space.items()}

    def is_unordered(self) -> np.ndarray:
        return np.array([FIELDS[name].type not in (int, float) for name in self.space])

    def choices(self, name: str) -> list[Any]:
        """In their order, if they have one; none for a range."""
        choices = self.space[name].get("choices", [])
        return sorted(choices) if FIELDS[name].type in (int, float) else choices

    def place(self, name: str, value: Any) -> float:
        if choices := self.choices(name):
            return (choices.index(value) + 0.5) / len(choices)
        entry = self.space[name]
        low, high, value = map(math.log if entry["log"] else float, (entry["low"], entry["high"], value))
        return (value - low) / (high - low) if high > low else 0.5

    def setting(self, name: str, place: float) -> Any:
        if choices := self.choices(name):
            return choices[min(int(place * len(choices)), len(choices) - 1)]
        low, high, log = (self.space[name][key] for key in ("low", "high", "log"))
        value = min(high, max(low, low * (high / low) ** place if log else low + (high - low) * place))
        return round(value) if FIELDS[name].type is int else float(value)

    def point(self, params: Mapping[str, Any]) -> list[float]:
        return [self.place(name, params[name]) for name in self.space]

    def params(self, point: np.ndarray) -> dict[str, Any]:
        return {name: self.setting(name, place) for name, place in zip(self.space, point.tolist(), strict=True)}
