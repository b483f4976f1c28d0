"""Clusters and cuts from the lowest eigenvectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import RandomState, as_seed, check_integer, k_clusters, number_by_size
from isotherm.graph import lowest_eigenpairs
from isotherm.signals._domain import Domain

_TOL = 1e-4
_CRUMB = 0.01  # of the mean cluster


def spectral_clustering(graph: Any, n_clusters: int, *, random_state: RandomState = 0) -> Any:
    """Clusters with few edges between them, numbered from the largest (Ng, Jordan and Weiss 2002).

    k-means runs on the unit rows of the normalised Laplacian's lowest eigenvectors. Isolated nodes,
    and pieces under 1% of a mean cluster, would each use up a cluster: they get -1. If the graph
    has more pieces than `n_clusters`, the smallest share the last.

    Examples
    --------
    >>> spectral_clustering(np.kron(np.eye(2), np.ones((2, 2))) + 0.01, 2).tolist()
    [0, 0, 1, 1]
    """
    check_integer("n_clusters", n_clusters)
    domain, seed = Domain.of(graph, merged=True), as_seed(random_state)
    sizes = np.bincount(domain.components)
    is_large = sizes >= max(2, min(sizes[0], _CRUMB * domain.n / n_clusters))
    core = domain.part(rows := np.flatnonzero(is_large[domain.components]))
    if n_clusters > core.n:
        raise ValueError(f"n_clusters={n_clusters}, but only {core.n:,} cells are linked.")
    labels = np.full(domain.n, -1)
    if (n_pieces := int(is_large.sum())) >= n_clusters:
        labels[rows] = np.minimum(domain.components[rows], n_clusters - 1)
    else:
        null, laplacian = core.null_space("normalized"), core.laplacian("normalized")
        vectors = lowest_eigenpairs(laplacian, null, n_clusters - n_pieces, _TOL, seed)[1]
        points = np.hstack([null.T.toarray(), vectors])
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        labels[rows] = k_clusters(points, n_clusters, seed)
    labels = labels[domain.nodes]
    # By first appearance before size, so that ties do not depend on k-means' numbering.
    labels[labels >= 0] = number_by_size(pd.factorize(labels[labels >= 0])[0])
    return domain.outward(domain.inward(labels), "cluster")


@dataclass(frozen=True, eq=False)
class Cut:
    """A graph in two parts.

    Attributes
    ----------
    side
        Whether each cell is in the part with less weight.
    weight
        The weight of the edges between the parts.
    conductance
        That weight over the lesser part's. The best possible is at least `lower_bound`.
    """

    side: Any
    weight: float
    conductance: float
    lower_bound: float


def balanced_cut(graph: Any) -> Cut:
    """The cut of least conductance along the second eigenvector, which Cheeger's inequality bounds.

    A graph in several pieces is cut between the largest and the rest, isolated nodes aside.

    Examples
    --------
    >>> balanced_cut(np.eye(6, k=1) + np.eye(6, k=-1)).conductance
    0.2
    """
    domain = Domain.of(graph, merged=True)
    volumes = np.bincount(domain.components, domain.degrees)
    if not volumes.any():
        raise ValueError("The graph has no edge to cut.")
    if np.count_nonzero(volumes) > 1:
        side, weight, conductance, gap = domain.components != volumes.argmax(), 0.0, 0.0, 0.0
    else:
        core = domain.part(rows := np.flatnonzero(domain.degrees))
        null, laplacian = core.null_space("normalized"), core.laplacian("normalized")
        (gap,), vectors = lowest_eigenpairs(laplacian, null, 1)
        order = np.argsort(vectors[:, 0] / core.roots, kind="stable")
        ranks = np.argsort(order)
        # A node that joins the prefix cuts its edges to later nodes, and mends those to earlier.
        signs = np.sign(ranks[core.W.indices] - ranks[core.rows])
        cuts = np.bincount(core.rows, signs * core.W.data)[order].cumsum()[:-1]
        inside = core.degrees[order].cumsum()[:-1]
        scores = cuts / np.minimum(inside, volumes.sum() - inside)
        side = np.isin(np.arange(domain.n), rows[order[: scores.argmin() + 1]])
        weight, conductance = cuts[scores.argmin()], scores.min()
    side = side if 2 * domain.degrees[side].sum() <= volumes.sum() else ~side
    side &= domain.degrees > 0
    return Cut(domain.outward(side, "side"), float(weight), float(conductance), float(gap / 2))
