"""Intrinsic dimension."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_seed,
    check_choice,
    check_integer,
    imap,
    working,
)
from isotherm.information._ensemble import Recipe
from isotherm.information._estimate import Estimate, Halving
from isotherm.information._near import MOST_QUERIES, neighbor_lists, over_neighbors, queried, radii
from isotherm.information._points import check_enough, dense, group_codes

_SHARES = np.array([1 / 4, 3 / 8, 1 / 2, 3 / 4, 1])
_EDGES, _DRAWS, _PATCH = 5, 3, 100
_EXPLAINED = 0.97
_ENOUGH_ROWS = 1500  # to average over, for an error of 0.6%, which is less than the bias


def intrinsic_dimension(
    X: Any,
    *,
    method: str = "mle",
    k: int = 20,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Estimate:
    """How many numbers it takes to say where a row lies, among its neighbours.

    Columns are used as they are, and equal rows count once. Noise adds dimensions, and above
    about 10 all methods run low.

    Parameters
    ----------
    method
        "mle": how the distance grows from the first neighbour to the `k`-th (Levina and Bickel
        2004), averaged over up to 1,500 rows. "graph": how the neighbour graph's length grows with
        the sample (Costa and Hero 2004). "linear": the principal components that hold 97% of the
        variance.
    groups
        Rows that are not independent, which the interval resamples together.

    Examples
    --------
    >>> u, v = np.random.default_rng(0).uniform(0, 3, (2, 2000))
    >>> round(intrinsic_dimension(np.column_stack([np.cos(u), np.sin(u), v])).value)
    2
    """
    check_choice("method", method, ["mle", "graph", "linear"])
    check_integer("k", k, 3)
    matrix, seed = as_columns(X, "X"), as_seed(random_state)
    points, first, _ = _distinct(matrix, method, k)
    units = group_codes(groups, matrix)

    def estimate(rows: np.ndarray) -> float:
        own = points[rows]
        if method == "mle":
            return mle_dimension(own, k, _ENOUGH_ROWS * len(own) // len(points) + 1)
        if method == "linear":
            variances = np.linalg.svd(own - own.mean(axis=0), compute_uv=False) ** 2
            return 1.0 + np.searchsorted(variances.cumsum(), _EXPLAINED * variances.sum())
        return _growth(lambda at: _graph_length(own[at]), len(own), np.random.default_rng(seed))

    with working(n_jobs):
        value = estimate(np.arange(len(points)))
    halving = Halving(
        estimate, np.zeros(len(points), int), None if units is None else units[first], seed
    )
    recipe = Recipe(method, np.array([k]), np.ones(1))
    limits = 0, points.shape[1]
    return Estimate.of(
        "intrinsic dimension",
        recipe,
        np.array([value]),
        value,
        halving,
        limits=limits,
        n_jobs=n_jobs,
    )


def local_dimension(
    X: Any,
    *,
    method: str = "mle",
    k: int = 20,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> np.ndarray:
    """The dimension about each row, pooled over its `k` neighbours; see `intrinsic_dimension`.

    "graph" gives whole numbers, by a vote on estimates from each row's 100 nearest (Carter, Raich
    and Hero 2010), and is far slower. Of over 20,000 rows, that many are estimated, and each of the
    others takes the value of its nearest.
    """
    check_choice("method", method, ["mle", "graph"])
    check_integer("k", k, 3)
    (points, _, copies), seed = _distinct(as_columns(X, "X"), method, k), as_seed(random_state)
    with working(n_jobs):
        if len(points) > MOST_QUERIES:
            anchors = points[queried(points, MOST_QUERIES)]
            nearest = over_neighbors(points, anchors, 1, lambda indices, _: indices[:, 0])
            points, copies = anchors, nearest[copies]
        size = min(len(points) - 1, k if method == "mle" else max(k, _PATCH - 1))
        patches = np.column_stack([np.arange(len(points)), neighbor_lists(points, size)])
        if method == "mle":
            pooled = _slopes(points, points, k)[patches].mean(axis=1)
            return (1 / np.maximum(pooled, 1 / points.shape[1]))[copies]

        def estimate(row: int) -> int:
            distances = squareform(pdist(points[patches[row]]))
            found = _growth(
                lambda at: np.sort(distances[np.ix_(at, at)])[:, : _EDGES + 1].sum(),
                len(distances),
                np.random.default_rng([seed, row]),
            )
            return int(np.clip(round(found), 1, points.shape[1]))

        own = np.fromiter(imap(estimate, range(len(points)), "Patches"), int)
        return np.array([np.bincount(votes).argmax() for votes in own[patches[:, : k + 1]]])[copies]


def mle_dimension(points: np.ndarray, k: int = 20, most: int = _ENOUGH_ROWS) -> float:
    """The global estimate for points that all differ, from `most` of them."""
    slopes = _slopes(points[queried(points, most)], points, k)
    return 1 / max(float(slopes.mean()), 1e-3)


def support_dimension(points: np.ndarray) -> int:
    """The number of columns, unless the points clearly lie on a surface of fewer dimensions."""
    n, d = points.shape
    found = mle_dimension(points, most=300) if d > 1 else 1
    is_surface = found < 0.72 * d and found < 0.8 * _seeming_dimension(min(n, 2000), min(d, 200))
    return max(1, round(found)) if is_surface else d


@lru_cache(64)
def _seeming_dimension(n: int, d: int) -> float:
    """What n rows that fill d dimensions seem to have, which is ever further short of d."""
    return mle_dimension(np.random.default_rng(0).normal(size=(n, d)), most=300)


def _distinct(matrix: Matrix, method: str, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    first, copies = matrix.distinct_rows()
    check_enough(len(first), "X", {"mle": k + 1, "graph": 8 * (_EDGES + 1), "linear": 2}[method])
    return dense(matrix)[first], first, copies


def _slopes(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    """Each query's mean log ratio of its k-th distance to the nearer ones: 1 / dimension."""

    def reduce(_: np.ndarray, distances: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(distances[:, 1:], 1e-300))
        return logs[:, -1] - logs[:, :-1].mean(axis=1)

    return over_neighbors(queries, points, min(k + 1, len(points)), reduce)


def _graph_length(points: np.ndarray) -> float:
    lengths = radii(points[queried(points)], points, np.arange(1, _EDGES + 1), is_own=True)
    return float(lengths.mean() * len(points))


def _growth(length: Any, n: int, rng: np.random.Generator) -> float:
    """The m for which the length of the graph on a subset grows as size^(1 - 1 / m)."""
    sizes = (_SHARES * n).astype(int)
    lengths = [
        np.mean([length(rng.permutation(n)[:size]) for _ in range(_DRAWS if size < n else 1)])
        for size in sizes
    ]
    return 1 / max(1 - np.polyfit(np.log(sizes), np.log(lengths), 1)[0], 1e-3)
