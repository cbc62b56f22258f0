"""Writes docs/settings-reference.md from the settings themselves. A test checks that the page is current."""

from pathlib import Path
from typing import Any

from dqnlab.config.settings import GROUPS, METADATA
from dqnlab.tasks.registry import PROFILES
from dqnlab.tasks.resolving import resolve

PAGE = Path(__file__).with_name("settings-reference.md")
_INTRODUCTION = """# Settings reference

Each setting is a flag (`--buffer-size`), a key of a settings file (`buffer_size`) and a keyword of `dqnlab.train`.
The defaults are those of each task's `default` preset. The last column names the argument of SB3's DQN that means the
same. [Settings](settings.md) explains presets, files and the training aids.

`python docs/generate_reference.py` writes this page.
"""


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={part}" for key, part in value.items()) or "none"
    if isinstance(value, tuple | str):
        return (value if isinstance(value, str) else " ".join(map(str, value))) or "none"
    return str(value).lower() if isinstance(value, bool) else f"{value:,}"


def page() -> str:
    tasks = {profile.name: resolve({"env": profile.name}) for profile in PROFILES} | {"other": resolve({"env": "-"})}
    lines = [_INTRODUCTION]
    for title, names in GROUPS.items():
        header = ["Setting", "Meaning", *map(str.capitalize, tasks), "In SB3"]
        lines += [f"## {title}\n", f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
        for name in names:
            about = METADATA[name]
            meaning = about.help + (f" One of {', '.join(about.choices)}." if about.choices else "")
            defaults = ["" if name == "env" else _shown(getattr(settings, name)) for settings in tasks.values()]
            lines.append(f"| {' | '.join([f'`{name}`', meaning, *defaults, about.sb3 and f'`{about.sb3}`'])} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
