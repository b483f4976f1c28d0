"""Estimates of a gene's share of each cell at several scales, and the best blend of them."""

from collections.abc import Iterator

import numpy as np

from isotherm.core import compiled, group_means, sparse_product
from isotherm.graph import Graph

_STEPS = (1, 2, 4, 8, 16)
SCALES = ("t=0", *(f"t={t}" for t in _STEPS), "mean")
_MAX_SCORED = 20_000  # cells
_PRIOR_MOLECULES = 5.0
_ROUNDS = 30


class Scales:
    """Counts and library sizes are diffused alike, so deeper neighbours count for more."""

    def __init__(self, graph: Graph, sizes: np.ndarray, dtype: np.dtype) -> None:
        self.graph, self._walk = graph, graph.walk(dtype)
        self.sizes = graph.pool(sizes[:, None].astype(dtype))
        self._inverse_sizes = [
            np.divide(1, part, out=np.zeros_like(part), where=part > 0)
            for part in self._smooth(self.sizes)
        ]

    def shares(self, counts: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each of the `SCALES`, for counts at the nodes."""
        return map(np.multiply, self._smooth(counts), self._inverse_sizes)

    def _smooth(self, values: np.ndarray) -> Iterator[np.ndarray]:
        yield (smooth := values)
        for t in range(1, _STEPS[-1] + 1):
            smooth = sparse_product(self._walk, smooth)
            if t in _STEPS:
                yield smooth
        components = self.graph.node_components
        yield group_means(values, components)[components]


def held_out_odds(
    scales: Scales, training: np.ndarray, held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gene and count of each held-out entry, and the chance that each scale gives its cell."""
    scored = slice(None, None, -(-len(training) // _MAX_SCORED))
    genes, cells = np.nonzero(held_out[scored].T > 0)
    odds, sizes = np.empty((len(genes), len(SCALES))), scales.sizes[scored, 0]
    for scale, shares in enumerate(scales.shares(training)):
        odds[:, scale] = shares[scored][cells, genes] / (sizes @ shares[scored] + 1e-30)[genes]
    return genes, held_out[scored][cells, genes].astype(np.float64), odds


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
