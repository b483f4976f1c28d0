"""What the kinds of canonical correlation analysis share."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from sklearn.base import TransformerMixin

from isotherm.core import (
    RandomState,
    Shuffles,
    as_seed,
    check_choice,
    check_integer,
    dense_eigenpairs,
    fix_signs,
    imap,
    limit_blas,
    panels,
    working,
)
from isotherm.multiview._scaled import Covariances, Moments, Scaled, column_moments
from isotherm.multiview._structure import Fold, Structure, checked_structure, folds, splitter_beside
from isotherm.multiview._views import ViewEstimator, Views

Weights = list[np.ndarray]
LARGEST_RANK = 2000


class Reduced:
    """A view in no more coordinates than it has rows, with the same distances between them.

    A view with over `LARGEST_RANK` rows and features keeps only its first principal components.
    """

    def __init__(self, table: Scaled, n_pca: int, seed: int) -> None:
        (n, width), self.table = table.shape, table
        self.coordinates, self._axes, self._pivots = table, None, None
        if min(n, width) > LARGEST_RANK:
            self._axes = table.principal_axes(n_pca, seed, 0.02)
            self.coordinates = Scaled.plain(table.times(self._axes))
        elif width > n:
            strips = panels(width, max(2**22 // n if sparse.issparse(table.values) else 512, 1))
            dense = (table.columns(strip).dense() for strip in strips)
            inner: Any = sum(own @ own.T for own in dense)
            lower, order, rank, _ = linalg.lapack.dpstrf(inner, 1e-11 * inner.max(), lower=True)
            lower = np.tril(lower[:, :rank])
            self.coordinates = Scaled.plain(lower[np.argsort(order)])
            self._pivots = order[:rank] - 1

    def lift(self, weights: np.ndarray) -> np.ndarray:
        """Weights of the features that give the same scores."""
        if self._pivots is None:
            return weights if self._axes is None else self._axes @ weights
        mix = np.zeros((self.table.shape[0], weights.shape[1]))
        triangle = self.coordinates.values[self._pivots]
        mix[self._pivots] = linalg.solve_triangular(triangle, weights, trans=1, lower=True)
        return self.table.back(mix)


@dataclass(eq=False)
class Problem:
    """Tables with independent rows, their folds and their shuffles."""

    tables: list[Scaled]
    folds: list[Fold]
    shuffles: Shuffles
    seed: int
    n_pca: int
    needs_own: bool
    center: bool = True
    links: sparse.csr_array | None = None

    @cached_property
    def reduced(self) -> list[Reduced]:
        """Each table in few coordinates."""
        return list(imap(lambda table: Reduced(table, self.n_pca, self.seed), self.tables))

    @property
    def coordinates(self) -> list[Scaled]:
        """The reduced tables."""
        return [own.coordinates for own in self.reduced]

    @property
    def widths(self) -> list[int]:
        """The number of features that vary in each table."""
        return [int(np.count_nonzero(table.factors)) for table in self.tables]

    @cached_property
    def moments(self) -> Moments:
        """Products of the reduced tables."""
        every = np.arange(self.tables[0].shape[0])
        parts = [np.delete(every, train) for train, _ in self.folds]
        return Moments(self.coordinates, parts, own=self.needs_own, center=self.center)

    def lift(self, weights: Weights) -> Weights:
        """From the reduced coordinates to the features."""
        return [own.lift(part) for own, part in zip(self.reduced, weights, strict=True)]

    def held_out(self, tables: list[Scaled], by_fold: list[Weights]) -> np.ndarray:
        """Products of held-out scores: folds, by views, by views, by components."""
        scores = [
            np.hsplit(table.times(np.hstack([own[m] for own in by_fold])), len(by_fold))
            for m, table in enumerate(tables)
        ]
        found = []
        for fold, (train, test) in enumerate(self.folds):
            own = np.array([view[fold] for view in scores])
            own -= self.center * own[:, train].mean(axis=1, keepdims=True)
            found.append(products(own[:, test] * _inverse_spreads(own[:, train])))
        return np.array(found)


def products(scores: Any) -> np.ndarray:
    """Sums over samples, for each pair of views and each component."""
    return np.einsum("aik,bik->abk", scores, scores)


def agreement(sums: np.ndarray) -> np.ndarray:
    """Each component's correlation, averaged over the pairs of views."""
    pairs = combinations(range(len(sums)), 2)
    found = [sums[a, b] / np.sqrt(sums[a, a] * sums[b, b]).clip(1e-300) for a, b in pairs]
    return np.mean(found, axis=0)


