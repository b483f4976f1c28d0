"""Small operations on CSR matrices, with no temporary as large as the matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core._csr import csr_rows
from isotherm.core._work import blocks, each


def scale_rows(
    matrix: sparse.csr_array,
    factors: np.ndarray,
    dtype: Any = None,
    column_factors: np.ndarray | None = None,
) -> sparse.csr_array:
    """Multiply each row, and perhaps each column, by its factor. The index arrays are shared."""
    data = np.empty(matrix.nnz, dtype or matrix.dtype)

    def fill(rows: slice) -> None:
        starts, columns, values = csr_rows(matrix, rows)
        scales = np.repeat(factors[rows], np.diff(starts))
        if column_factors is not None:
            scales *= column_factors[columns]
        data[matrix.indptr[rows.start] : matrix.indptr[rows.stop]] = values * scales

    each(fill, blocks(len(factors), 2**18 * len(factors) // max(1, matrix.nnz)))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def scale_both(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply entry (i, j) by factors[i] * factors[j]."""
    return scale_rows(matrix, factors, column_factors=factors)


def normalize_rows(matrix: sparse.csr_array, dtype: Any = None) -> sparse.csr_array:
    """Make each row sum to 1."""
    return scale_rows(matrix, 1 / matrix.sum(axis=1), dtype)


def without_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    """Drop the diagonal."""
    return narrow_indices(matrix - sparse.diags_array(matrix.diagonal()))


def narrow_indices(matrix: Any) -> sparse.csr_array:
    """With 32-bit indices if they suffice, which products would otherwise convert each time."""
    matrix = sparse.csr_array(matrix)
    if matrix.nnz < 2**31:
        matrix.indices, matrix.indptr = (
            x.astype(np.int32, copy=False) for x in (matrix.indices, matrix.indptr)
        )
    return matrix


def in_precision(matrix: sparse.csr_array, dtype: Any) -> sparse.csr_array:
    """As `astype`, but sharing the index arrays."""
    return sparse.csr_array(
        (matrix.data.astype(dtype, copy=False), matrix.indices, matrix.indptr), matrix.shape
    )
