"""Linear systems in a Laplacian."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from isotherm.core import aligned_copy, compiled, scale_both, scale_rows, sparse_product, team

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
    matrix: sparse.csr_array, is_free: np.ndarray | None = None
) -> Callable[[np.ndarray, float], np.ndarray]:
    """solve(columns, tol) for a positive definite matrix, by factors or conjugate gradients.

    `tol` bounds each residual relative to its column, once the diagonal is scaled to 1. With
    `is_free`, only those rows and columns are solved for, and the rest of the result is 0.
    """
    diagonal = matrix.diagonal()
    is_free = np.ones(len(diagonal), bool) if is_free is None else is_free
    scales = np.where(is_free, diagonal, np.inf) ** -0.5
    direct = None
    if is_cheap_to_factor(matrix):
        direct = factorized(scale_both(matrix, scales) + sparse.diags_array(1.0 - is_free))

    def solve(columns: np.ndarray, tol: float) -> np.ndarray:
        own = scales[:, None].astype(columns.dtype)
        if direct is not None:
            return direct(columns * scales[:, None]).astype(columns.dtype) * own
        scaled = scale_rows(matrix, scales, columns.dtype, scales)
        return _conjugate_gradients(scaled, columns * own, tol) * own

    return solve


def _conjugate_gradients(matrix: sparse.csr_array, residual: np.ndarray, tol: float) -> np.ndarray:
    """All columns at once, so that each step reads the matrix only once."""
    units = np.abs(residual).max(axis=0)
    residual = np.ascontiguousarray(residual / np.where(units > 0, units, 1))
    solution, direction, image = np.zeros_like(residual), aligned_copy(residual), None
    squares = np.einsum("ij,ij->j", residual, residual, dtype=np.float64)
    goal = tol**2 * squares
    with team():
        for _ in range(_MAX_STEPS):
            if (squares <= goal).all():
                return solution * units
            image = sparse_product(matrix, direction, out=image)
            _step(solution, residual, direction, image, squares, squares > goal)
    raise RuntimeError(f"The solver did not reach a tolerance of {tol:g} in {_MAX_STEPS:,} steps.")


@compiled
def _step(
    solution: np.ndarray,
    residual: np.ndarray,
    direction: np.ndarray,
    image: np.ndarray,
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
            left[k] += residual[i, k] * residual[i, k]
    carried = np.where(is_active, left / squares, 0).astype(solution.dtype)
    for i in range(n):
        for k in range(width):
            solution[i, k] += length[k] * direction[i, k]
            direction[i, k] = residual[i, k] + carried[k] * direction[i, k]
    squares[:] = left
