"""What differs between Linux, macOS and Windows."""

import errno
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

NAME: str = sys.platform
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)
_PATIENCE_SECONDS = 3


def can_fork() -> bool:
    """Windows has no fork, and macOS's system libraries do not survive one."""
    return NAME == "linux"


def most_workers() -> int:
    """Windows waits for at most 63 pipes at once."""
    return 61 if NAME == "win32" else sys.maxsize


def quoted(*words: object) -> str:
    """For a command that the user will paste. Windows's cmd takes single quotes for part of a name."""
    return (subprocess.list2cmdline if NAME == "win32" else shlex.join)(list(map(str, words)))


def file_name(text: str) -> str:
    """Windows keeps some names for its devices."""
    name = re.sub(r"[^\w.-]+", "-", text)
    return f"_{name}" if not name.strip(".") or (NAME == "win32" and _DEVICE.fullmatch(name)) else name


def replace(source: Path, target: Path) -> None:
    """Windows refuses while the target is open, as it briefly is in a virus scanner or in another dqnlab command."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            source.replace(target)
            return
        except PermissionError:
            if NAME != "win32":
                raise
            if time.monotonic() > deadline:
                raise OSError(errno.EACCES, "it is read-only, or open in another program") from None
        time.sleep(0.05)
