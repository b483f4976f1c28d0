"""Distances between windows of time, none of which a plain neighbour search can use."""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt

import numpy as np
from scipy import sparse

from isotherm.core import as_csr, blocks, compiled, each, narrow_indices, squared_norms
from isotherm.embed._window_features import LONGEST_SPAN, local_means
from isotherm.graph import Index

_MOST_EXHAUSTIVE = 1500
_PROBES, _LONGEST_LIST = 40, 8


@dataclass(frozen=True, eq=False)
class Mahalanobis:
    """Mean histograms z, each with the inverse of its local covariance: weight I - slack' slack.

    Beyond the top `rank` directions, the covariance is taken to be as large as the last of them.
    """

    points: np.ndarray
    weights: np.ndarray
    slack: np.ndarray
    floor: float

    @classmethod
    def of(
        cls, features: list[np.ndarray], span: int, rank: int, floor: float | None = None
    ) -> Mahalanobis:
        """Rank 0 gives the Euclidean distance. `floor` is the least variance, for flat spells."""
        points = np.vstack([local_means(own, span) for own in features])
        if not rank:
            return cls(
                points, np.full(len(points), 0.5), np.empty((len(points), 0, points.shape[1])), 0.0
            )
        rank, reach = min(rank, points.shape[1]), max(span, LONGEST_SPAN, rank)
        variances, slack = (
            np.zeros((len(points), rank)),
            np.zeros((len(points), rank, points.shape[1])),
        )
        tops = np.cumsum([0, *map(len, features)])
        for own, top in zip(features, tops, strict=False):
            _local_axes(own, reach, variances[top:], slack[top:])
        if floor is None:
            least = variances[variances[:, -1] > 1e-12 * variances.max(), -1]
            floor = 0.1 * float(np.median(least)) if len(least) else 0.01 * variances.max() or 1.0
        inverses = 1 / np.maximum(variances, floor)
        slack *= np.sqrt(inverses[:, -1:] - inverses)[..., None]
        return cls(points, inverses[:, -1].copy(), slack, floor)

    def alike(self, features: list[np.ndarray], span: int) -> Mahalanobis:
        """Other windows, with the same settings."""
        return self.of(features, span, self.slack.shape[1], self.floor)

    def squares(self, rows: slice, others: Mahalanobis, ids: np.ndarray) -> np.ndarray:
        """(z - z')'(C⁻¹ + C'⁻¹)(z - z'), from each of the rows to its list of others."""
        out = np.empty(ids.shape)
        own = self.points[rows], self.weights[rows], self.slack[rows]
        _mahalanobis(own, (others.points, others.weights, others.slack), ids, out)
        return out


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Zero-mean Gaussians, apart by Fisher's metric or by the symmetrised KL divergence."""

    covariances: np.ndarray
    is_fisher: bool

    @classmethod
    def of(cls, features: list[np.ndarray], span: int, *, is_fisher: bool) -> Gaussian:
        """From flattened covariances."""
        flat, size = (
            np.vstack([local_means(own, span) for own in features]),
            isqrt(features[0].shape[1]),
        )
        return cls(flat.reshape(-1, size, size), is_fisher)

    def alike(self, features: list[np.ndarray], span: int) -> Gaussian:
        """Other windows, with the same settings."""
        return self.of(features, span, is_fisher=self.is_fisher)

    @cached_property
    def _spectra(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self.covariances)

    @cached_property
    def points(self) -> np.ndarray:
        """Matrix logarithms, whose distances are a close lower bound on Fisher's."""
        values, axes = self._spectra
        rows, columns = np.tril_indices(values.shape[1])
        logs = (axes * np.log(values)[:, None]) @ axes.mT
        return logs[:, rows, columns] * np.where(rows == columns, 1, 2**0.5)

    def squares(self, rows: slice, others: Gaussian, ids: np.ndarray) -> np.ndarray:
        """½ Σ ln²λ, or ½ Σ (λ + 1/λ - 2), over the eigenvalues λ of Σ⁻¹Σ'."""
        values, axes = (part[rows] for part in self._spectra)
        roots = (axes / np.sqrt(values)[:, None])[:, None]
        # From the difference, so that equal covariances are at exactly zero.
        gaps = others.covariances[ids] - self.covariances[rows, None]
        excess = np.maximum(np.linalg.eigvalsh(roots.mT @ gaps @ roots), 1e-15 - 1)
        return (np.log1p(excess) ** 2 if self.is_fisher else excess**2 / (1 + excess)).sum(
            axis=2
        ) / 2


