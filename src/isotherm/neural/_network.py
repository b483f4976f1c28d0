"""Dense networks as plain lists of weights, so that a fitted model holds NumPy arrays alone."""

from collections.abc import Callable, Iterable, Sequence
from itertools import batched, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

type Network = list[Tensor]
"""Each layer's matrix, then its bias."""


def tensors(values: Iterable[Any], device: torch.device) -> list[Tensor]:
    """Copies in float32 on a device, in row order, which Adam's fused step takes for granted."""
    return [torch.tensor(np.asarray(own, np.float32, "C"), device=device) for own in values]


def arrays(values: Iterable[Tensor]) -> list[np.ndarray]:
    """Invert `tensors`."""
    return [own.numpy(force=True) for own in values]


def new_network(
    sizes: Sequence[int], rng: np.random.Generator, device: torch.device, stack: Sequence[int] = ()
) -> Network:
    """Random layers of those sizes, or a `stack` of such networks. A seed suits any device."""
    parts = []
    for n_in, n_out in pairwise(sizes):
        matrix = (rng.random((*stack, n_in, n_out), np.float32) - 0.5) * (12 / n_in) ** 0.5
        parts += [matrix, np.zeros((*stack, 1, n_out))]
    return tensors(parts, device)


def forward(
    network: Network, values: Tensor, activation: Callable[[Tensor], Tensor] = functional.silu
) -> Tensor:
    """The output, whose layer is linear. A stack of networks takes a stack of inputs."""
    layer = torch.addmm if values.ndim == 2 else torch.baddbmm
    for depth, (matrix, bias) in enumerate(batched(network, 2, strict=True)):
        values = layer(bias, activation(values) if depth else values, matrix)
    return values
