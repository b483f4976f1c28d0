"""Values held fixed at some cells and spread to the rest: potentials, labels and resistances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    RandomState,
    align,
    as_matrix,
    as_seed,
    check_integer,
    check_memory,
    check_number,
    group_means,
    imap,
    positions_of,
    sparse_product,
)
from isotherm.graph import Graph, Neighbors, solver
from isotherm.signals._domain import Domain

_PANEL = 32
_WEAKEST, _TOLERABLE = 1e-10, 1e-3
_TOO_WEAK = (
    "Part of the graph hangs on links that are about 1e-10 of their nodes' weight or less, which "
    "is too weak to solve across. Remove the tiny weights, or widen the kernel."
)


def harmonic(graph: Any, nodes: Any, values: Any, *, tol: float = 1e-10) -> Any:
    """The smoothest signal that has the given `values` at `nodes` (names, positions or a mask).

    Every other cell is the weighted mean of its neighbours. This is the mean of a Gaussian Markov
    random field, and the potential among conductances (Zhu, Ghahramani and Lafferty 2003).
    A component without a fixed node gets NaN. `values` has one entry or one row a node.

    Examples
    --------
    >>> path = np.eye(5, k=1) + np.eye(5, k=-1)
    >>> harmonic(path, [0, 4], [0, 1]).round(6).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    check_number("tol", tol, 0, 1, exclusive=True)
    domain = Domain.of(graph)
    fixed, is_flat = domain.find(nodes, "node"), np.ndim(values) < 2
    if isinstance(values, pd.Series | pd.DataFrame) and domain.names is not None:
        cells = positions_of(nodes, domain.names, domain.n, "node")
        values = values.iloc[align(values, domain.names[cells], "values", "node")]
    given = as_matrix(np.reshape(np.asarray(values), (-1, 1)) if is_flat else values, "values")
    if given.shape[0] != len(fixed):
        raise ValueError(f"There are {len(fixed):,} nodes, but {given.shape[0]:,} values.")
    if len(np.unique(fixed)) < len(fixed):
        raise ValueError("A node is listed twice. Give each one value.")
    known = given.to_array().astype(np.float64)
    centered = np.column_stack([known - known.mean(axis=0), np.ones(len(known))])
    extended = _extend(domain, fixed, centered, tol, [-1], 1e4 * tol)[:, :-1] + known.mean(axis=0)
    extended[fixed] = known
    result = domain.outward(extended[:, 0] if is_flat else extended)
    if given.column_names is None:
        return result
    return pd.DataFrame(result).set_axis(given.column_names, axis=1)


@dataclass(frozen=True, eq=False)
class Transfer:
    """Labels spread over a graph.

    Attributes
    ----------
    labels
        Each cell's likeliest label. It is missing in a component that had none.
    uncertainty
        1 less that label's probability: 0 where it was given, and 1 where it is missing.
    probabilities
        Cells by labels: the chance that a walk from the cell meets that label first.
    """

    labels: pd.Series
    uncertainty: pd.Series
    probabilities: pd.DataFrame


def transfer_labels(graph: Any, labels: Any, *, tol: float = 1e-2) -> Transfer:
    """Give each cell without a label (None, NaN or the integer -1) the one that it meets first.

    This is the fixed point of the label propagation in Conos (Barkas et al. 2019), on the graph's
    own weights. Between samples, use a graph that aligns them. A type that has no labelled cell
    takes the labels of its nearest kin, not always with high uncertainty. Each cell's probabilities
    are found to about `tol`.

    Examples
    --------
    >>> path = np.eye(4, k=1) + np.eye(4, k=-1)
    >>> transfer_labels(path, ["T", None, None, "B"]).labels.tolist()
    ['T', 'T', 'B', 'B']
    """
    check_number("tol", tol, 0, 1, exclusive=True)
    domain = Domain.of(graph)
    given = domain.labels(labels, "The label", partial=True)
    if not len(known := np.flatnonzero(given.codes >= 0)):
        raise ValueError("No cell has a label to transfer.")
    width = len(given.categories)
    check_memory(32 * len(given) * width, f"Spreading {width:,} labels", "Merge labels.")
    votes = np.eye(width)[given.codes[known]]
    shares = _extend(domain, domain.nodes[known], votes, tol / 10, slice(None), tol)
    shares = np.maximum(shares, 0, out=shares).take(domain.nodes, axis=0)
    if isinstance(graph, Graph | Neighbors) and graph.nodes.max() + 1 < domain.n:
        shares = group_means(shares, graph.nodes)[graph.nodes]  # for identical cells
        shares[known] = votes
    shares /= (shares @ np.ones(width, shares.dtype))[:, None]
    codes = shares.argmax(axis=1)
    best = shares[np.arange(len(codes)), codes]
    found = pd.Categorical.from_codes(np.where(np.isnan(best), -1, codes), dtype=given.dtype)
    return Transfer(
        pd.Series(found, domain.names, name="label"),
        pd.Series(1 - np.nan_to_num(best), domain.names, name="uncertainty"),
        pd.DataFrame(shares, domain.names, given.categories, copy=False),
    )


