"""The maximum mean discrepancy under a Gaussian kernel, for many pairs of samples at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from isotherm.core import as_columns, beside, check_number, panels

_MOST_EXACT, _FREQUENCIES = 500, 512
_BINS, _FEWEST_TO_BIN = 12, 100  # to a bandwidth; rows


@dataclass(frozen=True, eq=False)
class Clouds:
    """Points as samples by rows by features, and weights that sum to 1 in each sample."""

    points: np.ndarray
    weights: np.ndarray

    def __getitem__(self, samples: Any) -> Clouds:
        return Clouds(self.points[samples], self.weights[samples])

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over each sample's rows."""
        return (self.weights[:, None] @ values)[:, 0]

    @cached_property
    def center(self) -> np.ndarray:
        """Each sample's mean."""
        return self.mean(self.points)

    @cached_property
    def spread(self) -> np.ndarray:
        """Each sample's standard deviations."""
        return np.sqrt(self.mean((self.points - self.center[:, None]) ** 2))

    def binned(self, width: np.ndarray | float) -> Clouds:
        """Many values of one feature, shared out between the nearest nodes of a fine grid."""
        size, n, d = self.points.shape
        if d > 1 or n <= _FEWEST_TO_BIN:
            return self
        step, origin = width / _BINS, self.center[0, 0]
        cells, shares = np.divmod((self.points[..., 0] - origin) / step, 1)
        nodes = np.union1d(lower := np.unique(cells), lower + 1)
        if len(nodes) >= n:
            return self
        places = (np.searchsorted(nodes, cells) + len(nodes) * np.arange(size)[:, None]).ravel()
        weights = sum(
            np.bincount(places + up, (self.weights * own).ravel(), size * len(nodes))
            for up, own in enumerate((1 - shares, shares))
        )
        grid = np.tile(origin + step * nodes[:, None], (size, 1, 1))
        return Clouds(grid, np.reshape(weights, (size, -1)))


class Discrepancy:
    """The squared MMD to fixed targets at a bandwidth of 1, over all pairs of rows.

    Many rows in several features are compared by random Fourier features (Rahimi and Recht 2007).
    """

    def __init__(self, targets: Clouds, n_rows: int, *, exact: bool = False) -> None:
        self.targets, (_, n, d) = targets, targets.points.shape
        self.frequencies = None
        if d > 1 and n + n_rows > 2 * _MOST_EXACT and not exact:
            self.frequencies = np.random.default_rng(0).normal(size=(d, _FREQUENCIES))
            self.fixed = np.hstack([targets.mean(wave) for wave in self._waves(targets.points)])
        else:
            self.fixed = targets.mean(_pull(targets.points, targets)[..., :1])[:, 0]

    def __call__(self, sources: Clouds, among: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Each source's discrepancy from its target, and the gradient in its points."""
        points, weights = sources.points, sources.weights[..., None]
        if self.frequencies is not None:
            cos, sin = self._waves(points)
            gaps = np.hstack([sources.mean(cos), sources.mean(sin)]) - self.fixed[among]
            real, imaginary = np.split(gaps[:, None].astype(np.float32), 2, axis=2)
            slopes = (cos * imaginary - sin * real) @ self.frequencies.T.astype(np.float32)
            return (gaps**2).sum(axis=1) / _FREQUENCIES, 2 / _FREQUENCIES * weights * slopes
        own, other = _pull(points, sources), _pull(points, self.targets[among])
        values = sources.mean(own[..., :1] - 2 * other[..., :1])[:, 0] + self.fixed[among]
        net = own - other
        return np.maximum(values, 0), 2 * weights * (net[..., 1:] - net[..., :1] * points)

    def _waves(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        phases = (points @ self.frequencies).astype(np.float32)
        return np.cos(phases), np.sin(phases)


def _pull(points: np.ndarray, others: Clouds) -> np.ndarray:
    """For each point, the others' weighted sums of kernels, and of kernels times their places."""
    ones, out = (
        np.ones((*others.weights.shape, 1)),
        np.empty((*points.shape[:2], points.shape[2] + 1)),
    )
    halves = [-(x**2).sum(axis=2, keepdims=True) / 2 for x in (points, others.points)]
    left = np.concatenate([points, halves[0], np.ones_like(halves[0])], axis=2)
    right = np.concatenate([others.points, ones, halves[1]], axis=2).swapaxes(1, 2).copy()
    terms = np.concatenate([ones, others.points], axis=2) * others.weights[..., None]
    height = 1 + 2**16 // ones.shape[1]
    for samples in panels(len(points), 1 + height // points.shape[1]):
        for rows in panels(points.shape[1], height):
            logs = left[samples, rows] @ right[samples]
            out[samples, rows] = np.exp(logs.clip(-300, 0, out=logs), out=logs) @ terms[samples]
    return out


def mmd(X: Any, Y: Any, bandwidth: float = 1) -> float:
    """The squared maximum mean discrepancy of two samples (Gretton et al. 2012).

    The kernel is exp(-distance² / (2 bandwidth²)), and each row is paired with itself too.

    Examples
    --------
    >>> round(mmd([0], [1]), 3)  # 2 - 2 exp(-1/2)
    0.787
    """
    check_number("bandwidth", bandwidth, exclusive=True)
    first = as_columns(X, "X")
    x, y = (own.to_dense("Use fewer features.", float) for own in (first, beside(first, Y, "Y")))
    source, target = (
        Clouds((own - y.mean(axis=0))[None] / bandwidth, np.full((1, len(own)), 1 / len(own)))
        for own in (x, y)
    )
    return float(Discrepancy(target, len(x), exact=True)(source)[0][0])
