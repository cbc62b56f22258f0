"""A session with a folder: settings, checkpoints, curves, the best zip and the result."""

import math
import shlex
import shutil
import sys
import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dqnlab import checkpoint, folders, interrupts, pictures, zips
from dqnlab.archive import locate
from dqnlab.common.errors import InputError
from dqnlab.common.files import PathLike, write_json, write_text
from dqnlab.config import RUN_FORMAT, resolve, to_toml
from dqnlab.curves import Curves
from dqnlab.evaluation import Evaluation, evaluate
from dqnlab.judges import Candidate
from dqnlab.maze_map import Exploration
from dqnlab.session import Session
from dqnlab.settings import Settings
from dqnlab.task import check_passable
from dqnlab.workers import Link, linked

_CHECKPOINT_SHARE = 0.03  # of a run's time, at most


@dataclass(frozen=True)
class Result:
    folder: Path
    solved: bool
    ending: str
    env_steps: int
    seconds: float
    device: str
    evaluation: Evaluation

    @property
    def model_path(self) -> Path:
        return self.folder / folders.MODEL

    def __str__(self) -> str:
        verdict = "Solved" if self.solved else "Not solved"
        if self.evaluation.success_rate is None and not self.solved:
            verdict = "Finished (the environment has no target score)"
        why = ", when training diverged; the zip holds the best policy before that" * (self.ending == "diverged")
        effort = f"{self.env_steps:,} steps and {self.seconds:.1f} s"
        return f"{verdict} after {effort}{why}.\nThe zip's score: {self.evaluation}."


def train(
    env: str = "", *, out: PathLike | None = None, config: PathLike | None = None, quiet: bool = False, **settings: Any
) -> Result:
    """Train in a new run folder. Any setting is a keyword."""
    with linked(quiet) as link:
        return start(resolve(settings | ({"env": env} if env else {}), config), out, link)


def start(settings: Settings, out: PathLike | None, link: Link) -> Result:
    began = time.perf_counter()
    if out is not None:
        folders.check_unused(Path(out))
    with closing(Session(settings)) as session:
        check_passable(session.eval_env)
        folder = folders.make(out, "runs", session.task.name)
        with folders.locked(folder):
            furnish(folder, session, session.settings)
            return Run(folder, session, link, began).go()


def resume(folder: PathLike, *, quiet: bool = False, **changes: Any) -> Result:
    """Go on with a run. `steps`, `early_stop` and `device` may change."""
    with linked(quiet) as link:
        return go_on((Path(folder), changes), link)


def go_on(order: tuple[Path, dict[str, Any]], link: Link) -> Result:
    began, (folder, changes) = time.perf_counter(), order
    if fixed := changes.keys() - {"steps", "early_stop", "device"}:
        raise InputError(f"{min(fixed)} cannot change when a run goes on; steps, early_stop and device can")
    if folders.runs_in(folder) != [folder]:
        raise InputError(f"{folder} holds several runs; name one")
    with folders.locked(folder):
        settings = resolve(changes, folder / folders.CONFIG)
        saved = checkpoint.read(folder / folders.CHECKPOINT) if (folder / folders.CHECKPOINT).exists() else None
        if saved and saved["session"]["counters"]["num_timesteps"] > settings.steps:
            raise InputError(f"{folder} is already past {settings.steps:,} steps; --steps is the whole run's budget")
        with closing(Session(settings)) as session:
            run = Run(folder, session, link, began)
            if saved:
                run.restore(saved)
            write_text(folder / folders.CONFIG, to_toml(asdict(_self_contained(session, settings))))
            return run.go()


def _self_contained(session: Session, settings: Settings) -> Settings:
    """The settings, naming the folder's own copies of the files that they need."""
    kwargs = {key: value for key, value in settings.env_kwargs.items() if key != "maze" or not session.task.is_maze}
    named = settings.maze.isdigit() or settings.maze.startswith("perfect:")
    maze = folders.MAZE if session.task.is_maze and "maze" in session.task.kwargs and not named else settings.maze
    return replace(settings, env_kwargs=kwargs, maze=maze, init=folders.INIT if settings.init else "")


def furnish(folder: Path, session: Session, settings: Settings) -> None:
    """Write what is needed to start the run, or to repeat it."""
    folders.check_unused(folder)
    kept = _self_contained(session, settings)
    if kept.maze == folders.MAZE:
        write_json(folder / folders.MAZE, session.task.kwargs["maze"])
    if kept.init:
        shutil.copyfile(locate(settings.init), folder / folders.INIT)
    write_text(folder / folders.CONFIG, to_toml(asdict(kept)))