def correlations(found: Any) -> np.ndarray:
    """`agreement` of the scores that `transform` gives."""
    found = found.values() if isinstance(found, dict) else found
    scores = np.array([own for own in found if own is not None])
    if len(scores) < 2:
        raise ValueError("A correlation needs two views.")
    return agreement(products(scores - scores.mean(axis=1, keepdims=True)))


def _inverse_spreads(scores: np.ndarray) -> np.ndarray:
    spreads = np.sqrt((scores**2).sum(axis=-2, keepdims=True) / (scores.shape[-2] - 1))
    return 1 / np.where(spreads > 0, spreads, np.inf)


def shared_axes(blocks: Covariances, k: int) -> tuple[np.ndarray, Weights]:
    """The top eigenpairs of a block matrix, cut by view. A block that is not given is zero."""
    n_views = 1 + max(map(max, blocks))
    if len(blocks) == 2:  # singular vectors, by way of the shorter side
        is_tall = np.greater(*blocks[0, 1].shape)
        cross = blocks[1, 0] if is_tall else blocks[0, 1]
        squares, first = dense_eigenpairs(cross @ cross.T, k)
        values = np.sqrt(squares.clip(0))
        both = [first, cross.T @ first / np.where(values > 1e-7 * values[0], values, np.inf)]
        axes = both[::-1] if is_tall else both
    else:
        sizes = [len(blocks[m, (m + 1) % n_views]) for m in range(n_views)]
        whole = [
            [blocks.get((a, b), np.zeros((rows, columns))) for b, columns in enumerate(sizes)]
            for a, rows in enumerate(sizes)
        ]
        values, vectors = dense_eigenpairs(np.block(whole), k)
        axes = np.split(vectors, np.cumsum(sizes)[:-1])
    lacking = (0, k - len(values))
    return np.pad(values, lacking), [np.pad(own, [(0, 0), lacking]) for own in axes]


