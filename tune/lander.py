"""Tune the lander's DQN with Optuna. The same as `dqnlab-tune lander`."""

import sys

from dqnlab_tune.cli import main

if __name__ == "__main__":
    main(["lander", *sys.argv[1:]])
