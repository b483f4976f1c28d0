"""Centred and scaled tables that are never written out, and their covariances in each fold."""

from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement
from typing import Any, Self

import numpy as np
from scipy import sparse

from isotherm.core import (
    Matrix,
    blocks,
    check_memory,
    compiled,
    imap,
    sparse_product,
    top_eigenpairs,
)


@dataclass(frozen=True, eq=False)
class Scaled:
    """(values - means) * factors, for dense or sparse values. A constant column's factor is 0."""

    values: Any
    means: np.ndarray
    factors: np.ndarray
    is_standard: bool = False

    @classmethod
    def of(cls, values: Any, *, scale: bool = True, ddof: int = 1) -> Self:
        """With mean 0 and, if `scale`, variance 1. A `Matrix` lends the moments that it knows."""
        known = values.summary if isinstance(values, Matrix) else None
        values = _in_doubles(values if known is None else values.values)
        if known is not None and (known.means**2 < 1e3 * known.variances).all():  # or digits cancel
            means, variances = known.means, known.variances
        else:
            means, variances = column_moments(values)
        n = values.shape[0]
        spreads = np.sqrt(variances * n / max(n - ddof, 1)) if scale else 1.0
        return cls(values, means, 1 / np.where(variances > 0, spreads, np.inf), scale)

    @classmethod
    def plain(cls, values: np.ndarray) -> Self:
        """As they are."""
        return cls(_in_doubles(values), np.zeros(values.shape[1]), np.ones(values.shape[1]))

    @property
    def shape(self) -> tuple[int, int]:
        """Samples by features."""
        return self.values.shape

    def like(self, values: Any) -> Self:
        """Other rows, with the same centre and scale."""
        return replace(self, values=_in_doubles(values))

    def rows(self, kept: np.ndarray, center: bool) -> Self:
        """Some rows, with the same scale and perhaps their own centre."""
        values = self.values[kept]
        return replace(self, values=values, means=values.mean(axis=0) if center else self.means)

    def shuffled(self, order: np.ndarray, signs: np.ndarray) -> Self:
        """The rows in this order. Signs may change only in a `plain` table."""
        values = self.values[order]
        return replace(self, values=values * signs[:, None] if (signs != 1).any() else values)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """X @ weights."""
        weights = np.ascontiguousarray(weights * self.factors[:, None])
        if sparse.issparse(self.values) and weights.size:
            return sparse_product(self.values, weights) - self.means @ weights
        return self.values @ weights - self.means @ weights

    def back(self, scores: np.ndarray) -> np.ndarray:
        """X' @ scores."""
        found = scores.T @ self.values
        for row, total in zip(found, scores.sum(axis=0), strict=True):
            row -= total * self.means
        found *= self.factors
        return found.T

    def principal_axes(self, k: int, seed: int, tol: float) -> np.ndarray:
        """Up to k, found on the shorter side."""
        side = min(self.shape)
        start = np.random.default_rng(seed).standard_normal((side, min(k, side, 64)))
        if side == self.shape[1]:
            return top_eigenpairs(lambda v: self.back(self.times(v)), start, k, tol)[1]
        squares, left = top_eigenpairs(lambda v: self.times(self.back(v)), start, k, tol)
        is_real = squares > 1e-12 * squares[0]
        return self.back(left[:, is_real] / np.sqrt(squares[is_real]))

    def columns(self, used: Any) -> Self:
        """Some of the features."""
        return type(self)(self.values[:, used], self.means[used], self.factors[used])

    def dense(self, rows: Any = slice(None), dtype: Any = float) -> np.ndarray:
        """Some rows, written out."""
        rows = np.arange(self.shape[0])[rows]
        size = f"A dense {len(rows):,} x {self.shape[1]:,} view"
        if len(rows) * self.shape[1] > 2**25:
            check_memory(8 * len(rows) * self.shape[1], size, "Keep fewer features.")
        if sparse.issparse(self.values):
            return ((self.values[rows].toarray() - self.means) * self.factors).astype(dtype)
        out = np.empty((len(rows), self.shape[1]), dtype)
        _gather(np.ascontiguousarray(self.values), rows, self.means, self.factors, out)
        return out


