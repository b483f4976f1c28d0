"""Multidimensional scaling of a few thousand points."""

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.isotonic import isotonic_regression

from isotherm.core import (
    blocks,
    compiled,
    dense_eigenpairs,
    fix_signs,
    imap,
    top_eigenpairs,
)

_MAX_ROUNDS = 1000
_TOLERANCE = 1e-5


def classical_mds(distances: np.ndarray, n_components: int) -> np.ndarray:
    """Coordinates from the top eigenpairs of the doubly centred squared distances."""
    n = len(distances)
    gram = -0.5 * distances**2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    if n <= max(200, 4 * n_components):
        values, vectors = dense_eigenpairs(gram, n_components)
    else:
        start = np.random.default_rng(0).standard_normal((n, n_components + 6)).astype(gram.dtype)
        values, vectors = top_eigenpairs(gram.__matmul__, start, n_components, 1e-9)
    real = values > 1e-6 * values.max(initial=0)
    coordinates = np.zeros((n, n_components))
    coordinates[:, : real.sum()] = vectors[:, real] * np.sqrt(values[real])
    return coordinates * fix_signs(coordinates)


def smacof(distances: np.ndarray, start: np.ndarray, max_rounds: int = _MAX_ROUNDS) -> np.ndarray:
    """Minimise the stress Σ (distance - plotted distance)² by majorisation (de Leeuw 1977).

    Steps carry momentum, which is dropped whenever it would raise the stress.
    """
    distances = np.ascontiguousarray(distances, np.float32)
    best, trial, least, streak, n_small = start, start, np.inf, 0, 0
    for _ in range(max_rounds):
        stepped, stress = _guttman(distances, trial)
        if stress > least and streak:
            trial, streak = best, 0
            continue
        n_small = n_small + 1 if least - stress <= _TOLERANCE * stress else 0
        trial = stepped + streak / (streak + 3) * (stepped - best)
        best, least, streak = stepped, stress, streak + 1
        if n_small == 3:
            break
    return best


def sgd_mds(distances: np.ndarray, start: np.ndarray, seed: int) -> np.ndarray:
    """Minimise the same stress one random pair at a time (Zheng, Pawar and Goodman 2019)."""
    rng, points, n = np.random.default_rng(seed), start.copy(), len(start)
    distances = np.ascontiguousarray(distances, np.float32)
    for rate in np.geomspace(0.3, 0.001, 40):
        _relax_pairs(distances, rng.integers(n, size=(50 * n, 2)), rate, points)
    return points


def nonmetric_mds(distances: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Keep only the order of the distances (Kruskal 1964), starting from a metric solution."""
    targets = squareform(distances, checks=False).astype(np.float64)
    order, size = np.argsort(targets, kind="stable"), np.linalg.norm(targets)
    points, least = start, np.inf
    for _ in range(30 if size else 0):
        plotted = pdist(points)
        targets[order] = isotonic_regression(plotted[order])
        stress = np.sum((targets - plotted) ** 2) / np.sum(plotted**2)
        if least - stress <= 1e-3 * stress:
            break
        points = smacof(squareform(targets * size / np.linalg.norm(targets)), points, 10)
        least = stress
    return points


def _guttman(distances: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, float]:
    """One majorisation step, and the stress before it."""
    axes, stepped = np.ascontiguousarray(points.T, np.float32), np.empty(points.shape)

    def step(rows: slice) -> float:
        return _guttman_rows(distances[rows], rows.start, axes, stepped[rows])

    stress = sum(imap(step, blocks(len(points), 2**21 // len(points))))
    return stepped, stress


@compiled
def _guttman_rows(distances: np.ndarray, first: int, axes: np.ndarray, out: np.ndarray) -> float:
    n_axes, n = axes.shape
    ratios = np.empty(n, np.float32)
    stress = 0.0
    for row in range(len(distances)):
        for j in range(n):
            ratios[j] = 1e-30  # keeps 0 / 0 away from coinciding points
        for axis in range(n_axes):
            own = axes[axis, first + row]
            for j in range(n):
                ratios[j] += (own - axes[axis, j]) * (own - axes[axis, j])
        error = np.float32(0)
        for j in range(n):
            plotted = np.sqrt(ratios[j])
            error += (distances[row, j] - plotted) * (distances[row, j] - plotted)
            ratios[j] = distances[row, j] / plotted
        stress += float(error)
        for axis in range(n_axes):
            own, total = axes[axis, first + row], np.float32(0)
            for j in range(n):
                total += ratios[j] * (own - axes[axis, j])
            out[row, axis] = total / n
    return stress


@compiled
def _relax_pairs(distances: np.ndarray, pairs: np.ndarray, rate: float, points: np.ndarray) -> None:
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        square = 0.0
        for axis in range(points.shape[1]):
            square += (points[i, axis] - points[j, axis]) ** 2
        if square > 0:
            pull = rate / 2 * (1 - distances[i, j] / np.sqrt(square))
            for axis in range(points.shape[1]):
                move = pull * (points[i, axis] - points[j, axis])
                points[i, axis] -= move
                points[j, axis] += move
