"""The torch back end, for CUDA and for any policy. No update waits for the device."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import get_parameters_by_name
from stable_baselines3.dqn.policies import DQNPolicy
from torch.nn import functional
from torch.optim.adam import adam

from dqnlab.backends.adam import is_plain_adam, moments
from dqnlab.backends.base import LossRule, Sample
from dqnlab.backends.encoding import for_each
from dqnlab.backends.overrides import PolicySnapshot


class TorchBackend:
    name = "torch"

    @staticmethod
    def covers(policy: DQNPolicy) -> bool:
        return True

    def __init__(self, policy: DQNPolicy) -> None:
        self.policy, self.device = policy, policy.device
        self._online, self._target = list(policy.q_net.parameters()), list(policy.q_net_target.parameters())
        self._statistics = [get_parameters_by_name(net, ["running_"]) for net in (policy.q_net_target, policy.q_net)]
        self._fused = is_plain_adam(policy.optimizer) and self.device.type in ("cpu", "cuda")
        self.is_current = PolicySnapshot(policy).matches

    def _to_device(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(np.ascontiguousarray(array))  # a strided upload could not be asynchronous
        return (tensor.pin_memory() if self.device.type == "cuda" else tensor).to(self.device, non_blocking=True)

    def _set_training(self, training: bool) -> None:
        if self.policy.q_net.training != training:
            self.policy.set_training_mode(training)

    def fill_greedy(self, observations: Any, actions: np.ndarray) -> None:
        self._set_training(False)
        with torch.no_grad():
            greedy = self.policy._predict(for_each(observations, self._to_device), deterministic=True)
        np.copyto(actions, greedy.cpu().numpy(), where=actions < 0)

    def update(self, sample: Sample, rule: LossRule) -> torch.Tensor:
        double_q, huber, advantage, max_grad_norm = rule
        batch, online, target = sample.batch, self.policy.q_net, self.policy.q_net_target
        self._set_training(True)
        before, after = (for_each(observations, self._to_device) for observations in sample.observations)
        rewards, discounts, weights = self._to_device(np.stack([batch.rewards, batch.discounts, batch.weights]))
        actions = self._to_device(batch.actions[:, None])
        with torch.no_grad():
            next_q = target(after)
            best = (online(after) if double_q else next_q).argmax(dim=1, keepdim=True)
            targets = torch.addcmul(rewards, discounts, next_q.gather(1, best)[:, 0])
            if advantage:
                q = target(before)
                targets -= advantage * (q.amax(dim=1) - q.gather(1, actions)[:, 0])
        taken = online(before).gather(1, actions).squeeze(1)
        measure = functional.smooth_l1_loss if huber else functional.mse_loss
        if sample.prioritized:
            loss = (weights * measure(taken, targets, reduction="none")).mean()
            batch.errors[:] = (taken.detach() - targets).cpu().numpy()
        else:
            loss = measure(taken, targets)
        self._descend(loss, max_grad_norm)
        return loss.detach()

    def _descend(self, loss: torch.Tensor, max_grad_norm: float) -> None:
        optimizer = self.policy.optimizer
        if not self._fused:
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), max_grad_norm)
            optimizer.step()
            return
        group = optimizer.param_groups[0]
        for parameter in group["params"]:
            parameter.grad = None
        loss.backward()
        trained = [parameter for parameter in group["params"] if parameter.grad is not None]
        states = [moments(optimizer, parameter) for parameter in trained]
        for state in states:
            state["step"] = state["step"].to(self.device, non_blocking=True)
        gradients = [parameter.grad for parameter in self._online if parameter.grad is not None]
        norm = torch.linalg.vector_norm(torch.cat([gradient.reshape(-1) for gradient in gradients]))
        means, variances, steps = ([state[key] for state in states] for key in ("exp_avg", "exp_avg_sq", "step"))
        adam(
            trained,
            [parameter.grad for parameter in trained],
            means,
            variances,
            [],
            steps,
            fused=True,
            grad_scale=((norm + 1e-6) / max_grad_norm).clamp(min=1).float(),  # divides: this is the clipping
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0,
            eps=group["eps"],
            maximize=False,
        )

    @torch.no_grad()
    def blend_target(self, tau: float) -> None:
        torch._foreach_lerp_(self._target, self._online, tau)  # type: ignore[arg-type]
        for kept, running in zip(*self._statistics, strict=True):
            kept.copy_(running)
