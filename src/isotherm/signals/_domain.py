"""Any graph as edge weights in locality order, and signals on their way there and back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    Matrix,
    align,
    as_labels,
    as_matrix,
    check_choice,
    check_memory,
    components,
    imap,
    narrow_indices,
    number_by_size,
    pca,
    positions_of,
    scale_both,
    without_diagonal,
)
from isotherm.graph import (
    Graph,
    Neighbors,
    as_graph,
    as_pairwise,
    locality_order,
    spectrum_bound,
    stored_matrix,
)

KINDS = ("combinatorial", "normalized", "random_walk")
_PANEL_BYTES = 256  # of each node's row

_known: WeakKeyDictionary[Graph, Domain] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Domain:
    """Symmetric weights with no diagonal, and the row of each cell in them."""

    W: sparse.csr_array
    nodes: np.ndarray
    names: pd.Index | None

    @classmethod
    def of(cls, graph: Any, *, merged: bool = False) -> Domain:
        """A `Graph`, `Neighbors`, an AnnData's stored graph, or a square matrix of weights.

        With `merged`, the identical cells of a `Graph` share a row, and so a result.
        """
        if isinstance(graph, Domain):
            return graph
        if not isinstance(graph, Graph | Neighbors):
            return cls._of_weights(*weights_of(graph))
        graph = as_graph(graph)
        if graph.n_nodes < graph.n_cells and not merged:
            return cls._of_weights(graph.W, graph.names)
        if graph not in _known or _known[graph].names is not graph.names:
            _known[graph] = cls(
                _checked(without_diagonal(graph.node_kernel)), graph.nodes, graph.names
            )
        return _known[graph]

    @classmethod
    def _of_weights(cls, weights: sparse.csr_array, names: pd.Index | None) -> Domain:
        weights = _checked(without_diagonal(weights))
        # Two products show asymmetry more cheaply than a transpose does.
        probe = np.random.default_rng(0).standard_normal(weights.shape[0])
        gaps = np.abs(weights @ probe - probe @ weights)
        if (gaps > 1e-5 * weights.sum(axis=1)).any():
            raise ValueError(
                "The graph is directed: its matrix is not symmetric. Only pagerank follows "
                "directions. isotherm.Graph(W) averages the two."
            )
        order, nodes = locality_order(weights)
        rows = weights[order]
        inner = sparse.csr_array((rows.data, nodes[rows.indices], rows.indptr), rows.shape)
        return cls(narrow_indices(inner.sorted_indices()), nodes, names)

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.W.shape[0]

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each node's total weight."""
        return self.W.sum(axis=1)

    @cached_property
    def roots(self) -> np.ndarray:
        """The square roots of the degrees, and 1 for an isolated node."""
        return np.sqrt(np.where(self.degrees > 0, self.degrees, 1))

    @cached_property
    def components(self) -> np.ndarray:
        """Each node's connected component, numbered from the largest."""
        return number_by_size(components(self.W))

    @cached_property
    def rows(self) -> np.ndarray:
        """The node that each stored weight leaves; `W.indices` holds the one that it reaches."""
        return np.repeat(np.arange(self.n, dtype=np.int32), np.diff(self.W.indptr))

    @cached_property
    def _combinatorial(self) -> sparse.csr_array:
        # A placeholder keeps an isolated node's zero stored, which the solvers count on.
        laplacian = narrow_indices(sparse.eye_array(self.n) - self.W)
        laplacian.setdiag(self.degrees)
        return laplacian

    def laplacian(self, kind: str = "combinatorial") -> sparse.csr_array:
        """The symmetric matrix of that kind. The random walk's is similar to the normalised one."""
        check_choice("laplacian", kind, KINDS)
        plain = self._combinatorial
        return plain if kind == "combinatorial" else scale_both(plain, 1 / self.roots)

    @cached_property
    def bound(self) -> float:
        """A bound on the combinatorial Laplacian's eigenvalues."""
        return spectrum_bound(self._combinatorial)

    def null_space(self, kind: str = "combinatorial") -> sparse.csr_array:
        """The unit eigenvectors of `laplacian` with eigenvalue 0: a row a component."""
        level = np.ones(self.n) if kind == "combinatorial" else self.roots
        level = level / np.sqrt(np.bincount(self.components, level**2))[self.components]
        return sparse.csr_array((level, (self.components, np.arange(self.n))))

    def with_weights(self, weights: np.ndarray) -> Domain:
        """The same nodes with other weights on the same edges, of which zeros go."""
        W = sparse.csr_array((weights, self.W.indices.copy(), self.W.indptr.copy()), self.W.shape)
        W.eliminate_zeros()
        return Domain(W, self.nodes, self.names)

    def part(self, rows: np.ndarray) -> Domain:
        """The graph among some rows, as a domain whose cells they are."""
        return Domain(
            self.W if len(rows) == self.n else self.W[rows][:, rows], np.arange(len(rows)), None
        )

    def find(self, cells: Any, what: str = "cell") -> np.ndarray:
        """The rows of cells that are given by name, position or mask."""
        return self.nodes[positions_of(cells, self.names, len(self.nodes), what)]

    def labels(self, labels: Any, what: str, *, partial: bool = False) -> pd.Categorical:
        """Checked labels, in the order of the cells. If `partial`, the number -1 is missing too."""
        found = as_labels(labels, len(self.nodes), self.names, what, partial=partial)
        has_gaps = partial and found.categories.dtype.kind in "iuf" and -1 in found.categories
        return found.remove_categories(-1) if has_gaps else found

    def inward(self, values: np.ndarray) -> np.ndarray:
        """Values of cells as values of rows."""
        inner = np.empty((self.n, *values.shape[1:]), values.dtype)
        inner[self.nodes] = values
        return inner

    def outward(self, values: np.ndarray, name: Any = None) -> Any:
        """Values of rows as values of cells, with their names if they have any."""
        values = values[self.nodes]
        if self.names is None:
            return values
        return (
            pd.Series(values, self.names, name=name)
            if values.ndim == 1
            else pd.DataFrame(values, self.names)
        )