def how_to_resume(folder: Path) -> interrupts.Interrupted:
    return interrupts.Interrupted(f"Stopped and saved. Go on with: dqnlab resume {shlex.quote(str(folder))}")


class Run:
    def __init__(self, folder: Path, session: Session, link: Link, began: float) -> None:
        self.folder, self.session, self._link, self._began = folder, session, link, began
        self._exploration = Exploration(session)
        self._exact, self._saved_steps = True, -1

    def restore(self, saved: dict[str, Any]) -> None:
        self._began -= saved["seconds"]
        self._exploration.frames = saved["value_frames"]
        self._exact = saved["exact"]
        if not self.session.restore(saved["session"]):
            self._exact = False
            print("The environment did not repeat its open episode, so that episode was closed.", file=sys.stderr)
        self._saved_steps = self.session.steps

    def go(self) -> Result:
        session, settings = self.session, self.session.settings
        if not session.ending:
            (self.folder / folders.RESULT).unlink(missing_ok=True)
            with closing(Curves(self.folder, session.steps)) as curves:
                self._learn(curves)
        if session.steps != self._saved_steps:
            self._checkpoint()
        winner = session.winner()
        self._save_zip(winner)
        scored = evaluate(self.folder, settings.eval_episodes, env=session.task.id)
        scores = list(map(float, scored.successes or ())) if session.task.is_maze else scored.returns
        seconds, device = time.perf_counter() - self._began, session.learner.device.type
        solved = session.judge.accepts(scores)
        result = Result(self.folder, solved, session.ending or "", session.steps, seconds, device, scored)
        self._exploration.save(self.folder / folders.EXPLORED)
        write_json(self.folder / folders.RESULT, self._record(result, winner))
        if settings.pictures or settings.value_gif:
            pictures.draw_run(self.folder, session.actor(winner.weights))
        return result

    def _learn(self, curves: Curves) -> None:
        session, status, shown = self.session, "", 0.0
        due = time.perf_counter() + session.settings.checkpoint_seconds
        while not session.ending:
            if self._link.stopping():
                self._save()
                raise how_to_resume(self.folder)
            if session.advance():
                curves.add(session.history)
                self._exploration.note()
                score = session.history[-1]["score"]
                status = "not at the goal yet" if math.isnan(score) else f"{session.judge.measure} {score:.4g}"
            if (now := time.perf_counter()) > shown + 0.1:
                shown = now
                self._link.report(self.folder.name, session.steps, session.settings.steps, status)
            if now >= due:
                self._save()
                due = now + max(session.settings.checkpoint_seconds, (time.perf_counter() - now) / _CHECKPOINT_SHARE)

    def _save(self) -> None:
        self._checkpoint()
        self._save_zip((self.session.judge.shortlist or [self.session.latest()])[0])

    def _checkpoint(self) -> None:
        ours = {"seconds": time.perf_counter() - self._began, "exact": self._exact}
        state = ours | {"session": self.session.state(), "value_frames": self._exploration.frames}
        checkpoint.write(self.folder / folders.CHECKPOINT, state)
        self._saved_steps = self.session.steps

    def _save_zip(self, candidate: Candidate) -> None:
        model, settings = self.session.actor(candidate.weights), self.session.settings
        model.num_timesteps = candidate.steps
        zips.save(self.folder / folders.MODEL, model, self.session.task, preset=settings.preset, seed=settings.seed)

    def _record(self, result: Result, winner: Candidate) -> dict[str, Any]:
        session = self.session
        return {
            "format": RUN_FORMAT,
            **{name: getattr(result, name) for name in ("solved", "env_steps", "seconds", "device", "ending")},
            "training_seconds": session.seconds,
            "solved_at": session.judge.solved_at,
            "best_at": winner.steps,
            "episodes": len(session.returns),
            "env": session.task.id,
            "requested_env": session.settings.env,
            "seed": session.settings.seed,
            "backend": session.learner.engine.name,
            "exact": self._exact,
            "measure": session.judge.measure,
            "target": session.judge.target,
            "evaluation": result.evaluation.to_dict(),
            "history": [{k: v if math.isfinite(v) else None for k, v in row.items()} for row in session.history],
        }
