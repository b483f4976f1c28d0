"""Where a trajectory forks, and which genes change along each branch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import align, as_matrix, check_integer, check_number, compiled, csr_rows
from isotherm.signals._domain import Domain

_FEWEST_CELLS = 10


@dataclass(frozen=True, eq=False)
class Branches:
    """A trajectory cut at its forks.

    Attributes
    ----------
    labels, pseudotime
        Each cell's branch, numbered from the earliest, and its time. Both are missing off the tree.
    table
        A row a branch: its `parent` (-1 for none), `n_cells`, `start` and `end` in pseudotime, and
        its `last_cell`, which is a tip or, if `is_fork`, the branch point.
    """

    labels: pd.Series
    pseudotime: pd.Series
    table: pd.DataFrame


def branches(graph: Any, pseudotime: Any, *, min_share: float = 0.02) -> Branches:
    """Follow the cells back from the latest: a fork is where two large groups first touch.

    The rule, a merge tree of the pseudotime, is isotherm's own. Any number of forks is found, each
    a little late, since neighbours still link two arms that have just parted. An arm needs
    `min_share` of the cells, and at least 10. Arms that rejoin count as one.

    Examples
    --------
    >>> import isotherm as iso
    >>> time = np.tile(np.linspace(0, 1, 100), 2)
    >>> fork = np.column_stack([time, np.repeat([1, -1], 100) * np.maximum(time - 0.5, 0)])
    >>> branches(iso.Graph.from_data(fork), time).table["parent"].tolist()
    [-1, 0, 0]
    """
    check_number("min_share", min_share, 0, 1)
    domain = Domain.of(graph, merged=True)
    given = pd.Series(pseudotime, dtype=float)
    if len(given := given.iloc[align(given, domain.names, "pseudotime")]) != len(domain.nodes):
        raise ValueError(f"pseudotime has {len(given):,} values, for {len(domain.nodes):,} cells.")
    times = domain.inward(given.where(np.isfinite(given)).to_numpy())  # scanpy writes infinity
    if not len(order := np.argsort(-times, kind="stable")[: np.isfinite(times).sum()]):
        raise ValueError("pseudotime has no finite value.")
    least = max(_FEWEST_CELLS, int(min_share * len(order)))
    arms, absorbed, parents = (np.full(domain.n, -1) for _ in range(3))
    _sweep(*csr_rows(domain.W, slice(None))[:2], order, least, arms, absorbed, parents)
    arms = _resolve(arms, absorbed)
    # A stub between two forks is one fork of three arms.
    is_stub = (np.bincount(arms[order], minlength=domain.n) < least / 2) & (parents >= 0)
    stubs = np.where(is_stub, _resolve(parents, absorbed), -1)
    arms, parents = _resolve(arms, stubs), _resolve(_resolve(parents, absorbed), stubs)
    return _numbered(domain, arms, parents, times)


def branch_genes(branches: Branches, X: Any, *, n_genes: int = 20) -> pd.DataFrame:
    """The genes that rise or fall most steadily along each branch, from normalised values X.

    `correlation` is with the rank in pseudotime, within the branch. There are no p-values: the
    order came from these same genes.
    """
    check_integer("n_genes", n_genes)
    matrix = as_matrix(X)
    cells = pd.DataFrame({"branch": branches.labels, "time": branches.pseudotime})
    if len(cells := cells.iloc[align(cells, matrix.row_names, "the branches")]) != matrix.shape[0]:
        raise ValueError(f"The branches have {len(cells):,} cells, but X has {matrix.shape[0]:,}.")
    names = np.arange(matrix.shape[1]) if matrix.column_names is None else matrix.column_names
    tables = []
    for branch, rows in cells.groupby("branch", observed=True).indices.items():
        ranks = cells["time"].iloc[rows].rank().to_numpy()
        ranks, part = ranks - ranks.mean(), as_matrix(matrix.values[rows])
        varies = part.summary.highs > part.summary.lows
        scales = len(rows) * ranks.std() * np.sqrt(part.summary.variances)
        with np.errstate(divide="ignore", invalid="ignore"):
            correlations = np.where(varies & (scales > 0), ranks @ part.values / scales, 0)
        top = np.argsort(-np.abs(correlations), kind="stable")[:n_genes]
        columns = {"branch": branch, "gene": names[top], "correlation": correlations[top]}
        tables.append(pd.DataFrame(columns)[correlations[top] != 0])
    return pd.concat(tables, ignore_index=True)


@compiled
def _sweep(
    starts: np.ndarray,
    columns: np.ndarray,
    order: np.ndarray,
    least: int,
    arms: np.ndarray,
    absorbed: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Add the nodes in order, joining groups. An arm is named by a node of its own."""
    leaders, sizes, open_arms = (
        np.arange(len(arms)),
        np.ones(len(arms), np.int64),
        np.arange(len(arms)),
    )
    for node in order:
        arms[node], own = node, node
        for other in columns[starts[node] : starts[node + 1]].astype(np.int64):
            if arms[other] < 0:
                continue
            while leaders[other] != other:
                leaders[other] = leaders[leaders[other]]
                other = leaders[other]
            if other == own:
                continue
            large, small = (own, other) if sizes[own] > sizes[other] else (other, own)
            if sizes[small] < least:
                absorbed[open_arms[small]] = open_arms[large]
            else:
                # The node's own name is free again, unless it has already opened a stem.
                for arm in (open_arms[large], open_arms[small]):
                    if arm != node:
                        parents[arm] = node
                absorbed[node], open_arms[large] = -1, node
            leaders[small], own = large, large
            sizes[large] += sizes[small]


def _resolve(names: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """Follow each name to the one that has no successor. -1 stays -1."""
    final = np.append(np.where(successors < 0, np.arange(len(successors)), successors), -1)
    while not np.array_equal(final, further := final[final]):
        final = further
    return final[names]


def _numbered(domain: Domain, arms: np.ndarray, parents: np.ndarray, times: np.ndarray) -> Branches:
    cells = pd.DataFrame({"arm": arms[domain.nodes], "time": times[domain.nodes]})
    groups = cells[cells["arm"] >= 0].groupby("arm")["time"]
    table = groups.agg(n_cells="size", start="min", end="max", last_cell="idxmax")
    table = table.sort_values(["start", "end"], kind="stable")
    table.insert(0, "parent", table.index.get_indexer(parents[table.index]))
    table["is_fork"] = np.isin(np.arange(len(table)), table["parent"])
    # A stem's latest cells are strays from its arms. The fork is the node that joined them.
    joints = np.unique(domain.nodes, return_index=True)[1][table.index]
    table["last_cell"] = np.where(table["is_fork"], joints, table["last_cell"])
    if domain.names is not None:
        table["last_cell"] = domain.names[table["last_cell"]]
    labels = pd.Categorical.from_codes(table.index.get_indexer(cells["arm"]), range(len(table)))
    return Branches(
        pd.Series(labels, domain.names, name="branch"),
        pd.Series(cells["time"].to_numpy(), domain.names, name="pseudotime"),
        table.reset_index(drop=True).rename_axis("branch"),
    )
