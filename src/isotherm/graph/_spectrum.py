"""The low end of a Laplacian's spectrum."""

from collections.abc import Callable
from itertools import islice

import numpy as np
from scipy import linalg, sparse

from isotherm.core import check_memory, progress, sparse_product, team
from isotherm.graph._chebyshev import chebyshev_terms, spectrum_bound
from isotherm.graph._solve import factorized, is_cheap_to_factor

_DENSE = 400  # nodes
_MAX_ROUNDS, _MAX_DEGREE = 300, 1000
_CROWDED = 0.01
_SINGLE_REACHES = 3e-6


def lowest_eigenpairs(
    laplacian: sparse.csr_array, null: sparse.csr_array, k: int, tol: float = 1e-7, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The k smallest eigenvalues above the known zeros, or all there are, and their vectors.

    The orthonormal rows of `null` span the null space. A block of vectors is filtered until each
    residual is under `tol` of the top of the spectrum. The filter is the inverse if that is cheap,
    and else a Chebyshev polynomial that damps all above the block (Zhou and Saad 2007).
    """
    n = laplacian.shape[0]
    if (k := min(k, n - null.shape[0])) <= 0:
        return np.zeros(0), np.zeros((n, 0))
    # Sparse products are at their fastest on rows of 8 numbers, or of a multiple of 16.
    upper, width = spectrum_bound(laplacian), 8 if k <= 2 else -(-(k + max(6, k // 3)) // 16) * 16
    if n <= _DENSE or 6 * width > n - null.shape[0]:
        check_memory(32 * n * n, f"{k:,} eigenvectors of {n:,} nodes", "Ask for fewer.")
        lifted = laplacian.toarray() + 2 * upper * (null.T @ null).toarray()
        values, vectors = linalg.eigh(lifted, subset_by_index=None if 4 * k > n else (0, k - 1))
        return np.maximum(values[:k], 0), vectors[:, :k]
    check_memory(56 * n * width, f"{k:,} eigenvectors of {n:,} nodes", "Ask for fewer.")
    shifted = 1e-11 * upper * sparse.eye_array(n)
    inverse = factorized(laplacian + shifted) if is_cheap_to_factor(laplacian) else None
    rng = np.random.default_rng(seed)
    vectors, values, errors = rng.standard_normal((n, width)), np.full(width, upper / 8), [1.0]
    widest, goal = min(8 * width, (n - null.shape[0]) // 2), tol
    with team():
        for _ in progress(iter(range(_MAX_ROUNDS)), "Eigenvectors"):
            if len(errors) > 3 and errors[-1] > errors[-4] / 4 and 2 * vectors.shape[1] <= widest:
                # Stalled: more values lie close together than the block holds.
                vectors = np.hstack([vectors, rng.standard_normal(vectors.shape)])
                values, errors = np.append(values, upper / 8), [1.0]
            if inverse and len(errors) > 2 and values[-1] > _CROWDED * upper:
                inverse = None  # it tells values apart by their ratios, which up here are near 1
            sharpen = inverse or _filter(laplacian, upper, values, k, errors[-1], goal)
            vectors = sharpen(vectors).astype(np.float64, copy=False)
            vectors -= null.T @ (null @ vectors)
            values, vectors, residuals = _ritz(laplacian, vectors)
            errors.append(residuals[:k].max() / upper)
            # Values near zero lie close together, and need a smaller residual to be told apart.
            goal = max(tol * min(1, 1e3 * values[-1] / upper), min(tol, 1e-9))
            if errors[-1] <= (goal if inverse is None else max(1e-4 * goal, 1e-14)):
                return np.maximum(values[:k], 0), vectors[:, :k]
    raise RuntimeError(f"The eigen-solver reached {errors[-1]:.0e}, and not {tol:g}.")


def _filter(
    laplacian: sparse.csr_array, upper: float, values: np.ndarray, k: int, error: float, tol: float
) -> Callable[[np.ndarray], np.ndarray]:
    """A polynomial long enough to finish, but not to drown the block in its lowest vectors."""
    # Above the last wanted value, which would fill the whole block if it is repeated.
    lower = min(max(values[-1], 1.1 * values[k - 1], 1e-7 * upper), 0.9 * upper)
    wanted, fastest = np.arccosh(
        1 + 2 * np.maximum(lower - np.array([values[k - 1], 0]), 0) / (upper - lower)
    )
    dtype, growth = (np.float32, 1e5) if error > _SINGLE_REACHES else (np.float64, 1e7)
    degree = min(np.log(growth) / fastest, np.log(4 * error / tol) / max(wanted, 1e-9), _MAX_DEGREE)

    def sharpen(vectors: np.ndarray) -> np.ndarray:
        terms = chebyshev_terms(laplacian, upper, vectors.astype(dtype, copy=False), lower)
        return next(islice(terms, int(degree) + 1, None))

    return sharpen


def _ritz(laplacian: sparse.csr_array, vectors: np.ndarray) -> tuple[np.ndarray, ...]:
    """The best eigenpairs within the span of the vectors, and their residuals' lengths."""
    for _ in range(2):  # the second pass removes what rounding left of the first
        gram = vectors.T @ vectors
        lengths = np.sqrt(gram.diagonal())
        squares, axes = np.linalg.eigh(gram / lengths / lengths[:, None])
        vectors = vectors @ (axes / lengths[:, None] / np.sqrt(np.maximum(squares, 1e-15)))
        if squares[0] > 1e-5:
            break
    images = sparse_product(laplacian, vectors)
    values, rotation = linalg.eigh(vectors.T @ images, vectors.T @ vectors)
    vectors, images = vectors @ rotation, images @ rotation
    images -= vectors * values
    return values, vectors, np.sqrt(np.einsum("ij,ij->j", images, images))
