"""The elastic net's path, for any smooth convex loss."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from isotherm.inference._active_set import ActiveSet

FEW_FEATURES = 1500
_AT_ONCE = 10
_MAX_STEPS = 200


class Loss(Protocol):
    """A loss of the weights of the `used` features, with all others at zero."""

    is_quadratic: bool

    def at(self, used: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row of weights: the loss, and its negative gradient in all the features."""

    def curvature(self, used: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The Hessian among the used features."""


def lasso_path(
    loss: Loss, penalties: np.ndarray, factors: np.ndarray, l1_ratio: float, tol: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield positions, and rows of their weights for the next few of the falling penalties.

    Feature j costs penalty * factors[j] * (l1_ratio |b| + (1 - l1_ratio) b²/2). No gradient is off
    by more than `tol` of the largest at zero. Only features near to entering are worked on.
    """
    size = len(factors)
    weights, ((value,), (pull,)) = np.zeros(size), loss.at(np.arange(0), np.zeros((1, 0)))
    slack, parts = tol * np.abs(pull).max(), np.array([l1_ratio, 1 - l1_ratio])[:, None, None]
    if loss.is_quadratic and size <= FEW_FEATURES:
        every, (l1, l2) = np.arange(size), parts * np.outer(penalties, factors)
        yield every, ActiveSet(loss.curvature(every, weights)).solve(pull, l1, l2, slack)
        return
    done, n_steps, solver, last_error = 0, 0, None, np.inf
    while done < len(penalties):
        batch = penalties[done : done + (_AT_ONCE if loss.is_quadratic else 1)]
        if solver is None:
            used = _candidates(weights, pull, factors, l1_ratio * batch[-1], loss.is_quadratic)
            solver = ActiveSet(loss.curvature(used, weights[used]), weights[used])
        start, (l1, l2) = weights[used], parts * np.outer(batch, factors[used])
        found = solver.solve(pull[used] + solver.gram @ start, l1, l2, slack / 4)
        values, pulls = loss.at(used, found)
        if not loss.is_quadratic:
            bar = value + _cost(start, l1, l2) + 1e-12 * abs(value)
            while values[0] + _cost(found, l1, l2) > bar and np.abs(found - start).max() > 1e-12:
                found, solver = (found + start) / 2, None
                values, pulls = loss.at(used, found)
        errors = np.abs(pulls) - l1_ratio * np.outer(batch, factors)
        errors[:, used] = np.where(
            found, np.abs(pulls[:, used] - l1 * np.sign(found) - l2 * found), errors[:, used]
        )
        worst = errors.max(axis=1)
        n_right = int(np.argmax(np.append(worst, np.inf) > slack))
        last = min(n_right, len(batch) - 1)
        weights[used], value, pull = found[last], values[last], pulls[last]
        if n_right:
            yield used, found[:n_right]
            done, n_steps, last_error = done + n_right, 0, np.inf
        if n_right < len(batch):
            errors[last, used] = 0
            if errors[last].max() > slack or worst[last] > last_error / 4:
                solver = None  # a feature outside wants in, or the curvature has gone stale
            n_steps, last_error = n_steps + 1, worst[last]
            if n_steps > _MAX_STEPS:
                raise RuntimeError("The lasso did not converge.")


def _cost(weights: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> float:
    return float((l1 * np.abs(weights) + l2 * weights**2 / 2).sum())


def _candidates(
    weights: np.ndarray, pull: np.ndarray, factors: np.ndarray, limit: float, is_lasting: bool
) -> np.ndarray:
    """The features in use, and those nearest to entering."""
    is_in = (weights != 0) | (factors == 0)
    urges = np.where(is_in, np.inf, np.abs(pull) / np.where(is_in, 1, factors))
    n_in = int(is_in.sum())
    extra = 300 + n_in if is_lasting else 40 + n_in // 3
    count = len(pull) if limit == 0 else min(len(pull), n_in + extra)
    return np.sort(np.argpartition(-urges, count - 1)[:count])
