"""What denoisers share: values that are apart from the graph, chosen genes, and new cells."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from isotherm.core import (
    Matrix,
    as_matrix,
    check_integer,
    check_memory,
    check_scratch,
    positions_of,
    working,
)
from isotherm.denoise._panels import FEWER_GENES, goes_to_disk
from isotherm.graph import DEFAULT_KNN, Graph, GraphEstimator, Neighbors, Space

ENOUGH_FOR_A_GRAPH = 20  # genes


# scikit-learn's output wrapper would demand X, and would name every gene even if few are returned.
class Denoiser(
    OneToOneFeatureMixin,
    TransformerMixin,
    GraphEstimator,
    ABC,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]
):
    """Subclasses supply `_fit`, `_locate` and `_denoise`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None, *, graph: Any = None) -> Self:
        """Build the graph and choose the smoothing. X is kept, not copied, for `transform`.

        `graph` defines the neighbours if X should not: a `Graph`, `Neighbors`, or other
        measurements of the same cells.
        """
        with working(self.n_jobs, self.verbose):
            matrix, seed = self._values(X, y, graph), self._seed()
            built = self._fit(matrix, graph, seed)
        self._matrix, self._own_graph, self._fit_seed = matrix, graph is None, seed
        self._set_graph(built, Space.of(matrix))
        return self

    def transform(self, X: Any = None, *, genes: Any = None) -> Any:
        """Denoise the training cells, or new cells from their nearest training cells.

        `genes` takes names, positions or a mask, and sets the order of the columns; None or
        "all_genes" gives all. The result is a DataFrame if the input had names. For cells on
        disk or in Dask, a result of over 128 MiB is mapped from a temporary file.
        """
        check_is_fitted(self)
        with working(self.n_jobs, self.verbose):
            cells, extension = self._matrix if X is None else self._new_cells(X), None
            if cells.fingerprint != self._matrix.fingerprint:
                if not self._own_graph:
                    raise ValueError("New cells cannot be placed on a graph made from other data.")
                extension = self.graph_.extension(self._locate(cells))[0]
            chosen = self._choose(genes, self._matrix, cells.shape[0])
            values = self._denoise(cells, chosen, extension).astype(cells.dtype, copy=False)
        container = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (container := container or get_config()["transform_output"]) == "polars":
            raise ValueError("Denoisers give NumPy or pandas output, not polars.")
        if container == "default" and cells.column_names is None and cells.row_names is None:
            return values
        names = self.get_feature_names_out() if container == "pandas" else cells.column_names
        names = None if names is None or chosen is None else names[chosen]
        return pd.DataFrame(values, cells.row_names, names, copy=False)

    def fit_transform(self, X: Any, y: Any = None, *, genes: Any = None, graph: Any = None) -> Any:
        """Denoise X, or only its chosen `genes`. The graph uses all genes either way."""
        with working(self.n_jobs, self.verbose):
            matrix = self._values(X, y, graph)
        self._choose(genes, matrix, matrix.shape[0])
        return self.fit(matrix, graph=graph).transform(genes=genes)

    def _knn_max(self) -> int | None:
        check_integer("knn", self.knn, also=[None])
        return 3 * (self.knn or DEFAULT_KNN) if self.knn_max is None else self.knn_max

    def _values(self, X: Any, y: Any, graph: Any) -> Matrix:
        is_precomputed = graph is None and "precomputed" in str(self.knn_dist)
        if isinstance(X, Graph | Neighbors) or is_precomputed:
            raise ValueError("Pass the values to denoise as X, and what links cells as graph=.")
        matrix = as_matrix(X)
        if y is not None and np.asarray(y).shape[:1] != matrix.shape[:1]:
            raise ValueError("The second argument is scikit-learn's unused y. Did you mean genes=?")
        return matrix

    def _choose(self, genes: Any, matrix: Matrix, n_cells: int) -> np.ndarray | None:
        """The positions of the genes, if a result with that many fits in memory."""
        if genes is None or (isinstance(genes, str) and genes == "all_genes"):
            chosen = np.arange(matrix.shape[1])
        else:
            chosen = positions_of(genes, matrix.column_names, matrix.shape[1])
        size = n_cells * len(chosen) * matrix.dtype.itemsize
        is_mapped = goes_to_disk(matrix, (n_cells, len(chosen)))
        (check_scratch if is_mapped else check_memory)(
            size, f"Denoising {len(chosen):,} genes in {n_cells:,} cells", FEWER_GENES
        )
        return chosen

    @abstractmethod
    def _fit(self, matrix: Matrix, graph: Any, seed: int) -> Graph:
        """Choose the smoothing, and return the graph with its cells in the matrix's order."""

    @abstractmethod
    def _locate(self, cells: Matrix) -> Matrix:
        """New cells as the graph saw the training cells."""

    @abstractmethod
    def _denoise(
        self, cells: Matrix, chosen: Any, extension: sparse.csr_array | None
    ) -> np.ndarray:
        """The chosen genes of the training cells or, given their `extension`, of new cells."""
