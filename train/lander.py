"""Train a DQN on the lander. The same as `dqnlab train lander`."""

import sys

from dqnlab.cli import main

if __name__ == "__main__":
    main(["train", "lander", *sys.argv[1:]])
