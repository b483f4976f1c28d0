"""RNA velocity on a graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    Matrix,
    align,
    as_matrix,
    blocks,
    check_integer,
    check_memory,
    compiled,
    csr_rows,
    each,
    members,
    normalize_rows,
    sparse_product,
)
from isotherm.counts import library_sizes
from isotherm.graph import as_pairwise
from isotherm.signals._domain import Domain, Signal
from isotherm.signals._harmonic import grounded_solver

_MOST_GENES = 2000
_EXTREME, _LEAST_FIT, _SHARPNESS = 0.05, 0.01, 10
_FEWEST_CELLS = 10


@dataclass(frozen=True, eq=False)
class Velocity:
    """Where each cell is heading.

    Attributes
    ----------
    genes
        For each gene, the steady-state ratio `gamma`, its fit `r2`, and whether it `is_used`.
    velocities
        Cells by used genes: smoothed unspliced values less gamma times the spliced.
    transitions
        Cells by cells: the chance of moving to each neighbour.
    pseudotime
        The potential that best fits the flow along the edges, from 0 to 1 in each component.
    reliability
        The share of the velocities' variance that counting noise does not explain. Even noise
        gives a smooth pseudotime, so distrust it if this is near 0.1, as for cells at rest.
    cycling
        The share of the flow that no pseudotime explains: loops, or noise. Near 1, distrust it.
    """

    genes: pd.DataFrame
    velocities: pd.DataFrame
    transitions: sparse.csr_array
    pseudotime: pd.Series
    reliability: float
    cycling: float


def velocity(graph: Any, spliced: Any, unspliced: Any, *, t: int = 2) -> Velocity:
    """The steady-state estimate of La Manno et al. (2018), and a pseudotime that needs no root.

    Both layers are counts. Each is scaled to its median library size, and smoothed by `t` steps of
    the walk. The model takes each gene's extreme cells to be at rest: where that fails, as in blood
    or in mature tissue, the arrows can point the wrong way. The pseudotime is isotherm's own.
    """
    check_integer("t", t, 0)
    domain = Domain.of(graph)
    first, second = as_matrix(spliced, "spliced"), as_matrix(unspliced, "unspliced")
    order = align(second.column_names, first.column_names, "unspliced", "gene")
    if (second := second.columns(np.arange(second.shape[1])[order])).shape != first.shape:
        raise ValueError(f"spliced has the shape {first.shape}, but unspliced {second.shape}.")
    seen = np.minimum(first.summary.n_nonzero, second.summary.n_nonzero)
    chosen = np.sort(
        np.argsort(-seen, kind="stable")[: min(_MOST_GENES, (seen >= _FEWEST_CELLS).sum())]
    )
    check_memory(16 * domain.n * len(chosen), "Velocity", "Pass fewer genes.")
    (s, s_noise), (u, u_noise) = (_smoothed(domain, layer, chosen, t) for layer in (first, second))
    gamma, r2 = np.full((2, first.shape[1]), np.nan)

    def fit(span: slice) -> None:
        gamma[chosen[span]], r2[chosen[span]] = _steady_state(
            s[:, span].T.copy(), u[:, span].T.copy()
        )

    each(fit, blocks(len(chosen), 32) if len(chosen) else [], "Steady states")
    is_used = (r2 > _LEAST_FIT) & (gamma > 0)
    if is_used.sum() < 3:
        raise ValueError(
            f"Only {is_used.sum()} genes have unspliced counts that follow their spliced ones, and "
            "velocity needs 3. Check that both layers hold counts."
        )
    s = s.compress(is_used[chosen], axis=1)
    rates = u.compress(is_used[chosen], axis=1) - gamma[is_used].astype(s.dtype) * s
    noise = u_noise[is_used[chosen]] + gamma[is_used] ** 2 * s_noise[is_used[chosen]]
    reliability = max(0.0, 1 - float(1 / np.mean(rates.var(axis=0) / noise)))
    correlations = _edge_correlations(domain, s, rates)
    flows = (correlations - _reversed(domain, correlations)) / 2
    levels, cycling = flow_potential(domain, flows)
    chances = domain.with_weights(np.exp(_SHARPNESS * correlations)).W
    chances = normalize_rows(
        sparse.csr_array(chances + sparse.diags_array(1.0 * (domain.degrees == 0)))
    )
    genes = pd.DataFrame({"gamma": gamma, "r2": r2, "is_used": is_used}, first.column_names)
    for rows in members(domain.components):
        levels[rows] = (levels[rows] - levels[rows].min()) / (np.ptp(levels[rows]) or 1)
    names = first.row_names if domain.names is None else domain.names
    return Velocity(
        genes,
        pd.DataFrame(rates[domain.nodes], names, genes.index[is_used], copy=False),
        chances[domain.nodes][:, domain.nodes],
        pd.Series(levels[domain.nodes], names, name="pseudotime"),
        reliability,
        cycling,
    )


def arrows(transitions: Any, positions: Any) -> np.ndarray:
    """Each cell's heading on a map: its likely neighbours' directions, less all neighbours' mean.

    Examples
    --------
    >>> arrows([[0, 0.9, 0.1], [1, 0, 0], [1, 0, 0]], [[0], [1], [-1]]).round(6).tolist()
    [[0.8], [0.0], [0.0]]
    """
    matrix, places = as_pairwise(transitions, "transitions"), as_matrix(positions, "positions")
    chances = sparse.coo_array(matrix.values)
    points = places.to_array()[align(places.row_names, matrix.row_names, "positions")]
    if chances.shape != (n := len(points), n):
        raise ValueError(f"There are {n:,} positions, for transitions of shape {chances.shape}.")
    steps = points[chances.col] - points[chances.row]
    lengths = np.linalg.norm(steps, axis=1)
    excess = chances.data - 1 / np.bincount(chances.row, minlength=n)[chances.row]
    steps *= (excess / np.where(lengths > 0, lengths, 1))[:, None]
    return np.column_stack([np.bincount(chances.row, axis, n) for axis in steps.T])


def potential(graph: Any, flow: Any) -> Any:
    """The φ whose differences φ_j - φ_i best fit a matrix of flows from i to j, along the edges.

    The flow on an edge is (F_ij - F_ji) / 2. The mean of φ is 0 in each component.

    Examples
    --------
    >>> potential([[0, 1], [1, 0]], [[0, 2], [-2, 0]]).round(6).tolist()
    [-1.0, 1.0]
    """
    domain, matrix = Domain.of(graph), as_matrix(flow, "flow")
    rows, columns = (
        align(x, domain.names, "flow") for x in (matrix.row_names, matrix.column_names)
    )
    flows = sparse.csr_array(matrix.values)[rows][:, columns]
    if flows.shape != domain.W.shape:
        raise ValueError(f"The graph has {domain.n:,} cells, but flow has the shape {flows.shape}.")
    cells = domain.inward(np.arange(domain.n))
    i, j = cells[domain.rows], cells[domain.W.indices]
    along = (flows - flows.T)[i, j] / 2 if len(i) else np.zeros(0)
    return domain.outward(flow_potential(domain, along)[0], "potential")


def flow_potential(domain: Domain, flows: np.ndarray) -> tuple[np.ndarray, float]:
    """The potential of a flow on each stored edge, and the share of the flow that it leaves."""
    weights, null = domain.W.data, domain.null_space()
    inflow = -np.bincount(domain.rows, weights * flows, domain.n)[:, None].astype(np.float64)
    levels = grounded_solver(domain)(inflow, 1e-9)[:, 0]
    levels -= null.T @ (null @ levels)
    rest = flows - (levels[domain.W.indices] - levels[domain.rows])
    return levels, float(weights @ rest**2 / (weights @ flows**2 or 1))


def _smoothed(
    domain: Domain, counts: Matrix, genes: np.ndarray, t: int
) -> tuple[np.ndarray, np.ndarray]:
    """The genes at equal library size after t lazy steps, and their Poisson variance."""
    sizes = library_sizes(counts)
    signal = Signal.on(domain, counts)
    factors = np.empty((domain.n, 1), np.float32)
    factors[signal.nodes, 0] = np.median(sizes) / sizes
    loops = sparse.diags_array(
        np.where(domain.degrees > 0, domain.W.max(axis=1).toarray().ravel(), 1)
    )
    walk = normalize_rows(sparse.csr_array(domain.W + loops), np.float32)

    def smooth(values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32, copy=False) * factors
        for _ in range(t):
            values = sparse_product(walk, values)
        return values

    out = np.empty((domain.n, len(genes)), np.float32)
    for span, part in Signal(counts.columns(genes), signal.nodes, False).panels(
        smooth, "Smoothing"
    ):
        out[:, span] = part
    signs = np.random.default_rng(0).choice([-1, 1], (domain.n, 16))
    return out, out.mean(axis=0) * smooth(signs / np.sqrt(factors)).var(axis=0).mean()


def _steady_state(s: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For genes in rows: the slope through the extreme cells, and how well it fits all."""
    level = s / s.max(axis=1, keepdims=True) + u / u.max(axis=1, keepdims=True)
    count = int(_EXTREME * level.shape[1])
    low, high = np.sort(level, axis=1)[:, [count, -1 - count]].T[..., None]
    extreme = s * ((level <= low) | (level >= high))
    gamma = (extreme * u).sum(axis=1) / np.maximum((extreme * s).sum(axis=1), 1e-30)
    return gamma, 1 - ((u - gamma[:, None] * s) ** 2).mean(axis=1) / np.maximum(
        u.var(axis=1), 1e-30
    )


