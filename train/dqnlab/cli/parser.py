"""The `dqnlab` command's subcommands and their flags."""

from collections.abc import Sequence
from typing import Any

from dqnlab.cli import flags
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab.config.settings import RESUMABLE

_SOURCE = "a zip, a run's folder, or a shipped model: lander, maze or navigator"


def build_parser(words: Sequence[str]) -> flags.Parser:
    parser = flags.Parser(prog="dqnlab", description="Train, evaluate and compare DQN agents.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> flags.Parser:
        return commands.add_parser(name, help=purpose, description=purpose)

    train = command("train", "train an agent in a new run folder")
    train.usage = "%(prog)s maze|lander|ENV_ID [options]"
    train.add_argument("--out", metavar="DIR", help="the run's folder [a new one under runs/]")
    train.add_argument("--seeds", type=flags.count("seeds", 1, 10**4), metavar="N", help="train N seeds in parallel")
    flags.add_settings(train, words[1:])

    resume = command("resume", "go on with a run, or with a group of seeds")
    resume.add_argument("folder")
    resume.add_argument("--quiet", action="store_true", help="show no progress")
    for name in RESUMABLE:
        flags.add_setting(resume, name)

    evaluate = command("eval", "score an agent on greedy episodes")
    evaluate.add_argument("--json", action="store_true", help="print everything as JSON")
    evaluate.add_argument("--quiet", action="store_true", help="show no progress")
    watch = command("watch", "show an agent in a window, or write a GIF or an MP4")
    watch.add_argument(
        "--gif", "--out", metavar="FILE", help="write this .gif or .mp4; with no screen, a GIF is written anyway"
    )
    play = command("play", "steer with the keys")
    play.add_argument("source", metavar="env", nargs="?", default="maze", help="maze, lander or a Gymnasium id")
    for acting, episodes in ((evaluate, 100), (watch, 1), (play, 10**6)):
        if acting is not play:
            acting.add_argument("source", help=_SOURCE)
            acting.add_argument("--env", dest="env_id", metavar="ID", help="for a zip that records no environment")
        acting.add_argument("--episodes", type=flags.count("episodes"), default=episodes, metavar="N")
        first: dict[str, Any] = {
            "dest": "first_seed",
            "default": FIRST_TEST_SEED,
            "type": flags.count("seed", 0, 2**32 - 1),
        }
        acting.add_argument("--seed", metavar="N", help="the first episode's reset seed [%(default)s]", **first)
        flags.add_setting(acting, "wrappers")
        flags.add_setting(acting, "maze")
        flags.add_setting(acting, "env_kwargs")

    plot = command("plot", "draw a run's pictures again, or with options, a figure of its curves")
    plot.add_argument("folder", help="a run, or a group of seeds")
    compare = command("compare", "compare groups of runs, as a table and a picture")
    compare.add_argument("groups", nargs="+", metavar="[NAME=]RUNS", help="a run, a folder of runs, or a pattern")
    for drawing in (plot, compare):
        about = "a .png, .pdf or .svg, or a .csv for the numbers; it may be given several times [a new PNG]"
        drawing.add_argument("--out", action="append", metavar="FILE", help=about)
        flags.add_figure_options(drawing)
    command("info", "say what is inside a zip").add_argument("source", help=_SOURCE)
    return parser
