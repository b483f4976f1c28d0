"""A last layer whose units stand for clusters, and the two penalties that shape it."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor

from isotherm.core import group_means, k_clusters, squared_norms
from isotherm.graph import nearest_neighbors
from isotherm.neural._network import Network, forward, tensors
from isotherm.neural._training import train

_PAIRS, _STEPS, _RATE = 4096, 200, 0.01
_DOUBLINGS, _FREE_SPREAD = 12, 1.35  # a walk that nothing confines spreads twice as far
_NEIGHBOR_SHARE, _FEWEST_NEIGHBORS, _MOST_NEIGHBORS = 1 / 60, 10, 40


def information_dimension(activity: Tensor) -> Tensor:
    """The entropy of the units' shares of all activity. Fewer clusters have less."""
    shares = activity.sum(dim=0)
    shares = shares / shares.sum()
    return -(shares * (shares + 1e-9).log()).sum()


def penalty(pairs: Tensor, merging: float) -> Tensor:
    """For a symmetric table of how often neighbours are in each two clusters.

    The penalty within clusters is minus the information that a cell's cluster gives about its
    neighbour's. Unlike a distance, it has no unit and treats large and small clusters alike.
    """
    dimension = information_dimension(pairs)
    within = information_dimension(pairs.reshape(1, -1)) - 2 * dimension
    return merging * dimension + within


def probabilities(layer: Network, clusters: Tensor, values: Tensor) -> Tensor:
    """Of each cluster. `clusters` has a row a unit, with a 1 for the cluster that it serves."""
    return forward(layer, values).softmax(dim=1) @ clusters


def fit_code_layer(
    denoised: np.ndarray,
    measured: np.ndarray,
    n_clusters: int | str,
    merging: float,
    rng: np.random.Generator,
    device: torch.device,
) -> tuple[Network, Tensor]:
    """Start with many small clusters, join them while the penalty falls, then move the borders."""
    distinct = np.unique(measured, axis=0, return_index=True)[1]  # copies are no neighbours
    denoised, measured = denoised[distinct], measured[distinct]
    n, wanted = len(denoised), None if isinstance(n_clusters, str) else n_clusters
    n_units = max(math.ceil(math.sqrt(n / 2)), 2 * (wanted or 0))
    labels = k_clusters(denoised, n_units, int(rng.integers(2**31)), at_most=True)
    labels = np.unique(labels, return_inverse=True)[1]
    if labels.max() + 1 < (wanted or 1):
        raise ValueError(
            f"n_clusters={wanted}, but only {labels.max() + 1} rows can be told apart."
        )
    knn = int(np.clip(_NEIGHBOR_SHARE * n, _FEWEST_NEIGHBORS, _MOST_NEIGHBORS))
    neighbors = nearest_neighbors(measured, min(knn, n - 1))[0]
    if wanted is None:
        neighbors = _walked(measured, neighbors, rng)
    pairs = np.zeros((labels.max() + 1,) * 2)
    np.add.at(pairs, (labels[:, None], labels[neighbors]), 1)
    merging = merging if wanted is None else 0
    (clusters,) = tensors([joined(pairs + pairs.T, np.bincount(labels), wanted, merging)], device)
    start = group_means(denoised, labels)
    width = np.sqrt(squared_norms(denoised - start[labels]).mean()) + 1e-6
    values, centers = tensors([denoised, start / width], device)

    def layer() -> Network:
        """Each unit is the log-likelihood of a round Gaussian."""
        return [2 * centers.T / width, -centers.square().sum(dim=1)[None]]

    def losses() -> Iterator[Tensor]:
        while True:
            cells = rng.integers(n, size=_PAIRS)
            others = neighbors[cells, rng.integers(neighbors.shape[1], size=_PAIRS)]
            chances = probabilities(layer(), clusters, values)
            table = chances[cells].T @ chances[others]
            yield penalty(table + table.T, merging)

    train([centers], losses(), None, learning_rate=_RATE, max_iter=_STEPS)
    return layer(), clusters


def _walked(points: np.ndarray, neighbors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The ends of random walks, long enough that they have stopped spreading freely.

    In few dimensions neighbours are so near that few cross any border, and one cloud would be cut
    into many clusters. In many dimensions a single step is enough.
    """

    def spread(ends: np.ndarray) -> float:
        return float(((points[:, None] - points[ends[:, :4]]) ** 2).sum())

    found = neighbors = rng.permuted(neighbors, axis=1)
    for _ in range(_DOUBLINGS):
        twice = neighbors[neighbors, rng.integers(neighbors.shape[1], size=neighbors.shape)]
        if spread(twice) > _FREE_SPREAD * spread(neighbors):
            found = twice
        neighbors = twice
    return found


def joined(pairs: np.ndarray, sizes: np.ndarray, wanted: int | None, merging: float) -> np.ndarray:
    """Which cluster each unit serves, after joining again and again the two that cost least.

    Unless a number is `wanted`, it goes on while `penalty` falls or a cluster has few rows.
    """
    serves, pairs = np.eye(len(pairs)), pairs / pairs.sum()

    def gain(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return entr(first + second) - entr(first) - entr(second)

    while len(pairs) > (wanted or 1):
        a, b = np.triu_indices(len(pairs), 1)
        shares, rows = pairs.sum(axis=1), gain(pairs[a], pairs[b])
        # The two rows become one, and then their two columns, which share two entries.
        inner = [pairs[a, end] + pairs[b, end] for end in (a, b)]
        outer = rows.sum(axis=1) - gain(pairs[a, a], pairs[b, a]) - gain(pairs[a, b], pairs[b, b])
        changes = (
            rows.sum(axis=1) + outer + gain(*inner) + (merging - 2) * gain(shares[a], shares[b])
        )
        if wanted is None and changes.min() >= 0:
            is_stray = sizes @ serves < min(_FEWEST_NEIGHBORS, sizes.sum() / 4)
            if not is_stray.any():
                break
            changes[~(is_stray[a] | is_stray[b])] = np.inf
        best = changes.argmin()
        join = np.eye(len(pairs))
        join[b[best]] = join[a[best]]
        join = np.delete(join, b[best], axis=1)
        pairs, serves = join.T @ pairs @ join, serves @ join
    return serves
