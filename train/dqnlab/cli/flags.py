"""Settings as flags, for the `dqnlab` and `dqnlab-tune` commands."""

import argparse
import json
import tomllib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, get_origin

from dqnlab.common.errors import InputError, unknown
from dqnlab.config.checks import coerce_all, to_number
from dqnlab.config.sb3_names import refuse_foreign
from dqnlab.config.settings import FIELDS, GROUPS, METADATA, Settings
from dqnlab.tasks.registry import profile_named
from dqnlab.viz.options import BANDS, FIGURE_OPTIONS, PANELS


class Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, extra = super().parse_known_args(args, namespace)
        for word in extra:
            if word.startswith("--"):
                refuse_foreign((flag := word.partition("=")[0])[2:].replace("-", "_"), flag)
                raise unknown("flag", flag, self._option_string_actions)
        return parsed, extra


def count(name: str, least: int = 1, most: float = 10**7) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            return to_number(name, text, int, least, most)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


class _Keywords(argparse.Action):
    """KEY=VALUE words into a dict. A value is a TOML number, boolean, list or table, or else text."""

    def __call__(self, parser: Any, namespace: Any, words: Any, option_string: Any = None) -> None:
        found = dict(getattr(namespace, self.dest, {}))
        for word in words:
            key, equals, text = word.partition("=")
            if not equals:
                raise InputError(f"{option_string} takes KEY=VALUE, not {word!r}")
            found[key] = keyword_value(text)
        setattr(namespace, self.dest, found)


def keyword_value(text: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        return json.loads(json.dumps(value))
    except (tomllib.TOMLDecodeError, TypeError):  # TOML would make a date of 2024-01-01
        return text


def add_setting(parser: Any, name: str, note: str = "") -> None:
    setting, about = FIELDS[name], METADATA[name]
    options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": (about.help + note).replace("%", "%%")}
    if setting.type is bool:
        options["action"] = argparse.BooleanOptionalAction
    elif setting.type is dict:
        options |= {"action": _Keywords, "nargs": "+", "metavar": "KEY=VALUE"}
    elif get_origin(setting.type) is tuple:
        options |= {"nargs": "*", "metavar": "NAME" if setting.type == tuple[str, ...] else "N"}
    else:
        kind = "TEXT" if setting.type is str else "N"
        options["metavar"] = "|".join(about.choices or [kind])
    parser.add_argument("--" + name.replace("_", "-"), **options)


def add_settings(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Every setting. The help gives the defaults of the task that `words` begin with."""
    presets = profile_named(words[0] if words else "").presets
    defaults = Settings(**presets["default"])
    parser.add_argument("env", nargs="?", default=argparse.SUPPRESS, help=METADATA["env"].help)
    parser.add_argument(
        "--config", metavar="FILE", help="settings in TOML, or RL Zoo's .yml; flags beat it, and it beats the preset"
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    for title, names in GROUPS.items():
        group = parser.add_argument_group(title.lower())
        for name in names:
            if name == "preset":
                add_setting(group, name, f" There are {', '.join(presets)}.")
            elif name != "env":
                default = getattr(defaults, name)
                add_setting(group, name, "" if default in ("", (), {}) else f" [{default}]")


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return coerce_all({name: value for name, value in vars(arguments).items() if name in FIELDS})


def add_figure_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("figure", argument_default=argparse.SUPPRESS)
    group.add_argument("--panels", metavar="NAME,NAME", help=f"which of {', '.join(PANELS)} to draw")
    group.add_argument("--smooth", type=count("smooth"), metavar="N", help="average each run over N evaluations [1]")
    group.add_argument("--band", choices=BANDS, help="what shows the spread over seeds [interval]")
    for name in ("title", "xlabel", "ylabel"):
        group.add_argument(f"--{name}", metavar="TEXT")
    group.add_argument("--size", nargs=2, metavar=("WIDTH", "HEIGHT"), help="in inches")
    return group


def given_figure_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in FIGURE_OPTIONS}
