"""Nearest neighbours: exact when small, otherwise to a recall measured on a sample."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances

from isotherm.core import (
    Deferred,
    RandomState,
    as_matrix,
    as_seed,
    blocks,
    check_integer,
    check_memory,
    compiled,
    evaluate,
    nearest_center,
    squared_norms,
    working,
)
from isotherm.graph._partition import Partition, lift
from isotherm.graph._probe import Probe
from isotherm.graph._shortlist import Shortlist

_TILE = 512
_EUCLIDEAN = ("euclidean", "l2")
_ANGULAR = ("cosine", "correlation")
_BOOLEAN = (
    *("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"),
)
DISCRETE = (*_BOOLEAN, "hamming", "matching", "braycurtis", "canberra", "haversine")
"""Metrics that need the features as they are, and mean nothing on principal components."""
_SCALED = ("seuclidean", "mahalanobis")


def nearest_neighbors(
    X: Any,
    k: int,
    *,
    metric: Any = "euclidean",
    exact: bool | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's k nearest other rows.

    Parameters
    ----------
    X
        Points in rows. They are searched as given, densely and without PCA.
    k
        The number of neighbours.
    metric
        Any metric of `sklearn.metrics.pairwise_distances`. Only "euclidean", "cosine" and
        "correlation" have an approximate search.
    exact
        By default the search is exact up to 8,192 rows, and above that finds 95% of the true
        neighbours of a sample, or 93% above 250,000 rows.
    n_jobs, random_state
        Threads (None for all cores), and the seed of the approximate search.

    Returns
    -------
    indices, distances
        Both of shape (n, k), nearest first.

    Examples
    --------
    >>> nearest_neighbors([[0], [1], [3]], 1)[0].ravel().tolist()
    [1, 0, 1]
    """
    check_integer("k", k)
    check_metric(metric)
    with working(n_jobs):
        matrix = as_matrix(X)
        n = matrix.shape[0]
        if k >= n:
            raise ValueError(f"k={k} needs at least {k + 1} rows, but X has {n}. Lower k.")
        check_memory(24 * n * k, f"A search for {k:,} neighbours", "Lower k.")
        points = matrix.to_array("Reduce it by PCA first.")
        return Index(points, metric, k, exact, as_seed(random_state)).neighbors(k)


def check_metric(metric: Any) -> None:
    """Refuse a metric that scikit-learn does not know, before any work."""
    try:
        if not callable(metric) and metric not in _EUCLIDEAN + _ANGULAR + _SCALED:
            pairwise_distances(np.eye(3, 2) > 0, metric=metric)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Unknown metric {metric!r}. Use 'euclidean', 'cosine', 'correlation', or another "
            "metric of sklearn.metrics.pairwise_distances."
        ) from error


