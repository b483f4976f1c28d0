"""A function of small tiles, applied to an image of any size."""

from collections.abc import Callable, Iterator
from itertools import batched

import numpy as np

from isotherm.core import progress

_PIXELS_AT_ONCE = 2**16


def blend(
    function: Callable[[np.ndarray], np.ndarray],
    read: Callable[[slice], np.ndarray],
    shape: tuple[int, int],
    tile: int,
    overlap: int,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the result from the top down, as a span of rows and its channels by rows by columns.

    `read` gives the input for a span of rows, and `function` maps a stack of square tiles. Where
    tiles overlap, each counts by how far the pixel is from its edge. One row of tiles is held.
    """
    height, width = shape
    taper = np.minimum(np.arange(1, tile + 1), np.arange(tile, 0, -1)).astype(np.float32)
    taper = taper.clip(max=max(overlap, 1)) ** 2
    tops, down = _starts(height, taper, overlap)
    lefts, across = _starts(width, taper, overlap)
    carried = None
    for top, below in progress(list(zip(tops, [*tops[1:], height], strict=True)), "Tiles"):
        strip = read(slice(top, min(top + tile, height)))
        if min(strip.shape[1:]) < tile:
            lacking = [(0, max(0, tile - size)) for size in strip.shape[1:]]
            strip = np.pad(strip, [(0, 0), *lacking], "reflect")
        sums = None
        for some in batched(lefts, max(1, _PIXELS_AT_ONCE // tile**2), strict=False):
            results = function(np.stack([strip[:, :, left : left + tile] for left in some]))
            if sums is None:
                sums = np.zeros((results.shape[1], tile, strip.shape[2]), np.float32)
            for left, result in zip(some, results, strict=True):
                sums[:, :, left : left + tile] += result * taper
        assert sums is not None
        sums *= taper[:, None]
        if carried is not None:
            sums[:, : carried.shape[1]] += carried
        done, carried = sums[:, : below - top, :width], sums[:, below - top :]
        yield slice(top, below), done / (down[top:below, None] * across[:width])


def _starts(size: int, taper: np.ndarray, overlap: int) -> tuple[list[int], np.ndarray]:
    """Where tiles start, the last one moved back to the edge, and each pixel's total weight."""
    tile = len(taper)
    starts = [*range(0, size - tile, tile - overlap), max(0, size - tile)]
    weights = np.zeros(max(size, tile), np.float32)
    for start in starts:
        weights[start : start + tile] += taper
    return starts, weights
