"""A run in memory, and a run in its folder."""
