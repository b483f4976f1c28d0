"""Penalised matrix decomposition (Witten, Tibshirani and Hastie 2009), many bounds at a time."""

from collections.abc import Callable

import numpy as np

from isotherm.core import compiled
from isotherm.multiview._canonical import Weights

Cross = Callable[[int, int, np.ndarray], np.ndarray]
"""cross(a, b, weights) is the covariance of views a and b, times weights of view b."""


def decompose(
    cross: Cross, starts: Weights, limits: np.ndarray, positive: bool, max_iter: int, tol: float
) -> tuple[Weights, np.ndarray, bool]:
    """Weights with ‖w‖₁ ≤ limits[view, setting], their objectives, and whether all converged.

    Each view's weights are features by settings by components. Later components see the covariances
    less what earlier ones explain, so that they too keep the bound.
    """
    views, n_settings, k = range(len(starts)), limits.shape[1], starts[0].shape[1]
    found = [np.zeros((k, n_settings, len(start))) for start in starts]
    sizes, has_converged = np.zeros((len(starts), len(starts), k, n_settings)), True

    def deflated(a: int, b: int, j: int, live: np.ndarray) -> np.ndarray:
        own = found[b][j, live]
        pulls = cross(a, b, own.T).T
        for i in range(j):
            overlaps = np.einsum("sp,sp->s", found[b][i, live], own) * sizes[a, b, i, live]
            pulls = pulls - overlaps[:, None] * found[a][i, live]
        return pulls

    for j in range(k):
        live = every = np.arange(n_settings)
        sign = -1 if positive and sum(start[:, j].sum() for start in starts) < 0 else 1
        for own, start in zip(found, starts, strict=True):
            own[j] = sign * start[:, j]
        for _ in range(max_iter):
            changes = np.zeros(len(live))
            for a in views:
                pulls = np.ascontiguousarray(sum(deflated(a, b, j, live) for b in views if b != a))
                changes += _update(pulls, limits[a], positive, live, found[a][j])
            if not len(live := live[changes > tol]):
                break
        has_converged &= not len(live)
        for a in views:
            for b in views[:a]:
                size = np.einsum("sp,sp->s", found[a][j], deflated(a, b, j, every))
                sizes[a, b, j] = sizes[b, a, j] = size
    return [own.T for own in found], sizes.sum(axis=(0, 1)).T / 2, has_converged


@compiled
def _update(
    pulls: np.ndarray, limits: np.ndarray, positive: bool, live: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Replace the live rows of weights, and say how far each moved."""
    changes, new = np.zeros(len(live)), np.empty(pulls.shape[1])
    for place in range(len(live)):
        own = weights[live[place]]
        bounded(pulls[place], limits[live[place]], positive, new)
        for j in range(len(own)):
            changes[place] += abs(new[j] - own[j])
            own[j] = new[j]
    return changes


@compiled
def bounded(pull: np.ndarray, limit: float, positive: bool, out: np.ndarray) -> None:
    """The unit vector with ‖w‖₁ ≤ limit that has the largest product with `pull`."""
    largest = 0.0
    for j in range(len(pull)):
        out[j] = max(pull[j], 0) if positive else abs(pull[j])
        largest = max(largest, out[j])
    # The entries above a cut give a better one, in closed form. Bisection keeps that safe.
    low, high, cut, last, length = 0.0, largest, 0.0, -1.0, 0.0
    for _ in range(100):
        count, total, squares = 0.0, 0.0, 0.0
        for j in range(len(out)):
            excess = max(out[j] - cut, 0.0)
            count += 1.0 if excess > 0 else 0.0
            total += excess
            squares += excess * excess
        length = np.sqrt(squares)
        if count == last or (cut == 0 and total <= limit * length):
            break
        if total > limit * length:
            low = cut
        else:
            high = cut
        spread = count * squares - total**2
        if spread <= 1e-14 * count * squares and count >= limit**2:  # ties share the bound
            length = total / limit
            break
        cut, last = cut + (total - limit * np.sqrt(spread / (count - limit**2))) / count, count
        if not (count > limit**2 and low <= cut <= high and cut < largest):
            cut, last = (low + high) / 2, -1.0
    for j in range(len(out)):
        excess = out[j] - cut  # at a limit of 1, rounding alone lifts the runner-up above the cut
        out[j] = np.copysign(excess, pull[j]) / length if excess > 1e-9 * length > 0 else 0.0
