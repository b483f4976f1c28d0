"""Exact neighbours, and sums of kernels, a block of queries at a time."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from isotherm.core import blocks, compiled, imap, members
from isotherm.graph import Index

MOST_QUERIES = 20_000
"""A mean over more points than this gains little, so larger samples only lend their neighbours."""

_TREES_WIN = 6  # dimensions
_BINS, _MOST_FOLDS = 2048, 10

Folds = list[tuple[np.ndarray, np.ndarray]]
Reduce = Callable[[np.ndarray, np.ndarray], np.ndarray]


def over_neighbors(queries: np.ndarray, points: np.ndarray, k: int, reduce: Reduce) -> np.ndarray:
    """Stack reduce(indices, distances) over blocks of the queries' k nearest points."""
    tree = KDTree(points) if points.shape[1] <= _TREES_WIN and 30 * k < len(points) else None
    index = Index(points, "euclidean", k, True, 0) if tree is None else None

    def part(rows: slice) -> np.ndarray:
        if index is not None:
            return reduce(*index.query(queries[rows], k, None))
        distances, indices = tree.query(queries[rows], range(1, k + 1))  # type: ignore[union-attr]
        return reduce(indices, distances)

    size = min(2**19 // k + 1, max(256, len(queries) // 2 + 1))
    return np.concatenate(list(imap(part, blocks(len(queries), size), "Neighbours")))


def radii(queries: np.ndarray, points: np.ndarray, ks: np.ndarray, *, is_own: bool) -> np.ndarray:
    """Each query's distance to its k-th nearest point, itself apart if it `is_own`, for every k."""
    places = np.asarray(ks) - (not is_own)
    return over_neighbors(queries, points, int(places.max()) + 1, lambda _, found: found[:, places])


def neighbor_lists(points: np.ndarray, k: int) -> np.ndarray:
    """Each point's k nearest others. The points must all differ."""
    return over_neighbors(points, points, k + 1, lambda indices, _: indices[:, 1:].astype(np.int32))


def queried(points: np.ndarray, most: int = MOST_QUERIES) -> np.ndarray:
    """A fixed random choice of `most` rows at most. Even steps could fall in with a pattern."""
    if len(points) <= most:
        return np.arange(len(points))
    return np.sort(np.random.default_rng(0).choice(len(points), most, replace=False))


def folds(n: int, groups: np.ndarray | None, most: int = MOST_QUERIES) -> Folds:
    """Rows to judge, `most` in all, and those to judge them by: all, or those of other groups."""
    rows = np.arange(n)
    if groups is None:
        return [(queried(rows, most), rows)]
    if not (units := pd.factorize(groups)[0]).max():
        raise ValueError("groups must hold at least 2 groups.")
    dealt = members(np.random.default_rng(0).permutation(units.max() + 1)[units] % _MOST_FOLDS)
    return [(own[queried(own, 1 + most * len(own) // n)], np.delete(rows, own)) for own in dealt]


def log_kernel_density(
    queries: np.ndarray, points: np.ndarray, widths: np.ndarray, kernel: str, *, is_own: bool
) -> np.ndarray:
    """The log density at each query for each bandwidth, from one histogram of its distances."""
    d, step = points.shape[1], widths.max() * (8 if kernel == "gaussian" else 1.01) / _BINS
    ratios = (np.arange(_BINS) + 0.5)[:, None] * step / widths
    table = np.exp(-np.minimum(ratios**2 / 2, 300)) if kernel == "gaussian" else 1.0 * (ratios < 1)
    log_volume = d / 2 * np.log(2 * np.pi) if kernel == "gaussian" else log_ball(d)

    def part(rows: slice) -> np.ndarray:
        counts = np.zeros((rows.stop - rows.start, _BINS))
        _count_distances(queries[rows], columns, 1 / step, counts)
        counts[:, 0] -= is_own
        return counts @ table

    columns = np.ascontiguousarray(points.T)
    sums = np.concatenate(list(imap(part, blocks(len(queries), 256), "Kernels")))
    # An empty window counts as half a point, and not as a density of zero.
    sums = np.maximum(sums, 1e-130 if kernel == "gaussian" else 0.5)
    return np.log(sums / (len(points) - is_own)) - d * np.log(widths) - log_volume


def log_ball(d: float) -> float:
    """The log volume of the unit ball."""
    return d / 2 * math.log(math.pi) - math.lgamma(d / 2 + 1)


@compiled
def _count_distances(
    queries: np.ndarray, columns: np.ndarray, scale: float, out: np.ndarray
) -> None:
    squares = np.empty(columns.shape[1])
    for i in range(len(queries)):
        squares[:] = 0
        for axis in range(len(columns)):
            for j in range(len(squares)):
                squares[j] += (columns[axis, j] - queries[i, axis]) ** 2
        for j in range(len(squares)):
            out[i, int(min(np.sqrt(squares[j]) * scale, out.shape[1] - 1))] += 1
