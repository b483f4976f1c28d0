"""Clusters of cells in the diffusion potential."""

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score

from isotherm.core import nearest_center

_MAX_FITTED, _MAX_SCORED = 3000, 1500
_HEAD_START, _FAVOURED = 0.04, 8
_MIN_COHESION = 0.7


def k_clusters(points: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """k-means labels."""
    points, sample, n_distinct = _prepare(points, max(_MAX_FITTED, 20 * n_clusters), seed)
    if n_clusters > n_distinct:
        raise ValueError(
            f"n_clusters={n_clusters}, but the potential tells only {n_distinct} cells apart."
        )
    return nearest_center(points, _fit(sample, n_clusters, seed).cluster_centers_)[0]


def natural_clusters(
    points: np.ndarray, links: sparse.csr_array, max_clusters: int, share: float, seed: int
) -> np.ndarray:
    """k-means labels with the best silhouette, among those that the `links` bear out.

    The points are one component, which holds `share` of all cells and gets that of `max_clusters`.
    """
    points, sample, n_distinct = _prepare(points, _MAX_FITTED, seed)
    most = min(round(max_clusters * share), n_distinct // 5)  # a silhouette needs several cells
    distances = pairwise_distances(sample[:_MAX_SCORED])

    def merit(model: KMeans) -> float:
        labels = model.labels_[:_MAX_SCORED]
        score = silhouette_score(distances, labels, metric="precomputed") if np.ptp(labels) else -1
        return score + _HEAD_START * min(model.n_clusters, _FAVOURED * share)

    models = [_fit(sample, k, seed) for k in range(2, most + 1)]
    for model in sorted(models, key=merit, reverse=True):
        labels = nearest_center(points, model.cluster_centers_)[0]
        if _cohesion(links, labels) >= _MIN_COHESION:
            return labels
    return np.zeros(len(points), np.intp)


def _prepare(points: np.ndarray, n_fitted: int, seed: int) -> tuple[np.ndarray, np.ndarray, int]:
    points = (points - points.mean(axis=0)) / (np.ptp(points) or 1)
    sample = points[np.random.default_rng(seed).permutation(len(points))[:n_fitted]]
    return points, sample, len(np.unique(sample.round(5), axis=0))


def _fit(sample: np.ndarray, k: int, seed: int) -> KMeans:
    return KMeans(k, n_init=3, random_state=seed).fit(sample)


def _cohesion(links: sparse.csr_array, labels: np.ndarray) -> float:
    """Newman's assortativity: 1 if no link leaves a cluster, 0 if links ignore the clusters."""
    own = np.repeat(labels, np.diff(links.indptr))
    shares = np.bincount(own, links.data) / links.data.sum()
    leaving = links.data[own != labels[links.indices]].sum() / links.data.sum()
    return 1 - leaving / (1 - shares @ shares or 1)
