"""Matrix products on threads."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from isotherm.core._compiled import compiled
from isotherm.core._matrix import csr_rows
from isotherm.core._work import blocks, each, together

_TASK_OPERATIONS = 2**23
_TILE_COLUMNS, _TILE_ENTRIES = 900, 32


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line, from which rows are gathered a quarter faster."""
    size = math.prod(shape)
    spare = np.empty(size + 64 // dtype.itemsize, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :][:size].reshape(shape)


def aligned_copy(values: np.ndarray) -> np.ndarray:
    """A copy in C order; see `aligned_empty`."""
    copy = aligned_empty(values.shape, values.dtype)
    copy[:] = values
    return copy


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
    factors = np.array([keep, scale, shift], dense.dtype)

    def fill(rows: slice) -> None:
        starts, columns, values = csr_rows(matrix, rows)
        values, own = values.astype(dense.dtype, copy=False), dense[rows]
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

    def __init__(self, matrix: Any, rows: slice, dtype: Any) -> None:
        starts, self._columns, values = csr_rows(matrix, rows)
        self._values, self._width = values.astype(dtype, copy=False), matrix.shape[1]
        n_tiles = min(self._width / _TILE_COLUMNS, len(values) / len(starts) / _TILE_ENTRIES)
        edges = np.linspace(0, self._width, 2 + int(n_tiles)).astype(np.int64)
        self._cuts = np.empty((len(edges), len(starts) - 1), np.int64)
        _cut(starts, self._columns, edges, self._cuts)

    def product(self, dense: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The product rows @ dense, less `shift`."""
        out = aligned_empty((self._cuts.shape[1], dense.shape[1]), dense.dtype)
        out[:], factors = -shift, np.array([1, 1, 0], dense.dtype)
        for starts, stops in pairwise(self._cuts):
            _gather(starts, stops, self._columns, self._values, dense, out, out, factors)
        return out

    def transposed_product(self, dense: np.ndarray) -> np.ndarray:
        """The product rows.T @ dense, without forming the transpose."""
        out = aligned_empty((self._width, dense.shape[1]), dense.dtype)
        out[:] = 0
        for starts, stops in pairwise(self._cuts):
            _scatter(starts, stops, self._columns, self._values, dense, out)
        return out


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
    width, (keep, scale, shift) = dense.shape[1], factors
    zero = keep - keep  # in the precision of the sums
    if width == 1:  # the loops over columns would cost more than the sums
        flat, one = dense.ravel(), np.uint64(1)
        for i in range(len(out)):
            even = odd = zero
            entry, stop = np.uint64(starts[i]), np.uint64(stops[i])
            while entry + one < stop:
                even += values[entry] * flat[columns[entry]]
                odd += values[entry + one] * flat[columns[entry + one]]
                entry += one + one
            if entry < stop:
                even += values[entry] * flat[columns[entry]]
            total = scale * (even + odd)
            total += keep * out[i, 0] if keep else zero
            out[i, 0] = total + shift * own[i, 0] if shift else total
        return
    for i in range(len(out)):
        row = out[i]
        at, weights = columns[starts[i] : stops[i]], values[starts[i] : stops[i]]
        if keep == 0:
            for k in range(width):
                row[k] = 0
        else:
            for k in range(width):
                row[k] *= keep
        if shift != 0:
            for k in range(width):
                row[k] += shift * own[i, k]
        if width < 8:  # too narrow for vector instructions
            for k in range(width):
                total = zero
                for e in range(len(at)):
                    total += weights[e] * dense[at[e], k]
                row[k] += scale * total
            continue
        # Four entries a pass quarter the loads and stores of the output row.
        for quad in range(len(at) // 4):
            e = 4 * quad
            a, b, c, d = dense[at[e]], dense[at[e + 1]], dense[at[e + 2]], dense[at[e + 3]]
            u, v = scale * weights[e], scale * weights[e + 1]
            w, x = scale * weights[e + 2], scale * weights[e + 3]
            for k in range(width):
                row[k] += u * a[k] + v * b[k] + w * c[k] + x * d[k]
        for e in range(len(at) - len(at) % 4, len(at)):
            a, u = dense[at[e]], scale * weights[e]
            for k in range(width):
                row[k] += u * a[k]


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
