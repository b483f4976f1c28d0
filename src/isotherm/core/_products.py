"""Matrix products on threads."""

from typing import Any

import numpy as np

from isotherm.core._compiled import compiled
from isotherm.core._matrix import csr_rows
from isotherm.core._work import blocks, each

_TASK_OPERATIONS = 2**23


def sparse_product(
    matrix: Any, dense: np.ndarray, out: np.ndarray | None = None, keep: float = 0.0
) -> np.ndarray:
    """Set out = matrix @ dense + keep * out on threads, for CSR `matrix` and 2-D `dense`."""
    dense = np.ascontiguousarray(dense)
    n, width = matrix.shape[0], dense.shape[1]
    result = np.empty((n, width), dense.dtype) if out is None else out
    size = _TASK_OPERATIONS * n // max(1, matrix.nnz * (8 + width // 4))
    each(lambda rows: row_product(matrix, rows, dense, result[rows], keep), blocks(n, size))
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


def row_product(
    matrix: Any, rows: slice, dense: np.ndarray, out: np.ndarray, keep: float = 0.0
) -> None:
    """`sparse_product` for one block of rows, in the precision of `dense`."""
    starts, columns, values = csr_rows(matrix, rows)
    _gather(starts, columns, values.astype(dense.dtype, copy=False), dense, out, keep)


def transposed_row_product(matrix: Any, rows: slice, dense: np.ndarray) -> np.ndarray:
    """matrix[rows].T @ dense, without forming the transpose."""
    starts, columns, values = csr_rows(matrix, rows)
    out = np.zeros((matrix.shape[1], dense.shape[1]), dense.dtype)
    _scatter(starts, columns, values.astype(dense.dtype, copy=False), dense, out)
    return out


@compiled
def _gather(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    dense: np.ndarray,
    out: np.ndarray,
    keep: float,
) -> None:
    width = dense.shape[1]
    for i in range(len(out)):
        row = out[i]
        at, weights = columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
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
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(dense)):
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            j, weight = columns[entry], values[entry]
            for k in range(dense.shape[1]):
                out[j, k] += weight * dense[i, k]
