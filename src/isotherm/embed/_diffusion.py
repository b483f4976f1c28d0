"""Powers of the random walk, how many steps of it to take, and distances between its ends."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from sklearn.metrics import pairwise_distances

from isotherm.core import check_memory, symmetric_product

FLOOR = 1e-7
"""Probabilities below this look alike in the log potential."""

_FEW_MODES = 20
_UNREACHED = 0.02
_MAX_DOUBLINGS = 20


class Spread(NamedTuple):
    """How far a walk of t steps has got."""

    t: int
    modes: float
    """The effective number of eigenvectors left: (Σ λ^t)² / Σ λ^2t."""
    unreached: float
    """The share of pairs between which the walk's probability is under `FLOOR`."""


class Walk:
    """The random walk on a small, connected, symmetric kernel.

    Powers are taken of its symmetric form by squaring. No term is negative, so nothing cancels,
    and even probabilities near `FLOOR` are accurate in float32.
    """

    def __init__(self, kernel: np.ndarray) -> None:
        self._roots = np.sqrt(kernel.sum(axis=1))
        self._flush = np.sqrt(np.finfo(kernel.dtype).tiny) * 1e3
        step = kernel / self._roots[:, None]
        step /= self._roots
        step *= step >= self._flush
        self._t, self._power, self._half = 1, step, step

    def _double(self) -> None:
        self._half = self._power
        self._power = self._times(self._half, self._half)
        self._t *= 2

    def _transitions(self, power: np.ndarray) -> np.ndarray:
        transitions = power * self._roots
        transitions /= transitions.sum(axis=1, keepdims=True)
        return transitions

    def after(self, t: int) -> np.ndarray:
        """Where t steps lead from each node. A walk can be run once."""
        factors: list[np.ndarray] = []
        # Once all but mixed, more steps would keep the map's shape and drown it in rounding.
        mixed = 1 + 1e5 * np.finfo(self._power.dtype).eps
        while 2 * self._t <= t:
            if np.trace(self._power) < mixed:
                return self._transitions(self._power)
            if t & self._t:
                factors = [reduce(self._times, factors, self._power)]
            self._double()
        return self._transitions(reduce(self._times, factors, self._power))

    def until_settled(self) -> tuple[np.ndarray, int, list[Spread]]:
        """Walk until noise has died away and the map's far ends can see each other.

        The first needs few effective modes. The second needs nearly every pair above `FLOOR`,
        without which all long distances look the same. If the modes stop falling before then, what
        is left are clusters that barely touch, and walking on would only shrink them to dots.
        """
        history = [self._spread()]
        for _ in range(_MAX_DOUBLINGS):
            self._double()
            history.append(self._spread())
            before, now = history[-2:]
            is_stuck = 1 - now.unreached < 1.02 * (1 - before.unreached)
            # A single step has negative eigenvalues, which spoil its count of modes.
            has_stalled = before.t > 1 and now.modes > 0.85 * before.modes
            if has_stalled and (now.unreached < 0.55 or is_stuck):
                return self._transitions(self._half), before.t, history
            is_creeping = is_stuck or now.unreached > max(0.25, 0.9 * before.unreached)
            if now.modes <= _FEW_MODES and (now.unreached <= _UNREACHED or is_creeping):
                break
        return self._transitions(self._power), self._t, history

    def _times(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return symmetric_product(left, right, self._flush)

    def _spread(self) -> Spread:
        flat = self._power.ravel()
        modes = float(np.trace(self._power)) ** 2 / float(flat @ flat)
        return Spread(self._t, modes, np.count_nonzero(flat < FLOOR) / flat.size)


def check_walk_fits(n_landmarks: int) -> None:
    """Refuse a walk whose dense powers cannot be held."""
    what = f"Diffusion between {n_landmarks:,} cells or landmarks"
    check_memory(48 * n_landmarks**2, what, "Use n_landmark=2000.")


def walk_on(
    kernel: np.ndarray, t: int | str, *, exact: bool
) -> tuple[np.ndarray, int, list[Spread]]:
    """Where the walk ends, its length, and for t="auto" the search for that length."""
    dtype = np.float64 if exact or kernel.shape[0] <= 500 else np.float32
    dense = np.divide(kernel, kernel.max(), out=np.empty(kernel.shape, dtype))
    if t == "auto":
        return Walk(dense).until_settled()
    t = entropy_knee(dense / dense.sum(axis=1)[:, None]) if t == "knee" else int(t)
    return Walk(dense).after(t), t, []


def entropy_knee(operator: np.ndarray, t_max: int = 100) -> int:
    """The published diffusion time: the knee of the von Neumann entropy (Moon et al. 2019)."""
    weights = linalg.svdvals(operator.astype(np.float64)) ** np.arange(1, t_max + 1)[:, None]
    shares = weights / weights.sum(axis=1, keepdims=True) + np.finfo(np.float64).eps
    return knee(-(shares * np.log(shares)).sum(axis=1))


def knee(curve: np.ndarray) -> int:
    """The position at which two straight lines fit the curve best."""
    x = np.arange(len(curve))

    def misfit(fitted: slice, scored: slice) -> float:
        line = np.polyfit(x[fitted], curve[fitted], 1)
        return np.abs(np.polyval(line, x[scored]) - curve[scored]).sum()

    return min(
        range(1, len(curve) - 1),
        key=lambda b: (
            misfit(slice(b + 1), slice(b + 1)) + misfit(slice(b - 1, None), slice(b, None))
        ),
    )


def potential(transitions: np.ndarray, gamma: float | str) -> np.ndarray:
    """-log of the probabilities if gamma is 1, and otherwise their power (1 - gamma) / 2.

    For "fisher" that is the root, which puts each row on a sphere of radius 2.
    """
    if gamma == 1:
        return -np.log(transitions + FLOOR)
    exponent = 0.5 if gamma == "fisher" else (1 - min(float(gamma), 0.99)) / 2
    return transitions**exponent / exponent


def row_distances(potentials: np.ndarray, metric: Any, *, is_arc: bool = False) -> np.ndarray:
    """Distances between rows, scaled to at most 1. With `is_arc`, along the sphere of radius 2."""
    if len(potentials) == 1:
        return np.zeros((1, 1))
    if metric == "euclidean":
        centered = potentials - potentials.mean(axis=0)
        distances = symmetric_product(centered, centered)
        halves = distances.diagonal() / 2
        distances -= halves
        distances -= halves[:, None]
        np.sqrt(np.abs(distances, out=distances), out=distances)  # the chord over √2
    else:
        distances = np.nan_to_num(pairwise_distances(potentials, metric=metric))
    if is_arc:
        distances = np.arcsin(distances / 8**0.5)
    distances /= distances.max() or 1
    return distances
