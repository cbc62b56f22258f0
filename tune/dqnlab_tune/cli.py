"""The `dqnlab-tune` command."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from dqnlab.cli import flags
from dqnlab.cli.exits import short_errors
from dqnlab.common.system import quoted
from dqnlab.config.settings import FIELDS
from dqnlab.viz.options import FIGURE_OPTIONS
from dqnlab_tune import api
from dqnlab_tune.requests import OBJECTIVES
from dqnlab_tune.sweeps.grid import parse_words

_FOR_A_STUDY = ("trials", "wide", "space", "objective", "pruning", "finalists", "final_seeds")
_FOR_A_SWEEP = ("seeds", "one_at_a_time", "formats", *FIGURE_OPTIONS)


def _parser(words: Sequence[str]) -> flags.Parser:
    parser = flags.Parser(
        prog="dqnlab-tune",
        usage="%(prog)s maze|lander|ENV_ID [options]",
        description="Search for better settings, or with --grid, compare the values that you list. "
        "The same command goes on with a study or a sweep that was stopped.",
    )

    def group(title: str) -> Any:
        return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument

    add = group("study or sweep")
    add("--out", metavar="DIR", help="its folder [studies/TASK, or sweeps/TASK]")
    add("--workers", type=flags.count("workers", 1, 1024), metavar="N", help="processes [one for each core]")
    add("--storage", metavar="URL", help="postgresql://... to share it between hosts [DIR/study.db]")
    add("--study", metavar="NAME", help="its name in that database [TASK, or TASK-sweep]")
    add = group("study")
    add("--trials", type=flags.count("trials"), metavar="N", help="finished or pruned trials in all [50]")
    add("--wide", action="store_true", help="also search the rate, batch, gamma, n-step and network")
    add("--space", metavar="FILE", help="a search space of your own, in TOML")
    add("--objective", choices=OBJECTIVES, help="[steps to solve; area where none solves]")
    add("--no-pruning", dest="pruning", action="store_false", help="run every trial to its end")
    add("--finalists", type=flags.count("finalists"), metavar="N", help="trials to train again [3]")
    add("--final-seeds", type=flags.count("final-seeds", 2), metavar="N", help="on so many seeds [5]")
    add = group("sweep")
    add("--grid", nargs="+", action="extend", metavar="SETTING=A,B", help="train each combination of these values")
    add("--seeds", type=flags.count("seeds", 1, 10**4), metavar="N", help="on so many seeds [5]")
    add("--one-at-a-time", action="store_true", help="vary each setting alone, with the others as they start")
    add("--formats", metavar="png,pdf,svg", help="of the figures [png]")
    flags.add_figure_options(parser)
    flags.add_settings(parser, words)
    return parser


def main(words: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    with short_errors("dqnlab-tune"):
        parser = _parser(words)
        arguments = parser.parse_args(words or ["--help"])
        options = {name: value for name, value in vars(arguments).items() if name not in FIELDS}
        options |= flags.given_settings(arguments)
        is_sweep = "grid" in options
        for name in options.keys() & set(_FOR_A_STUDY if is_sweep else _FOR_A_SWEEP):
            flag = "--no-pruning" if name == "pruning" else f"--{name.replace('_', '-')}"
            parser.error(f"{flag} is for a {'study, which has no' if is_sweep else 'sweep, which needs a'} --grid")
        if is_sweep:
            options["grid"] = parse_words(options["grid"])
            swept = api.sweep(**options)
            print(f"{swept}\nFiles: {swept.folder}")
        else:
            study = api.tune(**options)
            env = quoted(options["env"]) + " " if "env" in options else ""
            command = f"dqnlab train {env}--config {quoted(study.config)} --seeds 5"
            print(f"{study}\nFiles: {study.folder}\nNext:  {command}")
