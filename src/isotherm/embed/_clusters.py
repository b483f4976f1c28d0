"""Clusters of cells in the diffusion potential."""

import numpy as np
from scipy import sparse

from isotherm.core import (
    imap,
    k_clusters,
    members,
    top_eigenpairs,
    without_diagonal,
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
    links, labels = without_diagonal(graph.node_kernel), graph.node_components * max_clusters
    for nodes in members(graph.node_components):
        share = len(nodes) / graph.n_nodes
        if (most := min(round(max_clusters * share), len(nodes) // 5)) > 1:
            own = links if share == 1 else links[nodes][:, nodes]
            labels[nodes] += _split(points[nodes], own, most, share, seed)
    return labels


def _split(
    points: np.ndarray, links: sparse.csr_array, most: int, share: float, seed: int
) -> np.ndarray:
    """The fewest k-means clusters that nearly maximise the whole graph's modularity (Newman)."""
    degrees = links.sum(axis=1) / links.data.sum()

    def attempt(k: int) -> tuple[np.ndarray, float]:
        labels = k_clusters(points, k, seed, at_most=True)
        crosses = np.repeat(labels, np.diff(links.indptr)) != labels[links.indices]
        leaving = links.data[crosses].sum() / links.data.sum()
        by_chance = (np.bincount(labels, degrees) ** 2).sum()
        # Even noise has some modularity, but its clusters lose most links that chance would lose.
        is_cohesive = k == 1 or leaving <= (1 - _MIN_COHESION) * (1 - by_chance)
        return labels, 1 - leaving - share * by_chance if is_cohesive else -np.inf

    counts = np.unique(np.geomspace(1, most, 18).round().astype(int))
    attempts = list(imap(attempt, counts.tolist()))
    best = max(modularity for _, modularity in attempts)
    return next(labels for labels, modularity in attempts if modularity >= best - _NEARLY_AS_GOOD)