def _checked(weights: sparse.csr_array) -> sparse.csr_array:
    """Single precision, in which much of the work is done, has a limited range."""
    if weights.nnz and not 1e-15 < (largest := weights.data.max()) < 1e15:
        raise ValueError(f"The graph's largest weight is {largest:.1e}. Rescale them toward 1.")
    return weights


def weights_of(graph: Any) -> tuple[sparse.csr_array, pd.Index | None]:
    """The checked weights and names of an AnnData's stored graph, or of a matrix."""
    if hasattr(graph, "obsp"):
        key = "isotherm" if "isotherm" in graph.uns else "neighbors"
        graph = as_matrix(stored_matrix(graph, key, "connectivities"), names=(graph.obs_names,) * 2)
    if hasattr(graph, "adjacency"):
        raise ValueError("Pass a networkx graph as networkx.to_pandas_adjacency(graph).")
    matrix = as_pairwise(graph, "the graph's matrix")
    weights = sparse.csr_array(matrix.values, dtype=np.float64)
    if not weights.data.all():
        weights = weights.copy()
        weights.eliminate_zeros()
    return weights, matrix.row_names


@dataclass(frozen=True, eq=False)
class Signal:
    """A user's values, a row a cell, and the row of the domain that each belongs to."""

    matrix: Matrix
    nodes: np.ndarray
    is_flat: bool

    @classmethod
    def on(cls, domain: Domain, f: Any, what: str = "f") -> Signal:
        """Check one signal or a table of them, and match it to the graph's cells by name."""
        is_flat = not hasattr(f, "obs_names") and not isinstance(f, Matrix) and np.ndim(f) == 1
        if is_flat:
            f = f.to_frame(f.name) if isinstance(f, pd.Series) else np.reshape(f, (-1, 1))
        matrix = as_matrix(f, what)
        if matrix.shape[0] != len(domain.nodes):
            raise ValueError(
                f"The graph has {len(domain.nodes):,} cells, but {what} has {matrix.shape[0]:,}."
            )
        return cls(
            matrix, domain.nodes[align(domain.names, matrix.row_names, "the graph")], is_flat
        )

    def panels(
        self, function: Callable[[np.ndarray], Any], label: str | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """Yield the columns and function(values at the nodes) for a few columns at a time."""
        values, width = self.matrix.values, self.matrix.shape[1]
        size = _PANEL_BYTES // values.dtype.itemsize
        spans = [slice(first, first + size) for first in range(0, width, size)]
        values = sparse.csc_array(values) if self.matrix.is_sparse else values
        cells = np.empty_like(self.nodes)
        cells[self.nodes] = np.arange(len(cells))

        def work(span: slice) -> Any:
            panel = values[:, span]
            panel = panel.toarray("C") if sparse.issparse(panel) else panel
            return function(np.ascontiguousarray(panel).take(cells, axis=0))

        return zip(spans, imap(work, spans, label if len(spans) > 2 else None), strict=True)

    def map(self, function: Callable[[np.ndarray], np.ndarray], label: str | None = None) -> Any:
        """function(values at the nodes), column by column, in the user's container."""
        return self.map_several(lambda values: function(values)[None], 1, label)[0]

    def map_several(
        self, function: Callable[[np.ndarray], np.ndarray], count: int, label: str | None = None
    ) -> list[Any]:
        """`map` for a function that gives `count` results, stacked."""
        (n, width), dtype = self.matrix.shape, self.matrix.dtype
        check_memory(count * n * width * dtype.itemsize, "The result", "Pass fewer signals.")
        out = np.empty((count, n, width), dtype)
        for span, results in self.panels(lambda x: function(x).take(self.nodes, axis=1), label):
            out[:, :, span] = results
        return list(map(self.wrap, out))

    def whole(self) -> np.ndarray:
        """All values at the nodes, in double precision."""
        values = np.empty(self.matrix.shape)
        values[self.nodes] = self.matrix.to_array("Pass fewer signals.")
        return values

    def reduced(self, width: int) -> tuple[np.ndarray, np.ndarray | None]:
        """At the nodes: that many principal components with their axes, or all values if fewer."""
        if self.matrix.shape[1] <= width:
            return self.whole(), None
        projection = pca(self.matrix, width)
        scores = Signal(Matrix(projection.transform(self.matrix)), self.nodes, False)
        return scores.whole(), projection.loadings

    def wrap(self, values: np.ndarray) -> Any:
        """A table of the signal's shape, in its container."""
        labelled = self.matrix.label(values)
        if not self.is_flat:
            return labelled
        return labelled.iloc[:, 0] if isinstance(labelled, pd.DataFrame) else labelled[:, 0]

    def by_column(self, values: np.ndarray) -> Any:
        """One value a signal: a number for a single one, and named if the columns are."""
        if self.is_flat:
            return float(values[0])
        names = self.matrix.column_names
        return values if names is None else pd.Series(values, names)
