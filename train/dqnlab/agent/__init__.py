"""`dqnlab.DQN`, with its networks, replay and exploration."""
