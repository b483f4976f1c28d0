"""How well samples are aligned on a graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    Matrix,
    members,
)
from isotherm.graph import Graph
from isotherm.signals._domain import Domain, Signal
from isotherm.signals._operators import variation


@dataclass(frozen=True, eq=False)
class Alignment:
    """How a graph joins samples. Good alignment has both numbers near 1.

    Attributes
    ----------
    mixing
        For each cell, the share of its weight that goes to other samples, over the share that
        chance would give. It is 0 where a sample stays apart, as a type that it alone has should.
    distortion, gene_distortion
        For each cell, and each gene: squared differences along the graph's edges, over those along
        the edges of each sample's own graph. Well above 1 means that unlike cells were joined.
        Each sample's overall shift is left out. Both are None without expression.
    """

    mixing: pd.Series
    distortion: pd.Series | None = None
    gene_distortion: pd.Series | None = None


def alignment_quality(graph: Any, samples: Any, X: Any = None) -> Alignment:
    """Judge a graph that integrates samples, by their labels and by the uncorrected values X.

    Mixing alone rewards a graph that joins cells at random, so look at distortion too. The scores
    are isotherm's own.

    Examples
    --------
    >>> alignment_quality(1 - np.eye(4), list("aabb")).mixing.round(6).tolist()
    [1.0, 1.0, 1.0, 1.0]
    """
    domain = Domain.of(graph)
    codes = batch_codes(domain, samples)
    if not domain.W.nnz:
        raise ValueError("The graph has no edge.")
    outward = np.bincount(domain.rows, domain.W.data * is_across(domain, codes), domain.n)
    chance = (domain.n - np.bincount(codes)[codes]) / (domain.n - 1)
    degrees = np.where(domain.degrees > 0, domain.degrees, np.nan)
    mixing = pd.Series(domain.outward(outward / degrees / chance), name="mixing")
    if X is None:
        return Alignment(mixing)
    signal = Signal.on(domain, X, "X")
    own, shifts = _own_graphs(domain, signal, codes), _shift_finder(domain, codes)

    def both(values: np.ndarray) -> list[np.ndarray]:
        pair = variation(domain.W, values - shifts(values)), variation(own, values)
        return [part.sum(axis=axis, dtype=np.float64) for axis in (1, 0) for part in pair]

    parts = [part for _, part in signal.panels(both, "Variation")]
    joint, alone = (sum(part[i] for part in parts) for i in (0, 1))
    genes_joint, genes_alone = (np.concatenate([part[i] for part in parts]) for i in (2, 3))
    with np.errstate(divide="ignore", invalid="ignore"):
        by_cell = joint / degrees / (alone / own.sum(axis=1))
        by_gene = genes_joint / domain.degrees.sum() / (genes_alone / own.sum())
    return Alignment(
        mixing,
        pd.Series(domain.outward(by_cell), name="distortion"),
        pd.Series(by_gene, signal.matrix.column_names, name="distortion"),
    )


def batch_codes(domain: Domain, batch: Any) -> np.ndarray:
    """Each node's batch, of which there must be several."""
    labels = domain.labels(batch, "The batch")
    if not 2 <= len(labels.categories) <= max(2, domain.n / 2):
        raise ValueError(
            f"There are {len(labels.categories):,} batches for {domain.n:,} cells. At least 2 are "
            "needed, and each is a category, such as a run or a donor."
        )
    return domain.inward(labels.codes.astype(np.intp))


def is_across(domain: Domain, codes: np.ndarray) -> np.ndarray:
    """Whether each stored edge joins two batches."""
    return codes[domain.rows] != codes[domain.W.indices]


def _own_graphs(domain: Domain, signal: Signal, codes: np.ndarray) -> sparse.csr_array:
    """Each sample's graph on its own values, with about as many neighbours as the joint one."""
    strengths = np.bincount(domain.rows, domain.W.data**2, domain.n)
    knn = int(np.median(domain.degrees[strengths > 0] ** 2 / strengths[strengths > 0]) / 1.3) + 1
    blocks, nodes = [], []
    for cells in members(codes[signal.nodes]):
        part = Matrix(signal.matrix.values[cells])
        n_others = len(part.distinct_rows()[0]) - 1
        graph = n_others and Graph.from_data(part, knn=min(knn, n_others), decay=None, n_pca=30)
        blocks.append(graph.W if graph else sparse.csr_array((len(cells),) * 2))
        nodes.append(signal.nodes[cells])
    order = np.argsort(np.concatenate(nodes))
    return sparse.block_diag(blocks, format="csr")[order][:, order]


def _shift_finder(domain: Domain, codes: np.ndarray) -> Any:
    """A function that gives each node the shift of its sample that best closes the edges."""
    indicators = sparse.csr_array((np.ones(domain.n), (codes, np.arange(domain.n))))
    pulls = sparse.csr_array(indicators @ domain.laplacian())
    inverse = np.linalg.pinv((pulls @ indicators.T).toarray(), 1e-10, hermitian=True)
    return lambda values: (inverse @ (pulls @ values)).astype(values.dtype)[codes]
