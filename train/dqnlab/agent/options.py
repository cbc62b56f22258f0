"""The options that `dqnlab.DQN` adds, and how they and SB3's become a buffer, a policy and a device."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.utils import get_parameters_by_name

from dqnlab.agent.convolution import convolution_of, extractor_class, is_extractor_class
from dqnlab.agent.frames import FrameBuffer
from dqnlab.backends import devices
from dqnlab.backends.adam import Adam
from dqnlab.backends.compiled import CompiledBackend
from dqnlab.backends.layers import Head, HeadShape, with_layer_norm, without_layer_norm

if TYPE_CHECKING:
    from dqnlab.agent.base import BaseDQN

SAVED_OPTIONS = (
    *("double_q", "loss", "advantage", "priority_exponent", "mirror", "hold_random", "random_weights"),
    *("layer_norm", "dueling", "quantiles", "tabular", "mask_actions", "illegal_penalty", "filters", "weight_decay"),
)


def plain_options(model: "BaseDQN") -> dict[str, Any]:
    """Our options as JSON values, which a zip can hold without pickling."""

    def plain(value: Any) -> Any:
        return (
            {key: plain(part) for key, part in value.items()}
            if isinstance(value, Mapping)
            else np.asarray(value).tolist()
        )

    return {name: plain(getattr(model, name)) for name in SAVED_OPTIONS}


def check(model: "BaseDQN") -> None:
    for name, choices in (("loss", ("huber", "mse")), ("backend", ("auto", "compiled", "torch"))):
        if getattr(model, name) not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(model, name)!r}")
    if not (0 <= model.advantage < 1 and 0 <= model.priority_exponent <= 1 and model.hold_random >= 1):
        raise ValueError("advantage must be in [0, 1), priority_exponent in [0, 1], and hold_random 1 or more")
    for name in ("illegal_penalty", "weight_decay"):
        if not 0 <= (share := getattr(model, name)) <= 1:
            raise ValueError(f"{name} must be in [0, 1], not {share!r}")
    for name in ("quantiles", "filters"):
        if type(count := getattr(model, name)) is not int or count < 0:
            raise ValueError(f"{name} must be a whole number, or 0 for none, not {count!r}")
    if model.tabular and (model.dueling or model.quantiles or "optimizer_class" in model.policy_kwargs):
        raise ValueError("a table has no head or optimiser: tabular excludes dueling, quantiles and optimizer_class")


@contextmanager
def as_sb3_builds_them(model: "BaseDQN") -> Iterator[None]:
    """Change the options while SB3 sets the model up, and then put back what the user gave.

    SB3 records the buffer that it chose, which would overrule `gamma` and `n_steps` at load.
    """
    given, is_loaded = model.replay_buffer_kwargs, "exploration_schedule" in vars(model)
    if model.n_steps == 1:
        model.n_steps = vars(model).pop("_dict_n_steps", 1)
    if model.replay_buffer_class is NStepReplayBuffer and model.n_steps == 1 and not is_loaded:
        model.n_steps = given.get("n_steps", 3)
    if model.replay_buffer_class in (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer):
        model.replay_buffer_class = None
        given = {key: value for key, value in given.items() if key not in ("n_steps", "gamma")}
    elif (
        model.replay_buffer_class not in (None, FrameBuffer)
        and model.n_steps > 1
        and given.get("n_steps") != model.n_steps
    ):
        raise ValueError("n_steps does not reach a custom replay_buffer_class; give it in replay_buffer_kwargs")
    activation = model.policy_kwargs.get("activation_fn", torch.nn.ReLU)
    if without_layer_norm(activation) is not activation:  # as a zip holds it
        model.layer_norm, activation = True, without_layer_norm(activation)
        model.policy_kwargs = model.policy_kwargs | {"activation_fn": activation}
    if is_extractor_class(model.policy_kwargs.get("features_extractor_class")):  # also as a zip holds it
        model.policy_kwargs = {
            key: one for key, one in model.policy_kwargs.items() if key != "features_extractor_class"
        }
    kept = model.replay_buffer_class, given, model.policy_kwargs, model.n_steps
    model.replay_buffer_kwargs, model.policy_kwargs = dict(given), dict(model.policy_kwargs)
    swaps_adam = model.policy_class in model.policy_aliases.values() and "optimizer_class" not in model.policy_kwargs
    if swaps_adam:
        model.policy_kwargs["optimizer_class"] = Adam
    if model.layer_norm:
        if list(activation().parameters()):
            raise ValueError("layer_norm needs an activation with no parameters")
        model.policy_kwargs["activation_fn"] = with_layer_norm(activation)
    if model.filters:
        if "features_extractor_class" in model.policy_kwargs:
            raise ValueError("filters makes the features extractor, and so excludes features_extractor_class")
        made = extractor_class(
            model.observation_space, model.filters, model.policy_kwargs.get("activation_fn", activation)
        )
        model.policy_kwargs["features_extractor_class"] = made
    if model.replay_buffer_class or model.observation_space.shape is None:
        model.n_steps = 1  # SB3 has no n-step buffer for Dict observations; our sampler needs none
    yield
    model.replay_buffer_class, model.replay_buffer_kwargs, model.policy_kwargs, model.n_steps = kept
    if swaps_adam:
        model.policy.optimizer_class = torch.optim.Adam


def adapt_network(model: "BaseDQN") -> None:
    """Make the network that SB3 built a table, or give it a seeded convolution and a head."""
    policy, shape = model.policy, HeadShape(int(model.action_space.n), model.dueling, model.quantiles)
    if model.tabular:
        shapes = [parameter.shape for parameter in policy.q_net.parameters()]
        space = model.observation_space
        if not isinstance(space, spaces.Discrete) or shapes != [(shape.actions, space.n), (shape.actions,)]:
            raise ValueError('tabular needs a Discrete observation and policy_kwargs={"net_arch": []}')
        for parameter in policy.parameters():
            torch.nn.init.zeros_(parameter)
    if model.filters:
        drawn = copy.deepcopy(convolution_of(policy.q_net)).cpu()  # a GPU draws other numbers from the same seed
        drawn.reset_parameters()
        convolution_of(policy.q_net).load_state_dict(drawn.state_dict())
        policy.q_net_target.load_state_dict(policy.q_net.state_dict())
    if model.dueling or model.quantiles:
        for network in (policy.q_net, policy.q_net_target):
            layers = getattr(network, "q_net", None)
            if not isinstance(layers, torch.nn.Sequential) or type(last := layers[-1]) is not torch.nn.Linear:
                raise ValueError("dueling and quantiles need a network that ends in a Linear layer, as SB3's do")
            layers[-1] = Head(last.in_features, shape).to(last.weight.device).train(last.training)
        policy.q_net_target.load_state_dict(policy.q_net.state_dict())
        rate = policy.optimizer.param_groups[0]["lr"]
        policy.optimizer = type(policy.optimizer)(policy.q_net.parameters(), lr=rate, **policy.optimizer_kwargs)  # type: ignore[call-arg]


def move_to_fastest_device(model: "BaseDQN") -> None:
    """For device="auto" on a machine with a GPU."""
    size = sum(parameter.numel() for parameter in model.q_net.parameters())
    compiles = CompiledBackend.covers(model.policy)
    if not (model.backend == "compiled" or model.tabular or devices.is_small(size, model.batch_size, compiles)):
        model.device = model.replay_buffer.device = torch.device("cuda")  # type: ignore[union-attr]
        model.policy.to(model.device)
        model.batch_norm_stats = get_parameters_by_name(model.q_net, ["running_"])
        model.batch_norm_stats_target = get_parameters_by_name(model.q_net_target, ["running_"])
        model.set_random_seed(model.seed)  # which on a GPU also makes cuDNN deterministic
    if model.verbose >= 1:
        print(f"Using {model.device} device")
