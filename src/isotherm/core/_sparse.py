"""Small operations on CSR matrices."""

from typing import Any

import numpy as np
from scipy import sparse


def scale_rows(
    matrix: sparse.csr_array, factors: np.ndarray, dtype: Any = None
) -> sparse.csr_array:
    """Multiply each row by its factor. The result shares the index arrays."""
    data = (matrix.data * np.repeat(factors, np.diff(matrix.indptr))).astype(dtype, copy=False)
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def scale_both(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Multiply entry (i, j) by factors[i] * factors[j]."""
    scaled = scale_rows(matrix, factors)
    scaled.data *= factors[matrix.indices]
    return scaled


def normalize_rows(matrix: sparse.csr_array, dtype: Any = None) -> sparse.csr_array:
    """Make each row sum to 1."""
    return scale_rows(matrix, 1 / matrix.sum(axis=1), dtype)


def without_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    """Drop the diagonal."""
    return sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
