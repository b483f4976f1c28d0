"""k-means: a quick one for many small, compact groups, and a careful one for a few clusters."""

from typing import Any

import numpy as np

from isotherm.core._groups import group_means
from isotherm.core._work import blocks, each, single_openmp_thread

_SAMPLE_PER_CENTER = 24


def squared_norms(points: np.ndarray) -> np.ndarray:
    """The squared length of each row."""
    return np.einsum("ij,ij->i", points, points)


def nearest_center(
    points: np.ndarray, centers: np.ndarray, origin: Any = 0, unit: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest centre of each (point - origin) / unit, and the squared distance to it."""
    labels, squares = np.empty(len(points), np.intp), np.empty(len(points), centers.dtype)
    # With a column of ones beside the points, one product adds in the centres' norms too.
    right = np.vstack([-2 * centers.T, squared_norms(centers)])

    def assign(rows: slice) -> None:
        lifted = np.ones((rows.stop - rows.start, len(right)), centers.dtype)
        block = np.divide(points[rows] - origin, unit, out=lifted[:, :-1], casting="same_kind")
        scores = lifted @ right
        labels[rows] = scores.argmin(axis=1)
        squares[rows] = scores[np.arange(len(block)), labels[rows]] + squared_norms(block)

    each(assign, blocks(len(points), max(128, 2**19 // len(centers))))
    return labels, np.maximum(squares, 0)


def kmeans(
    points: np.ndarray,
    n_clusters: int,
    seed: int,
    *,
    n_iter: int = 3,
    outlying: float = 0.0,
    fewest: int = 1,
    origin: Any = 0,
    unit: float = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Centres from a few Lloyd steps on a sample, and every point's label. No cluster is empty.

    The centres are of (points - origin) / unit, which should be centred and of moderate scale. The
    share `outlying` of them starts far from the rest, so that rare populations get their own.
    A centre with under `fewest` of the sample, which has 24 points a centre, is dropped.
    """
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(points))
    sample = (points[shuffled[: _SAMPLE_PER_CENTER * n_clusters]] - origin) / unit
    sample = sample.astype(np.float32, copy=False)
    n_far = int(outlying * n_clusters)
    centers = sample[: n_clusters - n_far]
    if n_far:
        _, squares = nearest_center(sample, centers)
        # The top of weight / exponential noise is a weighted draw without replacement.
        far = np.argsort(-squares / rng.exponential(size=len(sample)), kind="stable")[:n_far]
        centers = np.vstack([centers, sample[far]])
    for _ in range(n_iter):
        _, labels = np.unique(nearest_center(sample, centers)[0], return_inverse=True)
        sizes = np.bincount(labels)
        centers = group_means(sample, labels)[sizes >= min(fewest, int(sizes.max()))]
    labels = nearest_center(points, centers, origin, unit)[0]
    used = np.bincount(labels, minlength=len(centers)) > 0
    return centers[used], (used.cumsum() - 1)[labels]


def k_clusters(
    points: np.ndarray, n_clusters: int, seed: int, *, at_most: bool = False
) -> np.ndarray:
    """Labels from a converged k-means on a sample. With `at_most`, fewer clusters will do."""
    from sklearn.cluster import KMeans  # slow to import, and most runs never cluster

    rows = np.random.default_rng(seed).permutation(len(points))[: max(3000, 20 * n_clusters)]
    origin, unit = points[rows].mean(axis=0), np.ptp(points[rows]) or 1
    sample = (points[rows] - origin) / unit
    n_distinct = len(np.unique(sample.round(5), axis=0))
    if n_clusters > n_distinct and not at_most:
        raise ValueError(f"n_clusters={n_clusters}, but only {n_distinct} cells can be told apart.")
    with single_openmp_thread():
        model = KMeans(min(n_clusters, n_distinct), n_init=3, random_state=seed).fit(sample)
    return nearest_center(points, model.cluster_centers_, origin, unit)[0]