def _in_doubles(values: Any) -> Any:
    if sparse.issparse(values):
        return values.astype(float, copy=False)
    return np.ascontiguousarray(values, float)


def column_moments(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Means and variances, which are exactly 0 for a constant column."""
    if sparse.issparse(values):
        summary = Matrix(values).summary
        return summary.means, summary.variances * (summary.highs > summary.lows)
    spans = blocks(len(values), 2**21 // max(1, values.shape[1]))
    shifts, squares = np.sum(
        list(imap(lambda rows: _sums(values[rows], values[0]), spans)), axis=0
    ) / len(values)
    return values[0] + shifts, np.maximum(squares - shifts**2, 0)


@compiled
def _sums(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    out = np.zeros((2, len(origin)))
    sums, squares = out[0], out[1]
    for row in values:
        for j in range(len(row)):
            sums[j] += row[j] - origin[j]
            squares[j] += (row[j] - origin[j]) ** 2
    return out


@compiled
def _gather(
    values: np.ndarray, rows: np.ndarray, means: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        row, own = values[rows[i]], out[i]
        for j in range(len(row)):
            own[j] = (row[j] - means[j]) * factors[j]


_LARGE = 10**9
Covariances = dict[tuple[int, int], np.ndarray]


class Moments:
    """Products of tables, summed over parts of the rows so that each fold costs a subtraction.

    `parts` are the rows that folds leave out. Without `own`, only different tables are multiplied.
    Nothing then inverts the products, so large ones are made in single precision.
    """

    def __init__(
        self, tables: list[Scaled], parts: list[np.ndarray], *, own: bool, center: bool = True
    ) -> None:
        self._tables, self._center, self._n = tables, center, tables[0].shape[0]
        pairs = combinations_with_replacement if own else combinations
        self._pairs = list(pairs(range(len(tables)), 2))
        size = self._n * sum(tables[a].shape[1] * tables[b].shape[1] for a, b in self._pairs)
        is_large = size > _LARGE and all(table.is_standard for table in tables)
        self._dtype = np.float32 if is_large and not own else float
        every = np.concatenate([np.arange(0), *parts])
        if len(np.unique(every)) < len(every):
            self._parts, self._total = list(map(self._sum, parts)), self._sum(np.arange(self._n))
        else:
            self._parts = list(map(self._sum, parts))
            rest = np.setdiff1d(np.arange(self._n), every)
            self._total = _add(self._parts + [self._sum(rest)] * bool(len(rest)))

    def _sum(self, rows: np.ndarray) -> dict[Any, Any]:
        def products(span: slice) -> dict[Any, Any]:
            own = [table.dense(rows[span], self._dtype) for table in self._tables]
            found: dict[Any, Any] = {(a, b): own[a].T @ own[b] for a, b in self._pairs}
            found |= {m: np.ones(len(block), block.dtype) @ block for m, block in enumerate(own)}
            return {"n": len(own[0])} | {k: x.astype(float, copy=False) for k, x in found.items()}

        return _add(imap(products, blocks(len(rows), 2600)))

    def covariances(self, fold: int | None = None, ddof: int = 1) -> Covariances:
        """Those of all rows, or of the rows that a fold keeps, for each pair of tables."""
        left_out = None if fold is None else self._parts[fold]
        kept = {k: total - (left_out[k] if left_out else 0) for k, total in self._total.items()}
        found = {}
        for a, b in self._pairs:
            if self._center:
                kept[a, b] -= np.outer(kept[a] / kept["n"], kept[b])
            kept[a, b] /= kept["n"] - ddof * self._center
            found[b, a], found[a, b] = kept[a, b].T, kept[a, b]
        return found


def _add(parts: Any) -> dict[Any, Any]:
    total: dict[Any, Any] = {}
    for part in parts:
        total = {key: total[key] + own for key, own in part.items()} if total else part
    return total
