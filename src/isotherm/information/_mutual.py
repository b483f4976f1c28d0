"""Mutual information."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import digamma

from isotherm.core import (
    Matrix,
    RandomState,
    align,
    as_labels,
    as_seed,
    check_choice,
    imap,
    members,
    working,
)
from isotherm.information._divergence import Functional, Ratios, check_recipe
from isotherm.information._ensemble import (
    KERNEL_METHODS,
    METHODS,
    Recipe,
    kernel_ensemble,
    least_norm,
    plain,
)
from isotherm.information._estimate import Estimate, Halving
from isotherm.information._near import log_kernel_density, queried
from isotherm.information._points import (
    check_enough,
    checked,
    dense,
    group_codes,
    normal_scores,
    originals,
    parted_scores,
)
from isotherm.information._spacings import label_information
from isotherm.information._sweep import box_counts, box_radii

_MOST_LEVELS = 20
_MOST_QUERIES = 5000
_SHUFFLES, _ENOUGH = 999, 20


@dataclass(frozen=True, eq=False)
class Variable:
    """Columns of numbers, or one column with the codes of a label."""

    values: np.ndarray
    is_label: bool
    names: pd.Index | None

    @classmethod
    def of(cls, X: Any, name: str) -> "Variable":
        """Text, categories and whole numbers with few different rows are labels."""
        if isinstance(X, pd.DataFrame) and X.shape[1] == 1:
            X = X.iloc[:, 0]
        if not hasattr(X, "shape") and not isinstance(X, list | tuple):
            X = np.asarray(X)
        if np.ndim(X) == 1:
            series = pd.Series(X).infer_objects()
            if series.dtype.kind not in "iuf":
                codes = as_labels(series.array, len(series), None, name).codes
                return cls(
                    codes[:, None].astype(np.intp),
                    True,
                    getattr(X, "index", None) if isinstance(X, pd.Series) else None,
                )
            X = series if isinstance(X, pd.Series) else series.to_numpy()
        matrix = checked(X, name)
        first, states = matrix.distinct_rows()
        if len(first) <= min(_MOST_LEVELS, matrix.shape[0] / 3) or len(first) == 1:
            return cls(states[:, None], True, matrix.row_names)
        values = dense(matrix)
        return cls(values[:, np.ptp(values, axis=0) > 0], False, matrix.row_names)

    def beside(self, names: pd.Index | None, n: int, name: str) -> "Variable":
        """With its rows in the order of another's."""
        own = self.rows(align(self.names, names, name, "row"))
        if len(own.values) != n:
            raise ValueError(f"{name} has {len(own.values):,} rows, and must have {n:,}.")
        return own

    def rows(self, rows: Any) -> "Variable":
        """Some rows."""
        return Variable(self.values[rows], self.is_label, None)

    def scored(self, rng: np.random.Generator) -> "Variable":
        """As `parted_scores`, or with no unused code."""
        if self.is_label:
            return Variable(
                np.unique(self.values, return_inverse=True)[1].reshape(-1, 1), True, None
            )
        return Variable(parted_scores(self.values, rng), False, None)


