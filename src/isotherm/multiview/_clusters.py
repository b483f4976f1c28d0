"""Tests that need only whole clusters of modes to be independent."""

import numpy as np
from scipy import ndimage, sparse

from isotherm.core import Shuffles, members

_FEWEST_TO_FLIP = 8
_REACH = 0.3  # more costs power for smooth signals, and less lets cycles through


def bands(frequencies: np.ndarray, tables: list[np.ndarray]) -> np.ndarray:
    """Labels that join the modes around each peak that two whitened tables share.

    A cycle leaks into the modes near its frequency, and its phase ties their signs together. What
    leaks beyond d modes falls as 1/d, so a band reaches to where that is lost in the noise, which
    is √n typical modes. Signs play no part, so flipping bands stays a fair test.
    """
    order, n = np.argsort(frequencies, kind="stable"), len(frequencies)
    heights = np.sort([_heights(table[order]) for table in tables], axis=0)[-2:]
    reach = (_REACH * heights.min(axis=0) / np.sqrt(n)).clip(max=n / 4).astype(int)
    places = np.arange(n)
    starts, stops = ((places + side * reach).clip(0, n - 1) for side in (-1, 1))
    is_cut = np.cumsum(np.bincount(starts, minlength=n) - np.bincount(stops, minlength=n)) == 0
    return (np.cumsum(is_cut) - is_cut)[np.argsort(order)]


def _heights(table: np.ndarray) -> np.ndarray:
    """The energy about each mode, over the median mode's, in the features or their first axis."""
    scores = table @ table[(table**2).sum(axis=1).argmax()]
    for _ in range(5):  # a cycle that is faint in each feature stands out in their first axis
        scores = table @ (scores @ table / (np.linalg.norm(scores) or 1))
    energy = np.column_stack([scores, table]) ** 2
    energy /= np.maximum(np.median(energy, axis=0), 1e-9 * energy.mean(axis=0) + 1e-300)
    return ndimage.convolve1d(np.maximum(energy[:, 0], energy[:, 1:].mean(axis=1)), np.ones(3))


class _Turns(Shuffles):
    """Weights from a sphere in place of signs, which makes a rotation test (Langsrud 2005)."""

    def draw(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        weights = rng.standard_normal((size, self.blocks.max() + 1))
        weights /= np.sqrt((weights**2).mean(axis=1, keepdims=True))
        return np.tile(np.arange(len(self.blocks)), (size, 1)), weights[:, self.blocks]


def cluster_shuffles(clusters: np.ndarray) -> Shuffles:
    """Flips of whole clusters. A few have too few flips for a small p-value, and are turned."""
    found, codes = np.unique(clusters, return_inverse=True)
    return (_Turns if len(found) < _FEWEST_TO_FLIP else Shuffles)(codes, flips=True)


def jackknife(
    design: np.ndarray, y: np.ndarray, clusters: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Standard errors of the first `width` coefficients, and their degrees of freedom.

    Each cluster is left out in turn. The scale and the degrees of freedom match the variance's two
    moments under white noise (Bell and McCaffrey 2002; Hansen 2025). A coefficient that rests on
    one cluster alone has NaN.
    """
    axes, sizes, turn = np.linalg.svd(design, full_matrices=False)
    is_kept = sizes > 1e-9 * sizes[0]
    axes = axes[:, is_kept]
    pulls = axes / sizes[is_kept] @ turn[is_kept, :width]
    residuals, plain = y - axes @ (axes.T @ y), (pulls**2).sum(axis=0)
    shifts, unchecked = _left_out(axes, pulls, clusters)
    add = sparse.csr_array((np.ones(len(y)), (clusters, np.arange(len(y)))))
    errors, freedom = np.full((2, width), np.nan)
    for j in np.flatnonzero(unchecked < 1e-3 * plain):
        shift = shifts[:, j]
        fitted = add @ (axes * shift[:, None])
        lost = (fitted**2).sum(axis=1)
        own = add @ shift**2 - lost
        between = max(((fitted.T @ fitted) ** 2).sum() - lost @ lost, 0)
        errors[j] = np.sqrt(((add @ (shift * residuals)) ** 2).sum() * plain[j] / own.sum())
        freedom[j] = max(own.sum() ** 2 / (own @ own + between), 1)
    return errors, freedom


def _left_out(
    axes: np.ndarray, pulls: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(I - H)⁺ times the pulls within each cluster, and the squares of what that drops."""

    def gains(leverages: np.ndarray) -> np.ndarray:
        return 1 / np.where(leverages < 1 - 1e-7, 1 - leverages, np.inf)[:, None]

    alone = gains((axes**2).sum(axis=1))
    shifts, dropped = pulls * alone, pulls * (alone == 0)
    for rows in members(clusters):
        if len(rows) > 1:
            vectors, roots, _ = np.linalg.svd(axes[rows], full_matrices=False)
            parts, own = vectors.T @ pulls[rows], gains(roots**2)
            shifts[rows] = pulls[rows] + vectors @ (parts * (own - 1))
            dropped[rows] = vectors @ (parts * (own == 0))
    return shifts, (dropped**2).sum(axis=0)
