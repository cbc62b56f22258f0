"""The compiled convolution against torch, and which features extractors are compiled."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.nn import functional

from agreement import ALL_LAYERS, assert_back_ends_agree, filled, parameters

GRID = spaces.Box(0, 1, (10, 10, 4), bool)


class Usual(BaseFeaturesExtractor):
    """MinAtar's network, as its users write it."""

    def __init__(self, space, **convolution):
        super().__init__(space, 24)
        self.conv = nn.Conv2d(space.shape[2], **{"out_channels": 16, "kernel_size": 3} | convolution)
        self.fc = nn.Linear(self.conv(torch.zeros(1, space.shape[2], *space.shape[:2])).numel(), 24)

    def forward(self, x):
        x = torch.relu(self.conv(x.permute(0, 3, 1, 2).float() / 2))
        return functional.relu(self.fc(x.reshape(x.size(0), -1)))


def extractor(kind, net_arch=(), **kwargs):
    given = {"features_extractor_class": kind, "features_extractor_kwargs": kwargs, "net_arch": list(net_arch)}
    return {"policy_kwargs": given}


@pytest.mark.parametrize(
    ("space", "options"),
    [
        (GRID, {"filters": 16, "policy_kwargs": {"net_arch": [128]}, "double_q": True, "priority_exponent": 0.6}),
        (spaces.Box(0, 1, (2, 7, 5), bool), {"filters": 21, "policy_kwargs": {"net_arch": []}, "n_steps": 3}),
        (spaces.Box(0, 1, (5, 9), bool), {"filters": 3, "policy_kwargs": {"activation_fn": nn.Tanh}}),
        (spaces.Box(0, 255, (3, 25, 38), np.uint8), {"filters": 8, "advantage": 0.3}),
        (GRID, extractor(Usual)),
        (GRID, extractor(Usual, [9], out_channels=5, kernel_size=(2, 3), stride=(1, 2), padding=1, dilation=2)),
        (GRID, extractor(Usual, padding="same")),
        (GRID, {"filters": 16, **ALL_LAYERS}),
    ],
    ids=["minatar", "channels first", "one channel", "image", "own", "own strides", "own padding", "all layers"],
)
def test_back_ends_agree_on_convolutions(space, options):
    assert_back_ends_agree(space, 19, **options | {"learning_rate": 1e-4})


def test_threads_change_no_bit_of_a_convolution():
    def trained(threads):
        torch.set_num_threads(threads)
        model = filled(GRID, filters=20, policy_kwargs={"net_arch": [128]})
        model.train(3, 64)
        return model

    try:
        two, one = trained(2), trained(1)
    finally:
        torch.set_num_threads(1)
    if two.engine._work.shards < 2:
        pytest.skip("one core")
    torch.testing.assert_close(parameters(two), parameters(one), atol=0, rtol=0)


class Counting(Usual):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return functional.relu(self.fc(torch.relu(self.conv(x.permute(0, 3, 1, 2))).flatten(1)))


class Linear(Usual):
    def forward(self, x):
        return functional.relu(self.fc(self.conv(x.permute(0, 3, 1, 2)).flatten(1)))


class Centred(Usual):
    def forward(self, x):
        return functional.relu(self.fc(torch.relu(self.conv(x.permute(0, 3, 1, 2) - 0.5)).flatten(1)))


class Turned(Usual):
    def forward(self, x):
        return functional.relu(self.fc(torch.relu(self.conv(x.permute(0, 3, 1, 2))).permute(0, 2, 3, 1).flatten(1)))


class Gated(Usual):
    def forward(self, x):
        x = x.permute(0, 3, 1, 2)
        return functional.relu(self.fc(torch.relu(self.conv(x * x)).flatten(1)))


class Dropping(Usual):
    def __init__(self, space):
        super().__init__(space)
        self.drop = nn.Dropout(0.5)

    def forward(self, x):
        return functional.relu(self.fc(self.drop(torch.relu(self.conv(x.permute(0, 3, 1, 2))).flatten(1))))


@pytest.mark.parametrize("kind", [Counting, Linear, Centred, Turned, Gated, Dropping])
def test_an_extractor_that_does_more_runs_on_torch(kind):
    assert filled(GRID, 5, **extractor(kind)).engine.name == "torch"


def test_a_hook_on_the_convolution_is_called():
    model, calls = filled(GRID, 50, filters=4), []
    model.q_net.features_extractor[2].register_forward_hook(lambda *_: calls.append(1))
    model.train(1, 4)
    assert calls and model.engine.name == "torch"
