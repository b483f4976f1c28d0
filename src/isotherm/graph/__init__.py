"""Neighbour search, the adaptive kernel, and the graph that every method shares."""

from isotherm.graph._batches import align_onto
from isotherm.graph._chebyshev import (
    chebyshev_bank,
    chebyshev_filter,
    heat_response,
    largest_eigenvalue,
)
from isotherm.graph._estimator import GraphEstimator
from isotherm.graph._graph import Graph, as_graph, identify
from isotherm.graph._kernel import DEFAULT_KNN, Kernel
from isotherm.graph._landmarks import Landmarks, find_landmarks
from isotherm.graph._neighbors import Neighbors, Space, canonical_nodes
from isotherm.graph._precomputed import stored_matrix
from isotherm.graph._search import Index, check_metric, nearest_neighbors

__all__ = [
    "DEFAULT_KNN",
    "Graph",
    "GraphEstimator",
    "Index",
    "Kernel",
    "Landmarks",
    "Neighbors",
    "Space",
    "align_onto",
    "as_graph",
    "canonical_nodes",
    "chebyshev_bank",
    "chebyshev_filter",
    "check_metric",
    "find_landmarks",
    "heat_response",
    "identify",
    "largest_eigenvalue",
    "nearest_neighbors",
    "stored_matrix",
]
