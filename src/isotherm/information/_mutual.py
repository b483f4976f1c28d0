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
    as_columns,
    as_labels,
    as_seed,
    check_choice,
    imap,
    members,
    permutations,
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
from isotherm.information._estimate import FEWEST_GROUPS, Estimate, Halving
from isotherm.information._near import folds, log_kernel_density
from isotherm.information._points import (
    check_enough,
    dense,
    group_codes,
    normal_scores,
    originals,
    parted_scores,
)
from isotherm.information._spacings import label_information
from isotherm.information._sweep import box_counts, box_radii

_MOST_LEVELS, _CLASS_SIZE = 20, 10
_MOST_QUERIES = 5000
_SHUFFLES, _ENOUGH = 999, 20


@dataclass(frozen=True, eq=False)
class Variable:
    """Columns of numbers, or one column with the codes of a label."""

    values: np.ndarray
    is_label: bool
    names: pd.Index | None
    numbers: np.ndarray | None = None

    @classmethod
    def of(cls, X: Any, name: str) -> Variable:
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
        matrix = as_columns(X, name)
        first, states = matrix.distinct_rows()
        is_few = len(first) <= max(1, min(_MOST_LEVELS, matrix.shape[0] / 3))
        if is_few or np.bincount(states).min() >= _CLASS_SIZE:
            return cls(states[:, None], True, matrix.row_names, dense(matrix))
        values = dense(matrix)
        return cls(values[:, np.ptp(values, axis=0) > 0], False, matrix.row_names)

    def beside(self, names: pd.Index | None, n: int, name: str) -> Variable:
        """With its rows in the order of another's."""
        own = self.rows(align(self.names, names, name, "row"))
        if len(own.values) != n:
            raise ValueError(f"{name} has {len(own.values):,} rows, and must have {n:,}.")
        return own

    def rows(self, rows: Any) -> Variable:
        """Some rows."""
        numbers = None if self.numbers is None else self.numbers[rows]
        return Variable(self.values[rows], self.is_label, None, numbers)

    def among(self, groups: np.ndarray | None) -> Variable:
        """Numbers that few groups share, such as donors' ages, are a quantity after all."""
        if groups is None or self.numbers is None:
            return self
        spread = pd.Series(groups).groupby(self.values[:, 0]).nunique()
        is_quantity = len(spread) > 2 and spread.min() < FEWEST_GROUPS
        return Variable(self.numbers, False, None) if is_quantity else self

    def scored(self, rng: np.random.Generator) -> Variable:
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

    Text, categories and numbers with at most 20 different values, or 10 rows of each, are labels.
    Other columns are taken by rank, so units, outliers, atoms and rounding do no harm. The estimate
    runs low as columns are added, and cannot pass about log(rows), as it would for Y = f(X).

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
        Rows that are not independent, and cannot be each other's neighbours. The p-value shuffles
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
    x, y = x.among(units), y.among(units)
    if method != "auto" and x.is_label and y.is_label:
        raise ValueError(
            "Two labels are counted, and have no neighbourhoods: leave out method and k."
        )

    if method in KERNEL_METHODS and groups is not None:
        raise ValueError("Kernels cannot keep groups apart: leave out method.")

    def bases(x: Variable, y: Variable, units: np.ndarray | None) -> tuple[Recipe, np.ndarray]:
        x, y = (y, x) if x.is_label else (x, y)
        if method in KERNEL_METHODS:
            return _by_kernels(x, y, method, kernel, functional, np.random.default_rng(seed))
        return shannon(x, y, method, k, seed, units)

    def total(x: Variable, y: Variable, units: np.ndarray | None = None) -> float:
        recipe, found = bases(x, y, units)
        return float(recipe.weights @ found)

    def again(rows: np.ndarray) -> float:
        return total(x.rows(rows), y.rows(rows), None if units is None else units[rows])

    with working(n_jobs):
        recipe, found = bases(x, y, units)
    labels = next((own.values[:, 0] for own in (y, x) if own.is_label), None)
    is_few = labels is not None and np.bincount(labels)[labels].min() > 1
    layers = labels if labels is not None and is_few else np.zeros(len(rows), int)
    halving = Halving(again, layers, units, seed)
    test = partial(
        _pvalue, lambda order: functional.finish(total(x, y.rows(order))), y, units, seed
    )
    width = sum(0 if own.is_label else own.values.shape[1] for own in (x, y))
    name = "mutual information" if kind == "kl" else f"mutual information by {functional.name}"
    settings: dict[str, Any] = {"finish": functional.finish, "limits": functional.limits}
    return Estimate.of(name, recipe, found, width, halving, test=test, n_jobs=n_jobs, **settings)


