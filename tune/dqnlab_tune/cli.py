"""The `dqnlab-tune` command."""

import sys
from collections.abc import Sequence

from dqnlab.cli import flags
from dqnlab.cli.exits import short_errors
from dqnlab.common.control import Interrupted, foreground
from dqnlab.common.imports import importing
from dqnlab.config.files import read_settings
from dqnlab.parallel.pool import Pool, cores
from dqnlab.tasks.resolving import resolve
from dqnlab_tune import space
from dqnlab_tune.record import names_in


def _parser(words: Sequence[str]) -> flags.Parser:
    parser = flags.Parser(
        prog="dqnlab-tune",
        usage="%(prog)s maze|lander|ENV_ID [options]",
        description="Search for better settings with Optuna. The same command goes on with a stopped study.",
    )
    add = parser.add_argument_group("study").add_argument
    add("--trials", type=flags.count("trials"), default=50, metavar="N", help="finished or pruned trials in all [50]")
    add("--out", metavar="DIR", help="the study's folder [studies/TASK]")
    add("--workers", type=flags.count("workers", 1, 1024), metavar="N", help="processes [one for each core]")
    add("--storage", metavar="URL", help="postgresql://... to share the study between hosts [DIR/study.db]")
    add("--study", metavar="NAME", help="the study's name in that database [TASK]")
    add("--wide", action="store_true", help="also search the rate, batch, gamma, n-step and network")
    add("--space", metavar="FILE", help="a search space of your own, in TOML")
    add("--objective", choices=("steps", "area", "return"), help="[steps to solve; area where none solves]")
    add("--no-pruning", dest="prune", action="store_false", help="run every trial to its end")
    add("--finalists", type=flags.count("finalists"), default=3, metavar="N", help="trials to train again [3]")
    add("--final-seeds", type=flags.count("final-seeds", 2), default=5, metavar="N", help="on so many seeds [5]")
    flags.add_settings(parser, words)
    return parser


def main(words: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    with short_errors("dqnlab-tune"):
        parser = _parser(words)
        options = parser.parse_args(words or ["--help"])
        given = flags.given_settings(options)
        start = resolve(given, options.config)
        if options.wide and options.space:
            parser.error("give --wide or --space, not both")
        options.space = options.space and space.from_file(options.space)
        options.named = names_in(given, read_settings(options.config).values if options.config else {})
        try:
            with foreground(options.quiet) as control, Pool(options.workers or cores(), control) as pool:
                with importing():
                    from dqnlab_tune.study import tune
                closing_text = tune(start, options, pool)
        except KeyboardInterrupt:
            raise Interrupted("Stopped. The same command goes on with the study.") from None
        print(closing_text)
