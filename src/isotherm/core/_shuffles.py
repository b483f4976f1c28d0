"""The rearrangements of rows that a null hypothesis allows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from isotherm.core._groups import members


def permutations(rng: np.random.Generator, size: int, blocks: np.ndarray) -> np.ndarray:
    """`size` random orders, a row each, in which every position is filled from its own block."""
    if (blocks == blocks[:1]).all():
        return rng.permuted(np.tile(np.arange(len(blocks)), (size, 1)), axis=1)
    slots, orders = np.argsort(blocks, kind="stable"), np.empty((size, len(blocks)), np.intp)
    orders[:, slots] = np.argsort(2 * blocks + rng.random(orders.shape), axis=1)
    return orders


@dataclass(frozen=True, eq=False)
class Shuffles:
    """A group of shuffles. One turns `values` into `values[order] * signs`.

    Attributes
    ----------
    blocks
        Each row's block, from 0.
    within, whole, flips
        Whether rows move within blocks; whether blocks, of one size, change places; and whether
        each block's sign may change.
    """

    blocks: np.ndarray
    within: bool = False
    whole: bool = False
    flips: bool = False

    def draw(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Orders and signs, a row a shuffle."""
        n, n_blocks = len(self.blocks), self.blocks.max() + 1
        unmoved = np.tile(np.arange(n), (size, 1))
        orders = permutations(rng, size, self.blocks) if self.within else unmoved
        if self.whole:
            slots, moves = np.array(members(self.blocks)), np.zeros(n_blocks, int)
            sources = slots[permutations(rng, size, moves)].reshape(size, n)
            orders[:, slots.ravel()] = np.take_along_axis(orders, sources, axis=1)
        signs = 1 - 2 * rng.integers(1 + self.flips, size=(size, n_blocks), dtype=np.int8)
        return orders, signs[:, self.blocks]

    def count(self, kinds: np.ndarray) -> float:
        """How many shuffles differ, when rows of one kind are alike. Huge counts are infinite."""
        parts = [kinds[rows] for rows in members(self.blocks)]
        total = self.flips * len(parts) * math.log(2)
        if self.within:
            total += sum(map(_log_arrangements, parts))
        if self.whole:
            total += _log_arrangements(np.sort(parts) if self.within else np.array(parts))
        return round(math.exp(total)) if total < 25 else math.inf

    def every(self, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One of each of the shuffles that `count` counts. The first changes nothing."""
        rng, count = np.random.default_rng(0), int(self.count(kinds))
        same = np.arange(len(kinds)), np.ones(len(kinds), np.int8)
        found = {(kinds + 1).tobytes(): same}
        while len(found) < count:  # drawing until all have come up serves every scheme alike
            orders, signs = self.draw(rng, count)
            for outcome, *shuffle in zip((kinds + 1)[orders] * signs, orders, signs, strict=True):
                if (key := outcome.tobytes()) not in found:
                    found[key] = shuffle[0].copy(), shuffle[1].copy()
        orders, signs = map(np.array, zip(*found.values(), strict=True))
        return orders, signs


def _log_arrangements(items: np.ndarray) -> float:
    counts = np.unique(items, axis=0 if items.ndim > 1 else None, return_counts=True)[1]
    return float(gammaln(len(items) + 1) - gammaln(counts + 1).sum())
