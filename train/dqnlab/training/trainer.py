"""One run in memory: learn, evaluate, and decide when to stop. It writes no file."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

from dqnlab.agent.building import untrained
from dqnlab.agent.dqn import DQN
from dqnlab.agent.networks import NetworkSpec, set_weights
from dqnlab.common.control import Progress
from dqnlab.common.errors import InputError
from dqnlab.common.seeds import validation_seed
from dqnlab.config.settings import Settings
from dqnlab.evaluation.rule import Snapshot, Training
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.environments import saved_statistics
from dqnlab.storage.zips.models import has_convolution, observation_shape, rebuild, to_zip
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training.averaging import WeightAverage
from dqnlab.training.callback import Callback
from dqnlab.training.clock import Stopwatch
from dqnlab.training.environments import TrainingEnvs
from dqnlab.training.evaluator import Evaluator
from dqnlab.training.learner import Learner, dqn_options, network_of
from dqnlab.training.sb3_callbacks import UserCallbacks
from dqnlab.training.workers import SpreadVecEnv
from dqnlab.wrappers.statistics import RunningStatistics

_CHUNK_STEPS = 100  # between the moments at which a run averages its weights, and may evaluate them


class Trainer:
    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        """`progress` is polled all through learning and evaluating, and may raise to interrupt them."""
        self.progress, self.clock = progress or Progress(), Stopwatch()
        self.spec = EnvSpec.from_settings(settings)
        if settings.init:
            archive = Archive(settings.init)
            self.spec = self.spec.for_observations(observation_shape(archive) if has_convolution(archive) else ())
        self.task = task = self.spec.on_split("validation").open().quickened()
        self._statistics = RunningStatistics([task.env])
        self.envs = TrainingEnvs(self.spec, settings)
        if any(copy.env.unwrapped is task.env.unwrapped for copy in self.envs.copies):
            raise InputError(f"{self.spec.name} must make a new environment each time that it is called")
        initial = self._load_initial(archive) if settings.init else None
        self.settings = settings = _shaped_like(initial, self.spec, settings) if initial else settings
        self._network, mirror = network_of(settings), task.symmetry() if settings.mirror else None
        if settings.mirror and not mirror:
            raise InputError("mirror is for a task whose symmetry is known, and this one's is not")
        self.learner = learner = Learner(settings, self.envs, mirror)
        options: dict[str, Any] = (
            dqn_options(settings)
            | self._network.exported_options()
            | {"mask_actions": learner.mask_actions, "nature_cnn": settings.nature_cnn}
        )
        self._exported = untrained(
            task.env.observation_space, task.env.action_space, device="cpu", mirror=mirror, **options
        )
        if initial:
            for network in (learner.q_net, learner.q_net_target):
                set_weights(network, self._network.imported(initial.q_net, self.envs.scaling))
            if learner.normalizer:
                learner.normalizer.keep_network()
        learner.reset_envs()
        chunk = _CHUNK_STEPS * (
            5 if self.spec.frames else 1
        )  # a convolution's network is too large to average as often
        self._chunk = math.ceil(min(chunk, settings.eval_every or chunk) / learner.round_steps) * learner.round_steps
        self.average = WeightAverage(settings, learner, self._chunk)
        self.evaluator = Evaluator(settings, self.player, task)
        self.rule = self.evaluator.rule

    def _load_initial(self, archive: Archive) -> DQN:
        self.envs.statistics.load_state_dict(saved_statistics(archive, self.envs.statistics))
        return rebuild(archive, self.task.env, device="cpu")

    @contextmanager
    def calling(self, sb3_callbacks: Any) -> Iterator[None]:
        """Call a user's SB3 callbacks on each step of whatever runs inside."""
        if not sb3_callbacks:
            yield
            return
        export_at = lru_cache(1)(lambda _: self.export(self.snapshot()._replace(weights=self.average.blended())))
        hung = self.learner.callbacks = UserCallbacks(sb3_callbacks, self.learner, lambda: export_at(self.steps))
        hung.on_training_start({"self": hung.model, "total_timesteps": self.settings.steps - self.steps}, {})
        yield
        export_at.cache_clear()
        hung.on_training_end()

    def run(self, callbacks: Sequence[Callback] = ()) -> None:
        """Each pass begins with what is due, so an evaluation that was interrupted is made again on resuming."""
        if isinstance(vector := self.envs.vec_env, SpreadVecEnv) and not self.ending:
            vector.spread(self.spec, bool(self.learner.callbacks), self.progress.poll)
        while True:
            measurement = None
            if self.steps % self._chunk == 0 and not self.learner.diverged:
                with self.clock:
                    self.average.update()
                    measurement = self.evaluator.evaluate_if_due(self)
            for callback in callbacks:
                if measurement:
                    callback.on_evaluation(self, measurement)
                callback.on_pause(self)
            if self.ending:
                return
            self.progress.poll()
            chunk_start, whole_rounds = self.steps - self.steps % self._chunk, self.learner.round_steps
            with self.clock:
                self.learner.follow_schedules(chunk_start)
                self.learner.learn_until(min(chunk_start + self._chunk, self.settings.steps - whole_rounds + 1))

    @property
    def steps(self) -> int:
        return self.learner.num_timesteps

    @property
    def ending(self) -> str | None:
        """Why the run is over, or None while it is not."""
        settings = self.settings
        if self.learner.diverged:
            return "diverged"
        if self.learner.was_stopped:
            return "callback"
        if settings.early_stop and self.rule.met_at is not None:
            return "stopping rule"
        # Only at a chunk's end: a pause inside one depends on the machine's speed.
        if 0 < settings.max_episodes <= len(self.envs.returns) and self.steps % self._chunk == 0:
            return "episode budget"
        return "budget" if self.steps + self.learner.round_steps > settings.steps else None

    def training(self) -> Training:
        return Training(self.envs.returns, self.learner.exploration_rate)

    def snapshot(self) -> Snapshot:
        return Snapshot((), self.steps, self.average.latest(), self.envs.statistics.state_dict())

    def best(self) -> Snapshot:
        """The policy to keep. Choosing it may take many episodes."""
        last, was_evaluated = self.snapshot(), self.evaluator.has_seen(self.steps)
        return self.rule.select(last if was_evaluated else last._replace(weights=self.average.blended()))

    def export(self, snapshot: Snapshot) -> DQN:
        """A model that acts in `task` as the snapshot does. It is the same object each time."""
        self._statistics.freeze_for_scoring(self._statistics_of(snapshot))
        self._network.export(snapshot.weights, self.envs.scaling, self._exported.q_net)
        self._exported.num_timesteps = snapshot.steps
        return self._exported

    def _statistics_of(self, snapshot: Snapshot) -> list[dict[str, Any]]:
        return list(snapshot.statistics) or self.envs.statistics.state_dict()  # earlier formats kept none

    def player(self, snapshot: Snapshot) -> Callable[[str, int], Episode]:
        policy, seed = self.task.greedy_policy(self.export(snapshot)), self.settings.seed
        return lambda purpose, number: self.task.play(
            policy, validation_seed(seed, purpose, number), self.progress.poll, skip_loops=True
        )

    def to_zip(self, snapshot: Snapshot) -> bytes:
        facts = {"preset": self.settings.preset, "seed": self.settings.seed, "target": self.rule.target}
        return to_zip(self.export(snapshot), self.spec, statistics=self._statistics_of(snapshot), **facts)

    def check(self) -> None:
        """Find now whatever would keep the run from finishing."""
        self.task.check_solvable()
        rebuild(Archive("the zip that this run would save", self.to_zip(self.snapshot())), self.task.env, device="cpu")

    def state_dict(self) -> dict[str, Any]:
        """All that the run goes on from, as JSON values and arrays."""
        return {
            "learner": self.learner.state_dict(),
            "envs": self.envs.state_dict(),
            "averaging": self.average.state_dict(),
            "evaluation": self.evaluator.state_dict(),
            "seconds": self.clock.seconds,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """Returns False if the open episodes could not be played again, and so were closed."""
        self.learner.load_state_dict(state["learner"])
        self.average.load_state_dict(state["averaging"])
        self.evaluator.load_state_dict(state["evaluation"])
        self.clock.add(state["seconds"])
        is_exact = self.learner.is_observing(self.envs.load_state_dict(state["envs"], self.progress.poll))
        if not is_exact:
            self.learner.reset_envs()
        return is_exact

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.envs.vec_env.close()
        self.task.env.close()


def _shaped_like(model: DQN, spec: EnvSpec, settings: Settings) -> Settings:
    network, names = NetworkSpec.of(model.policy), ("net_arch", "activation", "layer_norm", "filters", "nature_cnn")
    return replace(settings, frame_stack=max(1, spec.frames), **{name: getattr(network, name) for name in names})
