"""Neighbour search, the adaptive kernel, and the graph that every method shares."""

from isotherm.graph._batches import align_onto
from isotherm.graph._chebyshev import (
    Response,
    band_response,
    chebyshev_bank,
    chebyshev_filter,
    chebyshev_series,
    chebyshev_sum,
    heat_response,
    largest_eigenvalue,
    spectrum_bound,
)
from isotherm.graph._estimator import GraphEstimator
from isotherm.graph._graph import Graph, as_graph, identify
from isotherm.graph._kernel import DEFAULT_KNN, Kernel
from isotherm.graph._landmarks import Landmarks, find_landmarks
from isotherm.graph._neighbors import Neighbors, Space, canonical_nodes, locality_order
from isotherm.graph._precomputed import as_pairwise, stored_matrix
from isotherm.graph._search import Index, check_metric, nearest_neighbors
from isotherm.graph._solve import solver
from isotherm.graph._spectrum import lowest_eigenpairs

__all__ = [
    "DEFAULT_KNN",
    "Graph",
    "GraphEstimator",
    "Index",
    "Kernel",
    "Landmarks",
    "Neighbors",
    "Response",
    "Space",
    "align_onto",
    "as_graph",
    "as_pairwise",
    "band_response",
    "canonical_nodes",
    "chebyshev_bank",
    "chebyshev_filter",
    "chebyshev_series",
    "chebyshev_sum",
    "check_metric",
    "find_landmarks",
    "heat_response",
    "identify",
    "largest_eigenvalue",
    "locality_order",
    "lowest_eigenpairs",
    "nearest_neighbors",
    "solver",
    "spectrum_bound",
    "stored_matrix",
]
