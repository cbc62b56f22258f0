"""dqnlab and stock SB3 on the same GPU at equal settings, and the size at which a GPU overtakes the kernels."""

from functools import partial
from statistics import median
from typing import Any

import ale_py
import gymnasium as gym
import stable_baselines3
import torch
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

import dqnlab
from common import chosen_parts, in_turn, lander_model, learn_timer, ratio, run_once, show, update_timer
from dqnlab.common.control import Control, foreground
from dqnlab.common.cores import cores
from dqnlab.parallel.pool import Pool

# RL Zoo's, with a buffer that SB3 can hold and no wait before learning.
ATARI: dict[str, Any] = {"buffer_size": 100_000, "learning_starts": 100, "batch_size": 32, "train_freq": 4}
ATARI |= {"learning_rate": 1e-4, "target_update_interval": 1000, "seed": 0, "device": "cuda"}


def _dense(width: int, batch: int) -> dict[str, Any]:
    return {"policy_kwargs": {"net_arch": [width] * 2}, "batch_size": batch}


def updates() -> None:
    rows = []
    for width, batch in ((64, 64), (256, 128), (1024, 256)):
        make = partial(update_timer, width=width, batch=batch, device="cuda")
        timers = make(dqnlab.DQN), make(dqnlab.DQN, backend="torch"), make(stable_baselines3.DQN)
        ours, uncaptured, stock = in_turn([partial(timer, 50) for timer in timers])
        micros = [f"{median(times) * 1e6:,.0f}" for times in (ours, uncaptured, stock)]
        rows.append([f"{width} × {width}, batch {batch}", *micros, ratio(stock, ours, 5)])
    show(["gradient step", "dqnlab µs", "with no graph", "SB3", "× SB3"], rows)


def wide() -> None:
    rows = []
    for width, batch in ((256, 128), (512, 256), (1024, 256)):
        models = [lander_model(kind, "cuda", **_dense(width, batch)) for kind in (dqnlab.DQN, stable_baselines3.DQN)]
        ours, stock = in_turn([learn_timer(models[0], 400), learn_timer(models[1], 100)])
        rates = [f"{1 / median(times):,.0f}" for times in (ours, stock)]
        rows.append([f"{width} × {width}, batch {batch}", *rates, ratio(stock, ours, 5)])
    show(["learn() on LunarLander", "dqnlab steps/s", "SB3", "× SB3"], rows)


def atari() -> None:
    def timer(kind: Any, envs: int, **options: Any) -> Any:
        env = VecFrameStack(make_atari_env("PongNoFrameskip-v4", envs, seed=0), 4)
        rounds = {"train_freq": max(1, 4 // envs), "gradient_steps": max(1, envs // 4)}
        return learn_timer(kind("CnnPolicy", env, **ATARI | rounds | options), 320)

    gym.register_envs(ale_py)
    rows = []
    for envs in (1, 8):
        timers = [timer(dqnlab.DQN, envs, replay_buffer_class=dqnlab.FrameBuffer), timer(dqnlab.DQN, envs)]
        *ours, stock = in_turn([*timers, timer(stable_baselines3.DQN, envs)])
        for name, times in zip(("frames on the GPU", "SB3's buffer"), ours, strict=True):
            rows.append(
                [f"{envs}, {name}", f"{1 / median(times):,.0f}", f"{1 / median(stock):,.0f}", ratio(stock, times, 2)]
            )
    show(["learn() on Pong, environments", "dqnlab steps/s", "SB3", "× SB3"], rows)


def crossover() -> None:
    rows = []
    for width, batch in ((128, 128), (256, 32), (256, 64), (256, 128), (256, 256), (512, 32), (512, 64), (512, 128)):
        models = [lander_model(dqnlab.DQN, device, **_dense(width, batch)) for device in ("cpu", "cuda")]
        on_cpu, on_gpu = in_turn([learn_timer(model, 200) for model in models])
        size = batch * sum(parameter.numel() for parameter in models[0].q_net.parameters())
        chosen = lander_model(dqnlab.DQN, "auto", **_dense(width, batch)).device.type
        rows.append([f"{width} × {width}, batch {batch}", f"{size / 1e6:.1f}", ratio(on_cpu, on_gpu, None), chosen])
    show(["learn() on LunarLander", "million parameters × batch", "GPU × kernels", "auto takes"], rows)


def _training(settings: dict[str, Any]) -> dict[str, Any]:
    return run_once({"early_stop": False, "eval_episodes": 10, "eval_every": settings["steps"]} | settings, Control())


def presets() -> None:
    rows = []
    for env, preset, steps in (
        ("lander", "default", 6000),
        ("lander", "zoo", 3000),
        ("Acrobot-v1", "default", 8000),
        ("MinAtar/Breakout-v1", "default", 20_000),
        ("MinAtar/Freeway-v1", "default", 20_000),
    ):
        settings = {"env": env, "preset": preset, "steps": steps}
        on_cpu, on_gpu = (_training(settings | {"device": device})["seconds"] for device in ("cpu", "cuda"))
        rows.append([env, preset, f"{on_cpu / on_gpu:.1f}", _training(settings | {"steps": 100})["device"]])
    show(["training", "preset", "GPU × kernels", "auto takes"], rows)


def _rate(width: int, device: str, _: Control) -> float:
    return 1 / learn_timer(lander_model(dqnlab.DQN, device, **_dense(width, 128)), 1000)()


def workers() -> None:
    """A study's workers each have a core, but take turns at the GPU."""
    rows = []
    with foreground(quiet=True) as control, Pool(min(cores(), 8), control) as pool:
        pool.map(partial(_rate, 16), ["cuda"] * pool.size)  # so that all then start together
        for width in (256, 512):
            on_cpu, on_gpu = (sum(pool.map(partial(_rate, width), [on] * pool.size)) for on in ("cpu", "cuda"))
            rows.append([f"{width} × {width}, batch 128", f"{on_gpu:,.0f}", f"{on_gpu / on_cpu:.1f}"])
    show([f"learn() on LunarLander in {pool.size} workers", "steps/s in all", "GPU × kernels"], rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = chosen_parts(__doc__, updates, wide, atari, crossover, presets, workers)
    print(torch.cuda.get_device_name(), "\n")
    for part in parts:
        part()