def effective_resistance(
    graph: Any, i: Any, j: Any, *, n_probes: int | None = None, random_state: RandomState = 0
) -> Any:
    """The resistance between cells i and j, or between pairs of them, if weights are conductances.

    It is infinite between components. Each pair costs one solve; with `n_probes`, that many serve
    all pairs, to a relative error of √(2 / n_probes) (Spielman and Srivastava 2011). On a large
    neighbour graph it tends to 1/d_i + 1/d_j, and says little of distance.

    Examples
    --------
    >>> round(effective_resistance(1 - np.eye(3), 0, 1), 4)
    0.6667
    """
    check_integer("n_probes", n_probes, also=[None])
    domain = Domain.of(graph)
    starts, ends = np.broadcast_arrays(domain.find(i), domain.find(j))
    is_linked = domain.components[starts] == domain.components[ends]
    resistances, a, b = np.full(len(starts), np.inf), starts[is_linked], ends[is_linked]
    solve = grounded_solver(domain)

    def exact(pairs: np.ndarray) -> np.ndarray:
        currents, own = np.zeros((domain.n, len(pairs))), np.arange(len(pairs))
        currents[a[pairs], own] += 1
        currents[b[pairs], own] -= 1
        return np.einsum("ij,ij->j", currents, solve(currents, 1e-8))

    def estimate(probes: np.ndarray) -> Any:
        upper = sparse.triu(domain.W, format="csr").sqrt()
        currents = np.empty((domain.n, len(probes)))
        for column, probe in enumerate(probes):
            flows = upper.copy()
            flows.data *= np.random.default_rng([seed, probe]).choice([-1, 1], upper.nnz)
            currents[:, column] = flows.sum(axis=1) - flows.sum(axis=0)
        potentials = solve(currents, 1e-5)
        return sum((column[a] - column[b]) ** 2 for column in potentials.T)

    seed, count = as_seed(random_state), n_probes or len(a)
    panels = np.split(np.arange(count), range(_PANEL, count, _PANEL))
    if n_probes is not None:
        resistances[is_linked] = sum(imap(estimate, panels, "Resistances")) / n_probes
    elif len(a):
        resistances[is_linked] = np.concatenate(list(imap(exact, panels, "Resistances")))
    return float(resistances[0]) if np.ndim(i) == np.ndim(j) == 0 else resistances


def commute_time(graph: Any, i: Any, j: Any, **options: Any) -> Any:
    """The mean steps of a walk from i to j and back. `options` go to `effective_resistance`."""
    domain = Domain.of(graph)
    volumes = np.bincount(domain.components, domain.degrees)[domain.components[domain.find(i)]]
    times = effective_resistance(domain, i, j, **options) * np.where(volumes > 0, volumes, 1)
    return float(times[0]) if np.ndim(i) == np.ndim(j) == 0 else times


def grounded_solver(domain: Domain) -> Callable[[np.ndarray, float], np.ndarray]:
    """solve(currents, tol) for L x = currents that balance in each component, up to its level."""
    _check_links(domain)
    by_degree = np.argsort(-domain.degrees, kind="stable")
    grounds = by_degree[np.unique(domain.components[by_degree], return_index=True)[1]]
    # No net current leaves through a single leak, so it changes nothing but makes L invertible.
    leaks = np.zeros(domain.n)
    leaks[grounds] = domain.roots[grounds] ** 2
    return solver(sparse.csr_array(domain.laplacian() + sparse.diags_array(leaks)))


def _extend(
    domain: Domain, fixed: np.ndarray, values: np.ndarray, tol: float, witness: Any, allowed: float
) -> np.ndarray:
    """Solve L_UU x_U = W_UB x_B. Rows that no fixed node reaches get NaN.

    The `witness` columns of `values` sum to 1, and so must those of the result, within `allowed`.
    A small residual alone does not show that the values have crossed a bottleneck.
    """
    check_memory(40 * domain.n * values.shape[1], "The extension", "Pass fewer signals.")
    _check_links(domain, fixed)
    is_reached = np.isin(domain.components, domain.components[fixed], kind="table")
    diagonal = domain.degrees * is_reached
    diagonal[fixed] = 0
    solve, links = solver(domain.laplacian(), diagonal), domain.W[fixed].T.tocsr()
    for residual in np.geomspace(tol, min(tol, 1e-15), 4):
        out = solve(
            sparse_product(links, values.astype("f4" if residual > 1e-5 else "f8")), residual
        )
        out[fixed], out[~is_reached] = values, np.nan
        if (error := np.nanmax(np.abs(np.einsum("ij->i", out[:, witness]) - 1))) <= allowed:
            break
    if error > max(allowed, _TOLERABLE):
        raise ValueError(_TOO_WEAK)
    return out


def _check_links(domain: Domain, fixed: np.ndarray | None = None) -> None:
    """Refuse cells that hang on links so weak that rounding would decide their values."""
    if domain.W.data.min(initial=np.inf) >= _WEAKEST * domain.degrees.max():
        return
    ends = np.minimum(domain.degrees[domain.rows], domain.degrees[domain.W.indices])
    pieces = domain.with_weights(domain.W.data * (domain.W.data >= _WEAKEST * ends)).components
    if fixed is None:
        is_loose = pieces.max() > domain.components.max()
    else:
        is_reached = np.isin(domain.components, domain.components[fixed])
        is_loose = (is_reached & ~np.isin(pieces, pieces[fixed])).any()
    if is_loose:
        raise ValueError(_TOO_WEAK)
