"""What each `dqnlab` command does and prints."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

from dqnlab import compare, folders, groups, pictures, run, viewing, zips
from dqnlab.archive import Archive
from dqnlab.common.errors import InputError
from dqnlab.episodes import Episode, greedy
from dqnlab.evaluation import evaluate
from dqnlab.models import SB3_OPTIONS
from dqnlab.task import Task
from dqnlab.workers import linked


def _train(arguments: Namespace) -> None:
    if arguments.seeds:
        _finish_group(groups.furnish(arguments.settings, arguments.seeds, arguments.out), {}, arguments.quiet)
    else:
        with linked(arguments.quiet) as link:
            result = run.start(arguments.settings, arguments.out, link)
        _close(result)


def _resume(arguments: Namespace) -> None:
    folder = Path(arguments.folder)
    if folders.runs_in(folder) != [folder]:
        _finish_group(folder, arguments.settings, arguments.quiet)
        return
    result = run.resume(folder, quiet=arguments.quiet, **arguments.settings)
    _close(result)
    if "steps" in arguments.settings and result.ending == "stopping rule":
        print("It stopped before its budget because it is solved; --no-early-stop trains on.")


def _close(result: run.Result) -> None:
    folder = shlex.quote(str(result.folder))
    suggestion = f"watch {folder}"
    if (
        not result.solved
        and result.ending in ("budget", "stopping rule")
        and result.evaluation.success_rate is not None
    ):
        onwards = " --no-early-stop" * (result.ending == "stopping rule")
        suggestion = f"resume {folder} --steps {2 * max(1000, result.env_steps)}{onwards}"
    print(f"{result}\nFiles: {result.folder}\nNext:  dqnlab {suggestion}")


def _finish_group(folder: Path, changes: dict[str, Any], quiet: bool) -> None:
    results = groups.finish(folder, changes, quiet)
    for result in results:
        print(f"{result.folder.name}: {str(result).replace(chr(10), ' ')}")
    print(f"{sum(result.solved for result in results)} of {len(results)} seeds solved.")
    print(f"Files: {folder}\nNext:  dqnlab compare {shlex.quote(str(folder))}")


def _overrides(arguments: Namespace) -> dict[str, Any]:
    maze = {"maze": arguments.settings["maze"]} if "maze" in arguments.settings else {}
    return arguments.settings.get("env_kwargs", {}) | maze


def _seeds(arguments: Namespace) -> range:
    return range(arguments.first_seed, arguments.first_seed + arguments.episodes)


def _evaluate(arguments: Namespace) -> None:
    scored = evaluate(
        arguments.source, arguments.episodes, arguments.first_seed, arguments.env_id, **_overrides(arguments)
    )
    print(json.dumps(scored.to_dict()) if arguments.json else f"{scored.env}: {scored}")


def _say(episode: Episode) -> None:
    ending = {True: ", solved", False: ", not solved", None: ""}[episode.success]
    print(f"return {episode.total:.1f} in {episode.steps} steps{ending}", flush=True)


def _picture_path(given: str | None, stem: str, suffix: str) -> Path:
    if given is None:
        names = (Path(f"{stem}{f'-{number}' * (number > 1)}{suffix}") for number in count(1))
        return next(name for name in names if not name.exists())
    if Path(given).suffix.lower() != suffix:
        raise InputError(f"{given} must end in {suffix}")
    Path(given).parent.mkdir(parents=True, exist_ok=True)
    return Path(given)


def _watch(arguments: Namespace) -> None:
    archive = Archive(arguments.source)
    task = zips.task_of(archive, arguments.env_id, **_overrides(arguments))
    with viewing.rendered(task) as env:
        policy = greedy(zips.rebuild(archive, env, device="cpu"))
        if arguments.gif or not viewing.has_screen():
            path = _picture_path(arguments.gif, folders.file_name(task.name), ".gif")
            for episode in viewing.record(policy, env, _seeds(arguments), path):
                _say(episode)
            print(f"Wrote {path}")
        else:
            for episode in viewing.show(env, _seeds(arguments), lambda _: policy):
                _say(episode)


def _play(arguments: Namespace) -> None:
    task = Task.named(arguments.source, **_overrides(arguments))
    with viewing.rendered(task) as env:
        keys = viewing.keys_for(task, env)
        print(f"Keys: {', '.join(filter(None, keys))}. Escape ends.")
        for episode in viewing.show(env, _seeds(arguments), lambda window: viewing.person(window, keys)):
            _say(episode)


def _plot(arguments: Namespace) -> None:
    for folder in folders.runs_in(arguments.folder):
        for path in pictures.draw_run(folder):
            print(f"Wrote {path}")


def _compare(arguments: Namespace) -> None:
    found, path = compare.read_groups(arguments.groups), _picture_path(arguments.out, "compare", ".png")
    print(f"{compare.summary(found)}\nWrote {compare.draw(found, path)}")


def _info(arguments: Namespace) -> None:
    archive = Archive(arguments.source)
    model = zips.rebuild(archive, device="cpu")
    kwargs = dict(archive.ours.get("env_kwargs", {}))
    if isinstance(kwargs.get("maze"), dict):
        kwargs["maze"] = f"{len(kwargs['maze'].get('free', ()))} rectangles"
    size = sum(parameter.numel() for parameter in model.q_net.parameters())
    readable = (name for name in SB3_OPTIONS if not isinstance(archive.data.get(name, {}), dict))
    facts = {
        "file": archive.path,
        "algorithm": f"DQN, saved by Stable-Baselines3 {archive.sb3_version}",
        "environment": f"{archive.ours.get('env', 'not recorded; name it with --env')} {kwargs or ''}",
        "observations": " ".join(str(model.observation_space).split()),
        "actions": model.action_space,
        "network": f"{model.policy.net_arch}, {model.policy.activation_fn.__name__}, {size:,} parameters",
        "trained for": f"{model.num_timesteps:,} steps",
        **{name: archive.ours[name] for name in ("preset", "seed", "format") if name in archive.ours},
        **{name: archive.data[name] for name in readable},
    }
    for name, value in facts.items():
        print(f"{name:24}{''.join(filter(str.isprintable, str(value)))}".rstrip())


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "train": _train,
    "resume": _resume,
    "eval": _evaluate,
    "watch": _watch,
    "play": _play,
    "plot": _plot,
    "compare": _compare,
    "info": _info,
}
