"""Scores of how faithful a map is. Each works on a seeded sample, so it is quick at any size."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn import manifold
from sklearn.neighbors import kneighbors_graph

from isotherm.core import RandomState, align, as_labels, as_matrix, as_seed, members
from isotherm.graph import nearest_neighbors

_SAMPLE, _SOURCES = 2500, 600


def demap(embedding: Any, truth: Any, *, knn: int = 15, random_state: RandomState = 0) -> float:
    """Global fidelity: the rank correlation of map distances with geodesics in noise-free data.

    DEMaP is from Moon et al. (2019). Geodesics run through 2,500 sampled cells, on their `knn`
    neighbours joined by a spanning tree, and are compared for all pairs among 600 of them.
    """
    plotted, points = _paired_sample(embedding, truth, random_state)
    lengths = squareform(pdist(points))
    lengths = lengths / (lengths.max() or 1) + 1e-7  # SciPy takes zero for a missing edge
    np.fill_diagonal(lengths, 0)
    edges = kneighbors_graph(
        lengths, min(knn, len(points) - 1), mode="distance", metric="precomputed"
    )
    edges = edges.maximum(minimum_spanning_tree(lengths))
    m = min(_SOURCES, len(points))
    geodesics = dijkstra(edges, directed=False, indices=np.arange(m))[np.triu_indices(m, 1)]
    return float(spearmanr(geodesics, pdist(plotted[:m])).statistic)


def purity(embedding: Any, labels: Any, *, knn: int = 10, random_state: RandomState = 0) -> float:
    """Local fidelity: the share of each cell's `knn` nearest on the map that have its label."""
    plotted = as_matrix(embedding, "embedding")
    rows = _sample(plotted.shape[0], random_state)
    codes = as_labels(labels, plotted.shape[0], plotted.row_names, "labels").codes[rows]
    near, _ = nearest_neighbors(plotted.values[rows], knn)
    return float((codes[near] == codes[:, None]).mean())


def mixing(
    embedding: Any, batch: Any, labels: Any, *, knn: int = 30, random_state: RandomState = 0
) -> float:
    """Of a cell's nearest of its own label, the share from other batches, relative to chance.

    It is 1 for batches that are fully mixed, and 0 for ones that lie apart.
    """
    plotted = as_matrix(embedding, "embedding")
    (n, _), rows = plotted.shape, _sample(plotted.shape[0], random_state)
    batches, kinds = (
        as_labels(x, n, plotted.row_names, "labels").codes[rows] for x in (batch, labels)
    )
    found = expected = 0.0
    for own in (own for own in members(kinds) if len(own) > knn):
        near, codes = nearest_neighbors(plotted.values[rows[own]], knn)[0], batches[own]
        found += (codes[near] != codes[:, None]).sum() / knn
        expected += (len(own) - np.bincount(codes)[codes]).sum() / (len(own) - 1)
    if not expected:
        raise ValueError(f"No label has over {knn} cells and several batches.")
    return found / expected


def trustworthiness(
    embedding: Any, X: Any, *, knn: int = 10, random_state: RandomState = 0
) -> float:
    """Local fidelity without labels: 1 if neighbours on the map are neighbours in X, 0.5 by chance.

    The score is from Venna and Kaski (2001).
    """
    plotted, points = _paired_sample(embedding, X, random_state)
    return float(manifold.trustworthiness(points, plotted, n_neighbors=knn))


def _sample(n: int, random_state: RandomState) -> np.ndarray:
    return np.random.default_rng(as_seed(random_state)).permutation(n)[:_SAMPLE]


def _paired_sample(embedding: Any, data: Any, random_state: RandomState) -> list[np.ndarray]:
    plotted, reference = as_matrix(embedding, "embedding"), as_matrix(data, "the data")
    order = np.arange(reference.shape[0])[align(reference.row_names, plotted.row_names, "the data")]
    if len(order) != plotted.shape[0]:
        raise ValueError(f"The map has {plotted.shape[0]:,} cells, but the data {len(order):,}.")
    rows = _sample(len(order), random_state)
    parts = plotted.values[rows], reference.values[order[rows]]
    return [as_matrix(part).to_array() for part in parts]