def shannon(
    x: Variable, y: Variable, method: str, k: int | None, seed: int, groups: Any = None
) -> tuple[Recipe, np.ndarray]:
    """The estimate at each k. If just one variable is a label, it is y."""
    rng, n, one = np.random.default_rng(seed), len(x.values), np.ones(1)
    y = y.scored(rng)
    if x.is_label:
        return Recipe("discrete", one, one), one * _counted(x.values[:, 0], y.values[:, 0], groups)
    if y.is_label and x.values.shape[1] == 1 and method == "auto" and groups is None:
        return Recipe("spacings", one, one), label_information(x.values, y.values[:, 0], seed)
    points = parted_scores(x.values, rng)
    d = points.shape[1] + (0 if y.is_label else y.values.shape[1])
    is_ensemble = method == "ensemble" or (method == "auto" and d >= 4 and not y.is_label)
    recipe = least_norm(min(50, round(n**0.5)), 2 / d) if is_ensemble else plain(k or 3, n)
    if y.is_label:
        return recipe, _by_class(points, y.values[:, 0], recipe.scales, groups)
    return recipe, kraskov(points, y.values, recipe.scales, groups)


def kraskov(x: np.ndarray, y: np.ndarray, ks: np.ndarray, groups: Any = None) -> np.ndarray:
    """The estimate at each k, for points without ties. Counts include the row that is judged."""
    joint, is_apart, terms = np.hstack([x, y]), groups is not None, []
    for rows, others in folds(len(x), groups, _MOST_QUERIES if joint.shape[1] > 2 else len(x)):
        own_ks = ks.clip(1, len(others) - 1)
        radii = box_radii(joint[rows], joint[others], int(own_ks.max()), is_own=not is_apart)
        counts = [box_counts(own[rows], own[others], radii[:, own_ks - 1]) for own in (x, y)]
        margins = digamma(np.add(counts, is_apart)).sum(axis=0)
        terms.append(digamma(own_ks) + digamma(len(others) + is_apart) - margins)
    return np.vstack(terms).mean(axis=0)


def _by_class(points: np.ndarray, codes: np.ndarray, ks: np.ndarray, groups: Any) -> np.ndarray:
    """A row with no other in its class says nothing, and a small class has fewer neighbours."""
    is_apart, terms, count = groups is not None, np.zeros(len(ks)), 0
    for rows, others in folds(len(codes), groups, _MOST_QUERIES):
        count += len(rows)
        others = others[np.bincount(codes[others])[codes[others]] + is_apart > 1]
        pool, classes = points[others], members(codes[others], codes.max() + 1)
        for own, kin in zip(members(codes[rows]), classes, strict=False):
            if len(own) and len(kin):
                queries, own_ks = points[rows[own]], np.minimum(ks, len(kin) + is_apart - 1)
                radii = box_radii(queries, pool[kin], int(own_ks.max()), is_own=not is_apart)
                counts = box_counts(queries, pool, radii[:, own_ks - 1]) + is_apart
                share = digamma(len(kin) + is_apart) - digamma(len(pool) + is_apart)
                terms += (digamma(own_ks) - digamma(counts) - share).sum(axis=0)
    return terms / count


def _counted(x: np.ndarray, y: np.ndarray, groups: Any) -> float:
    """With Grassberger's (2003) stand-in for the log of a count, whose bias fades exponentially."""

    def logs(states: np.ndarray) -> float:
        states = np.unique(states, return_inverse=True)[1]
        counts = np.bincount(states)[states]
        if groups is not None:
            pairs = np.unique(states * (groups.max() + 1) + groups, return_inverse=True)[1]
            return digamma(counts - np.bincount(pairs)[pairs] + 1).mean()
        return np.mean(digamma(counts // 2 + 0.5) + np.log(2))

    def shared(y: np.ndarray) -> float:
        return float(whole + logs(x * (y.max() + 1) + y) - margins.sum())

    whole, margins = logs(0 * x), np.array([logs(x), logs(y)])
    if groups is not None or 20 * len(np.unique(x)) * len(np.unique(y)) < len(x):
        return shared(y)
    # A sparse table keeps some bias, which shuffles measure (Vinh, Epps and Bailey 2010).
    rng, most = np.random.default_rng(0), whole - margins.max()
    chance = np.mean([shared(rng.permutation(y)) for _ in range(10)])
    return (shared(y) - chance) * most / (most - chance) if most > chance + 1e-9 else 0.0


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
    firsts = np.unique(units, return_index=True)[1]
    is_between = groups is not None and (y.values == y.values[firsts[units]]).all()

    def shuffled(number: int) -> float:
        rng = np.random.default_rng([seed, number])
        order = permutations(rng, 1, 0 * firsts if is_between else units)[0]
        return statistic(firsts[order][units] if is_between else order)

    value, n_reached = statistic(np.arange(n)), 0
    for count, found in enumerate(imap(shuffled, range(_SHUFFLES), "Shuffles"), 1):
        if (n_reached := n_reached + (found >= value - 1e-12)) == _ENOUGH:
            return _ENOUGH / count
    return (1 + n_reached) / (1 + _SHUFFLES)
