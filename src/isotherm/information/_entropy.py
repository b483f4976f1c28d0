"""Entropy."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_seed,
    check_choice,
    check_number,
    examples,
    working,
)
from isotherm.information._dimension import support_dimension
from isotherm.information._divergence import check_recipe, recipe_of, scaled_log, suits_ensemble
from isotherm.information._ensemble import KERNEL_METHODS, METHODS, Recipe
from isotherm.information._estimate import Estimate, Halving
from isotherm.information._near import log_ball, log_kernel_density, queried, radii
from isotherm.information._points import (
    check_enough,
    dense,
    group_codes,
    has_ties,
    originals,
    whitening,
)

_FEWEST_LEVELS = 10


def entropy(
    X: Any,
    *,
    alpha: float = 1,
    method: str = "auto",
    k: int | None = None,
    kernel: str = "gaussian",
    dimension: float | None = None,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Estimate:
    """The differential entropy of X's rows: Shannon's, or Rényi's of order `alpha`.

    Data with atoms, or on a surface, has none, and is refused. Rounding is allowed for.

    Parameters
    ----------
    method, k, kernel
        See `divergence`. "auto" takes the ensemble where the estimates at single k drift by more
        than chance, and never exceeds the entropy of a Gaussian with the same covariance.
        "discrete" gives the entropy of the rows' frequencies instead.
    dimension
        For data on a surface of this dimension: the entropy on it, in X's own units.
    groups
        Rows that are not independent, which the interval resamples together.

    References
    ----------
    Kozachenko and Leonenko (1987). Leonenko, Pronzato and Savani (2008). Sricharan, Wei and Hero
    (2013), "Ensemble estimators for multivariate entropy estimation".

    Examples
    --------
    >>> round(entropy(np.random.default_rng(0).uniform(0, np.e, 5000)).value, 1)
    1.0
    """
    check_number("alpha", alpha, exclusive=True)
    check_choice("method", method, [*METHODS, "discrete"])
    check_number("dimension", dimension, 1, also=[None])
    method, matrix, seed = (
        check_recipe(method, k, kernel),
        as_columns(X, "X"),
        as_seed(random_state),
    )
    if dimension and method in KERNEL_METHODS:
        raise ValueError("Kernels fill all of X's dimensions: leave out dimension.")
    name, units = "entropy" if alpha == 1 else "Rényi entropy", group_codes(groups, matrix)
    finish = float if alpha == 1 else partial(scaled_log, 1 / (1 - alpha))
    if method == "discrete":
        states = matrix.distinct_rows()[1]

        def count(rows: np.ndarray) -> float:
            shares = np.bincount(states[rows])[states[rows]] / len(rows)
            return float(np.mean(-np.log(shares) if alpha == 1 else shares ** (alpha - 1)))

        halving = Halving(count, np.zeros(len(states), int), units, seed)
        bases, recipe = (
            np.array([count(np.arange(len(states)))]),
            Recipe(method, np.ones(1), np.ones(1)),
        )
        return Estimate.of(name, recipe, bases, 0, halving, finish=finish, n_jobs=n_jobs)
    with working(n_jobs):
        rows = originals(points := dense(matrix))
        check_enough(len(rows), "X")
        points, shift = _with_density(points[rows], matrix, dimension, np.random.default_rng(seed))
        d = dimension or points.shape[1]

        def terms(own: np.ndarray, recipe: Recipe) -> np.ndarray:
            queries, ks = own[queried(own)], recipe.scales
            if recipe.method in KERNEL_METHODS:
                logs = -log_kernel_density(queries, own, ks, kernel, is_own=True)
                return logs if alpha == 1 else np.exp((1 - alpha) * logs)
            logs = (
                d * np.log(radii(queries, own, ks, is_own=True))
                + log_ball(d)
                + np.log(len(own) - 1)
            )
            if ks.min() + 1 <= alpha:
                raise ValueError(f"alpha={alpha:g} needs a k above {alpha - 1:g}.")
            if alpha == 1:
                return logs - digamma(ks)
            return np.exp((1 - alpha) * logs + gammaln(ks) - gammaln(ks + 1 - alpha))

        if (is_auto := method == "auto") and not suits_ensemble(len(points), d):
            method = "knn"
        recipe = recipe_of(
            "ensemble" if method == "auto" else method, k, points, len(points), d, kernel
        )
        found = terms(points, recipe)
        gaps = found @ recipe.weights - found[:, 0]
        if method == "auto" and abs(gaps.mean()) < 5 * gaps.std() / np.sqrt(len(gaps)):
            k, recipe = (
                int(recipe.scales[0]),
                Recipe("knn", recipe.scales, np.eye(found.shape[1])[0]),
            )
        bases = found.mean(axis=0)
        is_capped = is_auto and alpha == 1 and not dimension
        if is_capped and (ceiling := _gaussian_entropy(points)) < bases @ recipe.weights:
            recipe, bases = Recipe("gaussian", np.ones(1), np.ones(1)), np.array([ceiling])

    def again(half: np.ndarray) -> float:
        if recipe.method == "gaussian":
            return _gaussian_entropy(points[half])
        own = recipe_of(
            recipe.method, k and min(k, len(half) - 1), points[half], len(half), d, kernel
        )
        return float(terms(points[half], own).mean(axis=0) @ own.weights)

    halving = Halving(
        again, np.zeros(len(points), int), None if units is None else units[rows], seed
    )
    settings: dict[str, Any] = {
        "finish": lambda total: finish(total) + shift,
        "limits": (-np.inf, np.inf),
    }
    return Estimate.of(name, recipe, bases, d, halving, n_jobs=n_jobs, **settings)


def _gaussian_entropy(points: np.ndarray) -> float:
    """An unbiased estimate of the most entropy that any law with this covariance can have."""
    (n, d), centered = points.shape, points - points.mean(axis=0)
    bias = digamma(np.maximum(n - 1 - np.arange(d), 1) / 2).sum()
    return float(np.linalg.slogdet(centered.T @ centered)[1] - bias + d * np.log(np.pi * np.e)) / 2


def _with_density(
    points: np.ndarray, matrix: Matrix, dimension: float | None, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Points of unit covariance, and the entropy that scaling them took away."""
    names = np.arange(points.shape[1]) if matrix.column_names is None else matrix.column_names
    for column in np.flatnonzero(
        has_ties(points) & ((np.ptp(points, axis=0) > 0) | (not dimension))
    ):
        levels, counts = np.unique(points[:, column], return_counts=True)
        step, top = np.median(np.diff(levels)) if len(levels) > 1 else 0, counts.argmax()
        is_atom = counts[top] > max(0.02 * len(points), 5 * np.sort(counts)[-2:][0])
        if len(levels) < _FEWEST_LEVELS or is_atom:
            raise ValueError(
                f"Column {examples([names[column]])} is {levels[top] + 0:g} in {counts[top]:,} of "
                f"{len(points):,} rows, so its differential entropy is -∞. Drop the column or "
                "those rows, or use method='discrete'."
            )
        points[:, column] += step * rng.uniform(-0.5, 0.5, len(points))
    points = points - points.mean(axis=0)
    if dimension:
        unit = points.std()
        return points / unit, dimension * float(np.log(unit))
    mixing = whitening(points)
    whitened = points @ mixing
    if (found := support_dimension(whitened)) < points.shape[1]:
        raise ValueError(
            f"X has {points.shape[1]} columns, but its {len(points):,} rows fill about {found} "
            f"dimensions. If they lie on a surface, pass dimension={found}; else use fewer columns."
        )
    return whitened + rng.normal(0, 1e-9, whitened.shape), -float(np.linalg.slogdet(mixing)[1])
