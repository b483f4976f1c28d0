"""The slowest modes of the random walk."""

import numpy as np

from isotherm.core import fix_signs, scale_both
from isotherm.graph import lowest_eigenpairs
from isotherm.signals._domain import Domain


def without_density(domain: Domain, anisotropy: float) -> Domain:
    """Weights divided by (d_i d_j)^anisotropy; at 1, the density of sampling no longer counts."""
    return Domain(
        scale_both(domain.W, domain.roots ** (-2.0 * anisotropy)), domain.nodes, domain.names
    )


def walk_modes(domain: Domain, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The walk's largest eigenvalues under 1, as 1 - μ, and its right eigenvectors at the nodes.

    Each has mean square 1 under the stationary distribution.
    """
    laplacian, null = domain.laplacian("normalized"), domain.null_space("normalized")
    rates, vectors = lowest_eigenpairs(laplacian, null, count, 1e-6, seed)
    vectors = vectors * (np.linalg.norm(domain.roots) / domain.roots)[:, None]
    return rates, vectors * fix_signs(vectors) if vectors.size else vectors
