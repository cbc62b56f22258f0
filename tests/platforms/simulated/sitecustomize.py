"""Makes each Python process that finds this file behave as on Windows, as far as dqnlab can tell.

What is stricter on Windows than on macOS covers both: neither can fork, and neither has CPU affinity.
"""

import multiprocessing
import multiprocessing.process
import os
import re
import signal
import sys
import warnings

import psutil

from dqnlab.common import system

_ILLEGAL = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I)
_ROOT, _PLACE = psutil.Process(int(os.environ["SIMULATED_UNDER"])), os.getcwd()


def _is_open(path):
    for process in [_ROOT, *_ROOT.children(recursive=True)]:
        try:
            if any(file.path == path for file in process.open_files()):
                return True
        except psutil.Error:
            continue
    return False


def _refuse(event, arguments):
    if event in ("os.fork", "os.symlink"):
        os._exit(77)  # an exception could be swallowed
    if event not in ("open", "os.mkdir", "os.rename", "os.remove"):
        return
    given = [one for one in arguments[: 1 + (event == "os.rename")] if not isinstance(one, int)]
    for path in (os.path.abspath(os.fsdecode(one)) for one in given):
        if path.startswith(_PLACE) and _ILLEGAL.search(os.path.basename(path)):
            raise OSError(22, "Invalid argument", path)
        if path.startswith(_PLACE) and event in ("os.rename", "os.remove") and _is_open(path):
            raise PermissionError(13, "The process cannot access the file", path)


system.NAME = "win32"
multiprocessing.set_start_method("spawn")
multiprocessing.process.BaseProcess.terminate = lambda process: process.kill()
del os.sched_getaffinity, psutil.RLIMIT_AS, signal.SIGHUP, signal.SIGUSR1, signal.SIGALRM
warnings.filterwarnings("error", category=EncodingWarning, module="dqnlab")  # the default there is not UTF-8
sys.addaudithook(_refuse)
