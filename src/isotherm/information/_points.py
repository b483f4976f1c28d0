"""Samples as points whose distances a neighbour estimate can trust."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from isotherm.core import Matrix, as_labels

FEWEST = 10


def dense(matrix: Matrix) -> np.ndarray:
    """A float64 copy."""
    return matrix.to_dense("Reduce it by PCA first.", np.float64)


def group_codes(groups: Any, matrix: Matrix) -> np.ndarray | None:
    """Each row's group, from 0."""
    if groups is None:
        return None
    return as_labels(groups, matrix.shape[0], matrix.row_names, "groups").codes.astype(np.intp)


def check_enough(n: int, what: str, fewest: int = FEWEST) -> None:
    """Neighbours say nothing in a handful of rows."""
    if n < fewest:
        raise ValueError(f"{what} has {n} different rows, and needs at least {fewest}.")


def originals(points: np.ndarray, sides: np.ndarray | int = 0) -> np.ndarray:
    """The rows that are no accidental copies, which would be each other's neighbours.

    In continuous data a few equal rows are copies. Many are an atom, as are any in discrete data.
    Rows on different `sides` are no copies.
    """
    first, inverse = Matrix(points).distinct_rows()
    if len(first) == len(points):
        return np.arange(len(points))
    is_continuous = len(first) >= 3 * FEWEST and any(
        len(np.unique(column)) > 0.99 * len(first) for column in points[first, :50].T
    )
    # One column cannot tell copies from rounding.
    if not is_continuous or (np.ptp(points, axis=0) > 0).sum() < 2:
        return np.arange(len(points))
    counts = np.bincount(inverse)
    is_kept = counts[inverse] > 8 * np.median(counts)
    is_kept[np.unique(2 * inverse + sides, return_index=True)[1]] = True
    return np.flatnonzero(is_kept)


def normal_scores(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each column's ranks as Gaussian quantiles, with ties broken at random.

    That changes no divergence or mutual information, and turns atoms and rounding into densities.
    """
    scores, quantiles = np.empty(points.shape), ndtri((np.arange(len(points)) + 0.5) / len(points))
    for column, own in zip(points.T, scores.T, strict=True):
        shuffled = rng.permutation(len(points))
        own[shuffled[np.argsort(column[shuffled], kind="stable")]] = quantiles
    return scores


def parted_scores(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`normal_scores` with a gap on both sides of each atom, where dependence may jump."""
    scores = normal_scores(points, rng)
    for column, own in zip(points.T, scores.T, strict=True):
        levels, counts = np.unique(column, return_counts=True)
        for atom in levels[counts >= max(30, len(points) / 10)]:
            own += 10 * np.sign(column - atom)
    return scores


def has_ties(points: np.ndarray) -> np.ndarray:
    """For each column, whether over 1% of its values repeat another."""
    return (np.diff(np.sort(points, axis=0), axis=0) == 0).mean(axis=0) > 0.01


def varying(points: np.ndarray, what: str) -> np.ndarray:
    """Without the constant columns."""
    if not (varies := np.ptp(points, axis=0) > 0).any():
        raise ValueError(f"Every column of {what} is constant.")
    return points[:, varies]


def usual_rows(points: np.ndarray) -> np.ndarray:
    """A mask without the few wild rows that would set a column's scale on their own."""
    low, high = np.quantile(points[:: 1 + len(points) // 5003], [0.02, 0.98], axis=0)
    reach = np.where(high > low, 2 * (high - low), np.inf)
    is_usual = ((points >= low - reach) & (points <= high + reach)).all(axis=1)
    is_few = 0.8 < is_usual.mean() < 1
    if is_few and np.array_equal(np.ptp(points, axis=0) > 0, np.ptp(points[is_usual], axis=0) > 0):
        return is_usual
    return np.ones(len(points), bool)


def spaced(points: np.ndarray, rng: np.random.Generator, *, standardize: bool) -> np.ndarray:
    """Ready for counting neighbours: a faint jitter settles ties by chance, and not by position."""
    usual = points[usual_rows(points)]
    points, spreads = points - usual.mean(axis=0), usual.std(axis=0)
    points /= np.where(spreads > 0, spreads, 1) if standardize else spreads.max() or 1
    return points + rng.normal(0, 1e-6, points.shape)


def whitening(residuals: np.ndarray) -> np.ndarray:
    """A map to unit covariance, which leaves out directions in which nothing varies."""
    if not (is_usual := usual_rows(residuals)).all():
        residuals = residuals[is_usual] - residuals[is_usual].mean(axis=0)
    units = np.sqrt(np.mean(residuals**2, axis=0))
    _, values, axes = np.linalg.svd(
        residuals / units / np.sqrt(len(residuals)), full_matrices=False
    )
    real = values > 1e-6 * values[0]
    return axes[real].T / values[real] / units[:, None]
