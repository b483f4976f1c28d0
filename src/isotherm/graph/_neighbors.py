"""One PCA and one neighbour search, from which every method derives its kernel."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from isotherm.core import (
    Matrix,
    Projection,
    RandomState,
    as_labels,
    as_matrix,
    as_seed,
    blocks,
    check_integer,
    check_memory,
    imap,
    pca,
    squared_norms,
    stack_rows,
    working,
)
from isotherm.graph._batches import align_batches
from isotherm.graph._precomputed import as_pairwise, check_non_negative, nearest_listed
from isotherm.graph._search import DISCRETE, Index, check_metric

DEFAULT_NEIGHBORS = 32
_MAX_LISTED = 2**23  # entries, when lists grow to cover a kernel's whole reach


@dataclass(frozen=True, eq=False)
class Space:
    """How rows of input become points, and how distances between points are measured."""

    metric: Any
    projection: Projection | None
    features: pd.Index | None
    n_features: int
    n_pca: int | None = None
    seed: int = 0
    is_aligned: bool = False

    @classmethod
    def of(cls, matrix: Matrix) -> Space:
        """The matrix's own columns."""
        return cls("euclidean", None, matrix.column_names, matrix.shape[1])

    def locate(self, matrix: Matrix) -> np.ndarray:
        """The coordinates to search."""
        if self.projection is None:
            return matrix.to_array("Set n_pca.")
        return self.projection.transform(matrix)

    def full_distances(self, matrix: Matrix, distances: np.ndarray) -> np.ndarray:
        """Each row's distance from a point, with the part that the principal components miss."""
        if self.projection is None or self.metric != "euclidean":
            return distances
        return np.hypot(distances, self.projection.residuals(matrix))


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors:
    """Each cell's nearest neighbours. Pass it to several methods to search only once.

    Identical cells share one *node*, so they get identical results at no extra cost. Nodes are
    numbered so that neighbours lie close in memory, and whatever the order of the rows.

    Attributes
    ----------
    nodes
        The node of each cell.
    indices, distances
        Each node's nearest other nodes, nearest first. Unused places have infinite distance.
    points
        The coordinates of each node in the space that was searched; None for given distances.
    space
        How the input leads to those coordinates.
    recall
        The share of true neighbours found, measured on a sample; 1 for an exact search.
    names
        The cells' names, if the input had any.

    Examples
    --------
    >>> import isotherm as iso
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> neighbors = Neighbors.from_data(X)
    >>> iso.PHATE().fit_transform(neighbors).shape
    (200, 2)
    """

    nodes: np.ndarray
    indices: np.ndarray
    distances: np.ndarray
    space: Space
    points: np.ndarray | None = None
    names: pd.Index | None = None
    recall: float = 1.0

    @classmethod
    def from_data(
        cls,
        X: Any,
        *,
        n_neighbors: int = DEFAULT_NEIGHBORS,
        n_pca: int | None = 100,
        knn_dist: Any = "euclidean",
        batch: Any = None,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> Neighbors:
        """Reduce X to `n_pca` principal components, and find up to `n_neighbors` for each cell.

        See `Graph.from_data` for the other parameters.
        """
        check_integer("n_neighbors", n_neighbors)
        check_integer("n_pca", n_pca, also=[None])
        check_metric(knn_dist)
        seed = as_seed(random_state)
        with working(n_jobs, verbose):
            matrix = as_matrix(X).kept()
            check_enough_cells(len(matrix.distinct_rows()[0]))
            names, width = matrix.row_names, matrix.shape[1]
            batches = (
                None if batch is None else as_labels(batch, matrix.shape[0], names, "The batch")
            )
            is_aligned = batches is not None and len(batches.categories) > 1
            projection = _projection(matrix, n_pca, knn_dist, seed)
            space = Space(knn_dist, projection, matrix.column_names, width, n_pca, seed, is_aligned)
            if batches is None or not is_aligned:
                return cls.search(space.locate(matrix), n_neighbors, space, names, matrix.client)
            return cls.search(
                _aligned(space, matrix, batches), n_neighbors, space, names, matrix.client
            )

    @classmethod
    def search(
        cls, scores: np.ndarray, k: int, space: Space, names: pd.Index | None, client: Any = None
    ) -> Neighbors:
        """Find up to k neighbours among coordinates that are already reduced."""
        first, nodes = canonical_nodes(scores)
        check_enough_cells(len(first))
        k = min(k, len(first) - 1)
        check_memory(60 * len(first) * k, f"A graph of {k:,} neighbours a cell", "Ask for fewer.")
        points = scores[first]
        del scores  # often the only reference
        index = Index(points, space.metric, k, None, space.seed)
        lists = index.neighbors(k, client=client)
        return cls(nodes, *lists, space, points, names, index.recall)._for_locality()

    @classmethod
    def from_distances(cls, distances: Any) -> Neighbors:
        """Take a square matrix of distances. In a sparse one, absent means "not a neighbour"."""
        matrix = as_pairwise(distances, "the distance matrix")
        n = matrix.shape[0]
        names, nodes = matrix.row_names, np.arange(n)
        first, copy_of = matrix.distinct_rows()
        if len(first) < n and not matrix.is_sparse:
            matrix, nodes = Matrix(matrix.values[np.ix_(first, first)]), copy_of
        n_nodes = matrix.shape[0]
        check_enough_cells(n_nodes)
        k = min(n_nodes - 1, max(256, _MAX_LISTED // n_nodes))
        indices, nearest = nearest_listed(matrix, k, skip_self=True)
        space = Space("precomputed_distance", None, names, n)
        return cls(nodes, indices, nearest, space, names=names)._for_locality()

    def __repr__(self) -> str:
        return (
            f"Neighbors({len(self.nodes):,} cells, {self.indices.shape[1]} each, "
            f"recall {self.recall:.2f})"
        )

    def _for_locality(self) -> Neighbors:
        """Renumber the nodes of new lists, in place, so that sparse products stay in cache."""
        nearest = lists_to_csr(self.indices[:, :4], np.isfinite(self.distances[:, :4]))
        order, rank = locality_order(nearest + nearest.T)
        self.indices[:] = rank[self.indices[order]]
        self.distances[:] = self.distances[order]
        if self.points is not None:
            self.points[:] = self.points[order]
        return replace(self, nodes=rank[self.nodes])

    @cached_property
    def _index(self) -> Index:
        assert self.points is not None
        return Index(self.points, self.space.metric, self.indices.shape[1], None, self.space.seed)

    def resized(self, k: int) -> Neighbors:
        """Lists of k neighbours, searched without redoing the PCA. Given distances stay as is."""
        if self.points is None or min(k, len(self.points) - 1) == self.indices.shape[1]:
            return self
        return self.search(self.scores(), k, self.space, self.names)

    def within(self, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Lists lengthened to reach each node's radius, where the data is small enough."""
        indices, distances = self.indices, self.distances
        n = len(indices)
        limit = min(n - 1, _MAX_LISTED // n) if self.points is not None and n <= Index.EXACT else 0
        while indices.shape[1] < limit and (short := distances[:, -1] <= radii).any():
            extra = ((0, 0), (0, min(limit, 4 * indices.shape[1]) - indices.shape[1]))
            indices = np.pad(indices, extra)
            distances = np.pad(distances, extra, constant_values=np.inf)
            found = self._index.neighbors(indices.shape[1], np.flatnonzero(short))
            indices[short], distances[short] = found
        return indices, distances

    def query(self, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
        """The nearest nodes of new cells, given as the training data was."""
        if self.space.is_aligned:
            raise ValueError("New cells cannot be placed among aligned batches. Fit all together.")
        if self.points is None:
            check_non_negative(matrix, "the distance matrix")
            by_node = matrix.columns(first_cells(self.nodes))
            return nearest_listed(by_node, self.indices.shape[1] + 1, skip_self=False)
        return self._index.query(self.space.locate(matrix), self.indices.shape[1] + 1)

    def scores(self) -> np.ndarray:
        """Each cell's coordinates in the space that was searched."""
        if self.points is None:
            raise ValueError("These neighbours came from distances, so they have no coordinates.")
        return self.points[self.nodes]

    def distance_matrix(self) -> sparse.csr_array:
        """The lists as cells by cells. A neighbour with copies is represented by its first."""
        first, n = first_cells(self.nodes), len(self.nodes)

        def part(cells: slice) -> sparse.csr_array:
            distances, indices = self.distances[self.nodes[cells]], self.indices[self.nodes[cells]]
            return lists_to_csr(first[indices], distances, np.isfinite(distances), n)

        parts, most = imap(part, blocks(n, 2**14)), n * self.indices.shape[1]
        return stack_rows(parts, (n, n), self.distances.dtype, most)

    @classmethod
    def restore(
        cls, scores: np.ndarray, distances: Any, space: Space, names: pd.Index, recall: float
    ) -> Neighbors:
        """Invert `scores` and `distance_matrix`, which is how an AnnData holds neighbours."""
        first, nodes = canonical_nodes(scores)
        listed = Matrix(sparse.csr_array(distances)[first])
        ids, lengths = nearest_listed(listed, len(first), skip_self=False)
        return cls(nodes, nodes[ids], lengths, space, scores[first], names, recall)._for_locality()


def check_enough_cells(n_distinct: int) -> None:
    """A graph needs two different cells."""
    if n_distinct < 2:
        raise ValueError(
            "A graph needs at least 2 different cells, but X has 1 sample or only identical rows."
        )


def _aligned(space: Space, matrix: Matrix, batches: pd.Categorical) -> np.ndarray:
    if space.metric in DISCRETE:
        raise ValueError(f"Batches cannot be shifted in the {space.metric} distance.")
    if len(batches.categories) > max(2, matrix.shape[0] / 10):
        raise ValueError(
            f"There are {len(batches.categories):,} batches for {matrix.shape[0]:,} cells, too "
            "many to align. The batch must be a category, such as a run or a donor."
        )
    points = space.locate(matrix)
    # Copies within a batch move as one.
    keys = np.column_stack([canonical_nodes(points)[1], batches.codes])
    _, first, copy_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    is_ranked = space.projection is not None
    aligned = align_batches(points[first], batches.codes[first], is_ranked, space.seed)
    return aligned[copy_of.ravel()]


def _projection(matrix: Matrix, n_pca: int | None, metric: Any, seed: int) -> Projection | None:
    """The PCA, if one is needed. Constant features do not count toward that."""
    n_varying = int((matrix.summary.highs > matrix.summary.lows).sum())
    if n_pca is None or metric in DISCRETE or n_pca >= min(matrix.shape[0], n_varying):
        return None
    return pca(matrix, n_pca, seed)


def canonical_nodes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct point, and each row's node, in an order the data dictates."""
    first, inverse = Matrix(points).distinct_rows()
    order = radial_order(points, first)
    return first[order], _inverse(order)[inverse]


def radial_order(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows by distance from their mean, which no shuffle, shift, rotation or unit changes."""
    spans = [rows[span] for span in blocks(len(rows), 2048)]
    mean = sum(imap(lambda at: points[at].sum(axis=0, dtype=np.float64), spans)) / len(rows)
    parts = imap(lambda at: squared_norms(points[at] - mean), spans)
    return np.argsort(np.concatenate(list(parts)), kind="stable")


def locality_order(links: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """An order of a symmetric graph's nodes that keeps neighbours close, and each one's rank."""
    order = reverse_cuthill_mckee(sparse.csr_array(links), symmetric_mode=True)
    return order, _inverse(order)


def first_cells(nodes: np.ndarray) -> np.ndarray:
    """The first cell of each node."""
    return np.unique(nodes, return_index=True)[1]


def lists_to_csr(
    indices: np.ndarray,
    values: np.ndarray,
    kept: np.ndarray | None = None,
    width: int | None = None,
) -> sparse.csr_array:
    """Neighbour lists as a sparse matrix, keeping the marked entries, or else the non-zero ones."""
    kept = values != 0 if kept is None else kept
    index_type = np.int32 if indices.size < 2**31 else np.int64
    starts = np.concatenate([[0], kept.sum(axis=1).cumsum()]).astype(index_type)
    shape = (len(indices), width or len(indices))
    return sparse.csr_array((values[kept], indices[kept].astype(index_type), starts), shape=shape)


def _inverse(order: np.ndarray) -> np.ndarray:
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return rank
