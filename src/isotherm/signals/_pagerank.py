"""PageRank."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from isotherm.core import (
    check_number,
    narrow_indices,
    positions_of,
    scale_rows,
    sparse_product,
    team,
)
from isotherm.graph import Graph, Neighbors
from isotherm.signals._domain import Domain, Signal, weights_of


def pagerank(
    graph: Any, *, alpha: float = 0.85, personalization: Any = None, tol: float = 1e-9
) -> Any:
    """The share of its time that a walk spends at each node, if it restarts with chance 1 - alpha.

    A matrix may be directed, from row to column, and its loops count. The walk restarts anywhere,
    or in proportion to `personalization` (a weight a node, or a dict of some), and always does
    so at a node that no edge leaves. `tol` bounds the summed error (Page,
    Brin, Motwani and Winograd 1999).

    Examples
    --------
    >>> pagerank([[0, 1], [0, 0]], alpha=0.5).round(3).tolist()
    [0.4, 0.6]
    """
    check_number("alpha", alpha, 0, 0.9999)
    check_number("tol", tol, 1e-15, 1)
    if isinstance(graph, Graph | Neighbors):
        domain = Domain.of(graph)
        incoming = domain.W
    else:
        weights, names = weights_of(graph)
        domain = Domain(weights, np.arange(weights.shape[0]), names)
        incoming = narrow_indices(weights.T)
    restart = np.ones((domain.n, 1))
    if isinstance(personalization, Mapping):
        shares, personalization = personalization, np.zeros(domain.n)
        personalization[positions_of(list(shares), domain.names, domain.n, "node")] = list(
            shares.values()
        )
    if personalization is not None:
        restart = Signal.on(domain, personalization, "personalization").whole()
        if restart.shape[1] != 1 or restart.min() < 0 or not restart.any():
            raise ValueError(
                "personalization needs one weight a node: none negative, and not all 0."
            )
    restart /= restart.sum()
    step = scale_rows(incoming, np.full(domain.n, alpha), column_factors=domain.roots**-2)
    ranks = restart
    with team():
        for _ in range(int(np.log(tol / 2) / np.log(max(alpha, 1e-300))) + 1):
            previous, ranks = ranks, sparse_product(step, ranks)
            ranks += (1 - ranks.sum()) * restart
            if alpha * np.abs(ranks - previous).sum() <= (1 - alpha) * tol:
                break
    return domain.outward(ranks[:, 0], "pagerank")
