"""The losses. Scores are (runs, steps), padded; `valid` marks the steps that a run has."""

import torch
from torch import Tensor

MARGINS = 1.0, 0.5  # between runs and within one, as in the paper


def _mean(scores: Tensor, chosen: Tensor) -> Tensor:
    return (scores * chosen).sum(1) / chosen.sum(1).clamp(min=1)


def inter_loss(scores: Tensor, valid: Tensor, failed: Tensor, margin: float = MARGINS[0]) -> Tensor:
    """Every failed run's peak should stand above every successful one's."""
    peaks = scores.masked_fill(~valid, -torch.inf).amax(1)
    return (margin - peaks[failed, None] + peaks[None, ~failed]).relu().mean()


def onsets(scores: Tensor, valid: Tensor) -> Tensor:
    """The step with the sharpest rise. No gradient passes through it."""
    return scores.detach().diff(dim=1).masked_fill(~valid[:, 1:], -torch.inf).argmax(1) + 1


def intra_loss(scores: Tensor, valid: Tensor, margin: float = MARGINS[1]) -> Tensor:
    """Of failed runs: the score should be higher from the onset on than before it."""
    scores, valid = scores[valid.sum(1) > 1], valid[valid.sum(1) > 1]
    if not len(scores):
        return scores.sum()
    after = torch.arange(scores.shape[1]) >= onsets(scores, valid)[:, None]
    return (margin - _mean(scores, valid & after) + _mean(scores, valid & ~after)).relu().mean()


def hide_and_seek_loss(
    logits: Tensor, valid: Tensor, failed: Tensor, margins: tuple[float, float] = MARGINS, weight: float = 1.0
) -> Tensor:
    scores = logits.sigmoid()
    within = intra_loss(scores[failed], valid[failed], margins[1])
    return inter_loss(scores, valid, failed, margins[0]) + weight * within


def safe_lstm_loss(logits: Tensor, valid: Tensor, failed: Tensor) -> Tensor:
    """The run's label, copied to every step."""
    labels = failed[:, None].expand_as(logits).to(logits.dtype)
    return _mean(torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="none"), valid).mean()


def safe_mlp_loss(logits: Tensor, valid: Tensor, failed: Tensor) -> Tensor:
    """The running sum of the outputs should be low in a success, and high in a failure."""
    return (_mean(logits.sigmoid().cumsum(1), valid) * torch.where(failed, -1.0, 1.0)).mean()
