"""Writing a run's pictures. matplotlib is slow to load, so a spare core loads it while the run trains."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from dqnlab.common.cores import forked, spare_cores
from dqnlab.storage.run_folder import RunFolder

Pictures = dict[str, bytes]  # by their names


def _drawn_here(path: Path) -> Pictures:
    from dqnlab.viz.run_charts import pictures_of

    return pictures_of(path)


def draw_run(path: Path, draw: Callable[[Path], Pictures] = _drawn_here) -> list[Path]:
    pictures = draw(path)
    with (folder := RunFolder(path)).locked():
        folder.check(pictures)
        return [folder.write(name, content) for name, content in pictures.items()]


def _serve(pipe: Connection) -> None:
    from dqnlab.viz import figures, run_charts

    figures.png(figures.chart("", "", "").figure)  # loads the fonts
    pipe.send(run_charts.pictures_of(pipe.recv()))


@contextmanager
def drawing_ahead(is_wanted: bool) -> Iterator[Callable[[Path], Pictures]]:
    """A `draw` for one call of `draw_run`."""
    if not is_wanted or not spare_cores() or "matplotlib.figure" in sys.modules:
        yield _drawn_here
        return

    def draw(path: Path) -> Pictures:
        with suppress(EOFError, OSError):
            pipe.send(path)
            return pipe.recv()
        return _drawn_here(path)

    with forked(_serve) as pipe:
        yield draw
