"""Sweeps: each combination of some values, on the same seeds."""
