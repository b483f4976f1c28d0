"""Estimates of a gene's share of each cell at several scales, and the best blend of them."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from isotherm.core import (
    blocks,
    compiled,
    group_means,
    imap,
    normalize_rows,
    sparse_product,
    stack_rows,
)
from isotherm.graph import Graph

_STEPS = (1, 2, 4, 8, 16)
SCALES = ("t=0", *(f"t={t}" for t in _STEPS), "mean")
_MAX_SCORED = 20_000  # cells
_PRIOR_MOLECULES = 5.0
_ROUNDS = 20
_FAINT = 0.1  # of a node's strongest link


class Scales:
    """Counts and library sizes are diffused alike, so deeper neighbours count for more."""

    def __init__(self, graph: Graph, sizes: np.ndarray, dtype: np.dtype) -> None:
        self.graph, self._walk = graph.bare(), _lean_walk(graph, dtype)
        self.sizes = graph.pool(sizes[:, None].astype(dtype))
        self._inverse_sizes = [
            np.divide(1, part[:, 0], out=np.zeros(len(part), dtype), where=part[:, 0] > 0)
            for part in self._smooth(self.sizes.copy())
        ]

    def borrowed(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of shares at all `SCALES` but the first. `counts` is used up."""
        total = np.zeros(counts.shape, counts.dtype)
        for scale, smooth in enumerate(self._smooth(counts)):
            if scale:
                _add_scaled(smooth, self._inverse_sizes[scale], weights[:, scale].copy(), total)
        return total

    def odds(
        self, training: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each held-out entry's gene and count, and the chance that each scale gives its cell.

        Both arguments are at the nodes, and `training` is used up.
        """
        scored = slice(None, None, -(-len(training) // _MAX_SCORED))
        held_out, sizes = counts[scored] - training[scored], self.sizes[scored, 0]
        cells, genes = np.divmod(entries := np.flatnonzero(held_out > 0), held_out.shape[1])
        odds = np.empty((len(entries), len(SCALES)))
        for scale, smooth in enumerate(self._smooth(training)):
            shares = smooth[scored] * self._inverse_sizes[scale][scored, None]
            odds[:, scale] = shares.take(entries) / (sizes @ shares + 1e-30)[genes]
        return genes, held_out[cells, genes].astype(np.float64), odds

    def _smooth(self, values: np.ndarray) -> Iterator[np.ndarray]:
        """Yield node values at each of the `SCALES`, in buffers that are reused."""
        components = self.graph.node_components
        means, spare = group_means(values, components), None
        yield values
        for t in range(1, _STEPS[-1] + 1):
            values, spare = sparse_product(self._walk, values, out=spare), values
            if t in _STEPS:
                yield values
        yield np.take(means, components, axis=0, out=spare, mode="clip")


def _lean_walk(graph: Graph, dtype: np.dtype) -> sparse.csr_array:
    """The walk without its faint links, which under a sharp kernel are most of the work."""
    kernel = graph.node_kernel

    def part(span: slice) -> sparse.csr_array:
        rows = kernel[span]
        own = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        is_loop, limits = rows.indices == own + span.start, np.zeros(rows.shape[0], rows.dtype)
        np.maximum.at(limits, own, _FAINT * rows.data * ~is_loop)
        rows.data[(rows.data < limits[own]) & ~is_loop] = 0
        rows.eliminate_zeros()
        return normalize_rows(rows, dtype)

    return stack_rows(imap(part, blocks(graph.n_nodes, 2**14)), kernel.shape, dtype, kernel.nnz)


@compiled
def _add_scaled(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] += values[i, j] * rows[i] * columns[j]


def best_blend(
    groups: np.ndarray, counts: np.ndarray, odds: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """Each group's weights of highest likelihood, drawn toward its prior by a few molecules.

    A scale whose prior is zero stays unused.
    """
    weights = (priors > 0) / (priors > 0).sum(axis=1, keepdims=True)
    for _ in range(_ROUNDS):
        credit = _PRIOR_MOLECULES * priors
        _share_out(np.ascontiguousarray(groups), counts, odds, weights, credit)
        weights = credit / credit.sum(axis=1, keepdims=True)
    return weights


def blend_or_flat(
    genes: np.ndarray, counts: np.ndarray, odds: np.ndarray, priors: np.ndarray
) -> np.ndarray:
    """`best_blend`, but with no neighbours for a gene that shows no sign of following them.

    Even a slight weight on neighbours would correlate such genes with each other.
    """

    def log_likelihoods(weights: np.ndarray) -> np.ndarray:
        chances = np.einsum("es,es->e", odds, weights[genes]) + 1e-300
        return np.bincount(genes, counts * np.log(chances), len(priors))

    blend, flat = best_blend(genes, counts, odds, priors), np.zeros(priors.shape)
    ends = np.column_stack([priors[:, 0], 1 - priors[:, 0]])
    flat[:, [0, -1]] = best_blend(genes, counts, np.ascontiguousarray(odds[:, [0, -1]]), ends)
    best, without, typical = map(log_likelihoods, (blend, flat, priors))
    is_flat = (best - without < 2) & (without > typical + 1)
    return np.where(is_flat[:, None], flat, blend)


@compiled
def _share_out(
    groups: np.ndarray, counts: np.ndarray, odds: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """EM's expectation step: credit each molecule to the scales that predicted it."""
    for entry in range(len(groups)):
        group, total = groups[entry], 1e-300
        for scale in range(odds.shape[1]):
            total += weights[group, scale] * odds[entry, scale]
        for scale in range(odds.shape[1]):
            out[group, scale] += weights[group, scale] * odds[entry, scale] / total * counts[entry]
