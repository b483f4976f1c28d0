"""Laplacians, the gradient, and how much a signal varies."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import check_memory, compiled, csr_rows, scale_rows
from isotherm.signals._domain import Domain, Signal


def laplacian(graph: Any, kind: str = "combinatorial") -> sparse.csr_array:
    """D - W; for "normalized" D^-½ (D - W) D^-½; for "random_walk" I - D⁻¹ W.

    An isolated node's row is zero.

    Examples
    --------
    >>> laplacian([[0, 2], [2, 0]]).toarray().tolist()
    [[2.0, -2.0], [-2.0, 2.0]]
    """
    domain = Domain.of(graph)
    matrix = domain.laplacian(kind)
    if kind == "random_walk":
        matrix = scale_rows(domain.laplacian(), domain.roots**-2)
    return matrix[domain.nodes][:, domain.nodes].sorted_indices()


def edges(graph: Any) -> pd.DataFrame:
    """Each edge once: the positions `i` < `j` of its cells, and its `weight`."""
    domain = Domain.of(graph)
    upper = (
        sparse.triu(domain.W[domain.nodes][:, domain.nodes], format="csr").sorted_indices().tocoo()
    )
    return pd.DataFrame({"i": upper.row, "j": upper.col, "weight": upper.data})


def gradient(graph: Any, f: Any) -> np.ndarray:
    """√W_ij (f_i - f_j), with a row for each of the `edges`. Its squares sum to fᵀ L f."""
    domain = Domain.of(graph)
    signal, table = Signal.on(domain, f), edges(domain)
    check_memory(24 * len(table) * signal.matrix.shape[1], "The gradient", "Pass fewer signals.")
    values = signal.whole()[domain.nodes]
    slopes = np.sqrt(table[["weight"]].to_numpy()) * (values[table["i"]] - values[table["j"]])
    return slopes[:, 0] if signal.is_flat else slopes


def local_variation(graph: Any, f: Any) -> Any:
    """Σ_j W_ij (f_i - f_j)² at each cell i: the squared length of the gradient there."""
    domain = Domain.of(graph)
    return Signal.on(domain, f).map(lambda values: variation(domain.W, values), "Variation")


def global_variation(graph: Any, f: Any) -> Any:
    """The quadratic form fᵀ L f of each signal, which is half the sum of its local variation."""
    domain = Domain.of(graph)
    signal = Signal.on(domain, f)
    parts = signal.panels(lambda values: variation(domain.W, values).sum(axis=0, dtype=float) / 2)
    return signal.by_column(np.concatenate([part for _, part in parts]))


def smoothness(graph: Any, X: Any) -> pd.Series:
    """Genes, the smoothest first, by 1 - fᵀ L f / Σ d_i (f_i - mean)².

    That is the correlation between the two ends of an edge: 1 for a gene that follows the graph,
    near 0 for noise, and NaN for a constant one. Genes that shaped the graph have a head start.

    Examples
    --------
    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> smoothness(path, pd.DataFrame({"zigzag": [0, 1, 0, 1], "ramp": [0, 1, 2, 3]})).round(2)
    ramp      0.45
    zigzag   -1.00
    Name: smoothness, dtype: float64
    """
    domain = Domain.of(graph)
    signal, degrees = Signal.on(domain, X, "X"), domain.degrees

    linked = np.flatnonzero(degrees) if degrees.any() else [0]

    def score(values: np.ndarray) -> np.ndarray:
        centered = values - (degrees @ values / (degrees.sum() or 1)).astype(values.dtype)
        spread = np.where(np.ptp(values[linked], axis=0) > 0, degrees @ centered**2, 0)
        rough = variation(domain.W, values).sum(axis=0, dtype=float) / 2
        return 1 - rough / np.where(spread > 0, spread, np.nan)

    scores = np.concatenate([part for _, part in signal.panels(score, "Smoothness")])
    table = pd.Series(scores, signal.matrix.column_names, name="smoothness")
    return table.sort_values(ascending=False, kind="stable")


def variation(W: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """`local_variation` for values at the nodes. Differences come first, so nothing cancels."""
    starts, columns, weights = csr_rows(W, slice(None))
    out = np.zeros(values.shape, values.dtype)
    _add_squares(starts, columns, weights.astype(values.dtype), np.ascontiguousarray(values), out)
    return out


@compiled
def _add_squares(
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(out)):
        own, total = values[i], out[i]
        for entry in range(starts[i], starts[i + 1]):
            other, weight = values[columns[entry]], weights[entry]
            for k in range(len(own)):
                step = own[k] - other[k]
                total[k] += weight * step * step
