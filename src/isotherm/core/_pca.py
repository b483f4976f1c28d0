"""Centred principal components from row blocks."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from isotherm.core._eigen import dense_eigenpairs, fix_signs, top_eigenpairs
from isotherm.core._matrix import Matrix
from isotherm.core._products import WideRows, aligned_copy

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

        def part(rows: slice) -> np.ndarray:
            block = matrix.dense(rows, np.float64, self.mean)
            return np.linalg.norm(block - block @ self.loadings @ self.loadings.T, axis=1)

        return np.concatenate(list(matrix.map_rows(part, max(16, 2**20 // matrix.shape[1]))))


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


def _start_block(variances: np.ndarray, varies: np.ndarray, seed: int) -> np.ndarray:
    """Random vectors dealt to features by rank of variance, so their order changes nothing."""
    start = np.empty((len(variances), _KRYLOV_WIDTH))
    ranked = np.argsort(-variances, kind="stable")
    start[ranked] = np.random.default_rng(seed).standard_normal(start.shape)
    return start * varies[:, None]


class _Centered:
    """Products with X - mean, which is never formed whole."""

    def __init__(self, matrix: Matrix, mean: np.ndarray, dtype: DTypeLike) -> None:
        self.matrix, self.mean, self.dtype = matrix, mean, np.dtype(dtype)
        self.block = partial(matrix.dense, dtype=dtype, shift=mean)
        # Centring after a sparse product cancels badly if a mean dwarfs the data's spread.
        self.stay_sparse = (
            matrix.is_sparse
            and matrix.values.nnz < 0.25 * matrix.shape[0] * matrix.shape[1]
            and mean @ mean <= 100 * matrix.summary.variances.sum()
        )

    def _rows_in(self, entries: int) -> int:
        return max(16, entries // self.matrix.shape[1])

    def gram(self) -> np.ndarray:
        def part(rows: slice) -> np.ndarray:
            block = self.block(rows)
            return block.T @ block

        width = self.matrix.shape[1]
        total = np.zeros((width, width), self.dtype)
        size = min(self._rows_in(2**24), 8192)
        for term in self.matrix.map_rows(part, size, "Principal components"):
            total += term
        return total

    def times(self, vectors: np.ndarray) -> np.ndarray:
        out = np.empty((self.matrix.shape[0], vectors.shape[1]), self.dtype)
        shift = self.mean @ vectors

        def fill(rows: slice) -> None:
            if self.stay_sparse:
                out[rows] = WideRows(self.matrix.values, rows, self.dtype).product(vectors, shift)
            else:
                np.matmul(self.block(rows), vectors, out=out[rows])

        list(self.matrix.map_rows(fill, None if self.stay_sparse else self._rows_in(2**20)))
        return out

    def gram_times(self, vectors: np.ndarray) -> np.ndarray:
        vectors, shift = aligned_copy(vectors), self.mean @ vectors

        def part(rows: slice) -> tuple[np.ndarray, Any]:
            """The block's term, and the multiple of the mean still to be taken from it."""
            if not self.stay_sparse:
                block = self.block(rows)
                return block.T @ (block @ vectors), 0
            wide = WideRows(self.matrix.values, rows, self.dtype)
            scores = wide.product(vectors, shift)
            return wide.transposed_product(scores), scores.sum(axis=0, dtype=np.float64)

        n = self.matrix.shape[0]
        size = min(-(-n // 2), 4096) if self.stay_sparse else self._rows_in(2**23)
        total, excess = np.zeros(vectors.shape, self.dtype), np.zeros(len(shift))
        for term, sums in self.matrix.map_rows(part, size, "Principal components"):
            total += term
            excess += sums
        total -= np.outer(self.mean, excess)
        return total
