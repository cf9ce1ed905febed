"""Trains a crash detector from one label for each run, with the losses of the Hide-and-Seek and SAFE papers.

Scores are (runs, steps), padded; `valid` marks the steps that a run has.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from hdsim.jit import Floats
from hdsim_agents_lab.monitor.model import Network, padded, standardised

MARGINS = 1.0, 0.5  # of the losses between runs and within a run, as in the paper

CELLS, MLP_UNITS = 32, 256
PAIRS = 32  # failed runs in a batch, and as many successful ones, which stands in for class weights
UPDATES = 200
LONGEST, SHORTEST = 100, 10  # steps of a piece that is cut from a longer run
WEIGHT_DECAY = 0.05


def _mean(scores: Tensor, chosen: Tensor) -> Tensor:
    return (scores * chosen).sum(1) / chosen.sum(1).clamp(min=1)


def inter_loss(scores: Tensor, valid: Tensor, failed: Tensor, margin: float = MARGINS[0]) -> Tensor:
    """The loss between runs: every failed run's peak score should stand above every successful one's."""
    peaks = scores.masked_fill(~valid, -torch.inf).amax(1)
    return (margin - peaks[failed, None] + peaks[None, ~failed]).relu().mean()


def onsets(scores: Tensor, valid: Tensor) -> Tensor:
    """Each run's step with the sharpest rise in score. No gradient passes through it."""
    return scores.detach().diff(dim=1).masked_fill(~valid[:, 1:], -torch.inf).argmax(1) + 1


def intra_loss(scores: Tensor, valid: Tensor, margin: float = MARGINS[1]) -> Tensor:
    """The loss within failed runs: the score should be higher from the onset on than before it."""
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
    """Cross-entropy against the run's label, copied to every step."""
    labels = failed[:, None].expand_as(logits).to(logits.dtype)
    return _mean(torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="none"), valid).mean()


def safe_mlp_loss(logits: Tensor, valid: Tensor, failed: Tensor) -> Tensor:
    """The running sum of the outputs should be low in a success, and high in a failure."""
    return (_mean(logits.sigmoid().cumsum(1), valid) * torch.where(failed, -1.0, 1.0)).mean()


@dataclass(frozen=True)
class DetectorConfig:
    loss: Callable[[Tensor, Tensor, Tensor], Tensor]
    rate: float = 5e-3
    noise: float = 0.5  # standard deviation of a random shift of each input of a run, against overfitting
    hidden: tuple[int, int] = (0, 0)  # the least and most steps that are taken off the end of a failed run
    recurrent: bool = True
    functional: bool = False  # its threshold changes with the time since the start


DETECTORS = {
    # The peak of a whole run would be its last moment, so the last 0.4 to 2 s are hidden. With the paper's margins the
    # sigmoid saturates, and near misses are no longer told from crashes.
    "hide_and_seek": DetectorConfig(partial(hide_and_seek_loss, margins=(0.3, 0.15), weight=0.2), hidden=(2, 10)),
    "as_published": DetectorConfig(hide_and_seek_loss, functional=True),
    "safe_lstm": DetectorConfig(safe_lstm_loss, noise=1.5),
    "safe_mlp": DetectorConfig(safe_mlp_loss, rate=1e-3, noise=0.4, recurrent=False, functional=True),
}


def _failed_piece(run: Floats, hidden: tuple[int, int], random: np.random.Generator) -> Floats:
    """A random final piece of a failed run. Lengths vary, so that the network cannot count the steps to the end."""
    run = run[: max(len(run) - random.integers(*hidden, endpoint=True), 2)]
    return run[-random.integers(SHORTEST, LONGEST) :] if len(run) > LONGEST else run


def _successful_piece(run: Floats, random: np.random.Generator) -> Floats:
    return run[random.integers(max(len(run) - LONGEST, 0), endpoint=True) :][:LONGEST]


def _moments(runs: Sequence[Floats]) -> tuple[Floats, Floats]:
    """The mean and spread of each input, over its finite values."""
    values = np.ma.masked_invalid(np.concatenate(runs))
    mean, spread = values.mean(0, float).filled(0.0), values.std(0, float).filled(0.0)
    return mean, np.where(spread > 1e-6 * np.abs(mean), spread, 1.0)


def train(
    config: DetectorConfig, failed: Sequence[Floats], successful: Sequence[Floats], seed: int, updates: int = UPDATES
) -> tuple[Network, list[float]]:
    """Returns the network, and the loss at each update."""
    random, (mean, spread) = np.random.default_rng(seed), _moments([*failed, *successful])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layer = nn.LSTM(len(mean), CELLS, batch_first=True) if config.recurrent else nn.Linear(len(mean), MLP_UNITS)
        readout = nn.Linear(CELLS if config.recurrent else MLP_UNITS, 1)
    parameters = [*layer.parameters(), *readout.parameters()]
    optimiser, losses = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY), []
    failed, successful = ([standardised(run, mean, spread) for run in runs] for runs in (failed, successful))
    for update in range(updates):
        pieces = [_failed_piece(failed[each], config.hidden, random) for each in random.choice(len(failed), PAIRS)]
        pieces += [_successful_piece(successful[each], random) for each in random.choice(len(successful), PAIRS)]
        shifts = config.noise * random.standard_normal((len(pieces), 1, len(mean)), np.float32)
        inputs = torch.from_numpy(padded(pieces) + shifts)
        valid = torch.arange(inputs.shape[1]) < torch.tensor([len(piece) for piece in pieces])[:, None]
        logits = readout(layer(inputs)[0] if config.recurrent else layer(inputs).relu())[..., 0]
        loss = config.loss(logits, valid, torch.arange(len(pieces)) < PAIRS)
        optimiser.param_groups[0]["lr"] = config.rate * (1.0 - update / updates)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        losses.append(loss.item())
    return as_network(mean, spread, layer, readout), losses


def as_network(mean: Floats, spread: Floats, layer: nn.Module, readout: nn.Module) -> Network:
    own, last = ([each.detach().double().numpy() for each in part.parameters()] for part in (layer, readout))
    if isinstance(layer, nn.LSTM):
        return Network(mean, spread, own[0].T, own[2] + own[3], own[1].T, np.append(*last))
    return Network(mean, spread, own[0].T, own[1], None, np.append(*last))
