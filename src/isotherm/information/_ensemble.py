"""Neighbourhood sizes, and the weights that cancel the leading terms of their bias."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

from isotherm.information._near import radii

METHODS = ("auto", "ensemble", "knn", "odin1", "odin2")
KERNEL_METHODS = METHODS[3:]
ROWS_PER_DIMENSION = 50
MOST_DIMENSIONS = 15
PLAIN_K = 5
_DELTA = 0.2


@dataclass(frozen=True, eq=False)
class Recipe:
    """Neighbour counts or bandwidths, and the weight of the estimate at each."""

    method: str
    scales: np.ndarray
    weights: np.ndarray


def plain(k: int, n: int) -> Recipe:
    """One k."""
    if k >= n:
        raise ValueError(
            f"k={k} needs more than {k} rows in each sample, but one has {n}. Lower k."
        )
    return Recipe("knn", np.array([k]), np.ones(1))


@lru_cache(64)
def ensemble(n: int, d: float, *, is_corrected: bool = True) -> Recipe:
    """K from 0.3 √n to 3 √n, weighted against bias of orders (k / n)^(i / d) (Moon et al. 2018).

    Unless each estimate `is_corrected` for the noise of its k neighbours, 1 / k is another order,
    and so is 1 / √k if the function has a kink.
    """
    ks = np.unique(np.rint(np.linspace(0.3, 3, 50) * np.sqrt(n)).astype(int).clip(2, n - 1))
    orders = (ks / n) ** (np.arange(1, round(d) + 1)[:, None] / d)
    orders = orders if is_corrected else np.vstack([orders, 1 / ks, ks**-0.5])
    return Recipe("ensemble", ks, relaxed_weights(np.sqrt(n) * orders))


def least_norm(largest: int, power: float) -> Recipe:
    """K from 1, with the smallest weights that cancel the one term Γ(k + power) / Γ(k)."""
    ks = np.arange(1, largest + 1)
    terms = np.vstack([np.ones(largest), np.exp(gammaln(ks + power) - gammaln(ks))])
    return Recipe("ensemble", ks, np.linalg.lstsq(terms, [1, 0])[0])


def kernel_ensemble(method: str, kernel: str, pooled: np.ndarray, n: int) -> Recipe:
    """Bandwidths and weights for whitened points, of which the smaller sample has n."""
    d = pooled.shape[1]
    size = np.sqrt(n) if method == "odin1" else n ** (1 / (d + _DELTA))
    low = int(min(round(2 * size), len(pooled) // 4))
    ks = np.array([low, max(low + 1, min(round(3 * size), len(pooled) // 2))])
    found = radii(pooled[:: 1 + len(pooled) // 1000], pooled, ks, is_own=True)
    narrowest, widest = np.quantile(found, 0.95, axis=0)
    # A Gaussian reaches √d bandwidths.
    widths = np.linspace(narrowest, widest, 40) / (np.sqrt(d) if kernel == "gaussian" else 1)
    top = range(int((d + _DELTA) / 2) + 1)
    orders = [(j, m) for j in top for m in top if 0 < j + m * _DELTA < (d + _DELTA) / 2]
    if method == "odin1" or not orders:
        orders = [(j, 0) for j in range(1, d + 1)]
    basis = np.array([np.sqrt(n) * widths**j * (n * widths**d) ** -float(m) for j, m in orders])
    return Recipe(method, widths, relaxed_weights(basis))


def relaxed_weights(basis: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, with the least ε such that |basis w| ≤ ε and ‖w‖ ≤ ε.

    Cancelling the bias exactly would take weights in the hundreds, and so a huge variance.
    """
    size = basis.shape[1]
    stacked = np.linalg.svd(np.vstack([basis, np.eye(size)]), full_matrices=False)
    ridge = stacked.Vh.T @ (stacked.Vh.sum(axis=1) / stacked.S**2)
    ridge /= ridge.sum()

    def worst(weights: np.ndarray) -> float:
        return max(np.abs(basis @ weights).max(), float(np.linalg.norm(weights)))

    bias = np.column_stack([np.vstack([basis, -basis]), np.ones(2 * len(basis))])
    total, last = np.append(np.ones(size), 0), np.eye(size + 1)[-1]
    limits = [
        {"type": "eq", "fun": lambda x: total @ x - 1, "jac": lambda x: total},
        {"type": "ineq", "fun": lambda x: bias @ x, "jac": lambda x: bias},
        {
            "type": "ineq",
            "fun": lambda x: x[-1] - np.linalg.norm(x[:-1]),
            "jac": lambda x: np.append(-x[:-1] / np.linalg.norm(x[:-1]), 1),
        },
    ]
    start, options = np.append(ridge, worst(ridge)), {"maxiter": 300, "ftol": 1e-10}
    found = minimize(
        last.dot, start, jac=lambda x: last, method="SLSQP", constraints=limits, options=options
    ).x[:-1]
    return min(ridge, found / found.sum(), key=worst)
