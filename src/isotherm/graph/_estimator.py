"""What estimators that run on a graph have in common."""

from dataclasses import replace
from inspect import signature
from typing import Any

import pandas as pd
from sklearn.utils import Tags

from isotherm.core import Estimator, Matrix, as_matrix
from isotherm.graph._graph import Graph
from isotherm.graph._kernel import Kernel
from isotherm.graph._neighbors import Neighbors, Space
from isotherm.graph._precomputed import PRECOMPUTED


class GraphEstimator(Estimator):
    """Turns data, `Neighbors` or a `Graph` into `graph_`."""

    knn: int | None
    decay: float | None
    knn_max: int | None
    n_pca: int | None
    knn_dist: Any
    graph_: Graph

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.knn_dist in PRECOMPUTED
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "graph_")

    def _knn_max(self) -> int | None:
        return self.knn_max

    def _build_graph(self, X: Any, seed: int) -> Graph:
        """A `Graph` is used as it is; `Neighbors` get this estimator's kernel."""
        if isinstance(X, Graph | Neighbors):
            self._check_agrees_with(X)
        if isinstance(X, Graph):
            return X
        if not isinstance(X, Neighbors) and self.knn_dist not in PRECOMPUTED:
            X = self._search(as_matrix(X), seed)
        graph = Graph.from_data(
            X, knn=self.knn, decay=self.decay, knn_max=self._knn_max(), knn_dist=self.knn_dist
        )
        if graph.settings is None:
            self._check_agrees_with(graph, skip="knn_dist")
        return graph

    def _search(self, matrix: Matrix, seed: int) -> Neighbors:
        """Find neighbours, reusing the last fit's PCA and search as far as they still hold."""
        n_distinct = len(matrix.distinct_rows()[0])
        k = Kernel.for_cells(n_distinct, self.knn, self.decay, self._knn_max()).n_neighbors
        key = (matrix.fingerprint, self.n_pca, self.knn_dist, seed)
        last_key, last = getattr(self, "_searched", (None, None))
        if last is not None and last_key == key:
            space = replace(last.space, features=matrix.column_names)
            neighbors = replace(last, names=matrix.row_names, space=space).resized(k)
        else:
            neighbors = Neighbors.from_data(
                matrix, n_neighbors=k, n_pca=self.n_pca, knn_dist=self.knn_dist, random_state=seed
            )
        self._searched = key, neighbors
        return neighbors

    def _check_agrees_with(self, built: Graph | Neighbors, skip: str = "") -> None:
        """Refuse a setting that would have no effect, because its stage is already done."""
        done = {"n_pca": built.space.n_pca, "knn_dist": built.space.metric}
        if isinstance(built, Graph):
            done |= {
                name: getattr(built.settings, name, ...) for name in ("knn", "decay", "knn_max")
            }
        defaults = signature(type(self)).parameters
        for name, actual in done.items():
            value = getattr(self, name)
            if name != skip and value not in (defaults[name].default, actual):
                can_rebuild = name in ("knn", "decay", "knn_max") and actual is not ...
                raise ValueError(
                    f"{name}={value!r} cannot act on a graph that is already built. Leave it out"
                    + (", or pass graph.neighbors to build another kernel." if can_rebuild else ".")
                )

    def _set_graph(self, graph: Graph, space: Space | None = None) -> None:
        """Record the fit. It comes last, so that a failed fit leaves the estimator as it was."""
        self._input = space or graph.space
        self.graph_ = graph
        self.knn_ = None if graph.settings is None else graph.settings.knn
        self._publish_features(self._input.n_features)

    def _feature_names(self) -> pd.Index | None:
        return self._input.features
