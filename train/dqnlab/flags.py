"""What the `dqnlab` and `dqnlab-tune` commands share: settings as flags, and short errors."""

import argparse
import gc
import os
import sys
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, get_origin

from dqnlab.common.errors import InputError, is_bad_input, unknown
from dqnlab.interrupts import Interrupted
from dqnlab.presets import PRESETS, env_id, preset
from dqnlab.settings import FIELDS, Settings, to_number


class Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, extra = super().parse_known_args(args, namespace)
        for word in extra:
            if word.startswith("--"):
                raise unknown("flag", word.partition("=")[0], self._option_string_actions)
        return parsed, extra


def count(name: str, least: int = 1, most: float = 10**7) -> Callable[[str], int]:
    def parse(text: str) -> int:
        try:
            return to_number(name, text, int, least, most)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parse


class _Keywords(argparse.Action):
    """KEY=VALUE words into a dict. A value is TOML, or else text."""

    def __call__(self, parser: Any, namespace: Any, words: Any, option_string: Any = None) -> None:
        found = dict(getattr(namespace, self.dest, {}))
        for word in words:
            key, equals, text = word.partition("=")
            if not equals:
                raise InputError(f"{option_string} takes KEY=VALUE, not {word!r}")
            try:
                found[key] = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
            except tomllib.TOMLDecodeError:
                found[key] = text
        setattr(namespace, self.dest, found)


def add_setting(parser: Any, name: str, note: str = "") -> None:
    setting = FIELDS[name]
    options: dict[str, Any] = {
        "default": argparse.SUPPRESS,
        "help": (setting.metadata["help"] + note).replace("%", "%%"),
    }
    if setting.type is bool:
        options["action"] = argparse.BooleanOptionalAction
    elif setting.type is dict:
        options |= {"action": _Keywords, "nargs": "+", "metavar": "KEY=VALUE"}
    elif get_origin(setting.type) is tuple:
        options |= {"nargs": "*", "metavar": "N"}
    else:
        kind = "TEXT" if setting.type is str else "N"
        options["metavar"] = "|".join(setting.metadata.get("choices", [kind]))
    parser.add_argument("--" + name.replace("_", "-"), **options)


def add_settings(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Every setting. The help gives the defaults of the task that `words` begin with."""
    env = words[0] if words else ""
    defaults, group = Settings(**preset(env, "default")), None
    parser.add_argument("env", nargs="?", default=argparse.SUPPRESS, help=FIELDS["env"].metadata["help"])
    parser.add_argument("--config", metavar="FILE", help="settings in TOML; flags beat it, and it beats the preset")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    for name, setting in FIELDS.items():
        group = parser.add_argument_group(setting.metadata["group"]) if "group" in setting.metadata else group
        default = getattr(defaults, name)
        if name == "preset":
            add_setting(group, name, f": {', '.join(PRESETS.get(env_id(env), ['default', 'zoo']))}")
        elif name != "env":
            add_setting(group, name, "" if default in ("", (), {}) else f" [{default}]")


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(arguments).items() if name in FIELDS}


@contextmanager
def short_errors(program: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        print(stop if isinstance(stop, Interrupted) else "Stopped.", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # as in `dqnlab info lander | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"{program}: {error.filename}: {error.strerror}" if error.filename else f"{program}: {error}")
    except ValueError as error:
        if not is_bad_input(error):
            raise
        print(f"{program}: {error}", file=sys.stderr)
        sys.exit(2)


@contextmanager
def importing() -> Iterator[None]:
    """Keep the collector off the libraries' objects, which it would walk many times and again at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