def measure[States: (Mahalanobis, Gaussian)](
    own: States, others: States, ids: np.ndarray, first: int = 0
) -> np.ndarray:
    """The squared distance from each window, from the `first` on, to its list of others."""
    out, size = np.empty(ids.shape), 2**20 // (ids.shape[1] * own.points.shape[1])

    def fill(rows: slice) -> None:
        span = slice(first + rows.start, first + rows.stop)
        out[rows] = own.squares(span, others, np.ascontiguousarray(ids[rows]))

    each(fill, blocks(len(ids), size))
    return out


def list_length[States: (Mahalanobis, Gaussian)](states: States, k: int) -> tuple[int, float]:
    """How many of the nearest by `points` hold 95% of the k nearest, and their exact share."""
    n = len(states.points)
    if isinstance(states, Mahalanobis) and n <= _MOST_EXHAUSTIVE:
        return n, 1.0
    most, ranks = min(n, _LONGEST_LIST * k), []
    for row in np.linspace(0, n - 1, _PROBES, dtype=int):
        order = np.argsort(squared_norms(states.points - states.points[row]), kind="stable")
        squares = states.squares(
            slice(row, row + 1), states, order[None, : 4 * most].astype(np.int32)
        )
        ranks.append(np.argsort(squares[0], kind="stable")[:k])
    length = int(np.clip(np.quantile(ranks, 0.95) + 1, min(k, n), most))
    return length, float(np.mean(np.array(ranks) < length))


def nearest[States: (Mahalanobis, Gaussian)](
    own: States, others: States, k: int, length: int, seed: int
) -> sparse.csr_array:
    """The distances to each window's k nearest others, among the `length` nearest by `points`."""
    n, k = len(others.points), min(k, length)
    # The search tunes itself on lists of the length given here, at a cost in memory.
    index = Index(others.points, "euclidean", min(length, 128), None, seed) if length < n else None
    columns, distances = np.empty((len(own.points), k), np.int32), np.empty((len(own.points), k))

    def fill(rows: slice) -> None:
        if index is None:
            ids = np.tile(np.arange(n, dtype=np.int32), (rows.stop - rows.start, 1))
        else:
            ids = np.sort(index.query(own.points[rows], length, None)[0])
        squares = measure(own, others, ids, rows.start)
        kept = np.sort(np.argsort(squares, axis=1, kind="stable")[:, :k])
        columns[rows] = np.take_along_axis(ids, kept, 1)
        distances[rows] = np.sqrt(np.take_along_axis(squares, kept, 1))

    each(fill, blocks(len(columns), 2**19 // length), "Neighbours")
    starts = np.arange(0, columns.size + 1, k)
    return narrow_indices(as_csr(distances.ravel(), columns.ravel(), starts, n))


def _local_axes(features: np.ndarray, reach: int, variances: np.ndarray, axes: np.ndarray) -> None:
    """The top variances and axes of the windows about each, a span that shifts at the ends."""
    n, size = len(features), min(len(features), 2 * reach + 1)
    starts, rank = np.clip(np.arange(n) - reach, 0, n - size), min(size, variances.shape[1])

    def fill(rows: slice) -> None:
        local = features[starts[rows, None] + np.arange(size)]
        local -= local.mean(axis=1, keepdims=True)
        squares, mixes = np.linalg.eigh(local @ local.mT)
        found = mixes[:, :, : -rank - 1 : -1].mT @ local
        axes[rows, :rank] = found / np.maximum(np.linalg.norm(found, axis=2, keepdims=True), 1e-150)
        variances[rows, :rank] = squares[:, : -rank - 1 : -1] / max(1, size - 1)

    each(fill, blocks(n, 2**19 // (size * features.shape[1])))


@compiled
def _mahalanobis(
    own: tuple[np.ndarray, ...], others: tuple[np.ndarray, ...], ids: np.ndarray, out: np.ndarray
) -> None:
    points, weights, slack = own
    their_points, their_weights, their_slack = others
    gap = np.empty(points.shape[1])
    for i in range(len(ids)):
        for place in range(ids.shape[1]):
            j, total = ids[i, place], 0.0
            for f in range(len(gap)):
                gap[f] = points[i, f] - their_points[j, f]
                total += gap[f] * gap[f]
            total *= weights[i] + their_weights[j]
            for axis in range(slack.shape[1] - 1):  # the last has none
                mine = theirs = 0.0
                for f in range(len(gap)):
                    mine += slack[i, axis, f] * gap[f]
                    theirs += their_slack[j, axis, f] * gap[f]
                total -= mine * mine + theirs * theirs
            out[i, place] = max(total, 0.0)
