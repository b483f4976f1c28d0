"""What a design minimises, and the best fractional design within a budget."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

_STEPS, _TOLERANCE = 500, 1e-6


@dataclass(frozen=True, eq=False)
class Information:
    """M = ridge I + Σ weight x x', as its inverse and log determinant; and each row's x' M⁻¹ x."""

    rows: np.ndarray
    weights: np.ndarray
    inverse: np.ndarray
    log_det: float
    variances: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, ridge: float) -> Information:
        """From scratch."""
        used = rows[weights > 0] * np.sqrt(weights[weights > 0, None])
        root = linalg.cholesky(used.T @ used + ridge * np.eye(rows.shape[1]))
        whitening = linalg.lapack.dtrtri(root)[0]
        white, log_det = rows @ whitening, 2 * np.log(root.diagonal()).sum()
        return cls(
            rows, weights, whitening @ whitening.T, log_det, np.einsum("ij,ij->i", white, white)
        )

    def with_weights(self, changes: dict[int, float]) -> Information:
        """After a rank-one update for each, which costs one pass over the rows."""
        own = self
        for row, weight in sorted(changes.items(), key=lambda x: self.weights[x[0]] - x[1]):
            step, pull, weights = (
                weight - own.weights[row],
                own.inverse @ own.rows[row],
                own.weights.copy(),
            )
            factor, weights[row] = 1 + step * own.variances[row], weight
            own = Information(
                own.rows,
                weights,
                own.inverse - np.outer(pull, step / factor * pull),
                own.log_det + np.log(max(factor, 1e-300)),
                own.variances - step / factor * (own.rows @ pull) ** 2,
            )
        return own

    @cached_property
    def leverages(self) -> np.ndarray:
        """Each row's weight in its own fitted value."""
        return self.weights * self.variances


@dataclass(frozen=True, eq=False)
class Criterion:
    """-log det M, plus `alpha` times a penalty that `method` names."""

    method: str
    alpha: float = 0
    leading: np.ndarray | None = None
    direction: np.ndarray | None = None
    sharpness: float = 0

    @classmethod
    def of(cls, method: str, alpha: float, start: Information) -> Criterion:
        """For the rows and budget of an even design."""
        if method == "ed-s" and alpha:
            leading = np.linalg.eigh(start.rows.T @ start.rows)[1][:, -1]
            return cls(method, alpha, leading, leading)
        if method == "ed-i" and alpha:
            return cls(method, alpha, sharpness=50 / start.leverages.max())
        return cls("d-optimal")

    def turned(self, at: Information) -> Criterion:
        """For ED-S, with the unit u that minimises alpha u' M⁻¹ u + ‖u - leading‖²."""
        if self.leading is None:
            return self
        values, axes = np.linalg.eigh(self.alpha * at.inverse)
        parts, gaps = axes.T @ self.leading, values - values[0]

        def excess(shift: float) -> float:
            return np.linalg.norm(parts / (gaps + shift)) - 1

        direction = axes @ (
            parts / (gaps + (brentq(excess, 1e-12, 2) if excess(1e-12) > 0 else 1e-12))
        )
        return replace(self, direction=direction / np.linalg.norm(direction))

    def value(self, at: Information) -> float:
        """What is minimised."""
        if self.direction is not None:
            u = self.direction
            return self.alpha * u @ at.inverse @ u + np.sum((u - self.leading) ** 2) - at.log_det
        if self.sharpness:
            return (
                self.alpha * logsumexp(self.sharpness * at.leverages) / self.sharpness - at.log_det
            )
        return -at.log_det

    def gradient(self, at: Information) -> np.ndarray:
        """In the weights."""
        if self.direction is not None:
            return -at.variances - self.alpha * (at.rows @ (at.inverse @ self.direction)) ** 2
        if not self.sharpness:
            return -at.variances
        shares = softmax(self.sharpness * at.leverages)
        heavy = shares * at.weights > 1e-14
        pulls = at.rows[heavy] @ at.inverse * np.sqrt(shares * at.weights)[heavy, None]
        relief = np.einsum("ij,ij->i", at.rows @ (pulls.T @ pulls), at.rows)
        return self.alpha * (shares * at.variances - relief) - at.variances


@dataclass(frozen=True, eq=False)
class Budget:
    """Weights from `floors` to 1 whose `costs` come to no more than `total`."""

    costs: np.ndarray
    floors: np.ndarray
    total: float

    def nearest(self, wanted: np.ndarray) -> np.ndarray:
        """The projection."""

        def at(price: float) -> np.ndarray:
            return np.clip(wanted - price * self.costs, self.floors, 1)

        if self.costs @ at(0) <= self.total:
            return at(0)
        most = np.max(wanted / np.where(self.costs > 0, self.costs, np.inf))
        return at(
            brentq(
                lambda price: self.costs @ at(price) - self.total, 0, most, xtol=1e-300, maxiter=500
            )
        )

    def gap(self, weights: np.ndarray, gradient: np.ndarray) -> float:
        """How much the linearised criterion could still fall."""
        free = np.flatnonzero((self.floors < 1) & (gradient < 0))
        free, best = free[np.argsort(gradient[free] / self.costs[free])], self.floors.copy()
        best[free] = np.clip((self.total - self.costs[free].cumsum()) / self.costs[free] + 1, 0, 1)
        return float(gradient @ (weights - best))


def relax(
    at: Information, criterion: Criterion, budget: Budget, ridge: float
) -> tuple[Information, Criterion, float]:
    """Projected gradient with Barzilai-Borwein steps. It also gives the gap that is left."""
    criterion = criterion.turned(at)
    values, gradient = [criterion.value(at)], criterion.gradient(at)
    rate = 1 / np.abs(gradient).max()
    for _ in range(_STEPS):
        if budget.gap(at.weights, gradient) < _TOLERANCE * max(1, abs(values[-1])):
            break
        step = budget.nearest(at.weights - rate * gradient) - at.weights
        for _ in range(30):
            trial = Information.of(at.rows, at.weights + step, ridge)
            turned = criterion.turned(trial)
            if turned.value(trial) <= max(values[-5:]) + 1e-4 * gradient @ step:
                break
            step = step / 2
        else:
            break
        change = turned.gradient(trial) - gradient
        at, criterion, gradient = trial, turned, gradient + change
        rate = min(
            step @ step / (step @ change) if step @ change > 0 else np.inf,
            1e6 / np.abs(gradient).max(),
        )
        values.append(criterion.value(at))
    return at, criterion, budget.gap(at.weights, gradient)
