"""Many small networks, trained as one stack of tensors.

A stack has a network for each block of features, each noise rate and each copy, in that order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor

from isotherm.core import Matrix
from isotherm.neural._network import Network, forward, tensors
from isotherm.neural._training import train

_WEIGHT_DECAY = 0.1
_PRETRAINING_STEPS = 40
_DRAWS = 61  # masks, which recur; a prime, so that they meet other rows each time


@dataclass(eq=False)
class Stack:
    """Some blocks of a view, their networks, and those learners' weights in the marker."""

    view: Any
    features: np.ndarray  # blocks x width; -1 pads a block, and has a factor of 0
    means: np.ndarray
    factors: np.ndarray
    networks: list[np.ndarray] = field(default_factory=list)
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def read(self, table: Matrix, device: torch.device) -> Tensor:
        """Blocks x rows x standardised features."""
        chosen, places = np.unique(self.features % table.shape[1], return_inverse=True)
        values = table.columns(chosen).to_array()[:, places.reshape(self.features.shape)]
        return tensors([((values - self.means) * self.factors).swapaxes(0, 1)], device)[0]


@dataclass(frozen=True, eq=False)
class Lessons:
    """The mini-batches and masks, drawn once for all blocks, since drawing costs more than using.

    So a network learns the same in any stack.
    """

    rows: Tensor  # steps x copies x batch
    unlabeled: Tensor  # steps x batch
    masks: list[Tensor]  # for each layer's input: draws x rates x batch x width
    targets: Tensor
    learning_rate: float
    pretrains: bool

    @classmethod
    def draw(
        cls,
        y: np.ndarray,
        allowed: np.ndarray,
        widths: Sequence[int],
        rates: Sequence[float],
        shape: tuple[int, int],
        rng: np.random.Generator,
        device: torch.device,
        *,
        learning_rate: float,
        pretrains: bool,
    ) -> Lessons:
        """`allowed` marks each copy's rows. Of `shape`'s steps by batch, each class gets half."""
        n_steps, size = shape
        half = size // 2

        def dealt(rows: np.ndarray, n_steps: int, size: int) -> np.ndarray:
            rounds = np.tile(rows, (-(-n_steps * size // len(rows)), 1))
            return rng.permuted(rounds, axis=1).ravel()[: n_steps * size].reshape(n_steps, size)

        rows = [
            np.hstack([dealt(np.flatnonzero(own & (y == kind)), n_steps, half) for kind in (0, 1)])
            for own in allowed
        ]
        kept = 1 - np.reshape(rates, (-1, 1, 1))
        masks = [
            ((rng.random((_DRAWS, len(rates), 2 * half, width)) < kept) / kept).astype(np.float32)
            for width in widths
        ]
        parts = (
            np.stack(rows, axis=1),
            dealt(np.arange(len(y)), _PRETRAINING_STEPS, 2 * half),
            np.arange(2, dtype=np.float32).repeat(half),
            *masks,
        )
        chosen, unlabeled, targets, *on_device = (torch.tensor(x, device=device) for x in parts)
        return cls(chosen, unlabeled, on_device, targets, learning_rate, pretrains)

    def masked(self, values: Tensor, layer: int, step: int) -> Tensor:
        """A stack's input, given as blocks x rates or 1 x copies x batch x width."""
        mask = self.masks[layer][step % _DRAWS, :, None, :, : values.shape[-1]]
        return values * mask


def fit_stack(network: Network, values: Tensor, lessons: Lessons) -> Network:
    """Train on blocks x rows x features, from a network of each block and rate."""
    if lessons.pretrains:
        pretrain(network, values, lessons)
    return fine_tune(network, values, lessons)


def fine_tune(network: Network, values: Tensor, lessons: Lessons) -> Network:
    """Copies of each network, trained on the labels."""
    n_steps, n_copies, _ = lessons.rows.shape
    stack = [own.repeat_interleave(n_copies, dim=0) for own in network]
    losses = (loss(stack, values, lessons, step) for step in range(n_steps))
    _train(stack, losses, n_steps, lessons)
    return stack


def loss(stack: Network, values: Tensor, lessons: Lessons, step: int) -> Tensor:
    """The sum of the networks' squared errors, under dropout unless they were pretrained."""
    rows = lessons.rows[step]
    shape = (len(values), len(lessons.masks[0][0]), *rows.shape, -1)
    hidden = values.index_select(1, rows.ravel()).unflatten(1, (1, *rows.shape))
    for depth, layer in enumerate(batched(stack, 2, strict=True)):
        if not lessons.pretrains or depth == 0:
            hidden = lessons.masked(hidden, depth, step)
        hidden = forward(list(layer), hidden.expand(shape).flatten(0, 2)).sigmoid().view(shape)
    return (hidden[..., 0] - lessons.targets).square().mean(dim=-1).sum()


def outputs(stack: Network, values: Tensor) -> Tensor:
    """Blocks x rates and copies x rows."""
    # A block's networks share their input, so their first layers are one wide product.
    matrix, bias = (own.unflatten(0, (len(values), -1)) for own in stack[:2])
    hidden = (torch.einsum("bri,bnio->bnro", values, matrix) + bias).flatten(0, 1)
    if len(stack) > 2:
        hidden = forward(stack[2:], hidden.sigmoid(), torch.sigmoid)
    return hidden.sigmoid().view(len(values), -1, values.shape[1])


def pretrain(network: Network, values: Tensor, lessons: Lessons) -> None:
    """Each hidden layer in turn learns to rebuild its masked input. That takes no labels."""
    n_rates = len(lessons.masks[0][0])
    for depth, (matrix, bias) in enumerate(batched(network[:-2], 2, strict=True)):
        back = matrix.new_zeros((len(matrix), 1, matrix.shape[1]))

        def losses(depth: int, matrix: Tensor, bias: Tensor, back: Tensor) -> Iterator[Tensor]:
            for step, rows in enumerate(lessons.unlabeled):
                clean = values[:, rows].repeat_interleave(n_rates, dim=0)
                if depth:
                    clean = forward(network[: 2 * depth], clean, torch.sigmoid).sigmoid()
                noisy = lessons.masked(clean.unflatten(0, (-1, n_rates, 1)), depth, step)
                tied = [matrix, bias, matrix.mT, back]
                rebuilt = forward(tied, noisy.flatten(0, 2), torch.sigmoid)
                rebuilt = rebuilt.sigmoid() if depth else rebuilt
                yield (rebuilt - clean).square().mean(dim=(1, 2)).sum()

        _train([matrix, bias, back], losses(depth, matrix, bias, back), _PRETRAINING_STEPS, lessons)


def _train(weights: list[Tensor], losses: Iterator[Tensor], n_steps: int, lessons: Lessons) -> None:
    """For a fixed time: stopping by held-out rows would let their labels into the marker."""
    rate = lessons.learning_rate
    train(weights, losses, None, learning_rate=rate, max_iter=n_steps, weight_decay=_WEIGHT_DECAY)
