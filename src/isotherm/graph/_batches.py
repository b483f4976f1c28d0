"""Batches moved onto each other along mutual nearest neighbours (Haghverdi et al. 2018)."""

import numpy as np
from scipy import sparse, special

from isotherm.core import imap, kmeans, members, sparse_product, squared_norms
from isotherm.graph._search import Index

_DIMENSIONS = 50
_NEIGHBORS = 20
_COARSE, _FINE = 1200, 4000  # cells a side
_SHIFT_ROUNDS, _LOCAL_ROUNDS = 6, 3
_CELLS_PER_PATCH, _MAX_PATCHES = 60, 40
_SHRINKAGE = 5  # matched cells
_REACH = 0.7  # of the radius of a batch's patches


def align_batches(
    points: np.ndarray, batches: np.ndarray, is_ranked: bool, seed: int
) -> np.ndarray:
    """Shift each batch onto those before it, as a whole and then patch by patch.

    Only cells with a mutual neighbour in the reference say where to go, so a population that one
    batch alone has moves with its batch and stays apart. `points` must be in an order that the data
    dictates. If the columns `is_ranked` by variance, only the first are searched.
    """
    aligned = points - points.mean(axis=0, dtype=np.float64)
    unit = np.abs(aligned).max() or 1
    aligned /= unit
    width = _DIMENSIONS if is_ranked else points.shape[1]
    shuffled = np.random.default_rng(seed).permutation(len(points))
    groups = [shuffled[group] for group in members(batches[shuffled])]
    # The most varied batch is the likeliest to hold every population, unless it is tiny.
    groups.sort(key=lambda rows: -aligned[rows, :width].var(axis=0).sum() * min(len(rows), 200))
    placed = np.isin(np.arange(len(points)), groups[0])
    for rows in imap(lambda rows: rows, groups[1:], "Aligning batches"):
        reference = aligned[shuffled[placed[shuffled]][:_FINE]]
        aligned[rows], placed[rows] = _move(aligned[rows], reference, width, seed), True
    return (aligned * unit).astype(points.dtype)


def align_onto(points: np.ndarray, reference: np.ndarray, is_ranked: bool, seed: int) -> np.ndarray:
    """Move one batch as `align_batches` does, onto a reference that stays where it is."""
    rng = np.random.default_rng(seed)
    order = np.argsort(squared_norms(points), kind="stable")[rng.permutation(len(points))]
    reference = reference[rng.permutation(len(reference))[:_FINE]].astype(np.float64)
    origin, unit = reference.mean(axis=0), np.ptp(reference) or 1
    width, moved = _DIMENSIONS if is_ranked else points.shape[1], np.empty_like(points)
    moving, reference = (points[order] - origin) / unit, (reference - origin) / unit
    moved[order] = _move(moving, reference, width, seed) * unit + origin
    return moved


def _move(moving: np.ndarray, reference: np.ndarray, width: int, seed: int) -> np.ndarray:
    moving += _shift(moving[:_COARSE], reference[:_COARSE], width)
    for _ in range(_LOCAL_ROUNDS):
        moving += _bend(moving, reference, width, seed)
    return moving


def _match(
    moving: np.ndarray, reference: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """The cells with mutual neighbours, the way to their mean, and how ill the two sets fit."""

    def links(queries: np.ndarray, points: np.ndarray) -> tuple[sparse.csr_array, float]:
        k = int(np.clip(min(len(queries), len(points)) // 10, 1, _NEIGHBORS))
        index = Index(points[:, :width], "euclidean", k, True, 0)
        ids, distances = index.query(queries[:, :width], k, label=None)
        entries = np.ones(ids.size), ids.ravel(), np.arange(0, ids.size + 1, k)
        return sparse.csr_array(entries, (len(queries), len(points))), np.quantile(
            distances[:, 0], 0.1
        )

    (forward, there), (backward, back) = links(moving, reference), links(reference, moving)
    mutual = sparse.csr_array(forward.multiply(backward.T))
    matched = np.flatnonzero(n_links := mutual.sum(axis=1))
    targets = sparse_product(mutual[matched], reference) / n_links[matched, None]
    return matched, targets - moving[matched], min(there, back)


def _shift(moving: np.ndarray, reference: np.ndarray, width: int) -> np.ndarray:
    def settle(shift: np.ndarray) -> tuple[float, np.ndarray]:
        for _ in range(_SHIFT_ROUNDS):
            _, ways, misfit = _match(moving + shift, reference, width)
            shift = shift + (np.median(ways, axis=0) if len(ways) else 0)
        return misfit, shift

    # Equal means are a good start for a large shift, and a bad one for unequal populations.
    starts = [np.zeros(moving.shape[1]), reference.mean(axis=0) - moving.mean(axis=0)]
    (near_misfit, near), (far_misfit, far) = imap(settle, starts)
    return far if far_misfit < 0.8 * near_misfit else near


def _bend(moving: np.ndarray, reference: np.ndarray, width: int, seed: int) -> np.ndarray:
    """Each cell's way, averaged over soft patches of its batch."""
    matched, ways, _ = _match(moving[:_FINE], reference, width)
    points = moving[:, :width] - moving[:, :width].mean(axis=0)
    n_patches = int(np.clip(len(points) // _CELLS_PER_PATCH, 1, _MAX_PATCHES))
    centers, _ = kmeans(points, n_patches, seed, n_iter=5, outlying=0.25)
    squares = squared_norms(points)[:, None] - 2 * points @ centers.T + squared_norms(centers)
    shares = special.softmax(-squares / max(0.25 * squares.min(axis=1).mean(), 1e-12), axis=1)
    support, pulls = shares[matched].sum(axis=0)[:, None], shares[matched].T @ ways
    # Populations that each side has alone are mutual neighbours too, but across a whole gap.
    reach = _REACH**2 * squared_norms(centers) @ shares.mean(axis=0)
    is_near = squared_norms(pulls[:, :width]) <= reach * support[:, 0] ** 2
    return shares @ (pulls * is_near[:, None] / (support + _SHRINKAGE))
