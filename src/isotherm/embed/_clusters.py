"""Clusters of cells in the diffusion potential."""

import numpy as np
from scipy import sparse

from isotherm.core import (
    compiled,
    csr_rows,
    imap,
    k_clusters,
    members,
    sparse_product,
    top_eigenpairs,
)
from isotherm.graph import Graph

_DIMENSIONS = 30
_MIN_COHESION = 0.75
_NEARLY_AS_GOOD = 0.015


def principal_scores(potentials: np.ndarray) -> np.ndarray:
    """The few directions in which potentials differ; the rest would not move a k-means label."""
    centered = potentials - potentials.mean(axis=0)
    start = np.random.default_rng(0).standard_normal((len(centered), _DIMENSIONS))
    squares, vectors = top_eigenpairs(
        lambda block: centered @ (centered.T @ block),
        start.astype(centered.dtype),
        _DIMENSIONS,
        0.01,
    )
    scores = vectors * np.sqrt(np.abs(squares), dtype=vectors.dtype)
    return np.pad(scores, ((0, 0), (0, _DIMENSIONS - scores.shape[1])))


def natural_clusters(points: np.ndarray, graph: Graph, max_clusters: int, seed: int) -> np.ndarray:
    """Labels from 0 with gaps, for which each component is split into as many as its links bear."""
    kernel, labels = graph.node_kernel, graph.node_components * max_clusters
    degrees = sparse_product(kernel, np.ones((graph.n_nodes, 1)))[:, 0] - kernel.diagonal()
    for nodes in members(graph.node_components):
        share = len(nodes) / graph.n_nodes
        if (most := min(round(max_clusters * share), len(nodes) // 5)) > 1:
            own = points if share == 1 else points[nodes]
            labels[nodes] += _split(own, kernel, nodes, degrees[nodes], most, seed)
    return labels


def _split(
    points: np.ndarray,
    kernel: sparse.csr_array,
    nodes: np.ndarray,
    degrees: np.ndarray,
    most: int,
    seed: int,
) -> np.ndarray:
    """The fewest k-means clusters that nearly maximise the whole graph's modularity (Newman)."""
    total, share = degrees.sum(), len(nodes) / kernel.shape[0]
    links = csr_rows(kernel, slice(None))

    def attempt(k: int) -> tuple[np.ndarray, float]:
        labels = k_clusters(points, k, seed, at_most=True).astype(np.int32)
        everywhere = np.empty(kernel.shape[0], np.int32)
        everywhere[nodes] = labels
        leaving = _weight_across(*links, nodes, everywhere) / total
        by_chance = ((np.bincount(labels, degrees) / total) ** 2).sum()
        # Even noise has some modularity, but its clusters lose most links that chance would lose.
        is_cohesive = k == 1 or leaving <= (1 - _MIN_COHESION) * (1 - by_chance)
        return labels, 1 - leaving - share * by_chance if is_cohesive else -np.inf

    counts = np.unique(np.geomspace(1, most, 18).round().astype(int))
    attempts = list(imap(attempt, counts.tolist()))
    best = max(modularity for _, modularity in attempts)
    return next(labels for labels, modularity in attempts if modularity >= best - _NEARLY_AS_GOOD)


@compiled
def _weight_across(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
) -> float:
    total = 0.0
    for i in rows:
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += values[entry] * (labels[columns[entry]] != labels[i])
    return total
