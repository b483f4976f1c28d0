"""Gradient-boosted trees for many targets, which share one binning and are stored as arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from isotherm.core import compiled, each

_N_BINS, _DEPTH, _N_TREES, _RATE, _LEAST_ROWS, _N_OTHERS = 32, 3, 100, 0.1, 10, 20
_N_LEAVES = 2**_DEPTH


@dataclass(frozen=True, eq=False)
class Trees:
    """Targets by trees by nodes. Node i of a tree has the children 2i and 2i + 1."""

    features: np.ndarray
    cuts: np.ndarray
    leaves: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, Y: np.ndarray, always: np.ndarray, seed: int) -> Self:
        """Target j's trees see the inputs `always[j]`, and a few others at random.

        A fifth of the rows, in runs, decide how many trees are kept.
        """
        edges = np.quantile(X, np.linspace(0, 1, _N_BINS + 1)[1:], axis=0, method="lower").T
        bins = np.array([np.searchsorted(*pair) for pair in zip(edges, X.T, strict=True)], np.uint8)
        shape = Y.shape[1], _N_TREES, _N_LEAVES
        features, places, leaves = (
            np.zeros(shape, np.intp),
            np.zeros(shape, np.intp),
            np.zeros(shape),
        )
        is_out = np.arange(len(X)) // max(1, len(X) // 50) % 5 == 2
        order = np.argsort(is_out, kind="stable")
        bins, n_in = np.ascontiguousarray(bins[:, order]), int((~is_out).sum())

        def grow(j: int) -> None:
            others = np.random.default_rng([seed, j]).integers(
                len(bins), size=(_N_TREES, _N_OTHERS)
            )
            offered = np.hstack([np.tile(always[j], (_N_TREES, 1)), others])
            _boost(bins, Y[order, j], n_in, offered, features[j], places[j], leaves[j])

        each(grow, range(Y.shape[1]), "Trees")
        return cls(
            features, np.where(places < _N_BINS - 1, edges[features, places], np.inf), leaves
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        """A column a target."""
        return _predict(np.ascontiguousarray(X), self.features, self.cuts, self.leaves)


@compiled
def _boost(
    bins: np.ndarray,
    left: np.ndarray,
    n_in: int,
    offered: np.ndarray,
    features: np.ndarray,
    places: np.ndarray,
    leaves: np.ndarray,
) -> None:
    nodes, sums = np.empty(len(left), np.intp), np.empty((_N_LEAVES, _N_BINS, 2))
    least, n_kept, gains = np.inf, 0, np.empty(_N_LEAVES)
    for tree in range(_N_TREES + 1):
        error = 0.0
        for i in range(n_in, len(left)):
            error += left[i] ** 2
        if error < least:
            least, n_kept = error, tree
        if tree in (n_kept + 15, _N_TREES):
            break
        nodes.fill(1)
        gains.fill(0)
        places[tree].fill(_N_BINS - 1)
        for depth in range(_DEPTH):
            for feature in offered[tree]:
                sums[2**depth : 2 ** (depth + 1)].fill(0)
                for i in range(n_in):
                    sums[nodes[i], bins[feature, i], 0] += 1
                    sums[nodes[i], bins[feature, i], 1] += left[i]
                for node in range(2**depth, 2 ** (depth + 1)):
                    gain, place = _best_cut(sums[node])
                    if gain > gains[node]:
                        gains[node], features[tree, node], places[tree, node] = gain, feature, place
            for i in range(len(left)):
                node = nodes[i]
                nodes[i] = 2 * node + (bins[features[tree, node], i] > places[tree, node])
        gains.fill(1e-9)  # now the leaves' sizes
        for i in range(n_in):
            gains[nodes[i] - _N_LEAVES] += 1
        for i in range(n_in):
            leaves[tree, nodes[i] - _N_LEAVES] += _RATE * left[i] / gains[nodes[i] - _N_LEAVES]
        for i in range(len(left)):
            left[i] -= leaves[tree, nodes[i] - _N_LEAVES]
    leaves[n_kept:].fill(0)


@compiled
def _best_cut(sums: np.ndarray) -> tuple[float, int]:
    count, total, n_below, below, best, place = 0.0, 0.0, 0.0, 0.0, 0.0, 0
    for k in range(_N_BINS):
        count += sums[k, 0]
        total += sums[k, 1]
    for k in range(_N_BINS - 1):
        n_below += sums[k, 0]
        below += sums[k, 1]
        if _LEAST_ROWS <= n_below <= count - _LEAST_ROWS:
            gain = (below * count - total * n_below) ** 2 / (count * n_below * (count - n_below))
            if gain > best:
                best, place = gain, k
    return best, place


@compiled
def _predict(
    X: np.ndarray, features: np.ndarray, cuts: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    out = np.zeros((len(X), len(leaves)))
    for j in range(len(leaves)):
        for tree in range(_N_TREES):
            if not leaves[j, tree].any():
                break
            for i in range(len(X)):
                node = 1
                for _ in range(_DEPTH):
                    node = 2 * node + (X[i, features[j, tree, node]] > cuts[j, tree, node])
                out[i, j] += leaves[j, tree, node - _N_LEAVES]
    return out