def _reversed(domain: Domain, values: np.ndarray) -> np.ndarray:
    """For each stored edge, the value on the same edge the other way."""
    matrix = sparse.csr_array((values, domain.W.indices, domain.W.indptr), domain.W.shape)
    return matrix.T.tocsr().data


def _edge_correlations(domain: Domain, s: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The correlation over genes of a cell's velocity with the step to each neighbour."""
    # Scaled by their noise, so that a few abundant genes do not decide.
    scales = s.mean(axis=0) ** -0.5
    s, rates = s * scales, rates * scales
    s -= s.mean(axis=1, keepdims=True)
    rates -= rates.mean(axis=1, keepdims=True)
    rates /= np.maximum(np.linalg.norm(rates, axis=1, keepdims=True), 1e-30)
    out = np.empty(domain.W.nnz)

    def fill(rows: slice) -> None:
        starts, columns, _ = csr_rows(domain.W, rows)
        _correlate(starts, columns, s, s[rows], rates[rows], out[domain.W.indptr[rows.start] :])

    each(fill, blocks(domain.n, 2048), "Transitions")
    return out


@compiled
def _correlate(
    starts: np.ndarray,
    columns: np.ndarray,
    points: np.ndarray,
    own: np.ndarray,
    headings: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(own)):
        here, heading = own[i], headings[i]
        for entry in range(starts[i], starts[i + 1]):
            there, along, square = points[columns[entry]], np.float32(0), np.float32(0)
            for k in range(len(here)):
                step = there[k] - here[k]
                along += step * heading[k]
                square += step * step
            out[entry] = along / np.sqrt(square) if square > 0 else 0
