"""The torch back end, for CUDA and for any policy. No update waits for the device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.utils import get_parameters_by_name
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch.nn import functional
from torch.optim.adam import adam

from dqnlab.backends.adam import is_plain_adam, moments
from dqnlab.backends.base import LossRule, Sample
from dqnlab.backends.encoding import for_each
from dqnlab.backends.kernels.network import ILLEGAL_MARGIN
from dqnlab.backends.layers import head_of
from dqnlab.backends.overrides import PolicySnapshot
from dqnlab.backends.uploads import upload

Inputs = dict[str, Any]  # by name, each an array or a Dict observation's arrays


def _of_actions(distributions: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    return distributions.gather(1, actions[:, None, None].expand(-1, 1, distributions.shape[2])).squeeze(1)


def _quantile_loss(quantiles: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """QR-DQN's loss for each sample: summed over its quantiles, and averaged over its target's."""
    errors, count = quantiles[:, :, None] - targets[:, None, :], quantiles.shape[1]
    levels = (torch.arange(count, device=errors.device)[:, None] + 0.5) / count
    huber = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
    return (torch.where(errors > 0, 1 - levels, levels) * huber).mean(dim=2).sum(dim=1, keepdim=True)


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
        self._quantiles = head.shape.quantiles if (head := head_of(policy.q_net)) else 0
        self.is_current = PolicySnapshot(policy).matches

    def _uploaded(self, inputs: Inputs) -> Inputs:
        return {name: for_each(given, lambda array: upload(array, self.device)) for name, given in inputs.items()}

    def _set_training(self, training: bool) -> None:
        if self.policy.q_net.training != training:
            self.policy.set_training_mode(training)

    def _distributions(self, network: QNetwork, observations: Any) -> torch.Tensor:
        """[sample, action, quantile]. Without quantiles, the Q-value is the only one."""
        if not self._quantiles:
            return network(observations).unsqueeze(2)
        head: Any = network.q_net[-1]
        return head.distributions(
            network.q_net[:-1](network.extract_features(observations, network.features_extractor))
        )

    def _values(self, distributions: torch.Tensor, illegal: torch.Tensor | None = None) -> torch.Tensor:
        q = distributions.mean(dim=2) if self._quantiles else distributions.squeeze(2)
        return q if illegal is None else q.masked_fill(illegal, -torch.inf)

    def fill_greedy(self, observations: Any, actions: np.ndarray, illegal: np.ndarray | None = None) -> None:
        self._set_training(False)
        inputs = {"observations": observations} | ({} if illegal is None else {"illegal": illegal})
        np.copyto(actions, self._act(inputs).cpu().numpy(), where=actions < 0)

    def _act(self, inputs: Inputs) -> torch.Tensor:
        return self._greedy(self._uploaded(inputs))

    @torch.no_grad()
    def _greedy(self, inputs: Inputs) -> torch.Tensor:
        distributions = self._distributions(self.policy.q_net, inputs["observations"])
        return self._values(distributions, inputs.get("illegal")).argmax(dim=1)

    def greedy_filler(self, observation: np.ndarray, actions: np.ndarray) -> Callable[[], None]:
        return partial(self.fill_greedy, observation, actions)

    def update(self, sample: Sample, rule: LossRule) -> torch.Tensor:
        batch, (before, after) = sample.batch, sample.observations
        inputs = {"before": before, "after": after, "actions": batch.actions}
        inputs |= {"rewards": batch.rewards, "discounts": batch.discounts}
        if sample.prioritized:
            inputs["weights"] = batch.weights
        if batch.illegal is not None:
            inputs |= {"illegal": batch.illegal, "next_illegal": batch.next_illegal}
        loss, errors = self._learn(inputs, rule)
        if sample.prioritized and self.device.type == "cpu":
            batch.errors[:] = errors.numpy()
        elif sample.prioritized:
            sample.unread.append((batch.slots.copy(), errors.clone()))
        return loss

    def _learn(self, inputs: Inputs, rule: LossRule) -> tuple[torch.Tensor, torch.Tensor]:
        self._set_training(True)
        return self._step(self._uploaded(inputs), rule)

    def _step(self, inputs: Inputs, rule: LossRule) -> tuple[torch.Tensor, torch.Tensor]:
        """Change the weights. Returns what `_loss` did."""
        loss, errors = self._loss(inputs, rule)
        self._descend(loss, *rule[4:], rate=inputs.get("rate"))
        return loss.detach(), errors

    def _loss(self, inputs: Inputs, rule: LossRule) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss, and each sample's TD error."""
        double_q, huber, advantage, illegal_penalty = rule[:4]
        before, after, actions, illegal = inputs["before"], inputs["after"], inputs["actions"], inputs.get("illegal")
        online, target = self._differentiated(), self.policy.q_net_target
        with torch.no_grad():
            following = self._distributions(target, after)
            choosing = self._distributions(online, after) if double_q else following
            best = self._values(choosing, inputs.get("next_illegal")).argmax(dim=1)
            rewards, discounts = inputs["rewards"][:, None], inputs["discounts"][:, None]
            targets = torch.addcmul(rewards, discounts, _of_actions(following, best))
            if advantage:
                present = self._distributions(target, before)
                highest = self._values(present, illegal).amax(dim=1, keepdim=True)
                targets -= advantage * (highest - _of_actions(present, actions).mean(dim=1, keepdim=True))
        taken = _of_actions(predicted := self._distributions(online, before), actions)
        measure = partial(functional.smooth_l1_loss if huber else functional.mse_loss, reduction="none")
        losses = (_quantile_loss if self._quantiles else measure)(taken, targets).squeeze(1)
        if illegal_penalty and illegal is not None:
            excess = self._illegal_excess(predicted, illegal)
            penalties = functional.smooth_l1_loss(excess, torch.zeros_like(excess), reduction="none")
            losses = losses + illegal_penalty * penalties.sum(dim=1)
        if "weights" in inputs:
            losses = inputs["weights"] * losses
        return losses.mean(), (taken.detach() - targets).mean(dim=1)

    def _illegal_excess(self, distributions: torch.Tensor, illegal: torch.Tensor) -> torch.Tensor:
        """How far each illegal action's value is above a margin under the best legal one's, or else 0."""
        best = self._values(distributions.detach(), illegal).amax(dim=1, keepdim=True)
        ceiling = best - ILLEGAL_MARGIN * best.abs().clamp(min=1)
        return (self._values(distributions) - ceiling).relu() * illegal

    def _differentiated(self) -> QNetwork:
        return self.policy.q_net

    def _backward(self, loss: torch.Tensor) -> None:
        for parameter in self.policy.optimizer.param_groups[0]["params"]:
            parameter.grad = None
        loss.backward()

    def _descend(
        self, loss: torch.Tensor, max_grad_norm: float, weight_decay: float, rate: torch.Tensor | None
    ) -> None:
        optimizer = self.policy.optimizer
        if not self._fused:
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), max_grad_norm)
            for group in optimizer.param_groups if weight_decay else ():
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        parameter.detach().mul_(1 - group["lr"] * weight_decay)
            optimizer.step()
            return
        group = optimizer.param_groups[0]
        self._backward(loss)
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
            lr=group["lr"] if rate is None else rate,
            weight_decay=weight_decay,
            decoupled_weight_decay=True,
            eps=group["eps"],
            maximize=False,
        )

    @torch.no_grad()
    def blend_target(self, tau: float) -> None:
        torch._foreach_lerp_(self._target, self._online, tau)  # type: ignore[arg-type]
        for kept, running in zip(*self._statistics, strict=True):
            kept.copy_(running)
