"""Divergences between two samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import digamma, gammaln

from isotherm.core import RandomState, as_seed, check_choice, check_integer, check_number, working
from isotherm.information import _ensemble as recipes
from isotherm.information._dimension import support_dimension
from isotherm.information._ensemble import Recipe
from isotherm.information._estimate import Estimate, Halving
from isotherm.information._near import (
    MOST_QUERIES,
    folds,
    log_kernel_density,
    over_neighbors,
    radii,
)
from isotherm.information._points import has_ties, normal_scores, usual_rows, varying, whitening
from isotherm.information._two_sample import Pair, crossing_test

KINDS = ("kl", "renyi", "hellinger", "bhattacharyya", "henze-penrose")
_MOST_UNEQUAL = 10


def divergence(
    X: Any,
    Y: Any,
    kind: str | Callable[[np.ndarray], np.ndarray] = "kl",
    *,
    alpha: float = 0.5,
    method: str = "auto",
    k: int | None = None,
    kernel: str = "gaussian",
    dimension: float | None = None,
    standardize: bool = True,
    groups: Any = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> Estimate:
    """How far the distribution p of X's rows is from the distribution q of Y's.

    Atoms, such as dropout zeros, rounding and constant columns are allowed for. Large divergences
    come out too low, KL most of all, so prefer the bounded kinds.

    Parameters
    ----------
    kind
        "kl"; "renyi", of order `alpha`; "bhattacharyya", which is -log ∫√(pq); "hellinger", the
        squared distance 1 - ∫√(pq); or "henze-penrose", from 0 to 1, which needs no density and
        suits many dimensions. A function g gives the f-divergence E_p g(q / p).
    method
        "ensemble" weighs many k so that their biases cancel, at a cost in variance. "knn" uses one
        `k`. "auto" takes the ensemble unless it would lose: in one dimension or over 15, under 50
        rows a dimension, or where it finds no bias to cancel. "odin1" and "odin2" are ensembles
        of a "gaussian" or "uniform" `kernel`, and are slower and less accurate. For Henze-Penrose,
        "tree" counts the edges of the minimum spanning tree that cross.
    dimension
        That of the surface on which the data lies. By default it is found.
    standardize
        Whiten both samples alike first, so that units do not matter. Turn it off for principal
        components.
    groups
        See `two_sample_test`. Rows of one group are not each other's neighbours.

    References
    ----------
    Moon, Sricharan, Greenewald and Hero (2018), "Ensemble estimation of information divergence",
    Entropy 20. Póczos and Schneider (2011). Berisha, Wisler, Hero and Spanias (2016).

    Examples
    --------
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 2000, 2))
    >>> low, high = divergence(X, Y + [1, 0]).interval
    >>> low < 0.5 < high
    True
    """
    if not callable(kind):
        check_choice("kind", kind, KINDS)
    is_counted = kind == "henze-penrose"
    check_choice(
        "method", method, [*recipes.METHODS[:3], "tree"] if is_counted else recipes.METHODS
    )
    check_number("dimension", dimension, 1, also=[None])
    method = check_recipe(method, k, kernel)
    functional, seed = Functional.of(kind, alpha), as_seed(random_state)
    with working(n_jobs):
        given = Pair.of(X, Y, groups)
        if groups is not None:
            _check_groups(given, method)
        counted = given.spaced(seed, standardize=standardize)
        pair = counted if is_counted else for_densities(given, seed, standardize=standardize)
        if method in recipes.KERNEL_METHODS or (method == "knn" and is_counted):
            dimension = pair.points.shape[1]
        d = dimension or max(map(support_dimension, pair.split()))

        def terms(own: Pair, recipe: Recipe) -> np.ndarray:
            if is_counted:
                return _crossings(own, recipe)
            if callable(kind):
                return _from_both_sides(own, recipe, d, kernel, kind)
            return np.vstack([functional.terms(x) for x in Ratios.each(own, recipe, d, kernel)])

        def size(own: Pair) -> int:
            return len(own.sides) if is_counted else int(np.bincount(own.sides, minlength=2).min())

        def recipe_for(own: Pair, method: str, k: int | None) -> Recipe:
            if method == "ensemble" and callable(kind):
                return recipes.ensemble(size(own), d, is_corrected=False)
            return recipe_of(method, k, own.points, size(own), d, kernel)

        if method == "auto" and callable(kind):
            method = "ensemble"
        if method == "auto" and not suits_ensemble(int(np.bincount(pair.sides).min()), d):
            method = "knn"
        recipe = recipe_for(pair, "ensemble" if method == "auto" else method, k)
        found = terms(pair, recipe)
        if method == "auto" and (place := _lone_k(found, recipe, functional)) is not None:
            k, recipe = (
                int(recipe.scales[place]),
                replace(recipe, method="knn", weights=np.eye(found.shape[1])[place]),
            )

    def again(rows: np.ndarray) -> float:
        half = pair.rows(rows)
        own = recipe_for(half, recipe.method, k and min(k, size(half) - 1))
        return float(terms(half, own).mean(axis=0) @ own.weights)

    return Estimate.of(
        functional.name,
        recipe,
        found.mean(axis=0),
        d,
        Halving(again, pair.sides, pair.groups, seed),
        finish=functional.finish,
        limits=functional.limits,
        test=lambda: crossing_test(counted, None, 999, seed).pvalue,
        n_jobs=n_jobs,
    )


def _check_groups(pair: Pair, method: str) -> None:
    if method == "tree":
        raise ValueError("method='tree' would link rows of one group. Leave out method.")
    if pd.Series(pair.groups).groupby(pair.sides).nunique().min() < 2:
        raise ValueError("Each sample needs at least 2 groups: a single group is no replicate.")


def _from_both_sides(pair: Pair, recipe: Recipe, d: float, kernel: str, g: Callable) -> np.ndarray:
    """E_p g(t) as (E_p + E_q) g(t) / (1 + t), which also counts places that only q reaches."""
    total = np.zeros(len(recipe.scales))
    for sign, sides in ((1, pair.sides), (-1, 1 - pair.sides)):
        parts = Ratios.each(replace(pair, sides=sides), recipe, d, kernel)
        t = np.exp(sign * np.vstack([part.unbiased_logs() for part in parts]).clip(-200, 200))
        total += np.mean(g(t) / (1 + t), axis=0)
    return total[None]


def check_recipe(method: str, k: int | None, kernel: str) -> str:
    """The method, which a given k makes "knn"."""
    check_integer("k", k, also=[None])
    check_choice("kernel", kernel, ["gaussian", "uniform"])
    if k is not None and method not in ("auto", "knn"):
        raise ValueError(f"method={method!r} chooses its own neighbourhoods: leave out k.")
    return method if k is None else "knn"


def suits_ensemble(n: int, d: float) -> bool:
    """Whether cancelling bias is worth its variance."""
    return n >= recipes.ROWS_PER_DIMENSION * d and 1 < d <= recipes.MOST_DIMENSIONS


def recipe_of(
    method: str, k: int | None, points: np.ndarray, n: int, d: float, kernel: str = "gaussian"
) -> Recipe:
    """The neighbourhoods and weights of a named method, for samples of n rows or more."""
    if method in recipes.KERNEL_METHODS:
        return recipes.kernel_ensemble(method, kernel, points, n)
    if method == "ensemble":
        return recipes.ensemble(n, d)
    return replace(recipes.plain(k or min(recipes.PLAIN_K, max(1, n - 1)), n), method=method)


def for_densities(pair: Pair, seed: int, *, standardize: bool) -> Pair:
    """Points with a density: no ties, no flat directions, and no sample over 10 times the other."""
    rng, most = np.random.default_rng(seed), _MOST_UNEQUAL * np.bincount(pair.sides).min()
    kept = [rng.permutation(np.flatnonzero(pair.sides == side))[:most] for side in (0, 1)]
    pair = pair.rows(np.sort(np.concatenate(kept)))
    points = varying(pair.points, "both samples")
    points -= points[usual_rows(points)].mean(axis=0)
    tied = has_ties(points)
    points[:, tied] = normal_scores(points[:, tied], rng) * points[:, tied].std(axis=0)
    if standardize and len(points) >= 10 * points.shape[1]:
        # By the spread within samples, and a trace of that between them, which may be all there is.
        samples = [points[pair.sides == side] for side in (0, 1)]
        means = np.array([own[usual_rows(own)].mean(axis=0) for own in samples])
        points = points @ whitening(points - 0.99 * means[pair.sides])
    elif standardize:
        points /= points.std(axis=0)
    return replace(pair, points=points + rng.normal(0, 1e-9 * points.std(), points.shape))


@dataclass(frozen=True, eq=False)
class Ratios:
    """log(q / p) at X's rows, a column a scale, before the correction for few neighbours."""

    logs: np.ndarray
    own: np.ndarray | None = None
    other: np.ndarray | None = None

    @classmethod
    def each(cls, pair: Pair, recipe: Recipe, d: float, kernel: str = "gaussian") -> list[Ratios]:
        """For each fold. The larger sample lends more neighbours, so that both biases are alike."""
        is_own, n, found = pair.groups is None, len(pair.sides), []
        for rows, others in folds(n, pair.groups, MOST_QUERIES * n // np.sum(pair.sides == 0)):
            queries, (X, Y) = pair.points[rows[pair.sides[rows] == 0]], pair.rows(others).split()
            if not len(queries) or (least := min(len(X), len(Y))) < 2:
                continue
            if recipe.method in recipes.KERNEL_METHODS:
                density = partial(log_kernel_density, queries, widths=recipe.scales, kernel=kernel)
                found.append(cls(density(Y, is_own=False) - density(X, is_own=is_own)))
                continue
            own, other = (
                np.rint(recipe.scales * len(x) / least).astype(int).clip(1, len(x) - 1)
                for x in (X, Y)
            )
            reach = radii(queries, X, own, is_own=is_own) / radii(queries, Y, other, is_own=False)
            found.append(cls(d * np.log(reach) + np.log((len(X) - is_own) / len(Y)), own, other))
        return found

    def unbiased_logs(self) -> np.ndarray:
        """log(q / p)."""
        return (
            self.logs if self.own is None else self.logs + digamma(self.other) - digamma(self.own)
        )

    def powers(self, exponent: float) -> np.ndarray:
        """(q / p)^exponent, without bias."""
        logs = exponent * self.logs
        if self.own is not None and self.other is not None:
            if min(self.own.min() + exponent, self.other.min() - exponent) <= 0:
                raise ValueError(f"alpha={1 - exponent:g} needs a k above {abs(exponent):g}.")
            logs = logs + gammaln(self.own) - gammaln(self.own + exponent)
            logs += gammaln(self.other) - gammaln(self.other - exponent)
        return np.exp(np.minimum(logs, 700))


@dataclass(frozen=True)
class Functional:
    """A measure as finish(mean of terms)."""

    name: str
    terms: Callable[[Ratios], np.ndarray]
    finish: Callable[[float], float] = float
    at_null: float = 0
    limits: tuple[float, float] = (0, np.inf)

    @classmethod
    def of(cls, kind: Any, alpha: float) -> Functional:
        """See `divergence`."""
        check_number("alpha", alpha, exclusive=True)
        if callable(kind):
            at_null = float(np.ravel(kind(np.ones(1)))[0])

            def terms(ratios: Ratios) -> np.ndarray:
                return np.asarray(kind(np.exp(ratios.unbiased_logs().clip(-700, 700))), float)

            return cls("f-divergence", terms, at_null=at_null, limits=(-np.inf, np.inf))
        if alpha != 0.5 and kind != "renyi":
            raise ValueError(f"alpha is the order of kind='renyi', and cannot act on {kind!r}.")
        if kind == "kl" or alpha == 1:
            return cls("KL divergence", lambda ratios: -ratios.unbiased_logs())
        overlap = partial(Ratios.powers, exponent=1 - alpha)
        if kind == "henze-penrose":
            return cls("Henze-Penrose divergence", overlap, limits=(0, 1))
        if kind == "hellinger":
            return cls("squared Hellinger distance", overlap, lambda total: 1 - total, 1, (0, 1))
        name, factor = (
            ("Rényi divergence", 1 / (alpha - 1))
            if kind == "renyi"
            else ("Bhattacharyya distance", -1)
        )
        return cls(name, overlap, partial(scaled_log, factor), 1)


def scaled_log(factor: float, total: float) -> float:
    """Factor log(total), which is infinite from 0 down."""
    return factor * (float(np.log(total)) if total > 0 else -np.inf)


def _lone_k(terms: np.ndarray, recipe: Recipe, functional: Functional) -> int | None:
    """The place of one k that serves better than the ensemble, whose noise is larger."""
    means, root = terms.mean(axis=0), np.sqrt(len(terms))
    if np.abs(means - functional.at_null).max() < 5 * terms[:, 0].std() / root:
        return len(means) // 4
    # An overlap that is the same at every k has no bias to cancel. KL can be flat and still low.
    is_flat = abs(means[0] - means[-1]) < 1.5 * (terms @ recipe.weights).std() / root
    return 0 if is_flat and functional.at_null == 1 else None


def _crossings(pair: Pair, recipe: Recipe) -> np.ndarray:
    """1 less the share of links that cross between the samples, over its share by chance."""
    n, sides = len(pair.sides), pair.sides
    if recipe.method != "tree":
        skipped = int(pair.groups is None)  # a row is then its own first neighbour
        shares, chances = [], []
        for rows, others in folds(n, pair.groups):
            theirs, ks = sides[others].astype(np.int8), recipe.scales.clip(1, len(others) - 1)
            seconds = over_neighbors(
                pair.points[rows],
                pair.points[others],
                int(ks.max()) + skipped,
                partial(_running_shares, theirs, ks, skipped),
            )
            shares.append(np.abs(seconds - sides[rows, None]))
            chances.append(np.abs(theirs.mean() - sides[rows]) / (1 - skipped / n))
        return 1 - np.vstack(shares) / np.concatenate(chances).mean()
    chance = 2 * sides.var() * n / (n - 1)
    k = min(n, 32)
    found = over_neighbors(pair.points, pair.points, k, lambda *lists: np.stack(lists, axis=1))
    links = sparse.csr_array(
        (
            found[:, 1].ravel(),
            found[:, 0].ravel().astype(np.int32),
            np.arange(n + 1, dtype=np.int32) * k,
        ),
        (n, n),
    )
    tree = minimum_spanning_tree(links).tocoo()
    return np.array([[1 - np.sum(sides[tree.row] != sides[tree.col]) / (n - 1) / chance]])


def _running_shares(
    sides: np.ndarray, ks: np.ndarray, skipped: int, near: np.ndarray, _: np.ndarray
) -> np.ndarray:
    return sides[near[:, skipped:]].cumsum(axis=1, dtype=np.int32)[:, ks - 1] / ks
