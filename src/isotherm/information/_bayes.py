"""The least error that any classifier could have."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.covariance import oas
from sklearn.tree import DecisionTreeClassifier

from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_labels,
    as_seed,
    check_choice,
    check_number,
    examples,
    group_means,
    pca,
    working,
)
from isotherm.information._dimension import support_dimension
from isotherm.information._divergence import Ratios, for_densities, recipe_of, suits_ensemble
from isotherm.information._ensemble import Recipe, ensemble, plain
from isotherm.information._near import Folds, folds, over_neighbors, queried
from isotherm.information._points import (
    check_enough,
    dense,
    group_codes,
    originals,
    spaced,
)
from isotherm.information._spacings import label_information
from isotherm.information._two_sample import Pair

_MOST_VOTERS, _MOST_COLUMNS = 200, 300
_TREE_ROWS, _TREE_COLUMNS = 3000, 4


@dataclass(frozen=True, repr=False)
class BayesError:
    """Estimates of the least possible error rate and of its bounds; and the error of guessing."""

    lower: float
    value: float
    upper: float
    chance: float

    def __repr__(self) -> str:
        bounds = f"from {self.lower:.3f} to {self.upper:.3f}"
        return f"BayesError({self.value:.3f}, {bounds}; chance {self.chance:.3f})"


def bayes_error(
    X: Any,
    y: Any,
    *,
    bounds: str = "henze-penrose",
    sharpness: float = 10,
    groups: Any = None,
    standardize: bool = True,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> BayesError:
    """How well any classifier could tell y from X, at these classes' frequencies.

    `value` is the held-out error of the best of a vote among neighbours, a linear rule and a small
    tree, so it errs high. The bounds hold for the distributions, and are estimated from neighbours.
    Where another rule wins, as with many columns, neighbours are poor, and the bounds shrink by the
    ratio of the two errors.

    Parameters
    ----------
    y
        Each row's class. Rows without one are left out.
    bounds
        "henze-penrose" serves any number of classes, and is widened by one standard error. For
        two classes there are also the looser "bhattacharyya"; "chernoff", which tightens its upper
        end; and "soft-minimum", whose ends are log(2) / `sharpness` apart, and so close that chance
        often puts the truth outside.
    groups
        Rows that are not independent, such as one patient's cells, and cannot vote for each other.
    standardize
        Give each column unit variance first. Turn it off for principal components.

    References
    ----------
    Berisha, Wisler, Hero and Spanias (2016). Moon, Delouille and Hero (2015), "Meta learning of
    bounds on the Bayes classifier error". Cover and Hart (1967).

    Examples
    --------
    >>> y = np.arange(2000) % 2
    >>> found = bayes_error(np.random.default_rng(0).normal(2.563 * y), y)
    >>> found.lower < 0.1 < found.upper
    True
    """
    check_choice("bounds", bounds, ["henze-penrose", "bhattacharyya", "chernoff", "soft-minimum"])
    check_number("sharpness", sharpness, exclusive=True)
    matrix, seed = as_columns(X, "X"), as_seed(random_state)
    labels = as_labels(y, matrix.shape[0], matrix.row_names, "y", partial=True)
    points, units = dense(matrix), group_codes(groups, matrix)
    rows = np.flatnonzero(labels.notna())
    rows = (
        rows[originals(np.column_stack([points[rows], labels.codes[rows]]))] if len(rows) else rows
    )
    check_enough(len(rows), "X")
    points, codes = points[rows], labels.codes[rows].astype(np.intp)
    sizes = np.bincount(codes)
    if len(sizes) < 2 or len(sizes) > len(rows) / 3:
        raise ValueError(f"y must hold classes that repeat, at least 2, but has {len(sizes):,}.")
    if bounds != "henze-penrose" and (len(sizes) > 2 or groups is not None or sizes.min() < 10):
        raise ValueError(f"bounds={bounds!r} needs two classes of 10 rows or more, and no groups.")
    chance = 1 - sizes.max() / len(rows)
    with working(n_jobs):
        near = spaced(points, np.random.default_rng(seed), standardize=standardize)
        parts = folds(len(rows), np.arange(len(rows)) if units is None else units[rows])
        d = support_dimension(near)
        crossing, voted = _votes(near, codes, d, None if units is None else parts)
        error = min(voted, _linear_error(near, codes, parts), chance)
        if near.shape[1] > _TREE_COLUMNS and len(rows) >= 10 * len(sizes):
            error = min(error, _tree_error(near, codes, parts))
        if bounds == "henze-penrose":
            most = 1 - 1 / len(sizes)
            low, upper = np.clip(crossing, 0, 1 - np.sum((sizes / len(rows)) ** 2))
            if d > 1 and not suits_ensemble(len(rows), d):
                low = min(low, voted)  # even the nearest neighbour is not local
            lower = most * (1 - np.sqrt(max(0, 1 - low / most)))
        else:
            pair = for_densities(Pair(points, codes), seed, standardize=standardize)
            lower, upper = _from_densities(pair, sizes / len(rows), bounds, sharpness)
    lower, upper = np.array([lower, upper]) * (error / min(voted, chance) if voted else 1)
    # No bound may rule out what was reached, nor promise more.
    lower, upper = np.clip(lower, 0, error), np.clip(upper, error, chance)
    return BayesError(float(lower), float(error), float(upper), float(chance))


def _tree_error(points: np.ndarray, codes: np.ndarray, parts: Folds) -> float:
    """That of a tree on the most telling columns, which neighbours lose among idle ones.

    It is raised by a standard error, so that it does not win by luck.
    """

    def mistakes(fold: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        own, others = fold[0], fold[1][queried(fold[1], _TREE_ROWS)]
        classes = np.unique(codes[others], return_inverse=True)[1]
        best = np.argsort(-label_information(points[others], classes, 0))[:_TREE_COLUMNS]
        tree = DecisionTreeClassifier(min_samples_leaf=5, max_leaf_nodes=32, random_state=0)
        tree.fit(points[np.ix_(others, best)], codes[others])
        return tree.predict(points[np.ix_(own, best)]) != codes[own]

    wrong = np.concatenate(list(map(mistakes, parts)))
    return float(wrong.mean() + wrong.std() / np.sqrt(len(wrong)))


def _linear_error(points: np.ndarray, codes: np.ndarray, parts: Folds) -> float:
    """The held-out error of linear discriminants with a shrunken covariance."""
    if points.shape[1] > _MOST_COLUMNS:
        points = pca(matrix := Matrix(points), min(_MOST_COLUMNS, len(points) - 1)).transform(
            matrix
        )

    def mistakes(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = others[queried(others)]
        classes, places, sizes = np.unique(codes[others], return_inverse=True, return_counts=True)
        means = group_means(points[others], places)
        residuals = points[others] - means[places]
        covariance = oas(residuals, assume_centered=True)[0] + 1e-12 * np.eye(points.shape[1])
        weights = np.linalg.solve(covariance, means.T)
        scores = points[own] @ weights - (means * weights.T).sum(axis=1) / 2 + np.log(sizes)
        return classes[scores.argmax(axis=1)] != codes[own]

    return float(np.concatenate([mistakes(*fold) for fold in parts]).mean())


def _votes(
    points: np.ndarray, codes: np.ndarray, d: int, parts: Folds | None
) -> tuple[np.ndarray, float]:
    """How often two rows at one place differ in class, ± a standard error; and a vote's error."""
    n, size = len(points), codes.max() + 1
    skipped = int(parts is None)  # a row is then its own first neighbour
    parts = parts or folds(n, None)
    n = min(len(others) for _, others in parts)
    # The ensemble's neighbourhoods must fit inside a class.
    is_roomy = np.quantile(np.bincount(codes)[codes], 0.1) >= 6 * np.sqrt(n)
    recipe = (
        ensemble(n, d)
        if is_roomy and suits_ensemble(n, d)
        else plain(min(5 if d == 1 else 3, n - 1), n)
    )
    voters = np.unique(np.geomspace(1, min(n**0.7, _MOST_VOTERS), 6).astype(int) | 1).clip(1, n - 1)
    k = int(max(recipe.scales.max(), voters.max()))

    def judge(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        classes = codes[others].astype(np.min_scalar_type(size))
        heard = over_neighbors(
            points[own], points[others], k + skipped, lambda near, _: classes[near[:, skipped:]]
        )
        counts = (heard != codes[own, None]).cumsum(axis=1, dtype=np.int32)[:, recipe.scales - 1]
        errors = [_winners(heard[:, :count], size) != codes[own] for count in voters]
        return np.column_stack([counts / recipe.scales @ recipe.weights, *errors])

    terms = np.vstack([judge(*fold) for fold in parts])
    (crossing, *errors), spread = terms.mean(axis=0), terms[:, 0].std() / np.sqrt(len(terms))
    return crossing + np.array([-spread, spread]), min(errors)


def _winners(heard: np.ndarray, size: int) -> np.ndarray:
    """The commonest class in each row, and among equals the nearest."""
    keys = (heard + size * np.arange(len(heard))[:, None]).ravel()
    votes = np.tile(1 + 1e-6 * 0.5 ** np.arange(heard.shape[1]), len(heard))
    return np.bincount(keys, votes, len(heard) * size).reshape(-1, size).argmax(axis=1)


def _from_densities(
    pair: Pair, priors: np.ndarray, bounds: str, sharpness: float
) -> tuple[float, float]:
    n, d = int(np.bincount(pair.sides).min()), max(map(support_dimension, pair.split()))
    recipe: Recipe = recipe_of(
        "ensemble" if suits_ensemble(n, d) else "knn", None, pair.points, n, d
    )
    sides = [Ratios.each(Pair(pair.points, x), recipe, d)[0] for x in (pair.sides, 1 - pair.sides)]

    def mean(terms: np.ndarray) -> float:
        return float(terms.mean(axis=0) @ recipe.weights)

    if bounds == "soft-minimum":
        lower = 0.0
        for ratios, own, other in zip(sides, priors, priors[::-1], strict=True):
            e = expit(ratios.unbiased_logs() + np.log(other / own))
            soft = np.logaddexp(0, -sharpness) - np.logaddexp(-sharpness * e, -sharpness * (1 - e))
            lower += own * mean(soft) / sharpness
        return lower, lower + np.log(2) / sharpness

    def ceiling(a: float) -> float:
        overlap = (mean(sides[0].powers(1 - a)) + mean(sides[1].powers(a))) / 2
        return priors[0] ** a * priors[1] ** (1 - a) * max(0, overlap)

    orders = np.linspace(0.05, 0.95, 19) if bounds == "chernoff" else [0.5]
    return (1 - np.sqrt(max(0, 1 - 4 * ceiling(0.5) ** 2))) / 2, min(map(ceiling, orders))


def rank_assays(
    assays: Mapping[Any, Any], y: Any, *, cost: Mapping[Any, float] | None = None, **options: Any
) -> pd.DataFrame:
    """Rank sets of features for the same rows by `bayes_error`, which takes `options`.

    Returns a row an assay, the best first, with its `lower`, `value`, `upper` and `chance`. With
    each assay's `cost`, `is_efficient` marks those that nothing as cheap can beat.
    """
    if not isinstance(assays, Mapping) or not assays:
        raise ValueError("assays must be a dict from names to tables.")
    if cost is not None and (unpriced := [name for name in assays if name not in cost]):
        raise ValueError(f"cost is missing for {examples(unpriced)}.")
    matrices, given = [as_columns(X, str(name)) for name, X in assays.items()], options | {"y": y}
    names = next((own.row_names for own in matrices if own.row_names is not None), None)
    for key in given.keys() & {"y", "groups"}:  # plain values follow the first table's rows
        is_plain = not isinstance(given[key], pd.Series | pd.DataFrame | None)
        if names is not None and is_plain and len(given[key]) == len(names):
            given[key] = pd.Series(
                as_labels(given[key], len(names), None, key, partial=True), names
            )
    found = [vars(bayes_error(X, **given)) for X in matrices]
    table = pd.DataFrame(found, pd.Index(list(assays), name="assay", tupleize_cols=False))
    if cost is None:
        return table.sort_values(["value", "upper"])
    table = table.assign(cost=[float(cost[name]) for name in assays]).sort_values(
        ["value", "cost", "upper"]
    )
    return table.assign(
        is_efficient=table["cost"] < table["cost"].cummin().shift(fill_value=np.inf)
    )
