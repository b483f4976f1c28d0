"""Centred principal components from row blocks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from isotherm.core._eigen import dense_eigenpairs, fix_signs, top_eigenpairs
from isotherm.core._matrix import Matrix
from isotherm.core._products import WideRows, aligned_copy, aligned_empty

_MAX_GRAM_FEATURES = 3200
_DOUBLE_IS_CHEAP = 1e9  # multiplications
_SINGLE_RANGE = 1e5  # float32 resolves variances down to this fraction of the largest
_KRYLOV_WIDTH = 64
_KRYLOV_TOL = 0.01


@dataclass(frozen=True, eq=False)
class Projection:
    """A fitted PCA: scores = (X - mean) @ loadings."""

    mean: np.ndarray
    loadings: np.ndarray
    variances: np.ndarray

    def transform(self, matrix: Matrix) -> np.ndarray:
        """The scores of each row. Identical rows get identical scores."""
        centered = _Centered(matrix, self.mean, self.loadings.dtype)
        scores = centered.times(self.loadings)
        first, inverse = matrix.distinct_rows()
        # BLAS may round a row differently according to its place in a block.
        return scores if len(first) == len(scores) else scores[first[inverse]]

    def residuals(self, matrix: Matrix) -> np.ndarray:
        """How far each row lies from the plane of the components."""
        size = max(16, 2**20 // matrix.shape[1])
        return matrix.fill(np.empty(matrix.shape[0]), self._residuals, size=size)

    def _residuals(self, rows: Matrix) -> np.ndarray:
        block = rows.dense(np.float64, self.mean)
        return np.linalg.norm(block - block @ self.loadings @ self.loadings.T, axis=1)


def pca(matrix: Matrix, n_components: int, seed: int = 0) -> Projection:
    """Find the top principal axes; fewer if the data has lower rank.

    Up to a few thousand features the covariance matrix is summed over row blocks and solved
    exactly, in O(n p²) time and O(p²) memory. Wider data goes to block Lanczos, at O(non-zeros) a
    pass, until no component's variance grows by 1% in a pass.
    """
    n, width = matrix.shape
    summary = matrix.summary
    spread = (summary.highs - summary.lows).max()
    use_single = n * width**2 > _DOUBLE_IS_CHEAP and 1e-6 < spread < 1e6
    for dtype in (np.float32, np.float64) if use_single else (np.float64,):
        centered = _Centered(matrix, summary.means, dtype)
        if width <= _MAX_GRAM_FEATURES:
            squares, axes = dense_eigenpairs(centered.gram(), n_components)
        else:
            start = _start_block(summary.variances, summary.highs > summary.lows, seed)
            squares, axes = top_eigenpairs(
                centered.gram_times, start.astype(dtype), n_components, _KRYLOV_TOL
            )
        if len(squares) == n_components and squares[-1] * _SINGLE_RANGE > squares[0]:
            break
    real = squares > 1e-13 * squares.max(initial=0)
    axes = np.ascontiguousarray(axes[:, real])
    return Projection(summary.means, axes * fix_signs(axes), squares[real] / max(1, n - 1))


def scatter_matrix(matrix: Matrix) -> np.ndarray:
    """(X - mean)' (X - mean) in float64, summed over row blocks."""
    return _Centered(matrix, matrix.summary.means, np.float64).gram()


def _start_block(variances: np.ndarray, varies: np.ndarray, seed: int) -> np.ndarray:
    """Random vectors dealt to features by rank of variance, so their order changes nothing."""
    start = np.empty((len(variances), _KRYLOV_WIDTH))
    ranked = np.argsort(-variances, kind="stable")
    start[ranked] = np.random.default_rng(seed).standard_normal(start.shape)
    return start * varies[:, None]


class _Centered:
    """Products with X - mean, which is never formed whole.

    Sizes of blocks depend on the values alone, so that a stream rounds as it would in memory.
    """

    def __init__(self, matrix: Matrix, mean: np.ndarray, dtype: DTypeLike) -> None:
        self.matrix, self.mean, self.dtype = matrix, mean, np.dtype(dtype)
        self.per_row = matrix.summary.n_nonzero.sum() / matrix.shape[0]
        # Centring after a sparse product cancels badly if a mean dwarfs the data's spread.
        self.stay_sparse = (
            matrix.is_sparse
            and self.per_row < 0.25 * matrix.shape[1]
            and mean @ mean <= 100 * matrix.summary.variances.sum()
        )

    def _rows_in(self, entries: int) -> int:
        return max(16, entries // self.matrix.shape[1])

    def gram(self) -> np.ndarray:
        part, size = partial(_gram, self.mean, self.dtype), min(self._rows_in(2**24), 8192)
        return self.matrix.total(part, size=size, label="Principal components")

    def times(self, vectors: np.ndarray) -> np.ndarray:
        out = np.empty((self.matrix.shape[0], vectors.shape[1]), self.dtype)
        if not self.stay_sparse:
            part = partial(_times, self.mean, vectors)
            return self.matrix.fill(out, part, size=self._rows_in(2**20))
        size = max(16, int(2**21 / max(16, self.per_row)))
        return self.matrix.fill(
            out, partial(_sparse_times, self.mean @ vectors, vectors), size=size
        )

    def gram_times(self, vectors: np.ndarray) -> np.ndarray:
        vectors, label = aligned_copy(vectors), "Principal components"
        if not self.stay_sparse:
            part = partial(_gram_times, self.mean, vectors)
            return self.matrix.total(part, size=self._rows_in(2**23), label=label)
        part = partial(_sparse_gram_times, self.mean @ vectors, vectors)
        total = self.matrix.total(part, size=min(-(-self.matrix.shape[0] // 2), 4096), label=label)
        total[:-1] -= np.outer(self.mean, total[-1])
        return total[:-1]


def _gram(mean: np.ndarray, dtype: np.dtype, rows: Matrix) -> np.ndarray:
    block = rows.dense(dtype, mean)
    return block.T @ block


def _times(mean: np.ndarray, vectors: np.ndarray, rows: Matrix) -> np.ndarray:
    return rows.dense(vectors.dtype, mean) @ vectors


def _gram_times(mean: np.ndarray, vectors: np.ndarray, rows: Matrix) -> np.ndarray:
    block = rows.dense(vectors.dtype, mean)
    return block.T @ (block @ vectors)


def _sparse_times(shift: np.ndarray, vectors: np.ndarray, rows: Matrix) -> np.ndarray:
    return WideRows(rows.values, vectors.dtype).product(vectors, shift)


def _sparse_gram_times(shift: np.ndarray, vectors: np.ndarray, rows: Matrix) -> np.ndarray:
    """The block's term, and in one more row the multiple of the mean still to be taken from it."""
    wide = WideRows(rows.values, vectors.dtype)
    scores = wide.product(vectors, shift)
    term = aligned_empty((rows.shape[1] + 1, vectors.shape[1]), vectors.dtype)
    term[:-1], term[-1] = 0, scores.sum(axis=0, dtype=np.float64)
    wide.add_transposed_product(scores, term)
    return term
