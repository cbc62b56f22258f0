"""How to make an environment, and what dqnlab knows about each kind of task."""