class Canonical(TransformerMixin, ViewEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Scales the views, lets a subclass find the weights, and reports on them."""

    n_components: int | None
    scale: bool
    cv: Any
    n_permutations: int
    n_jobs: int | None
    random_state: RandomState
    verbose: bool | int | None

    def _problem(
        self, tables: list[Scaled], structure: Structure | None, cv: Any, seed: int
    ) -> Problem:
        raise NotImplementedError

    def _solve(self, problem: Problem, k: int) -> tuple[Weights, np.ndarray, np.ndarray]:
        """Weights, held-out correlations and p-values."""
        raise NotImplementedError

    def _independent(
        self,
        tables: list[Scaled],
        structure: Structure | None,
        cv: Any,
        seed: int,
        gamma: Any,
        **more: Any,
    ) -> tuple[Problem, float]:
        shuffles, chosen = Shuffles(np.zeros(tables[0].shape[0], int), within=True), 0.0
        apart = None
        if structure is not None:
            rows = structure.independent([table.dense() for table in tables], gamma)
            tables, shuffles, chosen = (
                list(map(Scaled.plain, rows.tables)),
                rows.shuffles,
                rows.gamma,
            )
            if not (cv is None or np.isscalar(cv)):
                raise ValueError("With a structure, cv must be a number of folds.")
            if structure.codes("subjects") is not None:  # a subject's modes are held out together
                apart = Structure(subjects=shuffles.blocks)
        splits = [] if cv is None else folds(tables[0].shape[0], cv, seed, apart)
        return Problem(tables, splits, shuffles, seed, center=structure is None, **more), chosen

    def fit(self, views: Any, y: Any = None, *, structure: Structure | None = None) -> Self:
        """Learn from two or more views; see `Views`. y is ignored."""
        check_integer("n_components", self.n_components, also=[None])
        check_integer("n_permutations", self.n_permutations, 0)
        check_choice("scale", self.scale, [True, False])
        if y is not None and np.ndim(y) > 1:
            raise ValueError("Give both tables in one list: fit([X, Y]).")
        with working(self.n_jobs, self.verbose):
            views = Views.of(views)
            tables = [Scaled.of(own, scale=self.scale) for own in views.complete()]
            k = self._check_sizes(views, tables)
            structure = checked_structure(structure, len(views), views.samples)
            cv = splitter_beside(self.cv, views)
            problem = self._problem(tables, structure, cv, as_seed(self.random_state))
            self._remember(views)
            # In short products, NumPy's and SciPy's threads mostly wait for each other.
            is_small = all(
                min(table.shape) < 400 and np.prod(table.shape) < 4e6 for table in tables
            )
            with limit_blas(1) if is_small else nullcontext():
                weights, held_out, pvalues = self._solve(problem, k)
                self._report(tables, problem, weights)
        self.held_out_correlations_, self.pvalues_ = held_out, pvalues
        return self

    def _check_sizes(self, views: Views, tables: list[Scaled]) -> int:
        if len(tables) < 2 or len(views) < 5:
            raise ValueError(f"CCA needs at least 2 views of 5 samples, and got {views!r}.")
        widths = {
            k: int(np.count_nonzero(t.factors)) for k, t in zip(views.tables, tables, strict=True)
        }
        name = min(widths, key=widths.__getitem__)
        most = min(widths[name], len(views) - 1)
        if (k := self.n_components or min(2, most) or 1) > most:
            raise ValueError(
                f"n_components={k} is too many: view {name!r} has {widths[name]:,} features that "
                f"vary, in {len(views):,} samples."
            )
        return k

    def _report(self, tables: list[Scaled], problem: Problem, weights: Weights) -> None:
        weights = [own * fix_signs(weights[0]) for own in weights]
        scores = [table.times(own) for table, own in zip(problem.tables, weights, strict=True)]
        self.correlations_ = agreement(products(scores))
        self.weights_, self.loadings_, self._maps = {}, {}, {}
        columns = pd.RangeIndex(1, weights[0].shape[1] + 1, name="component")
        for m, (name, features) in enumerate(self.features_.items()):
            table, inverse = problem.tables[m], _inverse_spreads(scores[m])
            loadings = table.back(scores[m] * inverse) / (len(scores[m]) - 1)
            if not (self.scale and problem.center):
                means, variances = column_moments(table.values)
                squares = (variances + (means - table.means) ** 2) * table.factors**2
                spreads = np.sqrt(squares * len(scores[m]) / (len(scores[m]) - 1))
                loadings /= np.where(spreads > 0, spreads, np.inf)[:, None]
            self.weights_[name] = pd.DataFrame(weights[m], features, columns)
            self.loadings_[name] = pd.DataFrame(loadings, features, columns)
            self._maps[name] = tables[m].means, tables[m].factors, weights[m] * inverse

    @property
    def summary_(self) -> pd.DataFrame:
        """A row a component: its `training` and `held_out` correlations, and its `pvalue`."""
        table = {
            "training": self.correlations_,
            "held_out": self.held_out_correlations_,
            "pvalue": self.pvalues_,
        }
        return pd.DataFrame(table, next(iter(self.weights_.values())).columns)

    def transform(self, views: Any) -> Any:
        """Scores for any of the views: a list for a list, and else a dict."""
        views, scores = self._new_views(views), {}
        for name, table in zip(views.tables, views.complete(), strict=True):
            means, factors, weights = self._maps[name]
            own = Scaled(None, means, factors).like(table.values).times(weights)
            scores[name] = views.label(own, self.weights_[name].columns)
        return [scores.get(name) for name in self.features_] if views.is_listed else scores

    def score(self, views: Any, y: Any = None) -> float:
        """The mean correlation of the components in these samples."""
        return float(correlations(self.transform(views)).mean())
