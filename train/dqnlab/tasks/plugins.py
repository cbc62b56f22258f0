"""Packages that register their environments by the `gymnasium.envs` entry point, which Gymnasium does not read."""

from importlib.metadata import entry_points

import gymnasium as gym


def register_namespace(name: str) -> None:
    """For an id such as MinAtar/Breakout-v1, whose package does not register it on being imported."""
    namespace = name.rpartition(":")[2].rpartition("/")[0]
    if namespace and not any(spec.namespace == namespace for spec in gym.registry.values()):
        for plugin in entry_points(group="gymnasium.envs", name=namespace):
            plugin.load()()
