"""The weighted graph on which the methods run."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    Matrix,
    RandomState,
    align,
    aligned_empty,
    as_csr,
    as_matrix,
    blocks,
    check_choice,
    check_number,
    components,
    group_means,
    imap,
    normalize_rows,
    number_by_size,
    scale_both,
    sparse_product,
    stack_rows,
    without_diagonal,
    working,
)
from isotherm.graph._kernel import Kernel
from isotherm.graph._neighbors import (
    Neighbors,
    Space,
    check_enough_cells,
    first_cells,
    locality_order,
)
from isotherm.graph._precomputed import (
    PRECOMPUTED,
    as_pairwise,
    check_non_negative,
    is_affinity,
    stored_matrix,
)


class Graph:
    """A symmetric, non-negative affinity between cells.

    `W`, `kernel`, `diff_op` and `components` are in the order of the input's rows. Methods work
    on *nodes* (see `Neighbors`): `pool` takes values there, and `spread` brings them back.

    Parameters
    ----------
    W
        A square affinity or adjacency matrix, dense or sparse. It is averaged with its transpose.
        If its diagonal is empty, each cell's affinity with itself is the largest weight.

    Attributes
    ----------
    node_kernel
        The affinities between nodes, with the diagonal.
    nodes
        The node of each cell.
    neighbors, settings
        The neighbours and kernel settings behind the graph; None for a given matrix.
    names
        The cells' names, if the input had any.

    Examples
    --------
    >>> graph = Graph.from_data([[0.0], [1.0], [3.0]], knn=1, decay=None)
    >>> graph.W.toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.5], [0.0, 0.5, 0.0]]
    """

    node_kernel: sparse.csr_array
    nodes: np.ndarray
    names: pd.Index | None
    neighbors: Neighbors | None = None
    settings: Kernel | None = None

    def __init__(self, W: Any) -> None:
        matrix = as_pairwise(W, "the affinity matrix")
        check_enough_cells(matrix.shape[0])
        weights = sparse.csr_array(matrix.values, dtype=np.float64)
        weights = (weights + weights.T) / 2
        diagonal, largest = weights.diagonal(), weights.max() or 1.0
        needs_loop = weights.sum(axis=1) == 0 if diagonal.any() else diagonal == 0
        # Joined as coordinates, which unlike a sum stores the diagonal's zeros too.
        edges, own = weights.tocoo(), np.arange(len(diagonal))
        ends = np.append(edges.row, own), np.append(edges.col, own)
        weights = sparse.csr_array((np.append(edges.data, largest * needs_loop), ends))
        order, self.nodes = locality_order(weights)
        self.node_kernel = weights[order][:, order].sorted_indices()
        self.names = matrix.row_names

    @classmethod
    def from_data(
        cls,
        X: Any,
        *,
        knn: int | None = None,
        decay: float | None = 40,
        knn_max: int | None = None,
        n_pca: int | None = 100,
        knn_dist: Any = "euclidean",
        batch: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> Graph:
        """Link each cell to its neighbours with affinity exp(-(distance / bandwidth)^decay).

        Parameters
        ----------
        X
            Cells by features (array, sparse matrix, DataFrame or AnnData), or `Neighbors`.
        knn
            The bandwidth is the distance to this neighbour. None is 5, or fewer in tiny data.
        decay
            How sharply affinity falls. None gives each of the `knn` neighbours affinity 1.
        knn_max
            The most neighbours a cell may choose. None is all with affinity of 1e-4 or more; above
            8,192 cells, all such among the nearest max(32, 3 knn).
        n_pca
            Search this many principal components; None searches X itself, as do metrics on presence
            or abundance such as "jaccard" and "braycurtis".
        knn_dist
            A scikit-learn metric, or "precomputed_distance" or "precomputed_affinity" if X is a
            square matrix of those. "precomputed" takes a zero diagonal to mean distances.
        batch
            Each cell's batch. Batches are moved onto each other along mutual nearest neighbours
            before the search. Each must share some population with the others.
        n_jobs, random_state, verbose
            Threads (None for all cores), seed, and progress (None for only on a terminal).
        """
        if batch is not None and (isinstance(X, Neighbors) or knn_dist in PRECOMPUTED):
            raise ValueError("batch needs the data itself, and not neighbours or distances.")
        with working(n_jobs, verbose):
            if not isinstance(X, Neighbors) and knn_dist in PRECOMPUTED:
                X = as_pairwise(X, "the precomputed matrix")
                if is_affinity(X, knn_dist):
                    return cls(X)
                X = Neighbors.from_distances(X)
            if not isinstance(X, Neighbors):
                X = as_matrix(X)
                k = Kernel.for_cells(len(X.distinct_rows()[0]), knn, decay, knn_max).n_neighbors
                X = Neighbors.from_data(
                    X,
                    n_neighbors=k,
                    n_pca=n_pca,
                    knn_dist=knn_dist,
                    batch=batch,
                    random_state=random_state,
                )
            graph = cls.__new__(cls)
            graph.settings = Kernel.for_cells(len(X.indices), knn, decay, knn_max)
            graph.neighbors = X = X.resized(max(graph.settings.n_neighbors, X.indices.shape[1]))
            if (listed := X.indices.shape[1]) < (knn or 0):
                raise ValueError(f"knn={knn}, but only {listed} neighbours are given. Lower knn.")
            graph.node_kernel = graph.settings.among(X)
            graph.nodes, graph.names = X.nodes, X.names
            return graph

    @classmethod
    def from_scanpy(cls, adata: Any, neighbors_key: str = "neighbors") -> Graph:
        """The connectivities that `scanpy.pp.neighbors` or `isotherm.pp.neighbors` wrote."""
        graph = cls(stored_matrix(adata, neighbors_key, "connectivities"))
        graph.names = adata.obs_names
        return graph

    def __repr__(self) -> str:
        n_edges = (self.node_kernel.nnz - self.n_nodes) // 2
        return f"Graph({self.n_cells:,} cells, {n_edges:,} edges)"

    @property
    def n_cells(self) -> int:
        """The number of rows in the input."""
        return len(self.nodes)

    @property
    def n_nodes(self) -> int:
        """The number of distinct cells."""
        return self.node_kernel.shape[0]

    @property
    def space(self) -> Space:
        """What a row of new input must look like."""
        if self.neighbors is None:
            return Space("precomputed_affinity", None, self.names, self.n_cells)
        return self.neighbors.space

    @property
    def kernel(self) -> sparse.csr_array:
        """Affinities between cells, with the diagonal. Copies link to first copies only."""
        links = self._between_cells(has_diagonal=True)
        if self.n_nodes == self.n_cells:
            return links
        loops = sparse.diags_array(self.node_kernel.diagonal()[self.nodes])
        return sparse.csr_array(links.maximum(links.T).maximum(loops))

    @property
    def W(self) -> sparse.csr_array:
        """Affinities between different cells: `kernel` without its diagonal."""
        if self.n_nodes < self.n_cells:
            return without_diagonal(self.kernel)
        return self._between_cells(has_diagonal=False)

    def _between_cells(self, *, has_diagonal: bool) -> sparse.csr_array:
        """Each cell's row of `node_kernel`, which links to first copies."""
        first, kernel = first_cells(self.nodes).astype(np.int32), self.node_kernel

        def part(cells: slice) -> sparse.csr_array:
            rows = kernel[nodes := self.nodes[cells]]
            if not has_diagonal:
                rows.data[rows.indices == np.repeat(nodes, np.diff(rows.indptr))] = 0
                rows.eliminate_zeros()
            links = as_csr(rows.data, first[rows.indices], rows.indptr, self.n_cells)
            return sparse.csr_array(links).sorted_indices()

        most = int(np.diff(kernel.indptr)[self.nodes].sum())
        parts = imap(part, blocks(self.n_cells, 2**14))
        return stack_rows(parts, (self.n_cells,) * 2, kernel.dtype, most)

    @property
    def diff_op(self) -> sparse.csr_array:
        """One step of the random walk between cells: `kernel` with rows that sum to 1."""
        return normalize_rows(self.kernel)

    @property
    def components(self) -> np.ndarray:
        """The connected component of each cell, numbered from the largest."""
        return self.spread(self.node_components)

    @cached_property
    def node_components(self) -> np.ndarray:
        """The connected component of each node, numbered from the largest."""
        return number_by_size(components(self.node_kernel))

    def walk(self, dtype: Any = np.float64) -> sparse.csr_array:
        """One step of the random walk between nodes."""
        return normalize_rows(self.node_kernel, dtype)

    def laplacian(self, kind: str = "combinatorial", anisotropy: float = 0) -> sparse.csr_array:
        """D - W between nodes, or for "normalized" that divided by the root of D on both sides.

        First K_ij is divided by (q_i q_j)^anisotropy, q being the row sums; 1 removes sampling
        density. The whole diagonal is stored, and the index arrays are the kernel's.
        """
        check_choice("kind", kind, ["combinatorial", "normalized"])
        check_number("anisotropy", anisotropy, 0, 1)
        laplacian = scale_both(self.node_kernel, self.node_kernel.sum(axis=1) ** -float(anisotropy))
        laplacian.setdiag(0)
        degrees = laplacian.sum(axis=1)
        laplacian.data *= -1
        laplacian.setdiag(degrees)
        if kind == "combinatorial":
            return laplacian
        return scale_both(laplacian, np.where(degrees > 0, degrees, 1) ** -0.5)

    def pool(self, values: np.ndarray) -> np.ndarray:
        """Rows of cells to rows of nodes: the mean over identical cells."""
        if self.n_nodes < self.n_cells:
            return group_means(values, self.nodes)
        pooled = aligned_empty(values.shape, values.dtype)
        pooled[self.nodes] = values
        return pooled

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Rows of nodes to rows of cells."""
        return values[self.nodes]

    def diffusion(self, t: int, dtype: Any) -> Callable[[np.ndarray], np.ndarray]:
        """A function that takes t steps of the random walk on values at the nodes."""
        return partial(_diffuse, self.walk(dtype), t)

    def bare(self) -> Graph:
        """The graph without its neighbours and names, which a cluster's workers do not need."""
        graph = copy(self)
        graph.neighbors, graph.names, graph.node_components = None, None, self.node_components
        return graph

    def beside(self, matrix: Matrix) -> Graph:
        """The graph with its cells in the order of the matrix's rows, by name if both have any."""
        if matrix.shape[0] != self.n_cells:
            raise ValueError(
                f"The graph has {self.n_cells:,} cells, but X has {matrix.shape[0]:,}."
            )
        order = align(self.names, matrix.row_names, "the graph")
        if isinstance(order, slice):
            return self
        graph = copy(self)
        graph.nodes, graph.names = self.nodes[order], matrix.row_names
        if self.neighbors is not None:
            graph.neighbors = replace(self.neighbors, nodes=graph.nodes, names=graph.names)
        return graph

    def extension(self, matrix: Matrix) -> tuple[sparse.csr_array, np.ndarray]:
        """Weights on nodes that stand for each new cell, and its distance to the nearest node."""
        if self.neighbors is None or self.settings is None:
            check_non_negative(matrix, "the affinity matrix")
            weights = sparse.csr_array(matrix.columns(first_cells(self.nodes)).values)
            _check_linked(matrix, weights.sum(axis=1) > 0)
            return normalize_rows(weights), np.full(matrix.shape[0], np.nan)
        indices, distances = self.neighbors.query(matrix)
        _check_linked(matrix, np.isfinite(distances[:, 0]))
        return self.settings.interpolation(indices, distances, self.n_nodes), distances[:, 0]


def _diffuse(walk: sparse.csr_array, t: int, values: np.ndarray) -> np.ndarray:
    for _ in range(t):
        values = sparse_product(walk, values)
    return values


def _check_linked(matrix: Matrix, linked: np.ndarray) -> None:
    if not linked.all():
        lost = matrix.name_rows(np.flatnonzero(~linked))
        raise ValueError(f"These new cells have no link to any training cell: {lost}.")


def identify(X: Any) -> tuple[Any, int, pd.Index | None]:
    """Checked data, `Neighbors` or a `Graph`, with the number of its cells and their names."""
    if isinstance(X, Graph | Neighbors):
        return X, len(X.nodes), X.names
    matrix = as_matrix(X)
    return matrix, matrix.shape[0], matrix.row_names


def as_graph(X: Any, seed: int = 0, batch: Any = None) -> Graph:
    """A `Graph` as it is, or the default one on `Neighbors` or on data, whose batches it aligns."""
    if isinstance(X, Graph):
        return X
    return Graph.from_data(X, batch=None if isinstance(X, Neighbors) else batch, random_state=seed)