def mutual_information(
    X: Any,
    Y: Any,
    kind: str | Callable[[np.ndarray], np.ndarray] = "kl",
    *,
    alpha: float = 0.5,
    method: str = "auto",
    k: int | None = None,
    kernel: str = "gaussian",
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Estimate:
    """How much X says about Y. Each is a label, a quantity or a table, with rows that correspond.

    Text, categories and numbers with at most 20 different values are labels. Other columns are
    taken by rank, so units, outliers, atoms and rounding do no harm. The estimate runs low as
    columns are added, and cannot pass about log(rows), as it would for Y = f(X).

    Parameters
    ----------
    kind, alpha
        The `divergence` of the joint distribution from the product of its margins. "kl" is
        Shannon's information; the others need a kernel method.
    method, k, kernel
        "auto" counts two labels, spaces the ranks of one column against a label, and otherwise
        takes "knn" with k = 3, or from four columns an "ensemble" of k. "odin1" and "odin2" are
        ensembles of kernels.
    groups
        Rows that are not independent. The interval resamples them together. The p-value shuffles
        Y within groups, or between them if it is constant in each.

    References
    ----------
    Kraskov, Stögbauer and Grassberger (2004). Ross (2014). Moon, Sricharan and Hero (2021),
    "Ensemble estimation of generalized mutual information with applications to genomics".

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=1000)
    >>> round(mutual_information(x, x > 0).value, 1)  # log 2
    0.7
    """
    if not callable(kind):
        check_choice("kind", kind, ["kl", "renyi", "hellinger", "bhattacharyya"])
    check_choice("method", method, METHODS)
    method, functional = check_recipe(method, k, kernel), Functional.of(kind, alpha)
    if kind != "kl" and method not in KERNEL_METHODS:
        raise ValueError("Only kind='kl' has a neighbour estimate. Use method='odin1'.")
    x, seed = Variable.of(X, "X"), as_seed(random_state)
    n, y = len(x.values), Variable.of(Y, "Y")
    y, units = y.beside(x.names, n, "Y"), group_codes(groups, Matrix(x.values, x.names))
    rows = (
        np.arange(n)
        if x.is_label and y.is_label
        else originals(np.hstack([x.values, y.values]).astype(float))
    )
    check_enough(len(rows), "X")
    x, y, units = x.rows(rows), y.rows(rows), None if units is None else units[rows]
    if method != "auto" and x.is_label and y.is_label:
        raise ValueError(
            "Two labels are counted, and have no neighbourhoods: leave out method and k."
        )

    def bases(x: Variable, y: Variable) -> tuple[Recipe, np.ndarray]:
        x, y = (y, x) if x.is_label else (x, y)
        if method in KERNEL_METHODS:
            return _by_kernels(x, y, method, kernel, functional, np.random.default_rng(seed))
        return shannon(x, y, method, k, seed)

    def total(x: Variable, y: Variable) -> float:
        recipe, found = bases(x, y)
        return float(recipe.weights @ found)

    with working(n_jobs):
        recipe, found = bases(x, y)
    labels = next((own.values[:, 0] for own in (y, x) if own.is_label), None)
    is_few = labels is not None and np.bincount(labels)[labels].min() > 1
    layers = labels if labels is not None and is_few else np.zeros(len(rows), int)
    halving = Halving(lambda at: total(x.rows(at), y.rows(at)), layers, units, seed)
    test = partial(
        _pvalue, lambda order: functional.finish(total(x, y.rows(order))), y, units, seed
    )
    width = sum(0 if own.is_label else own.values.shape[1] for own in (x, y))
    name = "mutual information" if kind == "kl" else f"mutual information by {functional.name}"
    settings: dict[str, Any] = {"finish": functional.finish, "limits": functional.limits}
    return Estimate.of(name, recipe, found, width, halving, test=test, n_jobs=n_jobs, **settings)


def shannon(
    x: Variable, y: Variable, method: str, k: int | None, seed: int
) -> tuple[Recipe, np.ndarray]:
    """The estimate at each k. If just one variable is a label, it is y."""
    rng, n = np.random.default_rng(seed), len(x.values)
    y = y.scored(rng)
    if x.is_label:
        return Recipe("discrete", np.ones(1), np.ones(1)), np.array(
            [_counted(x.values[:, 0], y.values[:, 0])]
        )
    if y.is_label and x.values.shape[1] == 1 and method == "auto":
        return Recipe("spacings", np.ones(1), np.ones(1)), label_information(
            x.values, y.values[:, 0], seed
        )
    points = parted_scores(x.values, rng)
    d = points.shape[1] + (0 if y.is_label else y.values.shape[1])
    is_ensemble = method == "ensemble" or (method == "auto" and d >= 4 and not y.is_label)
    recipe = least_norm(min(50, round(n**0.5)), 2 / d) if is_ensemble else plain(k or 3, n)
    if y.is_label:
        return recipe, _by_class(points, y.values[:, 0], recipe.scales)
    return recipe, kraskov(points, y.values, recipe.scales)


def kraskov(x: np.ndarray, y: np.ndarray, ks: np.ndarray) -> np.ndarray:
    """The estimate at each k, for points without ties."""
    joint = np.hstack([x, y])
    rows = queried(joint, _MOST_QUERIES if joint.shape[1] > 2 else len(joint))
    radii = box_radii(joint[rows], joint, int(ks.max()))[:, ks - 1]
    margins = sum(digamma(box_counts(own[rows], own, radii)).mean(axis=0) for own in (x, y))
    return digamma(ks) + digamma(len(joint)) - margins


def _by_class(points: np.ndarray, codes: np.ndarray, ks: np.ndarray) -> np.ndarray:
    """A class of one row says nothing, and a small one has fewer neighbours."""
    kept = np.bincount(codes)[codes] > 1
    points, terms = points[kept], np.zeros(len(ks))
    for rows in filter(len, members(codes[kept])):
        own, own_ks = points[rows], np.minimum(ks, len(rows) - 1)
        queries = own[queried(own, max(200, _MOST_QUERIES * len(own) // len(points)))]
        counts = box_counts(
            queries, points, box_radii(queries, own, int(own_ks.max()))[:, own_ks - 1]
        )
        local = digamma(own_ks) - digamma(counts).mean(axis=0)
        terms += len(rows) * (local + digamma(len(points)) - digamma(len(rows)))
    return terms / len(codes)


def _counted(x: np.ndarray, y: np.ndarray) -> float:
    _, cells, counts = np.unique(x * (y.max() + 1) + y, return_inverse=True, return_counts=True)
    return float(np.log(counts[cells] * len(x) / np.bincount(x)[x] / np.bincount(y)[y]).mean())


def _by_kernels(
    x: Variable,
    y: Variable,
    method: str,
    kernel: str,
    functional: Functional,
    rng: np.random.Generator,
) -> tuple[Recipe, np.ndarray]:
    """The mean of g(p(x) p(y) / p(x, y)), from densities that leave each row out."""
    x, y = (
        own.scored(rng) if own.is_label else replace(own, values=normal_scores(own.values, rng))
        for own in (x, y)
    )
    joint = x.values if y.is_label else np.hstack([x.values, y.values])
    recipe = kernel_ensemble(method, kernel, _rounded(joint)[0], len(joint))

    def density(points: np.ndarray) -> np.ndarray:
        points, log_volume = _rounded(points)
        return log_kernel_density(points, points, recipe.scales, kernel, is_own=True) - log_volume

    logs = density(x.values)
    if y.is_label:
        for rows in members(y.values[:, 0]):
            logs[rows] = logs[rows] - density(joint[rows]) if len(rows) > 1 else 0
    else:
        logs += density(y.values) - density(joint)
    return recipe, functional.terms(Ratios(logs)).mean(axis=0)


def _rounded(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Whitened, so that a round kernel blurs every density alike; and the log volume lost."""
    centered = scores - scores.mean(axis=0)
    root = np.linalg.cholesky((centered.T @ centered + np.eye(scores.shape[1])) / len(scores))
    return np.linalg.solve(root, centered.T).T, float(np.log(root.diagonal()).sum())


def _pvalue(
    statistic: Callable[[np.ndarray], float], y: Variable, groups: np.ndarray | None, seed: int
) -> float:
    """Shuffling stops once 20 reach the statistic, which is valid (Besag and Clifford 1991)."""
    n = len(y.values)
    units = np.zeros(n, int) if groups is None else pd.factorize(groups)[0]
    firsts, slots = np.unique(units, return_index=True)[1], np.argsort(units, kind="stable")
    is_between = groups is not None and (y.values == y.values[firsts[units]]).all()

    def shuffled(number: int) -> float:
        rng, order = np.random.default_rng([seed, number]), np.empty(n, np.intp)
        order[slots] = np.lexsort((rng.random(n), units))
        return statistic(rng.permutation(firsts)[units] if is_between else order)

    value, n_reached = statistic(np.arange(n)), 0
    for count, found in enumerate(imap(shuffled, range(_SHUFFLES), "Shuffles"), 1):
        if (n_reached := n_reached + (found >= value - 1e-12)) == _ENOUGH:
            return _ENOUGH / count
    return (1 + n_reached) / (1 + _SHUFFLES)
