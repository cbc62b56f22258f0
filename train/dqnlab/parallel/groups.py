"""Several seeds of one run, across the cores."""

from collections.abc import Callable
from pathlib import Path

from dqnlab.common.control import Control, foreground
from dqnlab.common.cores import cores
from dqnlab.common.files import PathLike
from dqnlab.config.checks import coerce
from dqnlab.config.settings import Settings
from dqnlab.parallel.pool import Pool
from dqnlab.storage.owned import make_folder
from dqnlab.storage.run_folder import RunFolder, runs_in
from dqnlab.training import run
from dqnlab.training.result import Result
from dqnlab.training.trainer import Trainer


def prepare(settings: Settings, count: int, out: PathLike | None) -> Path:
    """Lay out every seed's folder first, so that resuming the group also starts those that had not."""
    coerce("seed", settings.seed + count - 1)
    with Trainer(settings) as trainer:
        trainer.check()
        run.say_what_is_left_out(trainer.task)
        inputs, group = run.Inputs(trainer), run.new_folder(out, trainer.spec.name)
    names = {seed: f"seed-{seed}" for seed in range(settings.seed, settings.seed + count)}
    with group.locked():
        group.check_unused(names.values())
        for seed, name in names.items():
            with (folder := RunFolder(make_folder(group.path / name))).locked():
                inputs.write(folder, seed=seed)
    return group.path


def finish(folder: Path, finish_run: Callable[[Path, Control], Result], quiet: bool) -> list[Result]:
    runs = runs_in(folder)
    try:
        with foreground(quiet) as control, Pool(min(cores(), len(runs)), control) as pool:
            return pool.map(finish_run, runs)
    except KeyboardInterrupt:
        raise run.how_to_resume(folder) from None
