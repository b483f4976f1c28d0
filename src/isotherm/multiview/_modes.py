"""A rotation of dependent samples into modes that are nearly independent.

A process that is stationary on a graph has independent coefficients in the eigenvectors of its
Laplacian, whatever its spectrum. Changing their signs therefore shuffles it and keeps its
autocorrelation (Wagner and Dray 2015), and weighting them gives generalised least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg, optimize, sparse, spatial
from scipy.sparse import csgraph

from isotherm.core import components, imap, members

_MOST_EXACT = 2000
_PATCH = 400


def laplacian(links: sparse.csr_array) -> sparse.csr_array:
    """Degrees less links."""
    return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


def patches(links: sparse.csr_array, count: int) -> list[np.ndarray]:
    """Compact parts of equal size, from cuts midway between two distant nodes."""
    if count == 1:
        return [np.arange(links.shape[0])]
    pieces = components(links)
    ends, hops = np.unique(pieces, return_index=True)[1], []
    for _ in range(3):
        hops.append(csgraph.dijkstra(links, indices=ends, unweighted=True, min_only=True))
        ends = np.lexsort((hops[-1], pieces))[np.cumsum(np.bincount(pieces)) - 1]
    order, few = np.lexsort((hops[1], hops[1] - hops[2], pieces)), count // 2
    halves = zip(np.split(order, [len(order) * few // count]), (few, count - few), strict=True)
    return [rows[part] for rows, own in halves for part in patches(links[rows][:, rows], own)]


def to_modes(
    values: np.ndarray, links: sparse.csr_array | None, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rotated rows, and each one's eigenvalue. Without links, a group's rows are all linked."""
    out, frequencies, parts = np.empty(values.shape), np.empty(len(values)), members(groups)
    operator = None if links is None else laplacian(links)
    degree = np.mean(np.bincount(groups)[groups] - 1) or 1
    for rows in parts:
        if operator is None or links is None:
            out[rows] = fft.dct(values[rows], axis=0, norm="ortho")
            frequencies[rows] = len(rows) / degree * (np.arange(len(rows)) > 0)
        elif len(rows) <= _MOST_EXACT:
            frequencies[rows], vectors = _eigenpairs(operator[rows][:, rows], np.ones(len(rows)))
            out[rows] = vectors.T @ values[rows]
        else:
            out[rows], frequencies[rows] = _in_two_levels(values[rows], links[rows][:, rows])
    return out, frequencies


def _eigenpairs(operator: sparse.csr_array, constant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The constant comes first, even in a graph that falls apart."""
    lowered = operator.toarray() - np.outer(constant, constant) / (constant @ constant)
    values, vectors = np.linalg.eigh(lowered)
    return np.where(values > 1e-12, values, 0), vectors


def _in_two_levels(values: np.ndarray, links: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Rotate each patch by itself, and then the smoothest modes of all patches together."""
    parts = patches(links, -(-len(values) // _PATCH))
    width, order = max(1, _MOST_EXACT // len(parts)), np.concatenate(parts)

    def rotate(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        own, vectors = _eigenpairs(laplacian(links[rows][:, rows]), np.ones(len(rows)))
        return vectors.T @ values[rows], own, vectors[:, :width].copy()

    rotated, own, smooth = zip(*imap(rotate, parts, "Modes"), strict=True)
    basis = sparse.block_diag(list(map(sparse.csr_array, smooth)), "csr")
    coarse = basis.T @ laplacian(links)[order][:, order] @ basis
    lowest, vectors = _eigenpairs(coarse, basis.sum(axis=0))
    first = vectors.T @ np.vstack([part[:width] for part in rotated])
    rest = [part[width:] for part in rotated]
    return np.vstack([first, *rest]), np.concatenate([lowest, *(part[width:] for part in own)])


def to_field_modes(values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the eigenvectors of a Brownian field at these points, and its variances.

    Scattered points are too unevenly spaced for their neighbour graph: its modes stay correlated,
    and tests at 5% reject 8 to 12%. Lévy's field follows every distance, and has no range to fit.
    The constant comes last.
    """
    if (n := len(points)) > _MOST_EXACT:
        order = spatial.KDTree(points, leafsize=50).indices
        parts = np.array_split(order, 2 ** int(np.ceil(np.log2(n / _MOST_EXACT * 2))))
        rotated, own = zip(
            *imap(lambda rows: to_field_modes(values[rows], points[rows]), parts), strict=True
        )
        centers = np.array([points[rows].mean(axis=0) for rows in parts])
        means, coarse = to_field_modes(np.array([part[-1] for part in rotated]), centers)
        variances = np.concatenate([*(part[:-1] for part in own), coarse * n / len(parts)])
        return np.vstack([*(part[:-1] for part in rotated), means]), variances
    distances = spatial.distance.cdist(points, points)
    means = distances.mean(axis=0)
    variances, vectors = np.linalg.eigh(means + means[:, None] - distances + (means.mean() or 1))
    return (vectors * np.sign(vectors[:, -1].sum())).T @ values, variances.clip(0)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """How the modes' precisions follow γ: as I + γL on a graph, or (I + γK)⁻¹ for a field."""

    eigenvalues: np.ndarray
    is_field: bool = False

    def precisions(self, gamma: float) -> np.ndarray:
        """One for each mode."""
        return (1 + gamma * self.eigenvalues) ** (-1 if self.is_field else 1)


def likeliest_gamma(tables: list[np.ndarray], design: np.ndarray, spectrum: Spectrum) -> float:
    """By restricted likelihood. All rows are modes."""
    energies = [np.einsum("ij,ij->i", table, table) for table in tables]

    def cost(gamma: float) -> float:
        weights = spectrum.precisions(gamma)
        roots = np.sqrt(weights)[:, None]
        axes, triangle = np.linalg.qr(design * roots)
        left = [
            weights @ energy - (((axes * roots).T @ table) ** 2).sum()
            for table, energy in zip(tables, energies, strict=True)
        ]
        spread = (len(design) - design.shape[1]) * np.log(np.maximum(left, 1e-300)).mean()
        return spread - np.log(weights).sum() + 2 * np.log(np.abs(triangle.diagonal())).sum()

    best = optimize.minimize_scalar(lambda x: cost(np.exp(x)), bounds=(-7, 12), method="bounded")
    return float(np.exp(best.x)) if best.fun < cost(0) else 0.0


def without(values: np.ndarray, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of an orthonormal basis of what the design leaves, and the row that each is nearest.

    Residuals themselves are dependent, and cannot be shuffled (Theil 1965; Winkler et al. 2020).
    """
    axes = np.linalg.qr(design)[0]
    lost = linalg.qr(axes.T, mode="r", pivoting=True)[1][: design.shape[1]]
    kept = np.delete(np.arange(len(values)), lost)
    residuals = values - axes @ (axes.T @ values)
    left, cosines, right = np.linalg.svd(axes[lost])
    return residuals[kept] - axes[kept] @ (right.T / (1 + cosines) @ left.T @ residuals[lost]), kept
