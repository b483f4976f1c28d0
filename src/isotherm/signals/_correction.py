"""Batch effects removed by the smoothest correction that closes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core import as_matrix, check_number, examples, narrow_indices
from isotherm.graph import Graph, solver
from isotherm.signals._alignment import batch_codes, is_across
from isotherm.signals._domain import Domain, Signal
from isotherm.signals._operators import variation

_COMPONENTS, _NEIGHBORS = 64, 15
_STRENGTHS = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0)
_CLOSED = 1.05
_RIDGE = 1e-3  # of the degree, so that cells with no link to another batch stay in place


@dataclass(frozen=True, eq=False)
class Correction:
    """Values without their batch effects.

    Attributes
    ----------
    values
        Dense, and with the input's names.
    gamma
        The strength that was used.
    ratio
        Squared differences between neighbours of different batches, over those within one. Near 1,
        no batch effect is left.
    """

    values: Any
    gamma: float
    ratio: float


def correct_batches(graph: Any, X: Any, batch: Any, *, gamma: float | str = "auto") -> Correction:
    """Add the correction c that minimises (x + c)ᵀ L_across (x + c) + gamma cᵀ L_within c.

    This is Tikhonov's penalty, but on the correction: on the values themselves it would erase each
    cell's own detail sooner than the batches. The method is isotherm's own. Corrected values are
    for maps and clusters: never use them in a test.

    Parameters
    ----------
    graph
        One that links like cells of different batches. None builds it from X, aligning them.
    X
        Normalised genes or principal components. Over 64 are corrected along their first 64 axes.
    batch
        Each cell's batch.
    gamma
        How alike the corrections of neighbours must be. "auto" takes the largest, from 1,000 down
        to 3, at which `ratio` is 1.05 or less.
    """
    check_number("gamma", gamma, exclusive=True, also=["auto"])
    if graph is None:
        X = as_matrix(X)
        knn = max(1, min(_NEIGHBORS, len(X.distinct_rows()[0]) - 1))
        graph = Graph.from_data(X, knn=knn, decay=None, n_pca=50, batch=batch)
    domain = Domain.of(graph)
    signal, codes = Signal.on(domain, X, "X"), batch_codes(domain, batch)
    crosses = is_across(domain, codes)
    within, across = (domain.with_weights(domain.W.data * kept) for kept in (~crosses, crosses))
    if len(apart := np.flatnonzero(np.bincount(codes, across.degrees) == 0)):
        names = examples(domain.labels(batch, "The batch").categories[apart])
        raise ValueError(
            f"The graph has no edge from the batches {names} to any other. Pass None, or "
            "Graph.from_data(X, batch=batch), which aligns them."
        )
    scores, axes = signal.reduced(_COMPONENTS)
    pulls = -(across.laplacian() @ scores).astype(np.float32)
    closing = across.laplacian() + sparse.diags_array(_RIDGE * domain.roots**2)
    for strength in _STRENGTHS if isinstance(gamma, str) else [gamma]:
        moves = solver(narrow_indices(closing + strength * within.laplacian()))(pulls, 1e-3)
        between, inside = (_mean_square(part, scores + moves) for part in (across, within))
        if (ratio := between / inside if inside else 1.0) <= _CLOSED:
            break
    values = signal.matrix.to_dense("Pass fewer genes, or principal components.")
    moves = moves[signal.nodes].astype(values.dtype)
    values += moves if axes is None else moves @ axes.T.astype(values.dtype)
    return Correction(signal.wrap(values), strength, ratio)


def _mean_square(domain: Domain, values: np.ndarray) -> float:
    return float(variation(domain.W, values).sum() / (domain.W.sum() or 1))
