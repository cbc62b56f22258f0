"""A run in its folder: starting it, going on with it, and what it leaves there."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dqnlab.common.control import Control, Interrupted, Progress
from dqnlab.common.cores import cores
from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike
from dqnlab.common.seeds import FIRST_TEST_SEED
from dqnlab.common.system import quoted
from dqnlab.common.text import number
from dqnlab.config.files import note_removed_settings
from dqnlab.config.settings import DQN_OPTIONS, METADATA, RESUMABLE, Settings, changed
from dqnlab.storage import checkpoint
from dqnlab.storage.migrations import upgraded
from dqnlab.storage.owned import make_folder, make_numbered_folder
from dqnlab.storage.run_folder import (
    CHECKPOINT,
    CONFIG,
    EXPLORED,
    INIT,
    MODEL,
    RESULT,
    TENSORBOARD,
    RunFolder,
    picture_names,
    runs_in,
)
from dqnlab.storage.zips.archive import Archive, file_content
from dqnlab.storage.zips.environments import SavedAgent
from dqnlab.tasks.profile import TaskProfile
from dqnlab.tasks.resolving import resolve
from dqnlab.training.clock import Stopwatch
from dqnlab.training.reporting import LogCurves, RecordValueMaps, SavePeriodically, ShowProgress
from dqnlab.training.result import Result, to_record
from dqnlab.training.trainer import Trainer
from dqnlab.wrappers.layers import layers_of
from dqnlab.wrappers.spaces import KeepNumbers


class Inputs:
    """What a new run's folder needs so that the run can go on, or be repeated, from it alone."""

    def __init__(self, trainer: Trainer) -> None:
        self.settings, self.files = trainer.spec.profile.stored(trainer.settings, trainer.spec.kwargs)
        if self.settings.init:
            self.files[INIT] = file_content(self.settings.init)
            self.settings = replace(self.settings, init=INIT)
        has_maps = trainer.task.has_maps
        pictures = picture_names(has_maps, self.settings.value_gif) if self.settings.has_pictures else []
        # Every name that the run will write.
        self.names = [CONFIG, MODEL, CHECKPOINT, RESULT, TENSORBOARD, *[EXPLORED] * has_maps, *self.files, *pictures]

    def write(self, folder: RunFolder, **changes: Any) -> None:
        folder.check_unused(self.names)
        for name, content in self.files.items():
            folder.write(name, content)
        folder.write_config(replace(self.settings, **changes))


def new_folder(out: PathLike | None, name: str) -> RunFolder:
    return RunFolder(make_numbered_folder("runs", name) if out is None else make_folder(out))


def start(settings: Settings, out: PathLike | None, control: Control, owner: str = "", callback: Any = None) -> Result:
    """`owner` names a study that may later replace this run."""
    clock = Stopwatch().start()
    with Trainer(settings) as trainer:
        trainer.check()
        if not owner:  # a study has said so already
            say_what_is_left_out(trainer.task)
        inputs, folder = Inputs(trainer), new_folder(out, trainer.spec.name)
        folder.check_unused(inputs.names)
        with folder.locked():
            if folder.owner not in ("", owner):
                raise InputError(f"{folder.path} belongs to a study; choose another --out")
            folder.owner = owner
            inputs.write(folder)
            _suggest_copies(trainer)
            return Run(folder, trainer, control, clock).finish(callback)


def _suggest_copies(trainer: Trainer) -> None:
    """It is no default, because more copies give another run, and a seed should give the same one on any machine."""
    if trainer.envs.can_spread and trainer.settings.envs == 1 and cores() > 1 and trainer.spec.step_seconds >= 1e-3:
        copies, cost = 4 * min(cores(), 4), number(1000 * trainer.spec.step_seconds, 2)
        print(f"A step takes {cost} ms. With --envs {copies}, several cores would share them.", file=sys.stderr)


def say_what_is_left_out(task: TaskProfile) -> None:
    for layer in layers_of(task.env):
        if isinstance(layer, KeepNumbers):
            print(
                f"Left out of the observations, as they are not numbers: {', '.join(layer.left_out)}.", file=sys.stderr
            )


def resume(path: PathLike, changes: dict[str, Any], control: Control, owner: str = "", callback: Any = None) -> Result:
    clock, folder = Stopwatch().start(), RunFolder(path)
    if fixed := changes.keys() - set(RESUMABLE):
        raise InputError(f"{min(fixed)} cannot change when a run goes on; {', '.join(RESUMABLE)} can")
    if runs_in(path) != [folder.path]:
        raise InputError(f"{path} holds several runs; name one")
    with folder.locked(), Trainer(resolve(changes, folder.path / CONFIG)) as trainer:
        inputs, run = Inputs(trainer), Run(folder, trainer, control, clock)
        folder.check(name for name in inputs.names if name != CONFIG)
        earlier = Result.read(folder.path) if folder.has(RESULT) else None
        if folder.has(CHECKPOINT):
            run.load_checkpoint()
        elif earlier and folder.has(MODEL) and not changes:
            return earlier
        elif folder.has(MODEL):
            raise InputError(f"{path} has no {CHECKPOINT} to go on from, and starting again would replace its {MODEL}")
        is_done = earlier and (earlier.env_steps, earlier.ending) == (trainer.steps, trainer.ending)
        if earlier and is_done and folder.has(MODEL):
            return earlier
        folder.owner = owner  # a study's run becomes the user's once the user goes on with it
        if earlier and folder.has(MODEL):  # more training may end with a worse policy
            folder.write(f"model-{earlier.env_steps}.zip", (folder.path / MODEL).read_bytes())
        folder.remove(RESULT)
        note_removed_settings(folder.path / CONFIG)
        folder.write_config(inputs.settings)
        return run.finish(callback)


