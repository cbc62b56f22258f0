"""What a zip holds, in a few lines."""

import reprlib
from typing import Any

from dqnlab.config.settings import DQN_OPTIONS
from dqnlab.storage.zips.archive import Archive
from dqnlab.storage.zips.models import rebuild


def summary(archive: Archive) -> dict[str, Any]:
    model, short = rebuild(archive, device="cpu"), reprlib.Repr()
    short.maxlevel, short.maxdict, short.maxstring = 2, 20, 60
    kwargs, size = archive.ours.get("env_kwargs"), sum(parameter.numel() for parameter in model.q_net.parameters())
    env = archive.ours.get("env", "not recorded; name it with --env")
    readable = (name for name in DQN_OPTIONS if not isinstance(archive.data.get(name, {}), dict))
    return {
        "file": archive.path,
        "algorithm": f"DQN, saved by Stable-Baselines3 {archive.sb3_version}",
        "environment": f"{env} {short.repr(kwargs)}" if kwargs else env,
        "observations": " ".join(str(model.observation_space).split()),
        "actions": model.action_space,
        "network": f"{model.policy.net_arch}, {model.policy.activation_fn.__name__}, {size:,} parameters",
        "trained for": f"{model.num_timesteps:,} steps",
        **{name: archive.ours[name] for name in ("preset", "seed", "format") if name in archive.ours},
        **{name: archive.data[name] for name in readable},
    }
