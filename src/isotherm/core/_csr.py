"""Blocks of CSR matrices, with as little copying as can be, and any number of entries."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from isotherm.core._compiled import compiled


def as_csr(data: Any, columns: Any, starts: Any, width: int) -> sparse.csr_array:
    """CSR on these very arrays, which SciPy's constructor would copy if they are views."""
    matrix = sparse.csr_array((len(starts) - 1, width), dtype=data.dtype)
    matrix.data, matrix.indices, matrix.indptr = data, columns, starts
    return matrix


def stack_rows(
    parts: Iterable[Any], shape: tuple[int, int], dtype: DTypeLike, most: int
) -> sparse.csr_array:
    """CSR blocks of `most` entries at most, one above the other, holding one block at a time."""
    index_type = np.int32 if most < 2**31 else np.int64
    data, columns = np.empty(most, dtype), np.empty(most, index_type)
    starts, top = np.zeros(shape[0] + 1, index_type), 0
    for part in parts:
        first, height = int(starts[top]), part.shape[0]
        data[first : first + part.nnz], columns[first : first + part.nnz] = part.data, part.indices
        starts[top + 1 : top + height + 1] = part.indptr[1:].astype(np.int64) + first
        top += height
    return as_csr(data[: starts[-1]], columns[: starts[-1]], starts, shape[1])


def row_block(values: Any, rows: slice) -> Any:
    """A run of rows, as a view."""
    if not sparse.issparse(values):
        return values[rows]
    if rows.stop - rows.start == values.shape[0]:
        return values
    starts, columns, data = csr_rows(values, rows)
    index_type = np.int32 if len(data) < 2**31 else np.int64
    columns = columns.view(np.int32).astype(index_type, copy=False)
    return as_csr(data, columns, starts.astype(index_type), values.shape[1])


def column_block(values: Any, positions: np.ndarray) -> Any:
    """Some columns, as a copy."""
    if not sparse.issparse(values):
        return values.take(positions, axis=1)
    places = np.full(values.shape[1], -1, np.int32)
    places[positions] = np.arange(len(positions))
    if np.count_nonzero(places >= 0) < len(positions) or values.dtype not in ("f4", "f8"):
        return values[:, positions].sorted_indices()
    starts, columns, data = csr_rows(values, slice(None))
    kept = np.empty(len(data) + 1, data.dtype), np.empty(len(data) + 1, np.int32)
    ends = np.zeros(len(starts), np.int32)
    _select(starts, columns, data, places, kept[0], kept[1], ends)
    chosen = as_csr(kept[0][: ends[-1]].copy(), kept[1][: ends[-1]].copy(), ends, len(positions))
    chosen.sort_indices()
    return chosen


def csr_rows(matrix: Any, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row starts, columns and values of a CSR block. Unsigned columns skip numba's wrap-around."""
    first, last, _ = rows.indices(matrix.shape[0])
    starts = matrix.indptr[first : last + 1].astype(np.int64)
    span = slice(starts[0], starts[-1])
    columns = np.ascontiguousarray(matrix.indices[span], np.int32).view(np.uint32)
    return starts - starts[0], columns, matrix.data[span]


def components(links: sparse.csr_array) -> np.ndarray:
    """The connected component of each node, numbered in the order of their first nodes."""
    roots = np.arange(links.shape[0])
    _unite(links.indptr, links.indices, roots)
    return (np.cumsum(roots == np.arange(len(roots))) - 1)[roots]


@compiled
def _select(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    new_values: np.ndarray,
    new_columns: np.ndarray,
    new_starts: np.ndarray,
) -> None:
    count = np.uint64(0)
    for i in range(len(starts) - 1):
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            place = places[columns[entry]]
            new_values[count], new_columns[count] = values[entry], place
            count += np.uint64(place >= 0)
        new_starts[i + 1] = count


@compiled
def _unite(starts: np.ndarray, columns: np.ndarray, parents: np.ndarray) -> None:
    """Union-find, after which each node's parent is the first node of its component."""
    for i in range(len(parents)):
        for entry in range(starts[i], starts[i + 1]):
            a, b = np.int64(i), np.int64(columns[entry])
            while parents[a] != parents[b]:
                if parents[a] < parents[b]:
                    a, b = b, a
                above, parents[a] = parents[a], parents[b]
                a = above
    for i in range(len(parents)):
        parents[i] = parents[parents[i]]
