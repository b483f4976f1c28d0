"""The adaptive kernel of Moon et al. (2019): exp(-(distance / bandwidth)^decay)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from isotherm.core import blocks, check_integer, check_number, imap, stack_rows
from isotherm.graph._neighbors import DEFAULT_NEIGHBORS, Neighbors, check_enough_cells, lists_to_csr

DEFAULT_KNN = 5
_SMALLEST_AFFINITY = 1e-4


@dataclass(frozen=True)
class Kernel:
    """A cell's bandwidth is the distance to its `knn`-th neighbour; it links to `knn_max` at most.

    With `decay=None` it links to exactly `knn`, all with affinity 1.
    """

    knn: int
    decay: float | None
    knn_max: int | None

    @classmethod
    def for_cells(
        cls, n_cells: int, knn: int | None, decay: float | None, knn_max: int | None
    ) -> Kernel:
        """Check the settings against the number of distinct cells. Only a default `knn` adapts."""
        check_integer("knn", knn, also=[None])
        check_number("decay", decay, exclusive=True, also=[None])
        check_integer("knn_max", knn_max, knn or 1, also=[None])
        check_enough_cells(n_cells)
        if knn is None:
            knn = max(1, min(DEFAULT_KNN, n_cells - 1, knn_max or DEFAULT_KNN))
        elif knn >= n_cells:
            raise ValueError(
                f"knn={knn} needs at least {knn + 1} different cells, but X has {n_cells}. "
                "Lower knn."
            )
        return cls(int(knn), decay, knn_max)

    @property
    def n_neighbors(self) -> int:
        """How many neighbours to search for."""
        return max(DEFAULT_NEIGHBORS, self.knn_max or self.knn * (3 if self.decay else 1))

    def among(self, neighbors: Neighbors) -> sparse.csr_array:
        """The symmetric kernel between nodes, with a unit diagonal."""
        indices, distances = neighbors.indices, neighbors.distances
        if self.decay is not None and self.knn_max is None:
            with np.errstate(over="ignore"):
                reach = np.power(-np.log(_SMALLEST_AFFINITY), 1 / self.decay)
            indices, distances = neighbors.within(reach * self._bandwidths(distances))
        n = len(indices)

        def halves(rows: slice) -> sparse.csr_array:
            weights = np.pad(self.affinities(distances[rows]), ((0, 0), (1, 0)), constant_values=1)
            own = np.arange(rows.start, rows.stop, dtype=np.int32)[:, None]
            targets = np.hstack([own, indices[rows, : weights.shape[1] - 1]])
            return lists_to_csr(targets, weights / 2, width=n)

        def both(rows: slice) -> sparse.csr_array:
            return halves(rows).sorted_indices() + reverse[rows]  # sorted, for SciPy's fast path

        # Working out the halves twice saves holding them beside the sum.
        spans, dtype = blocks(n, 2**18 // indices.shape[1]), self.affinities(distances[:1]).dtype
        reverse = stack_rows(imap(halves, spans), (n, n), dtype, n + indices.size).T.tocsr()
        return stack_rows(imap(both, spans), (n, n), dtype, 2 * reverse.nnz)

    def affinities(self, distances: np.ndarray) -> np.ndarray:
        """One-way affinities for sorted neighbour lists."""
        if self.decay is None:
            return np.isfinite(distances[:, : self.knn]).astype(np.float64)
        ratios = distances[:, : self.knn_max] / self._bandwidths(distances)[:, None]
        with np.errstate(over="ignore"):
            values = np.exp(-np.minimum(ratios ** float(self.decay), 20))
        return np.where(values < _SMALLEST_AFFINITY, 0, values)

    def interpolation(
        self, indices: np.ndarray, distances: np.ndarray, n_nodes: int
    ) -> sparse.csr_array:
        """Weights on nodes that stand for new cells, given their neighbour lists.

        They are the affinities, drawn toward the nearest node as that becomes much nearer than the
        second. So they vary continuously, and a training cell gets its own node alone.
        """
        weights = self.affinities(distances)
        nearest, second = distances[:, 0], distances[:, :2][:, -1]
        ratio = np.divide(nearest, second, out=np.zeros(len(nearest)), where=second > 0)
        weights *= (ratio / weights.sum(axis=1))[:, None]
        weights[:, 0] += 1 - ratio
        return lists_to_csr(indices[:, : weights.shape[1]], weights, width=n_nodes)

    def _bandwidths(self, distances: np.ndarray) -> np.ndarray:
        """Always positive and finite, even for short lists and neighbours at distance zero."""
        nearest = distances[:, : self.knn]
        bandwidths = np.where(np.isfinite(nearest), nearest, 0).max(axis=1)
        tied = distances[bandwidths == 0]
        beyond = np.where(tied > 0, tied, np.inf).min(axis=1)
        bandwidths[bandwidths == 0] = np.where(np.isfinite(beyond), beyond, 1)
        return bandwidths
