"""PHATE."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    RandomState,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    k_clusters,
    number_by_size,
    sparse_product,
    working,
)
from isotherm.embed._arrange import MOST_COMPONENTS, arrange, upright
from isotherm.embed._clusters import natural_clusters, principal_scores
from isotherm.embed._diffusion import Spread, check_walk_fits, potential, row_distances, walk_on
from isotherm.embed._mds import classical_mds, nonmetric_mds, sgd_mds, smacof
from isotherm.graph import Graph, GraphEstimator, check_metric, find_landmarks


class PHATE(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
    """A map that keeps branches, continua and clusters, in which long distances mean something.

    A random walk P is run for t steps on the neighbour graph. Cells are compared by where their
    walks end, through the potential -log(P^t), and those distances are laid out by MDS.
    Time and memory are linear in cells, plus O(n_landmark³) and O(n_landmark²).

    Nothing is normalised here: give counts to `isotherm.counts.normalize` first.

    Parameters
    ----------
    n_components
        Dimensions of the map.
    knn, decay, knn_max, n_pca, knn_dist
        How the graph is built; see `Graph.from_data`.
    n_landmark
        Larger data is summarised by about this many groups of cells. None never does so, and
        needs memory for several cells-by-cells matrices.
    t
        Steps of the walk. "auto" (isotherm's own rule) takes the first power of two at which about
        20 or fewer modes remain and 98% of pairs have been reached, or at which only
        separate clusters remain. "knee" is the published rule.
    gamma
        From -1 to 1: 1 is the log potential, 0 the square root, -1 the probabilities themselves.
        "fisher" is the geodesic between the walks' distributions, 2 arccos Σ √(p q).
    mds
        "classic", "metric" or "nonmetric".
    mds_dist
        The scikit-learn metric between potentials.
    mds_solver
        "smacof" or "sgd", for metric MDS.
    random_landmarking
        Form the groups around random cells, instead of by k-means.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    embedding_
        The map: centred, on its principal axes, with a root-mean-square radius of 1.
    t_
        The steps used, on the largest component. One step between landmarks is two between cells.
    t_search_
        For t="auto", the modes left and the share of pairs unreached at each t tried.
    component_labels_
        The connected component of each cell. Each is mapped alone, then placed beside the others.
    graph_, knn_
        The `Graph`, and its `knn`.

    References
    ----------
    Moon, van Dijk, Wang et al. (2019), "Visualizing structure and transitions in high-dimensional
    biological data", Nature Biotechnology 37.

    Examples
    --------
    >>> angle = np.linspace(0, 5, 200)
    >>> spiral = np.column_stack([np.cos(angle), np.sin(angle), angle / 9])
    >>> line = PHATE(n_components=1).fit_transform(spiral)
    >>> bool(abs(np.corrcoef(line[:, 0], angle)[0, 1]) > 0.98)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        knn: int | None = None,
        decay: float | None = 40,
        knn_max: int | None = None,
        n_pca: int | None = 100,
        knn_dist: Any = "euclidean",
        n_landmark: int | None = 2000,
        t: int | str = "auto",
        gamma: float | str = 1,
        mds: str = "metric",
        mds_dist: Any = "euclidean",
        mds_solver: str = "smacof",
        random_landmarking: bool = False,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.knn = knn
        self.decay = decay
        self.knn_max = knn_max
        self.n_pca = n_pca
        self.knn_dist = knn_dist
        self.n_landmark = n_landmark
        self.t = t
        self.gamma = gamma
        self.mds = mds
        self.mds_dist = mds_dist
        self.mds_solver = mds_solver
        self.random_landmarking = random_landmarking
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> PHATE:
        """Map X: cells by features (array, sparse, DataFrame, AnnData), `Neighbors` or `Graph`."""
        self._check_settings()
        seed = self._seed()
        with working(self.n_jobs, self.verbose):
            if self.n_landmark is None and hasattr(X, "shape"):
                check_walk_fits(X.shape[0])
            graph = self._build_graph(X, seed)
            kernel, transitions, components = self._coarsen(graph, seed)
            spans = list(pairwise([0, *np.bincount(components).cumsum()]))
            walks = [
                walk_on(kernel[a:b, a:b], self.t, exact=self.n_landmark is None) for a, b in spans
            ]
            potentials = [potential(ends, self.gamma) for ends, _, _ in walks]
            maps = np.vstack([self._scale(part, seed) for part in potentials])
            points = None if graph.neighbors is None else graph.neighbors.points
            positions = arrange(sparse_product(transitions, maps), graph.node_components, points)
        self._positions = upright(positions)
        self._transitions, self._potentials, self._fit_seed = transitions, potentials, seed
        self._unreached = float(potential(np.zeros(1), self.gamma)[0])
        self._n_features_out = self.n_components
        self.embedding_ = graph.spread(self._positions)
        self.t_, self.t_search_ = walks[0][1], pd.DataFrame(walks[0][2], columns=Spread._fields)
        self.component_labels_ = graph.components
        self._set_graph(graph)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Map X, and return the map, of shape (cells, n_components)."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any, *, return_distance: bool = False) -> Any:
        """Place new cells among their nearest training cells, each independently of the rest.

        A training cell lands on its own position. With `return_distance`, also return how far each
        cell is from the nearest training cell (from its principal components, if PCA was used):
        a cell much farther than the training cells are from each other is not on this map.
        """
        with working(self.n_jobs, self.verbose):
            matrix = self._new_cells(X)
            weights, distances = self.graph_.extension(matrix)
            positions = sparse_product(weights, self._positions)
            if not return_distance:
                return positions
            return positions, self.graph_.space.full_distances(matrix, distances)

    def potential(self) -> np.ndarray:
        """The diffusion potential of each cell, of shape (cells, landmarks).

        Without landmarks it is square, with columns in the order of the distinct cells.
        """
        check_is_fitted(self)
        n_cells, n_landmarks = self.graph_.n_cells, self._transitions.shape[1]
        check_memory(16 * n_cells * n_landmarks, "The potential of every cell", "Use cluster().")
        potentials = self.graph_.spread(sparse_product(self._transitions, self._whole_potential()))
        if n_landmarks < self.graph_.n_nodes:
            return potentials
        return potentials[:, self._transitions.indices[pd.unique(self.graph_.nodes)]]

    def cluster(self, n_clusters: int | str = "auto", *, max_clusters: int = 20) -> np.ndarray:
        """Label the cells by k-means on the potential, numbering clusters from the largest.

        "auto" splits each connected component into its share of `max_clusters` at most: the fewest
        that nearly maximise the graph's modularity, or one if every split would cut many links.
        """
        check_is_fitted(self)
        check_integer("n_clusters", n_clusters, also=["auto"])
        check_integer("max_clusters", max_clusters, 2)
        with working(self.n_jobs, self.verbose):
            if isinstance(n_clusters, str):
                scores = np.vstack([principal_scores(part) for part in self._potentials])
                points = sparse_product(self._transitions, scores)
                labels = natural_clusters(points, self.graph_, max_clusters, self._fit_seed)
            else:
                scores = principal_scores(self._whole_potential())
                points = sparse_product(self._transitions, scores)
                labels = k_clusters(points, n_clusters, self._fit_seed)
        return number_by_size(self.graph_.spread(labels))

    def _check_settings(self) -> None:
        check_integer("n_components", self.n_components)
        check_integer("n_landmark", self.n_landmark, self.n_components + 1, also=[None])
        check_integer("t", self.t, also=["auto", "knee"])
        check_number("gamma", self.gamma, -1, 1, also=["fisher"])
        if self.gamma == "fisher" and self.mds_dist != "euclidean":
            raise ValueError("gamma='fisher' is a distance by itself: leave out mds_dist.")
        check_choice("mds", self.mds, ["classic", "metric", "nonmetric"])
        check_choice("mds_solver", self.mds_solver, ["smacof", "sgd"])
        check_choice("random_landmarking", self.random_landmarking, [False, True])
        check_metric(self.mds_dist)

    def _coarsen(self, graph: Graph, seed: int) -> tuple[np.ndarray, sparse.csr_array, np.ndarray]:
        """The kernel between landmarks, each node's weights on them, and their components."""
        components, n = graph.node_components, graph.n_nodes
        if components.max() >= MOST_COMPONENTS:
            raise ValueError(
                f"The graph falls into {components.max() + 1:,} pieces, and a map can hold "
                f"{MOST_COMPONENTS:,}. Raise knn, or lower decay."
            )
        check_walk_fits(min(n, self.n_landmark or n))
        if self.n_landmark is not None and n > self.n_landmark:
            found = find_landmarks(graph, self.n_landmark, seed, random=self.random_landmarking)
            return found.kernel, found.transitions, found.components
        order = np.argsort(components, kind="stable")
        own = sparse.csr_array((np.ones(n), np.argsort(order), np.arange(n + 1)))
        return graph.node_kernel[order][:, order].toarray(), own, components[order]

    def _scale(self, potentials: np.ndarray, seed: int) -> np.ndarray:
        """Lay out one component's landmarks."""
        distances = row_distances(potentials, self.mds_dist, is_arc=self.gamma == "fisher")
        points = classical_mds(distances, self.n_components)
        if self.mds == "classic":
            return points
        use_sgd = self.mds_solver == "sgd"
        points = sgd_mds(distances, points, seed) if use_sgd else smacof(distances, points)
        return nonmetric_mds(distances, points) if self.mds == "nonmetric" else points

    def _whole_potential(self) -> np.ndarray:
        parts = [part - self._unreached for part in self._potentials]
        return linalg.block_diag(*parts) + self._unreached
