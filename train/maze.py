"""Train a DQN on the maze. The same as `dqnlab train maze`."""

import sys

from dqnlab.cli import main

if __name__ == "__main__":
    main(["train", "maze", *sys.argv[1:]])
