"""A coarse graph of a few thousand landmarks that stands in for a large one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core import Matrix, compiled, csr_rows, kmeans, members, normalize_rows, pca
from isotherm.graph._graph import Graph
from isotherm.graph._neighbors import radial_order

_MIN_PER_COMPONENT = 30
_DIMENSIONS = 32


@dataclass(frozen=True, eq=False)
class Landmarks:
    """A partition of a graph's nodes, in which no part spans two components.

    Attributes
    ----------
    labels
        The landmark of each node.
    transitions
        Nodes by landmarks: where one step of the walk leads.
    kernel
        Landmarks by landmarks, symmetric. With rows normalised, it is two steps of the walk.
    components
        The component of each landmark, in ascending order.
    """

    labels: np.ndarray
    transitions: sparse.csr_array
    kernel: np.ndarray
    components: np.ndarray

    @classmethod
    def from_labels(cls, graph: Graph, labels: np.ndarray) -> Landmarks:
        """Sum the graph over the given parts."""
        n = graph.n_nodes
        ones, starts = np.ones(n, graph.node_kernel.dtype), np.arange(n + 1, dtype=np.int32)
        links = graph.node_kernel @ sparse.csr_array((ones, labels.astype(np.int32), starts))
        transitions = normalize_rows(links)
        components = np.empty(links.shape[1], np.intp)
        components[labels] = graph.node_components
        kernel = np.zeros((len(components),) * 2)
        _add_outer_products(*csr_rows(links, slice(None)), kernel)
        return cls(labels, transitions, kernel, components)


def find_landmarks(graph: Graph, n_landmark: int, seed: int, *, random: bool = False) -> Landmarks:
    """Cut the graph into about `n_landmark` compact parts, by k-means on diffused coordinates.

    With `random`, the parts form around randomly drawn cells instead.
    """
    features = _smooth_features(graph, seed)
    sizes = np.bincount(graph.node_components)
    floor = max(1, min(_MIN_PER_COMPONENT, n_landmark // (2 * len(sizes))))
    shares = np.minimum(sizes, np.maximum(floor, n_landmark * sizes // graph.n_nodes))
    labels, used = np.empty(graph.n_nodes, np.int32), 0
    for nodes, share in zip(members(graph.node_components), shares, strict=True):
        if share < len(nodes):
            nodes = nodes[radial_order(features, nodes)]
            points = features[nodes]
            points -= points.mean(axis=0)
            points /= max(points.max(), -points.min()) or 1
            options: dict[str, Any] = {"n_iter": 0} if random else {"n_iter": 2, "outlying": 0.25}
            parts = kmeans(points, int(share), seed, **options)[1]
        else:
            parts = np.arange(len(nodes))
        labels[nodes] = used + parts
        used += parts.max() + 1
    return Landmarks.from_labels(graph, labels)


def _smooth_features(graph: Graph, seed: int) -> np.ndarray:
    """Coordinates in which nodes that the walk confuses lie close together."""
    neighbors = graph.neighbors
    if neighbors and neighbors.points is not None and neighbors.space.metric == "euclidean":
        points = Matrix(neighbors.points)
        scores = pca(points, _DIMENSIONS, seed).transform(points)
        return graph.diffusion(2, scores.dtype)(scores)
    noise = np.empty((graph.n_nodes, _DIMENSIONS), np.float32)
    by_degree = np.argsort(graph.node_kernel.sum(axis=1), kind="stable")
    noise[by_degree] = np.random.default_rng(seed).standard_normal(noise.shape, np.float32)
    return graph.diffusion(32, np.float32)(noise)


@compiled
def _add_outer_products(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Add rowᵀ row / sum(row) for each sparse row."""
    for i in range(len(starts) - 1):
        at, row = columns[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
        total = 0.0
        for a in range(len(at)):
            total += row[a]
        for a in range(len(at)):
            share = row[a] / total
            for b in range(len(at)):
                out[at[a], at[b]] += share * row[b]