class Index:
    """Points to search: all of them, or as much of a `Partition` as the recall needs."""

    EXACT = 8192
    """Up to this many points, the search is exact by default."""

    def __init__(
        self, points: np.ndarray, metric: Any, k: int, exact: bool | None, seed: int
    ) -> None:
        self.metric = metric
        self._by_product = metric in _EUCLIDEAN + _ANGULAR
        self._points = self._prepare(points)
        # A few rows far from the rest must not set the origin, nor make the others' squares vanish.
        sample = self._points[:: 1 + len(points) // 1000]
        self._origin, widest = np.median(sample, axis=0), float(np.ptp(self._points, axis=0).max())
        usual = float(np.median(np.abs(sample - self._origin).max(axis=1)))
        self._unit = math.sqrt(widest) * math.sqrt(usual or widest) or 1.0
        self._options = _metric_options(points, metric)
        self.exact = not self._by_product or (len(points) <= self.EXACT if exact is None else exact)
        self.recall = 1.0
        if not self.exact:
            self._partition = Partition(self._points, self._origin, self._unit, seed)
            self._probe = Probe(self._points, self._partition, k, seed)
            self.recall = self._probe.recall

    def neighbors(
        self, k: int, rows: np.ndarray | None = None, client: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest other points of the indexed points, or of the chosen ones."""
        own = np.arange(len(self._points)) if rows is None else rows
        home = None if self.exact else self._partition.home[own]
        return self._search(partial(self._others, k), own, home, k, "Neighbours", client)

    def query(
        self, points: np.ndarray, k: int, label: str | None = "Neighbours of new cells"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest indexed points of new points."""
        queries, home = self._prepare(points).astype(self._points.dtype, copy=False), None
        if not self.exact:
            centers = (self._partition.centers.astype(np.float64) - self._origin) / self._unit
            home = nearest_center(queries, centers, self._origin, self._unit)[0]
        return self._search(partial(self._nearest, k), queries, home, k, label)

    def _prepare(self, points: np.ndarray) -> np.ndarray:
        """Turn angles into Euclidean distances, on the unit sphere."""
        if self.metric not in _ANGULAR:
            return np.ascontiguousarray(points)
        points = np.array(points, np.float64, order="C")
        flat = np.ptp(points, axis=1) == 0 if self.metric == "correlation" else ~points.any(axis=1)
        if flat.any():
            raise ValueError(
                f"The {self.metric} distance is undefined for {flat.sum():,} rows, which are "
                f"{'constant' if self.metric == 'correlation' else 'all zero'}. Remove them."
            )
        if self.metric == "correlation":
            points -= points.mean(axis=1, keepdims=True)
        return points / np.sqrt(squared_norms(points))[:, None]

    def _search(
        self,
        find: Callable[..., tuple[np.ndarray, np.ndarray]],
        queries: np.ndarray,
        home: np.ndarray | None,
        k: int,
        label: str | None,
        client: Any = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """find(queries, homes) in blocks. Queries that lie together probe the same groups."""
        ids = np.empty((len(queries), k), np.int32)
        distances = np.empty(ids.shape, np.float64 if self.exact else self._points.dtype)
        order = np.arange(len(queries)) if home is None else np.argsort(home, kind="stable")
        # A block's queries share the work of fetching a group, so it grows with the groups.
        size = (
            _TILE // 2
            if home is None
            else max(2**18, 400 * math.isqrt(len(self._points))) // (k + 32)
        )
        spans = [order[span] for span in blocks(len(queries), size)]
        tasks = [
            Deferred(partial(tuple, [queries[x], None if home is None else home[x]])) for x in spans
        ]
        for rows, found in zip(spans, evaluate(find, tasks, client, label), strict=True):
            ids[rows], distances[rows] = found
        return ids, distances

    def _others(self, k: int, own: np.ndarray, home: np.ndarray | None) -> tuple[Any, Any]:
        return self._nearest(k, self._points[own], home, own)

    def _nearest(
        self, k: int, queries: np.ndarray, home: np.ndarray | None, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest points of each query, leaving out the point that is its `own`."""
        count = k + (own is not None)
        shortlist = (
            self._scan_all(queries, count)
            if home is None
            else self._probe.scan(queries, home, count)
        )
        found = shortlist.best()
        measured = self._measure(queries, found)
        if own is not None:
            measured[found == own[:, None]] = np.inf
        nearest_first = np.argsort(measured, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(found, nearest_first, 1), np.take_along_axis(
            measured, nearest_first, 1
        )

    def _scan_all(self, queries: np.ndarray, k: int) -> Shortlist:
        shortlist, asking = Shortlist(len(queries), k), np.arange(len(queries))
        about = partial(lift, center=self._origin, unit=self._unit, dtype=np.float64)
        left = about(queries, None) if self._by_product else queries
        for tile in blocks(len(self._points), _TILE):
            ids = np.arange(tile.start, tile.stop)
            if self._by_product:
                scores = left @ about(self._points, ids, is_target=True).T
            else:
                scores = self._pairwise(queries, self._points[tile])
            shortlist.offer(asking, ids, scores)
        return shortlist

    def _pairwise(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self.metric in _BOOLEAN:
            left, right = left != 0, right != 0
        distances = pairwise_distances(left, right, metric=self.metric, **self._options)
        if not np.isfinite(distances).all():
            raise ValueError(f"The {self.metric} distance is undefined between some of the rows.")
        return distances

    def _measure(self, queries: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """Distances to full precision, which the shortlist does not keep."""
        if not self._by_product:
            pairs = zip(queries[:, None], ids, strict=True)
            return np.vstack([self._pairwise(query, self._points[near]) for query, near in pairs])
        squares = np.empty(ids.shape)
        _squared_distances(queries, self._points, ids, squares)
        return squares / 2 if self.metric in _ANGULAR else np.sqrt(squares)


def _metric_options(points: np.ndarray, metric: Any) -> dict[str, np.ndarray]:
    """Scales that some metrics take from the data, and would otherwise take anew for each tile."""
    if metric == "seuclidean":
        return {"V": np.where(np.ptp(points, axis=0) > 0, points.var(axis=0, ddof=1), 1)}
    if metric == "mahalanobis":
        return {"VI": np.linalg.pinv(np.atleast_2d(np.cov(points.T)))}
    return {}


@compiled
def _squared_distances(
    queries: np.ndarray, points: np.ndarray, ids: np.ndarray, out: np.ndarray
) -> None:
    for a in range(len(ids)):
        query = queries[a]
        for b in range(ids.shape[1]):
            point, total = points[ids[a, b]], 0.0
            for j in range(len(point)):
                total += np.float64(query[j] - point[j]) ** 2
            out[a, b] = total
