"""How far to smooth, by the error in predicting values that the graph never saw."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from isotherm.core import Matrix, sparse_product
from isotherm.graph import Graph

_MAX_HELD_OUT = 127  # with the mask, two full panels
_MANY_CELLS = 200_000  # with which a quarter of those genes show as much
_MAX_STEPS = 32
_MIN_TESTED = 2000


def held_out_errors(
    matrix: Matrix, build: Callable[[Matrix], Graph] | Graph, seed: int
) -> pd.DataFrame:
    """The error of predicting held-out genes in each cell from other cells, by steps of the walk.

    `build` makes a graph from the remaining genes; a `Graph` is used as it is. Errors are relative
    to predicting each gene's mean, and `gain` is the improvement on that in standard errors.
    """
    summary = matrix.summary
    varying = np.flatnonzero(summary.highs > summary.lows)
    ranked = varying[np.argsort(-summary.variances[varying], kind="stable")]
    most = _MAX_HELD_OUT if matrix.shape[0] < _MANY_CELLS else _MAX_HELD_OUT // 4
    if isinstance(build, Graph):
        graph, held = build, ranked[:: -(-len(ranked) // most) or 1]
    else:
        held = ranked[min(4, len(ranked) - 1) :: 10][:_MAX_HELD_OUT]
        held = held[:: -(-len(held) // most) or 1]
        kept = matrix.columns(np.setdiff1d(varying, held)) if len(varying) > 1 else None
        if kept is None or len(kept.distinct_rows()[0]) < 3:
            return _table([])
        graph = build(kept).bare()
    if not len(held):
        return _table([])
    means = summary.means[held]
    unit = np.maximum(summary.highs[held] - means, means - summary.lows[held]).max()
    values = np.empty((matrix.shape[0], len(held)), np.float32)
    values = graph.pool(matrix.columns(held).fill(values, partial(_standard, means, unit)))
    return _leave_cells_out(graph, values, seed)


def _standard(means: np.ndarray, unit: float, block: Matrix) -> np.ndarray:
    return block.dense(np.float64, means) / unit


def best_steps(errors: pd.DataFrame) -> int:
    """The t with the least error, or 0 if neighbours predict no better than the mean does."""
    useful = errors[errors["gain"] > 3]
    return int(useful["t"][useful["error"].idxmin()]) if len(useful) else 0


def _leave_cells_out(graph: Graph, values: np.ndarray, seed: int) -> pd.DataFrame:
    """Hide a tenth of the cells at a time, so that no walk can return a cell's own value."""
    n, walk = graph.n_nodes, graph.walk(np.float32)
    folds = np.random.default_rng(seed).permutation(n) % 10
    n_folds = min(n, 10, -(-10 * _MIN_TESTED // n))
    hidden = [folds == fold for fold in range(n_folds)]
    weighted = np.column_stack([values, np.ones(n, np.float32)])
    states = [weighted * ~mask[:, None] for mask in hidden]
    truth = np.vstack([values[mask] for mask in hidden])
    baseline = (truth**2).sum(axis=1, dtype=np.float64)
    rows: list[tuple[int, float, float]] = []
    for t in range(1, _MAX_STEPS + 1):
        states = [sparse_product(walk, state) for state in states]
        sums = np.vstack([state[mask] for state, mask in zip(states, hidden, strict=True)])
        predicted = sums[:, :-1] / np.maximum(sums[:, -1:], 1e-30)
        gains = baseline - ((predicted - truth) ** 2).sum(axis=1)
        error = 1 - gains.sum() / (baseline.sum() or 1)
        rows.append((t, error, gains.mean() * np.sqrt(len(gains)) / (gains.std() or 1)))
        if t > 2 and error > rows[-2][1] > rows[-3][1]:
            break
    return _table(rows)


def _table(rows: list[tuple[int, float, float]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["t", "error", "gain"]).astype(float).astype({"t": int})
