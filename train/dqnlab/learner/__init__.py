"""The DQN subclass, its replay and exploration, and its two back ends."""
