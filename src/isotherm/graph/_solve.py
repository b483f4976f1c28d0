"""Linear systems in a Laplacian."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from isotherm.core import (
    aligned_copy,
    assign,
    compiled,
    in_precision,
    scale_both,
    sparse_product,
    team,
)

_CHEAP_FACTORS = 3e8  # multiplications
_THIN = 60  # nodes across
_MAX_STEPS = 100_000


def is_cheap_to_factor(matrix: sparse.csr_array) -> bool:
    """Whether a graph in locality order is small, or long and thin, where iteration is slowest."""
    widths = np.arange(matrix.shape[0]) - matrix.indices[matrix.indptr[:-1]].astype(np.float64)
    return bool(widths @ widths <= max(_CHEAP_FACTORS, _THIN**2 * len(widths)))


def factorized(matrix: sparse.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """A direct solver for a positive definite matrix, in the order given."""
    options = {"permc_spec": "NATURAL", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return splu(sparse.csc_array(matrix, dtype=np.float64), **options).solve


def solver(
    matrix: sparse.csr_array, diagonal: np.ndarray | None = None
) -> Callable[[np.ndarray, float], np.ndarray]:
    """solve(columns, tol) for a positive definite matrix, by factors or conjugate gradients.

    `tol` bounds each residual relative to its column, both weighted by the inverse diagonal. A
    given `diagonal` may have zeros, for rows that are left out, and whose result is 0.
    """
    diagonal = matrix.diagonal() if diagonal is None else diagonal
    inverse, unit = 1 / np.where(diagonal > 0, diagonal, np.inf), diagonal.max() or 1
    if is_cheap_to_factor(matrix):
        scales = np.sqrt(inverse)
        direct = factorized(scale_both(matrix, scales) + sparse.diags_array(1.0 * (inverse == 0)))
        return lambda columns, tol: direct(columns * scales[:, None]) * scales[:, None]

    def solve(columns: np.ndarray, tol: float) -> np.ndarray:
        is_moderate = inverse.max() * unit < 1e12 and 1e-12 < unit < 1e12
        dtype = columns.dtype if is_moderate else np.float64
        sizes = np.abs(columns).max(axis=0)
        residual = aligned_copy(columns / np.where(sizes > 0, sizes, 1), dtype)
        weights = inverse.astype(dtype)
        return _conjugate_gradients(in_precision(matrix, dtype), weights, residual, tol) * sizes

    return solve


def _conjugate_gradients(
    matrix: sparse.csr_array, weights: np.ndarray, residual: np.ndarray, tol: float
) -> np.ndarray:
    """All columns at once, so that each step reads the matrix only once."""
    solution, direction = np.zeros_like(residual), aligned_copy(residual * weights[:, None])
    squares, image = np.einsum("ij,ij->j", residual, direction).astype(np.float64), None
    goal = tol**2 * squares
    with team():
        for _ in range(_MAX_STEPS):
            if (squares <= goal).all():
                return solution
            image = sparse_product(matrix, direction, out=image)
            _step(solution, residual, direction, image, weights, squares, squares > goal)
    raise RuntimeError(f"The solver did not reach a tolerance of {tol:g} in {_MAX_STEPS:,} steps.")


@compiled
def _step(
    solution: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    is_active: np.ndarray,
) -> None:
    n, width = solution.shape
    curvature, left = np.zeros(width), np.zeros(width)
    for i in range(n):
        for k in range(width):
            curvature[k] += direction[i, k] * image[i, k]
    length = np.where(is_active, squares / curvature, 0).astype(solution.dtype)
    for i in range(n):
        for k in range(width):
            residual[i, k] -= length[k] * image[i, k]
            left[k] += weights[i] * residual[i, k] * residual[i, k]
    carried = np.where(is_active, left / squares, 0).astype(solution.dtype)
    for i in range(n):
        for k in range(width):
            solution[i, k] += length[k] * direction[i, k]
            direction[i, k] = weights[i] * residual[i, k] + carried[k] * direction[i, k]
    assign(squares, left)
