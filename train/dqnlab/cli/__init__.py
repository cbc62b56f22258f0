"""The `dqnlab` command. Nothing slow is imported until its flags are known to be good."""

import sys
from collections.abc import Sequence

from dqnlab.cli.exits import short_errors
from dqnlab.cli.flags import given_settings
from dqnlab.cli.parser import build_parser
from dqnlab.common.imports import importing
from dqnlab.tasks.resolving import resolve


def main(words: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    with short_errors("dqnlab"):
        arguments = build_parser(words).parse_args(words or ["--help"])
        arguments.settings = given_settings(arguments)
        if arguments.command == "train":
            resolve(arguments.settings, arguments.config)
        with importing():
            from dqnlab.cli.commands import COMMANDS
        COMMANDS[arguments.command](arguments)
