"""Diffusion pseudotime."""

from typing import Any

import numpy as np

from isotherm.core import check_choice, check_integer, members
from isotherm.signals._diffusion import walk_modes, without_density
from isotherm.signals._domain import Domain

_MOST_TIES = 300


def pseudotime(graph: Any, root: Any, *, n_dcs: int = 10, unreachable: str = "error") -> Any:
    """Each cell's diffusion distance from the root, from 0 to 1 (Haghverdi et al. 2016).

    Each of the walk's slowest modes counts by μ / (1 - μ), with sampling density divided out.
    Unlike scanpy, this never mutes the very slowest, which carry a long trajectory.

    Parameters
    ----------
    graph
        A `Graph`, `Neighbors`, an AnnData with neighbours, or a symmetric matrix of weights.
    root
        A cell's name or position, or several, or a mask. Roots in one component count as their
        centre. Each component with a root gets its own scale from 0 to 1.
    n_dcs
        The number of modes, with the constant one. Any that tie with the last count too.
    unreachable
        Cells in a component without a root are an "error", or get "nan".

    Examples
    --------
    >>> pseudotime(np.eye(5, k=1) + np.eye(5, k=-1), 4).argsort().tolist()
    [4, 3, 2, 1, 0]
    """
    check_integer("n_dcs", n_dcs, 2)
    check_choice("unreachable", unreachable, ["error", "nan"])
    if root is None:
        raise ValueError("Pseudotime needs a root: the name or position of the cell to start from.")
    domain = Domain.of(graph, merged=True)
    roots = np.unique(domain.find(root))
    rooted = np.unique(domain.components[roots])
    n_lost = int((~np.isin(domain.components[domain.nodes], rooted)).sum())
    if n_lost and unreachable == "error":
        raise ValueError(
            f"{n_lost:,} of {len(domain.nodes):,} cells cannot be reached from the root. Give a "
            "root in each component, raise knn, or pass unreachable='nan'."
        )
    times, groups = np.full(domain.n, np.nan), members(domain.components)
    for rows in (groups[component] for component in rooted):
        rates, modes = _whole_modes(without_density(domain.part(rows), 1), n_dcs - 1)
        points = modes * (1 - rates) / np.maximum(rates, 1e-15)
        distances = np.linalg.norm(points - points[np.isin(rows, roots)].mean(axis=0), axis=1)
        times[rows] = (distances - distances.min()) / (np.ptp(distances) or 1)
    return domain.outward(times, "pseudotime")


def _whole_modes(domain: Domain, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Part of a repeated eigenvalue's modes would be an arbitrary choice among them."""
    for asked in (count + 1, 4 * count, count + _MOST_TIES):
        rates, modes = walk_modes(domain, asked)
        is_kept = rates <= rates[:count].max(initial=0) * (1 + 1e-6)
        if len(rates) == domain.n - 1 or not is_kept.all():
            return rates[is_kept], modes[:, is_kept]
    raise ValueError(
        f"Over {_MOST_TIES} of the walk's slowest modes tie, as in a star, so the graph has no "
        "direction to follow."
    )
