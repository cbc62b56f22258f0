"""Several seeds of one run, across the cores."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from dqnlab import folders, run
from dqnlab.common.files import PathLike
from dqnlab.session import Session
from dqnlab.settings import Settings, coerce
from dqnlab.task import check_passable
from dqnlab.workers import Pool, cores, linked


def furnish(settings: Settings, count: int, out: PathLike | None) -> Path:
    """Lay out every seed's folder first, so that resuming the group also starts those that had not."""
    coerce("seed", settings.seed + count - 1)
    with closing(Session(settings)) as session:
        check_passable(session.eval_env)
        folder = folders.make(out, "runs", session.task.name)
        with folders.locked(folder):
            folders.check_unused(folder)
            for seed in range(settings.seed, settings.seed + count):
                (folder / f"seed-{seed}").mkdir()
                run.furnish(folder / f"seed-{seed}", session, replace(session.settings, seed=seed))
    return folder


def finish(folder: Path, changes: dict[str, Any], quiet: bool) -> list[run.Result]:
    runs = folders.runs_in(folder)
    try:
        with linked(quiet) as link, Pool(min(cores(), len(runs)), link) as pool:
            return pool.map(run.go_on, [(one, changes) for one in runs])
    except KeyboardInterrupt:
        raise run.how_to_resume(folder) from None
