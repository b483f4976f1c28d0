"""Matrix products on threads."""

import math
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from isotherm.core._compiled import compiled
from isotherm.core._csr import csr_rows
from isotherm.core._lanes import add_lanes
from isotherm.core._work import blocks, each, together

_TASK_OPERATIONS = 2**23
_TILE_COLUMNS, _TILE_ENTRIES = 900, 32
_RESULT_TILE = 2048  # entries


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line, from which rows are gathered a quarter faster."""
    size = math.prod(shape)
    spare = np.empty(size + 64 // dtype.itemsize, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :][:size].reshape(shape)


def aligned_copy(values: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A copy in C order; see `aligned_empty`."""
    aligned = aligned_empty(values.shape, np.dtype(dtype or values.dtype))
    aligned[:] = values
    return aligned


def sparse_product(
    matrix: Any,
    dense: np.ndarray,
    out: np.ndarray | None = None,
    keep: float = 0.0,
    scale: float = 1.0,
    shift: float = 0.0,
) -> np.ndarray:
    """Set out = (scale * matrix + shift) @ dense + keep * out, for CSR `matrix` and 2-D `dense`."""
    dense = np.ascontiguousarray(dense)
    n, width = matrix.shape[0], dense.shape[1]
    result = aligned_empty((n, width), dense.dtype) if out is None else out
    size = _TASK_OPERATIONS * n // max(1, matrix.nnz * (8 + width // 4))
    assert result.flags.c_contiguous
    assert result.dtype == dense.dtype
    factors = np.array([keep, scale, shift], dense.dtype)

    def fill(rows: slice) -> None:
        starts, columns, values = csr_rows(matrix, rows)
        values, own = np.ascontiguousarray(values, dense.dtype), dense[rows]
        _gather(starts[:-1], starts[1:], columns, values, dense, own, result[rows], factors)

    together(fill, blocks(n, size))
    return result


def symmetric_product(left: np.ndarray, right: np.ndarray, flush_below: float = 0) -> np.ndarray:
    """The product left @ right.T for half the work, where it is known to be symmetric.

    For non-negative factors, `flush_below` zeroes tiny results, as denormal numbers are slow.
    """
    out = np.empty((len(left), len(left)), left.dtype)

    def fill(rows: slice) -> None:
        strip = left[rows] @ right[: rows.stop].T
        if flush_below:
            strip *= strip >= flush_below
        out[rows, : rows.stop] = strip
        out[: rows.stop, rows] = strip.T

    each(fill, blocks(len(left), 200)[::-1])
    return out


class WideRows:
    """A block of long, sorted CSR rows, multiplied by tiles of columns that stay in cache."""

    def __init__(self, matrix: Any, dtype: Any, values: np.ndarray | None = None) -> None:
        starts, self._columns, stored = csr_rows(matrix, slice(None))
        values = stored if values is None else values
        self._values, width = np.ascontiguousarray(values, dtype), matrix.shape[1]
        n_tiles = min(width / _TILE_COLUMNS, len(values) / len(starts) / _TILE_ENTRIES)
        edges = np.linspace(0, width, 2 + int(n_tiles)).astype(np.int64)
        self._cuts = np.empty((len(edges), len(starts) - 1), np.int64)
        _cut(starts, self._columns, edges, self._cuts)

    def revalued(self, values: np.ndarray) -> WideRows:
        """The same places, holding other values of the same type."""
        twin = copy(self)
        twin._values = values
        return twin

    def product(self, dense: np.ndarray, shift: np.ndarray | float) -> np.ndarray:
        """The product rows @ dense, less `shift`."""
        dense = np.ascontiguousarray(dense, self._values.dtype)
        out = aligned_empty((self._cuts.shape[1], dense.shape[1]), dense.dtype)
        out[:], factors = -shift, np.array([1, 1, 0], dense.dtype)
        for starts, stops in pairwise(self._cuts):
            _gather(starts, stops, self._columns, self._values, dense, out, out, factors)
        return out

    def add_transposed_product(self, dense: np.ndarray, out: np.ndarray) -> None:
        """Add rows.T @ dense to `out`, without forming the transpose."""
        for starts, stops in pairwise(self._cuts):
            _scatter(starts, stops, self._columns, self._values, dense, out)


@compiled
def _cut(starts: np.ndarray, columns: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(starts) - 1):
        entry = starts[i]
        for tile in range(len(edges)):
            while entry < starts[i + 1] and columns[entry] < edges[tile]:
                entry += 1
            out[tile, i] = entry


@compiled
def _gather(
    starts: np.ndarray,
    stops: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    own: np.ndarray,
    out: np.ndarray,
    factors: np.ndarray,
) -> None:
    width, (keep, scale, shift), entries = dense.shape[1], factors, (starts, stops, columns, values)
    height = 1 + _RESULT_TILE // max(1, width)
    for top in range(0, len(out), height):
        tile, own_tile = out[top : top + height].ravel(), own[top : top + height].ravel()
        if keep == 0:
            tile[:] = 0
        elif keep != 1:
            for k in range(len(tile)):
                tile[k] *= keep
        if shift != 0:
            for k in range(len(tile)):
                tile[k] += shift * own_tile[k]
        rows = top, min(len(out), top + height)
        widest = width & ~63 if dense.itemsize == 4 else 0  # as many as the registers hold
        for k in range(0, widest, 64):
            add_lanes(64, entries, dense, scale, out, rows, k)
        for k in range(widest, width & ~31, 32):
            add_lanes(32, entries, dense, scale, out, rows, k)
        # Each set bit of the width takes the columns that the higher bits leave.
        if width & 16:
            add_lanes(16, entries, dense, scale, out, rows, width & ~31)
        if width & 8:
            add_lanes(8, entries, dense, scale, out, rows, width & ~15)
        if width & 4:
            add_lanes(4, entries, dense, scale, out, rows, width & ~7)
        if width & 2:
            add_lanes(2, entries, dense, scale, out, rows, width & ~3)
        if width & 1:
            add_lanes(1, entries, dense, scale, out, rows, width & ~1)


@compiled
def _scatter(
    starts: np.ndarray,
    stops: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(dense)):
        for entry in range(np.uint64(starts[i]), np.uint64(stops[i])):
            j, weight = columns[entry], values[entry]
            for k in range(dense.shape[1]):
                out[j, k] += weight * dense[i, k]
