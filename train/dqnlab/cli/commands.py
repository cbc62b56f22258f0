"""What each `dqnlab` command prints."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from dqnlab.api import agents, figures, runs
from dqnlab.cli.flags import given_figure_options
from dqnlab.common.control import Progress, foreground
from dqnlab.common.system import quoted
from dqnlab.common.text import number
from dqnlab.evaluation import intervals
from dqnlab.storage.run_folder import runs_in, seed_folders
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.environments import SavedAgent
from dqnlab.storage.zips.summary import summary
from dqnlab.tasks.episodes import Episode
from dqnlab.tasks.spec import EnvSpec
from dqnlab.training.result import Result
from dqnlab.viz import playback
from dqnlab.viz.run import draw_run


def _train(arguments: Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("seeds", "out", "config", "quiet")}
    _print_results(runs.train(**options, **arguments.settings))


def _resume(arguments: Namespace) -> None:
    _print_results(result := runs.resume(arguments.folder, quiet=arguments.quiet, **arguments.settings))
    if "steps" in arguments.settings and isinstance(result, Result) and result.ending == "stopping rule":
        print("It stopped before its budget because it met its stopping rule; --no-early-stop trains on.")


def _print_results(results: Result | list[Result]) -> None:
    if isinstance(results, Result):
        print(f"{results}\nFiles: {results.folder}\nNext:  dqnlab {_next_command(results)}")
        return
    for result in results:
        print(f"{result.folder.name}: {' '.join(str(result).splitlines())}")
    if results[0].has_goal:
        print(f"{sum(result.solved for result in results)} of {len(results)} seeds solved.")
    print(f"Files: {(group := results[0].folder.parent)}\nNext:  dqnlab compare {quoted(group)}")


def _next_command(result: Result) -> str:
    folder = quoted(result.folder)
    if result.solved or not result.has_goal or result.ending not in ("budget", "stopping rule"):
        return f"watch {folder}"
    onwards = " --no-early-stop" * (result.ending == "stopping rule")
    return f"resume {folder} --steps {2 * max(1000, result.env_steps)}{onwards}"


def _overrides(arguments: Namespace) -> dict[str, Any]:
    settings = {name: value for name, value in arguments.settings.items() if name != "wrappers"}
    return settings.pop("env_kwargs", {}) | settings


def _agent(source: str | Path, arguments: Namespace) -> SavedAgent:
    return SavedAgent(Archive(source), arguments.env_id, _overrides(arguments), arguments.settings.get("wrappers"))


def _seeds(arguments: Namespace) -> range:
    return agents.reset_seeds(arguments.first_seed, arguments.episodes)


def _evaluate(arguments: Namespace) -> None:
    group, scores = seed_folders(Path(arguments.source)), []
    with foreground(arguments.quiet or arguments.json) as control:
        for source in group or [arguments.source]:
            progress = Progress(control, "episodes", arguments.episodes)
            scores.append(_agent(source, arguments).evaluate(_seeds(arguments), progress))
    if arguments.json:
        by_seed = [{"run": str(run)} | scored.to_dict() for run, scored in zip(group, scores, strict=False)]
        print(json.dumps(by_seed or scores[0].to_dict()))
    elif group:
        print(*(f"{run.name}: {scored}" for run, scored in zip(group, scores, strict=True)), sep="\n")
        overall = intervals.mean([scored.mean for scored in scores])
        print(f"{scores[0].env}: mean return {overall} over {len(group)} seeds, with its 95% interval")
    else:
        print(f"{scores[0].env}: {scores[0]}")


def _print_episodes(episodes: Iterable[Episode]) -> None:
    for episode in episodes:
        ending = {True: ", solved", False: ", not solved", None: ""}[episode.success]
        print(f"return {number(episode.total)} in {episode.steps} steps{ending}", flush=True)


def _one_run(source: str) -> str | Path:
    if not (group := seed_folders(Path(source))):
        return source
    print(f"This is {group[0]}, the first of {len(group)} seeds.")
    return group[0]


def _watch(arguments: Namespace) -> None:
    _print_episodes(agents.show_agent(_agent(_one_run(arguments.source), arguments), _seeds(arguments), arguments.gif))


def _play(arguments: Namespace) -> None:
    spec = EnvSpec.create(arguments.source, _overrides(arguments), arguments.settings.get("wrappers", ()))
    playback.check_drawable(spec)
    with spec.open(playback.RENDER_MODE) as task:
        print(f"Keys: {', '.join(filter(None, task.keys()))}. Escape ends.")
        _print_episodes(playback.show(task, _seeds(arguments), partial(playback.keyboard_policy, task)))


def _plot(arguments: Namespace) -> None:
    if arguments.out or given_figure_options(arguments):
        paths = arguments.out or [figures.picture_path(None, "plot", ".png")]
        _print_figure(figures.plot(arguments.folder, paths, **given_figure_options(arguments)), paths)
        return
    for folder in runs_in(arguments.folder):
        for path in draw_run(folder):
            print(f"Wrote {path}")


def _compare(arguments: Namespace) -> None:
    paths = arguments.out or [figures.picture_path(None, "compare", ".png")]
    print(comparison := figures.compare(*arguments.groups, out=paths, **given_figure_options(arguments)))
    _print_figure(comparison, paths)


def _print_figure(comparison: "figures.Comparison", paths: list[Any]) -> None:
    print(*filter(None, [comparison.caption]), *(f"Wrote {path}" for path in paths), sep="\n")


def _info(arguments: Namespace) -> None:
    for name, value in summary(Archive(_one_run(arguments.source))).items():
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
