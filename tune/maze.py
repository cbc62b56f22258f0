"""Tune the maze's DQN with Optuna. The same as `dqnlab-tune maze`."""

import sys

from dqnlab_tune.cli import main

if __name__ == "__main__":
    main(["maze", *sys.argv[1:]])
