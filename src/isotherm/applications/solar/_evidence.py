"""Evidence accumulation with dual-rooted trees (Galluccio et al. 2009)."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from isotherm.core import RandomState, as_square, check_integer
from isotherm.signals import spectral_clustering

_FLOOR, _MOST_CLUSTERS = 1e-3, 10


def co_association(distances: Any) -> np.ndarray:
    """For every two items, the share of all pairs of roots whose trees put them together.

    Two Prim trees, grown until they would touch, are the single-linkage clusters whose merger
    first joins their roots. So one tree of mergers gives the exact share, with no sampling.

    Examples
    --------
    >>> line = np.array([0, 1, 10, 12])
    >>> co_association(abs(line - line[:, None]))[0].round(2).tolist()
    [1.0, 0.67, 0.0, 0.0]
    """
    values = np.asarray(as_square(distances, "distances").values, float)
    tree = hierarchy.linkage(squareform(values + values.T, checks=False), "single")
    n, children = len(values), tree[:, :2].astype(int)
    shares = np.append(np.ones(n), tree[:, 3])[children].prod(axis=1) / (n * (n - 1) / 2)
    above = np.zeros(2 * n - 1)
    for merger in reversed(range(n - 1)):
        above[children[merger]] = above[n + merger] + shares[merger]
    tree[:, 2] = np.arange(n - 1)  # so that two items' height in the tree names their merger
    return squareform(above[n + hierarchy.cophenet(tree).astype(int)]) + np.eye(n)


def cluster_regions(
    distances: Any, n_clusters: int | None = None, *, random_state: RandomState = 0
) -> pd.Series:
    """Spectral clusters of the `co_association`; by default 2 to 10, at the widest eigengap."""
    check_integer("n_clusters", n_clusters, also=[None])
    if len(distances) <= (n_clusters or 2):
        raise ValueError(f"{len(distances)} regions are too few for {n_clusters or 2} clusters.")
    affinity = co_association(distances) + _FLOOR
    if n_clusters is None:
        scales = affinity.sum(axis=1) ** -0.5
        spectrum = np.linalg.eigvalsh(affinity * np.outer(scales, scales))[::-1]
        n_clusters = 2 + int(np.diff(spectrum[1 : _MOST_CLUSTERS + 1]).argmin())
    labels = spectral_clustering(affinity, n_clusters, random_state=random_state)
    return pd.Series(labels, getattr(distances, "index", None), name="cluster")