def how_to_resume(folder: Path) -> Interrupted:
    return Interrupted(f"Stopped and saved. Go on with: dqnlab resume {quoted(folder)}")


class Run:
    def __init__(self, folder: RunFolder, trainer: Trainer, control: Control, clock: Stopwatch) -> None:
        self._folder, self._trainer, self._control, self._clock = folder, trainer, control, clock
        trainer.progress = Progress(control, folder.path.name, trainer.settings.steps)
        self._value_maps, self._is_exact = RecordValueMaps(trainer.settings), True

    def finish(self, sb3_callbacks: Any) -> Result:
        trainer, folder = self._trainer, self._folder
        saving = SavePeriodically(trainer.settings, self._save_for_now)
        try:
            with trainer.calling(sb3_callbacks):
                trainer.run([ShowProgress(), LogCurves(folder, trainer), self._value_maps, saving])
        except Interrupted:
            self._save_for_now()
            raise how_to_resume(folder.path) from None
        self._save_checkpoint()
        try:
            return self._score_best()
        except Interrupted:
            if not folder.has(MODEL):
                self._save_for_now()
            raise how_to_resume(folder.path) from None

    def _score_best(self) -> Result:
        trainer, folder, episodes = self._trainer, self._folder, self._trainer.settings.eval_episodes
        trainer.progress.status = "choosing the best policy"
        best = trainer.best()
        saved = SavedAgent(
            Archive(folder.write(MODEL, trainer.to_zip(best))), trainer.spec.id, {}, trainer.spec.wrappers
        )
        progress = Progress(self._control, f"{folder.path.name}, scoring", episodes)
        scored = saved.evaluate(range(FIRST_TEST_SEED, FIRST_TEST_SEED + episodes), progress)
        if trainer.task.has_maps:
            with folder.writing(EXPLORED) as file:
                checkpoint.write(file, {"visits": trainer.envs.visits(), "frames": self._value_maps.frames})
        folder.write_result(to_record(trainer, best, scored, self._clock.seconds, self._is_exact))
        return Result.read(folder.path)

    def _save_for_now(self) -> None:
        self._save_checkpoint()
        leader = (self._trainer.rule.shortlist or [self._trainer.snapshot()])[0]
        self._folder.write(MODEL, self._trainer.to_zip(leader))

    def _fixed_settings(self) -> dict[str, Any]:
        """What a checkpoint depends on. The environment stands for the settings that name it."""
        settings, spec = asdict(self._trainer.settings), self._trainer.spec
        fixed = {name: settings[name] for name, about in METADATA.items() if not (about.resumable or about.is_file)}
        return fixed | {"env": spec.id, "env_kwargs": spec.kwargs}

    def _save_checkpoint(self) -> None:
        state = {
            "settings": self._fixed_settings(),
            "trainer": self._trainer.state_dict(),
            "seconds": self._clock.seconds,
            "exact": self._is_exact,
            "value_frames": self._value_maps.frames,
        }
        with self._folder.writing(CHECKPOINT) as file:
            checkpoint.write(file, state)

    def load_checkpoint(self) -> None:
        folder, trainer = self._folder, self._trainer
        saved = upgraded(checkpoint.read(folder.path / CHECKPOINT))
        began_with = saved["settings"] or self._settings_in_zip()
        for name in changed(began_with, self._fixed_settings()):
            raise InputError(
                f"{name} cannot change when a run goes on: it was {began_with[name]!s:.80}, "
                f"and {folder.path / CONFIG} now gives another value"
            )
        try:
            is_exact = trainer.load_state_dict(saved["trainer"])
        except Interrupted:
            raise how_to_resume(folder.path) from None
        if trainer.steps > trainer.settings.steps:
            budget = trainer.settings.steps
            raise InputError(f"{folder.path} is already past {budget:,} steps; --steps is the whole run's budget")
        if not is_exact and not trainer.ending:
            print("The environment did not repeat its open episode, so that episode was closed.", file=sys.stderr)
        self._clock.add(saved["seconds"])
        self._value_maps.frames, self._is_exact = saved["value_frames"], saved["exact"] and is_exact

    def _settings_in_zip(self) -> dict[str, Any]:
        """A checkpoint of an earlier format has no settings, but the zip beside it has those of the DQN."""
        data = Archive(self._folder.path).data if self._folder.has(MODEL) else {}
        network = {"net_arch": data["policy_kwargs"]["net_arch"]} if data else {}
        return network | {name: data[name] for name in DQN_OPTIONS if isinstance(data.get(name), int | float | str)}
