"""What `import dqnlab_tune` offers, and what the command calls. Nothing slow is imported until the input is checked."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from dqnlab.common.control import Interrupted, foreground
from dqnlab.common.errors import InputError, unknown
from dqnlab.common.files import PathLike
from dqnlab.common.imports import importing
from dqnlab.config.checks import to_number
from dqnlab.parallel.pool import Pool, cores
from dqnlab.tasks.callables import carrying
from dqnlab.viz.options import FIGURE_OPTIONS, FORMATS, FigureOptions
from dqnlab_tune import space as spaces
from dqnlab_tune.requests import OBJECTIVES, Request, StudyOptions, SweepOptions
from dqnlab_tune.sweeps.grid import read_grid

if TYPE_CHECKING:
    from dqnlab_tune.results import StudyResult, SweepResult


def tune(
    env: Any = "",
    *,
    trials: int = 50,
    space: PathLike | Mapping[str, Any] | None = None,
    wide: bool = False,
    objective: str | None = None,
    pruning: bool = True,
    finalists: int = 3,
    final_seeds: int = 5,
    out: PathLike | None = None,
    storage: str | None = None,
    study: str | None = None,
    workers: int | None = None,
    config: PathLike | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "StudyResult":
    """Search for better settings, or go on with the study in `out`. Any setting is a keyword, and fixes the start."""
    request = Request.create(env, settings, config, out, storage, study)
    if wide and space is not None:
        raise InputError("give --wide or --space, not both")
    if objective not in (None, *OBJECTIVES):
        raise unknown("objective", str(objective), OBJECTIVES)
    options = StudyOptions(
        to_number("trials", trials, int, 1, 10**7),
        None if space is None else spaces.read(space),
        wide,
        objective,
        pruning,
        to_number("finalists", finalists, int, 1, 10**7),
        to_number("final_seeds", final_seeds, int, 2, 10**7),
    )
    with _workers(request, workers, quiet, "study") as pool:
        with _importing():
            from dqnlab_tune.study import run_study
        return run_study(request, options, pool)


def sweep(
    env: Any = "",
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    seeds: int = 5,
    one_at_a_time: bool = False,
    formats: str | Sequence[str] = "png",
    out: PathLike | None = None,
    storage: str | None = None,
    study: str | None = None,
    workers: int | None = None,
    config: PathLike | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "SweepResult":
    """Train each combination of the grid's values on the same seeds, but for the runs that `out` holds already.

    Any other setting is a keyword, and so is each option of a figure.
    """
    figure = FigureOptions.checked({name: settings.pop(name) for name in FIGURE_OPTIONS if name in settings})
    request = Request.create(env, settings, config, out, storage, study)
    formats = tuple(dict.fromkeys(formats.split(",") if isinstance(formats, str) else formats))
    for form in set(formats) - set(FORMATS):
        raise unknown("format", str(form), FORMATS)
    seeds = to_number("seeds", seeds, int, 1, 10**4)
    options = SweepOptions(read_grid(grid, seeds, one_at_a_time), seeds, one_at_a_time, formats, figure)
    with _workers(request, workers, quiet, "sweep") as pool:
        with _importing():
            from dqnlab_tune.sweeps.running import run_sweep
        return run_sweep(request, options, pool)


def _importing() -> Any:
    return nullcontext() if "torch" in sys.modules else importing()


@contextmanager
def _workers(request: Request, count: int | None, quiet: bool, work: str) -> Iterator[Pool]:
    size = cores() if count is None else to_number("workers", count, int, 1, 1024)
    with_callables = partial(carrying, [request.start.env, *request.start.wrappers])
    try:
        with foreground(quiet) as control, Pool(size, control, with_callables) as pool:
            yield pool
    except KeyboardInterrupt:
        raise Interrupted(f"Stopped. The same command goes on with the {work}.") from None
