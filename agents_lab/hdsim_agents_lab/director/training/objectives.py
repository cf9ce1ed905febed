"""The advantages and losses of each training method. Tensors are [group, episode] or [group, episode, token]."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

SOLVED_SHARE = (0.2, 0.8)  # PRIME keeps a group if its share of rewarded episodes is in this range
LARGEST_LOG_RATIO = 20.0

DIVERGENCES: dict[str, Callable[[Tensor], Tensor]] = {
    "js": lambda x: 0.5 * (x * x.log() - (x + 1.0) * ((x + 1.0) / 2.0).log()),
    "hellinger": lambda x: 0.5 * (x.sqrt() - 1.0) ** 2,
    "tv": lambda x: (x - 1.0).abs(),
    "kl": lambda x: x * x.log(),
    "reverse_kl": lambda x: -x.log(),
    "jeffreys": lambda x: (x - 1.0) * x.log(),
}


def group_normalised(rewards: Tensor) -> Tensor:
    """GRPO's advantage."""
    return (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-6)


def others_mean(values: Tensor) -> Tensor:
    return (values.sum(1, keepdim=True) - values) / (values.shape[1] - 1)


def leave_one_out(rewards: Tensor) -> Tensor:
    """RLOO's advantage."""
    return rewards - others_mean(rewards)


def is_middling(rewards: Tensor) -> Tensor:
    """PRIME's prompt filter."""
    solved = rewards.double().mean(1)
    return (solved >= SOLVED_SHARE[0] - 1e-9) & (solved <= SOLVED_SHARE[1] + 1e-9)


def suffix_sums(values: Tensor) -> Tensor:
    return values.flip(-1).cumsum(-1).flip(-1)


def prime_advantages(token_rewards: Tensor, mask: Tensor, rewards: Tensor, as_in_code: bool = False) -> Tensor:
    """PRIME's advantage, undiscounted. `as_in_code` centres token rewards as the authors' code does, not the paper."""
    size, means = rewards.shape[1], (token_rewards * mask).sum(2) / mask.sum(2)
    centred = token_rewards - others_mean(means)[..., None]
    if as_in_code:
        centred = centred + (token_rewards - means[..., None]) / (size - 1)
    return (suffix_sums(centred * mask) + leave_one_out(rewards)[..., None]) * mask


def whitened(values: Tensor, mask: Tensor) -> Tensor:
    return (values - values[mask].mean()) / (values[mask].std() + 1e-6) * mask


def clipped_loss(log_ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's loss, for each token."""
    ratios = log_ratios.clamp(max=LARGEST_LOG_RATIO).exp()
    return -torch.minimum(ratios * advantages, ratios.clamp(1.0 - clip, 1.0 + clip) * advantages)


def lad_loss(log_ratios: Tensor, advantages: Tensor, divergence: str, eta: float) -> Tensor:
    """LAD's loss for each token: w·f(r/w), with w = exp(A/η). Its gradient fades as the ratio r comes to w."""
    log_weights = (advantages / eta).clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    shortfall = (log_ratios - log_weights).clamp(-LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    return log_weights.exp() * DIVERGENCES[divergence](shortfall.exp())


def separation_head(width: int) -> torch.nn.Module:
    """SEAL's classifier. It plays no part in acting."""
    nn = torch.nn
    layers = [
        each for _ in range(2) for each in (nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width), nn.Dropout(0.1))
    ]
    return nn.Sequential(*layers, nn.Linear(width, 1))


def separation_loss(logits: Tensor, advantages: Tensor) -> Tensor:
    """SEAL's loss, for each token. The label is the advantage's sign, and zero counts as positive."""
    return binary_cross_entropy_with_logits(logits, (advantages >= 0.0).to(logits.dtype), reduction="none")


# The losses of an implicit process reward model. An episode's reward is β times its summed log-ratio.


def ce_loss(rewards: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(rewards, labels.to(rewards.dtype), reduction="none")


def kto_loss(rewards: Tensor, labels: Tensor, baseline: float) -> Tensor:
    """KTO's loss. `baseline` is βz, its reference point."""
    return 1.0 - torch.sigmoid((2.0 * labels - 1.0) * (rewards - baseline))


def dpo_loss(good: Tensor, bad: Tensor) -> Tensor:
    return -logsigmoid(good - bad)


def nca_loss(good: Tensor, bad: Tensor) -> Tensor:
    return -logsigmoid(good) - 0.5 * logsigmoid(-good) - 0.5 * logsigmoid(-bad)
