"""Nearest neighbours: exact when small, otherwise to a recall measured on a sample."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.metrics import pairwise_distances

from isotherm.core import (
    RandomState,
    as_matrix,
    as_seed,
    blocks,
    check_integer,
    check_memory,
    compiled,
    each,
    kmeans,
    members,
    squared_norms,
    working,
)
from isotherm.graph._shortlist import Shortlist

_TARGET_RECALL = 0.95
_RECALL_SAMPLE = 256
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
        neighbours of a sample.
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
    """Points cut into compact groups. A query scans as many of the nearest groups as recall needs.

    Scanning a group is one matrix product, taken about the group's centre so that it stays accurate
    in float32 however far the group lies from the origin.
    """

    EXACT = 8192
    """Up to this many points, the search is exact by default."""

    def __init__(
        self, points: np.ndarray, metric: Any, k: int, exact: bool | None, seed: int
    ) -> None:
        self.metric = metric
        self._by_product = metric in _EUCLIDEAN + _ANGULAR
        self._points = self._prepare(points)
        n = len(points)
        self._origin = self._points.mean(axis=0, dtype=np.float64).astype(self._points.dtype)
        self._unit = float(np.ptp(self._points, axis=0).max()) or 1.0
        self._options = _metric_options(points, metric)
        self.exact = not self._by_product or (n <= self.EXACT if exact is None else exact)
        self.recall = 1.0
        self._home = np.zeros(n, np.intp)
        if self.exact:
            self._groups = [np.arange(rows.start, rows.stop) for rows in blocks(n, _TILE)]
            self._centers = np.tile(self._origin, (len(self._groups), 1))
            self._n_probes = len(self._groups)
        else:
            self._partition(seed)
            self._calibrate(k, seed)

    def neighbors(self, k: int, rows: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest other points of the indexed points, or of the chosen ones."""
        queries = self._points if rows is None else self._points[rows]
        own = np.arange(len(queries)) if rows is None else rows
        return self._search(queries, self._home[own], k, "Neighbours", own)

    def query(
        self, points: np.ndarray, k: int, label: str | None = "Neighbours of new cells"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest indexed points of new points."""
        queries = self._prepare(points).astype(self._points.dtype, copy=False)
        home = np.zeros(len(queries)) if self.exact else self._nearest_groups(queries, 1)[:, 0]
        return self._search(queries, home, k, label)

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

    def _partition(self, seed: int) -> None:
        standard = self._points - self._origin
        standard /= self._unit
        n_groups = max(2, int(1.5 * len(standard) ** 0.5))
        centers, labels = kmeans(standard.astype(np.float32, copy=False), n_groups, seed, n_iter=2)
        # Number the groups so that a run of them, and so a block of queries, lies together.
        order = leaves_list(linkage(centers, "ward")) if len(centers) > 1 else [0]
        self._home = np.argsort(order)[labels]
        self._centers = centers[order].astype(standard.dtype) * self._unit + self._origin
        self._groups = members(self._home, len(centers))

    def _calibrate(self, k: int, seed: int) -> None:
        """Choose the number of probes on one sample, and measure the recall on another."""
        n, n_groups = len(self._points), len(self._groups)
        sample = np.random.default_rng(seed).permutation(n)[: 2 * _RECALL_SAMPLE]
        queries = self._points[sample]
        self._n_probes = n_groups
        truth = self._search(queries, np.zeros(len(sample)), k, None, sample)[0]
        ranks = np.argsort(self._nearest_groups(queries, n_groups), axis=1)
        needed = np.take_along_axis(ranks, self._home[truth], axis=1) + 1
        self._n_probes = int(np.quantile(needed[::2], _TARGET_RECALL, method="higher"))
        # Harder points can be few and unevenly sampled, so the second half may only add probes.
        enough = int(np.quantile(needed[1::2], _TARGET_RECALL - 0.02, method="higher"))
        self._n_probes = max(self._n_probes, enough, min(3, n_groups))
        self.recall = float((needed[1::2] <= self._n_probes).mean())

    def _squares(
        self,
        queries: np.ndarray,
        asking: np.ndarray,
        points: np.ndarray,
        ids: np.ndarray,
        center: np.ndarray,
        dtype: Any,
    ) -> np.ndarray:
        """Squared distances from one product: (q, |q|², 1) · (-2x, 1, |x|²)."""
        left, right = (np.empty((len(rows), len(center) + 2), dtype) for rows in (asking, ids))
        _lift(queries, asking, center, np.array([1 / self._unit, 1], center.dtype), left)
        _lift(points, ids, center, np.array([1 / self._unit, -2], center.dtype), right)
        return left @ right.T

    def _nearest_groups(self, queries: np.ndarray, count: int) -> np.ndarray:
        shortlist, ids = Shortlist(len(queries), count), np.arange(len(self._centers))
        for rows in blocks(len(queries), 2 * _TILE):
            asking = np.arange(rows.start, rows.stop)
            squares = self._squares(queries, asking, self._centers, ids, self._origin, np.float64)
            shortlist.offer(asking, ids, squares)
        return shortlist.best()

    def _search(
        self,
        queries: np.ndarray,
        home: np.ndarray,
        k: int,
        label: str | None,
        own: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest points of each query, leaving out the point that is its `own`."""
        ids = np.empty((len(queries), k), np.int32)
        distances = np.empty(ids.shape, np.float64 if self.exact else queries.dtype)
        order = np.argsort(home, kind="stable")  # queries that lie together probe the same groups

        def search(span: slice) -> None:
            rows = order[span]
            found = self._scan(queries[rows], k + (own is not None))
            measured = self._measure(queries[rows], found)
            if own is not None:
                measured[found == own[rows, None]] = np.inf
            nearest_first = np.argsort(measured, axis=1, kind="stable")[:, :k]
            ids[rows] = np.take_along_axis(found, nearest_first, axis=1)
            distances[rows] = np.take_along_axis(measured, nearest_first, axis=1)

        scans_all = self._n_probes == len(self._groups)
        each(search, blocks(len(queries), _TILE // 2 if scans_all else 2**18 // (k + 32)), label)
        return ids, distances

    def _visits(self, queries: np.ndarray, k: int) -> list[tuple[int, np.ndarray]]:
        """Each group to scan, with the queries that probe it."""
        n_groups = len(self._groups)
        sizes = np.array([len(group) for group in self._groups])
        # Enough probes that even the smallest groups hold k points between them.
        count = max(self._n_probes, int(np.searchsorted(np.sort(sizes).cumsum(), k)) + 1)
        if count >= n_groups:
            return [(group, np.arange(len(queries))) for group in range(n_groups)]
        probes = self._nearest_groups(queries, count)
        wanted = (np.arange(count) < self._n_probes) | (
            sizes[probes].cumsum(axis=1) - sizes[probes] < k
        )
        asking, rank = np.nonzero(wanted)
        visitors = members(probes[wanted], n_groups)
        # The nearest groups go first: they set a tight limit, which makes the rest cheap to reject.
        visited, n_visitors = np.unique(probes[wanted], return_counts=True)
        mean_ranks = np.bincount(probes[wanted], rank)[visited] / n_visitors
        return [(group, asking[visitors[group]]) for group in visited[np.argsort(mean_ranks)]]

    def _scan(self, queries: np.ndarray, k: int) -> np.ndarray:
        shortlist = Shortlist(len(queries), k)
        dtype = np.float64 if self.exact else np.float32
        for group, asking in self._visits(queries, k):
            for tile in blocks(len(self._groups[group]), 2**21 // len(asking)):
                ids = self._groups[group][tile]
                if self._by_product:
                    center = self._centers[group]
                    scores = self._squares(queries, asking, self._points, ids, center, dtype)
                else:
                    scores = self._pairwise(queries, self._points[ids])
                shortlist.offer(asking, ids, scores)
        return shortlist.best()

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
def _lift(
    points: np.ndarray, rows: np.ndarray, center: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Write (f x, |x|², 1) for x = (point - center) * scale, ending (1, |x|²) if f is negative."""
    width, scale, factor = len(center), factors[0], factors[1]
    for a in range(len(rows)):
        point, lifted, total = points[rows[a]], out[a], out.dtype.type(0)
        for j in range(width):
            lifted[j] = (point[j] - center[j]) * scale * factor
        for j in range(width):
            total += lifted[j] * lifted[j]
        lifted[width + (factor < 0)], lifted[width + (factor > 0)] = total / factor**2, 1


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
