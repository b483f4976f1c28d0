"""Distances and affinities that the user worked out elsewhere."""

from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core import Matrix, as_square, imap, in_memory

PRECOMPUTED = ("precomputed", "precomputed_distance", "precomputed_affinity")


def as_pairwise(X: Any, what: str) -> Matrix:
    """Check a square, non-negative matrix, and put its columns in the order of its rows."""
    check_non_negative(matrix := as_square(X, what), what)
    return matrix


def check_non_negative(matrix: Matrix, what: str) -> None:
    """Refuse negative distances or affinities."""
    if (least := matrix.summary.lows.min()) < 0:
        raise ValueError(f"Negative values in data: {what} goes down to {least:.3g}.")


def stored_matrix(adata: Any, neighbors_key: str, kind: str) -> Any:
    """The "connectivities" or "distances" that an AnnData holds in scanpy's layout."""
    usual = kind if neighbors_key == "neighbors" else f"{neighbors_key}_{kind}"
    key = adata.uns.get(neighbors_key, {}).get(f"{kind}_key", usual)
    if key not in adata.obsp:
        raise KeyError(
            f"neighbors_key={neighbors_key!r} needs obsp[{key!r}]. Run pp.neighbors with "
            f"key_added={neighbors_key!r} first."
        )
    return in_memory(adata.obsp[key])


def is_affinity(matrix: Matrix, knn_dist: str) -> bool:
    """Whether precomputed input holds affinities; plain "precomputed" asks the diagonal."""
    if knn_dist == "precomputed":
        # Distances worked out through inner products leave rounding on the diagonal.
        return bool(matrix.values.diagonal().max() > 1e-3 * matrix.summary.highs.max())
    return knn_dist == "precomputed_affinity"


def nearest_listed(matrix: Matrix, k: int, *, skip_self: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k smallest distances. Absent sparse entries are not neighbours: they are inf."""
    whole = matrix.values
    if matrix.is_sparse:
        k = max(1, min(k, int(np.diff(whole.indptr).max())))

    def nearest(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        if matrix.is_sparse:
            ids, distances = _padded(whole[rows], k)
        else:
            distances = whole[rows].astype(np.float64)
            ids = np.broadcast_to(np.arange(matrix.shape[1], dtype=np.int32), distances.shape)
        if skip_self:
            distances[ids == np.arange(rows.start, rows.stop)[:, None]] = np.inf
        order = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(ids, order, 1), np.take_along_axis(distances, order, 1)

    ids, distances = zip(*imap(nearest, matrix.spans(1024)), strict=True)
    return np.vstack(ids), np.vstack(distances)


def _padded(block: sparse.csr_array, width: int) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.diff(block.indptr)
    stored = np.arange(max(width, lengths.max())) < lengths[:, None]
    ids, distances = np.zeros(stored.shape, np.int32), np.full(stored.shape, np.inf)
    ids[stored], distances[stored] = block.indices, block.data
    return ids, distances
