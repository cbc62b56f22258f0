"""A minibatch as a back end receives it."""

from typing import Any, NamedTuple

from dqnlab.backends.kernels.batch import Batch


class Sample(NamedTuple):
    batch: Batch
    features: int
    prioritized: bool
    raw: tuple[Any, Any] | None = None  # observations that are not in the batch, as the policy takes them

    @property
    def observations(self) -> tuple[Any, ...]:
        return self.raw or tuple(rows[: len(self.batch.actions), : self.features] for rows in self.batch[:2])
