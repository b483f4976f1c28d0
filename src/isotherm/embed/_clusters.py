"""Clusters of cells in the diffusion potential."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score

from isotherm.core import check_integer, nearest_center

_MAX_FITTED, _MAX_SCORED = 5000, 1500


def cluster_points(
    points: np.ndarray, n_clusters: int | str, max_clusters: int, seed: int
) -> np.ndarray:
    """k-means labels. "auto" takes the number, up to `max_clusters`, with the best silhouette."""
    check_integer("n_clusters", n_clusters, also=["auto"])
    check_integer("max_clusters", max_clusters, 2)
    points = (points - points.mean(axis=0)) / (np.ptp(points) or 1)
    n_fitted = _MAX_FITTED if isinstance(n_clusters, str) else max(_MAX_FITTED, 20 * n_clusters)
    sample = points[np.random.default_rng(seed).permutation(len(points))[:n_fitted]]
    n_distinct = len(np.unique(sample.round(5), axis=0))

    def fit(k: int) -> KMeans:
        return KMeans(k, n_init=3, random_state=seed).fit(sample)

    if not isinstance(n_clusters, str):
        if n_clusters > n_distinct:
            raise ValueError(
                f"n_clusters={n_clusters}, but the potential tells only {n_distinct} cells apart."
            )
        return nearest_center(points, fit(n_clusters).cluster_centers_)[0]
    distances = pairwise_distances(sample[:_MAX_SCORED])

    def silhouette(model: KMeans) -> float:
        labels = model.labels_[:_MAX_SCORED]
        return silhouette_score(distances, labels, metric="precomputed") if np.ptp(labels) else -1

    models = [fit(k) for k in range(2, min(max_clusters, n_distinct - 1) + 1)]
    best = max(models, key=silhouette) if models else fit(1)
    return nearest_center(points, best.cluster_centers_)[0]
