"""SegFormer (Xie et al. 2021), for several modalities. Maps keep their channels last."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

type Noise = np.random.Generator | None
"""The source of what is dropped at random in training."""

_REDUCTIONS, _MOST_DROPPED, _DETAIL = (8, 4, 2, 1), 0.1, 16
_FIRST_SHARED = {"early": 0, "middle": 2, "late": 4}


@dataclass(frozen=True)
class Size:
    """The four stages' widths and heads, the blocks in each, and the decoder's width."""

    widths: tuple[int, ...]
    heads: tuple[int, ...]
    depth: int
    decoder: int


SIZES = {
    "small": Size((16, 32, 64, 128), (1, 2, 4, 8), 1, 64),
    "b0": Size((32, 64, 160, 256), (1, 2, 5, 8), 2, 256),
}


class Convolution(nn.Conv2d):
    """A convolution of maps whose channels are last."""

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _enlarged(values: Tensor, size: Sequence[int]) -> Tensor:
    larger = functional.interpolate(values.permute(0, 3, 1, 2), tuple(size), mode="bilinear")
    return larger.permute(0, 2, 3, 1)


def _thinned(values: Tensor, chance: float, n_parts: int, noise: Noise) -> Tensor:
    """Drop each image's values whole, or channel by channel."""
    if noise is None or not chance:
        return values
    kept = (noise.random((len(values), 1, 1, n_parts)) >= chance) / (1 - chance)
    return values * torch.tensor(kept, dtype=values.dtype, device=values.device)


class Block(nn.Module):
    """Attention to a shrunken map, and then a network that looks at neighbours too."""

    def __init__(self, width: int, n_heads: int, reduction: int, chance: float) -> None:
        super().__init__()
        self.n_heads, self.chance = n_heads, chance
        self.norm = nn.LayerNorm(width)
        self.shrink = nn.Sequential()
        if reduction > 1:
            self.shrink.extend(
                [Convolution(width, width, reduction, reduction), nn.LayerNorm(width)]
            )
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.mix = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            Convolution(4 * width, 4 * width, 3, padding=1, groups=4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )

    def forward(self, values: Tensor, noise: Noise) -> Tensor:
        normed = self.norm(values)
        shrunk = self.shrink(normed)
        parts = self.query(normed), self.key(shrunk), self.value(shrunk)
        heads = (
            own.flatten(1, 2).unflatten(2, (self.n_heads, -1)).transpose(1, 2) for own in parts
        )
        heard = functional.scaled_dot_product_attention(*heads).transpose(1, 2)
        values = values + _thinned(self.out(heard.reshape(values.shape)), self.chance, 1, noise)
        return values + _thinned(self.mix(values), self.chance, 1, noise)


class Stages(nn.Module):
    """Some of the encoder's four stages, each of which gives a coarser map."""

    def __init__(self, n_inputs: int, size: Size, numbers: range) -> None:
        super().__init__()
        self.stages = nn.ModuleList()
        chances = np.linspace(0, _MOST_DROPPED, 4 * size.depth).reshape(4, -1).tolist()
        widths = list(pairwise([n_inputs, *size.widths]))
        for k in numbers:
            before, width = widths[k]
            opening = Convolution(before, width, *((3, 2, 1) if k else (7, 4, 3)))
            blocks = [Block(width, size.heads[k], _REDUCTIONS[k], own) for own in chances[k]]
            opening = nn.Sequential(opening, nn.LayerNorm(width))
            self.stages.append(nn.ModuleList([opening, *blocks, nn.LayerNorm(width)]))

    def forward(self, values: Tensor, noise: Noise) -> list[Tensor]:
        maps = []
        for opening, *blocks, closing in self.stages:
            values = opening(values)
            for block in blocks:
                values = block(values, noise)
            maps.append(values := closing(values))
        return maps


class Decoder(nn.Module):
    """From the four maps to `n_outputs` channels, at the size of the first."""

    def __init__(self, size: Size, n_outputs: int) -> None:
        super().__init__()
        self.each = nn.ModuleList(nn.Linear(width, size.decoder) for width in size.widths)
        self.fuse = nn.Linear(4 * size.decoder, size.decoder, bias=False)
        # In place of the paper's batch norm, which would mix crops that lack different modalities.
        self.norm = nn.LayerNorm(size.decoder)
        self.out = nn.Linear(size.decoder, n_outputs)

    def forward(self, maps: list[Tensor], noise: Noise) -> Tensor:
        # Fusing is linear, so it is done before enlarging, on far fewer pixels.
        parts = [
            functional.linear(own, share @ layer.weight, share @ layer.bias)
            for own, layer, share in zip(maps, self.each, self.fuse.weight.chunk(4, 1), strict=True)
        ]
        fused = sum((_enlarged(own, parts[0].shape[1:3]) for own in parts[1:]), parts[0])
        hidden = self.norm(fused).relu()
        return self.out(_thinned(hidden, _MOST_DROPPED, hidden.shape[-1], noise))


class FusionNetwork(nn.Module):
    """Its input has each modality's bands, and after them a channel for their presence."""

    def __init__(self, bands: Sequence[int], n_classes: int, size: Size, fusion: str) -> None:
        super().__init__()
        self.channels, first = [n + 1 for n in bands], _FIRST_SHARED[fusion]
        self.own = nn.ModuleList(Stages(n, size, range(first)) for n in self.channels if first)
        self.shared = Stages(sum(self.channels), size, range(first, 4))
        self.decoder = Decoder(size, _DETAIL)
        # The decoder sees a quarter of the resolution, so each pixel's own bands join it.
        self.detail = nn.Linear(sum(self.channels), _DETAIL)
        self.classes = nn.Linear(_DETAIL, n_classes)

    def forward(self, values: Tensor, noise: Noise = None) -> Tensor:
        maps = self._merged(values, noise) if len(self.own) else []
        maps += self.shared(maps[-1] if maps else values, noise)
        context = _enlarged(self.decoder(maps, noise), values.shape[1:3])
        return self.classes((context + self.detail(values)).relu())

    def _merged(self, values: Tensor, noise: Noise) -> list[Tensor]:
        """At each scale, the mean of the maps of the modalities that are present."""
        inputs = values.split(self.channels, dim=-1)
        present = torch.stack([own[..., -1] for own in inputs], dim=1)
        encoded = [
            stages(own.contiguous(), noise) for stages, own in zip(self.own, inputs, strict=True)
        ]
        merged = []
        for maps in zip(*encoded, strict=True):
            present = functional.adaptive_avg_pool2d(present, maps[0].shape[1:3])
            shares = (present / present.sum(1, keepdim=True).clamp(1e-6)).unsqueeze(-1).unbind(1)
            merged.append(sum(map(torch.mul, maps, shares, strict=True)))
        return merged


def first_weights(network: nn.Module, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Random weights for a network, drawn so that a seed suits any device."""
    weights = {}
    for name, own in network.named_parameters():
        if own.ndim > 1:
            reach = (3 / own[0].numel()) ** 0.5
            weights[name] = rng.uniform(-reach, reach, own.shape)
        else:  # a bias, or a norm's scale
            weights[name] = np.full(own.shape, name.endswith("weight"), float)
    return weights
