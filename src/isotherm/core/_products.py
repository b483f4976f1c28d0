"""Matrix products on threads."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from isotherm.core._compiled import compiled
from isotherm.core._matrix import csr_rows
from isotherm.core._work import blocks, each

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
    matrix: Any, dense: np.ndarray, out: np.ndarray | None = None, keep: float = 0.0
) -> np.ndarray:
    """Set out = matrix @ dense + keep * out on threads, for CSR `matrix` and 2-D `dense`."""
    dense = np.ascontiguousarray(dense)
    n, width = matrix.shape[0], dense.shape[1]
    result = aligned_empty((n, width), dense.dtype) if out is None else out
    size = _TASK_OPERATIONS * n // max(1, matrix.nnz * (8 + width // 4))

    def fill(rows: slice) -> None:
        starts, columns, values = csr_rows(matrix, rows)
        values = values.astype(dense.dtype, copy=False)
        _gather(starts[:-1], starts[1:], columns, values, dense, result[rows], keep)

    each(fill, blocks(n, size))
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
        out[:] = -shift
        for starts, stops in pairwise(self._cuts):
            _gather(starts, stops, self._columns, self._values, dense, out, 1.0)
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
    out: np.ndarray,
    keep: float,
) -> None:
    width = dense.shape[1]
    for i in range(len(out)):
        row = out[i]
        at, weights = columns[starts[i] : stops[i]], values[starts[i] : stops[i]]
        if keep == 0:
            for k in range(width):
                row[k] = 0
        else:
            for k in range(width):
                row[k] *= keep
        if width < 8:  # too narrow for vector instructions
            for k in range(width):
                total = row[k]
                for e in range(len(at)):
                    total += weights[e] * dense[at[e], k]
                row[k] = total
            continue
        # Four entries a pass quarter the loads and stores of the output row.
        for quad in range(len(at) // 4):
            e = 4 * quad
            a, b, c, d = dense[at[e]], dense[at[e + 1]], dense[at[e + 2]], dense[at[e + 3]]
            u, v, w, x = weights[e], weights[e + 1], weights[e + 2], weights[e + 3]
            for k in range(width):
                row[k] += u * a[k] + v * b[k] + w * c[k] + x * d[k]
        for e in range(len(at) - len(at) % 4, len(at)):
            a, u = dense[at[e]], weights[e]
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
