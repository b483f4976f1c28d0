"""Canonical correlation analysis with few features in each component."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from isotherm.core import RandomState, check_choice, check_integer, check_number, imap
from isotherm.multiview._canonical import (
    Canonical,
    Problem,
    Weights,
    agreement,
    products,
    shared_axes,
)
from isotherm.multiview._cca import per_view
from isotherm.multiview._colar import convex_start, refine
from isotherm.multiview._pmd import Cross, decompose
from isotherm.multiview._scaled import Covariances, Moments, Scaled
from isotherm.multiview._structure import Structure

_STRENGTHS = (2.0, 1.5, 1.0, 0.5)
_LARGEST_CONVEX = 150**2
_TUNING_SHUFFLES = 25


class SparseCCA(Canonical):
    """Directions that agree between views, and use few features. Sparse input stays sparse.

    Parameters
    ----------
    n_components
        By default 2, if the views allow it. Components need not be orthogonal.
    method
        "pmd" is penalised matrix decomposition (Witten, Tibshirani and Hastie 2009), which also
        selects features that merely correlate with the true ones. "colar" (Gao, Ma and Zhou 2017)
        allows for that, in two views. Its convex start serves up to 150 by 150 features, and larger
        views start from "pmd".
    bound, positive
        For "pmd": each unit vector of weights has ‖w‖₁ ≤ bound √p, and may be kept positive. Give
        a bound, one a view, "cv" for the sparsest within a standard error of the best held-out
        correlation, or "permutation" for the one that most exceeds shuffled data.
    penalty
        For "colar": the multiple of √((k + log p) / n) for its group lasso, or "cv".
    scale, cv
        As for `CCA`. A `structure` is treated as noise.
    n_permutations
        The number of shuffles for the first component's p-value, which allows for the tuning.
    max_iter, tol
        "pmd" stops when the weights move by less than `tol` in all.

    Attributes
    ----------
    correlations_, held_out_correlations_, pvalues_, weights_, loadings_, objective_
        As for `CCA`.
    selected_
        For each view, the features in use.
    bound_, penalty_, tuning_
        The values used, and the scores of those that were tried.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, Y = rng.normal(size=(2, 200, 50))
    >>> Y[:, 7] += 2 * X[:, 3]
    >>> [own.tolist() for own in SparseCCA(1).fit([X, Y]).selected_.values()]
    [[3], [7]]
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "pmd",
        bound: Any = "cv",
        positive: bool = False,
        penalty: Any = "cv",
        scale: bool = True,
        cv: Any = 5,
        n_permutations: int = 0,
        max_iter: int = 1000,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.bound = bound
        self.positive = positive
        self.penalty = penalty
        self.scale = scale
        self.cv = cv
        self.n_permutations = n_permutations
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @property
    def selected_(self) -> dict[Any, pd.Index]:
        """For each view, the features in use."""
        return {name: own.index[own.ne(0).any(axis=1)] for name, own in self.weights_.items()}

    def _problem(
        self, tables: list[Scaled], structure: Structure | None, cv: Any, seed: int
    ) -> Problem:
        check_choice("method", self.method, ["pmd", "colar"])
        check_choice("positive", self.positive, [True, False])
        check_number("penalty", self.penalty, also=["cv"])
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol)
        for value in per_view(self.bound, len(tables), "bound"):
            words = ["cv", "permutation"] * np.isscalar(self.bound)
            check_number("bound", value, 0, 1, exclusive=True, also=words)
        is_colar = self.method == "colar"
        if is_colar and (len(tables) > 2 or self.positive or not self.scale):
            raise ValueError("method='colar' takes two views, scaled, and weights of either sign.")
        return self._independent(tables, structure, cv, seed, "auto", n_pca=30, needs_own=is_colar)[
            0
        ]

    def _solve(self, problem: Problem, k: int) -> tuple[Weights, np.ndarray, np.ndarray]:
        settings, n = self._settings(problem), problem.tables[0].shape[0]
        tuning = pd.DataFrame({"penalty" if self.method == "colar" else "bound": settings.mean(0)})
        is_permuted = self.method == "pmd" and str(self.bound) == "permutation"
        pvalues, best = np.full(k, np.nan), 0
        if is_permuted or self.n_permutations:
            tuning["z"], pvalue = self._against_shuffles(problem, settings)
            pvalues[0] = pvalue if self.n_permutations else np.nan
        if is_permuted:
            settings = settings[:, [int(tuning["z"].argmax())]]
        held_out = np.full((1, k), np.nan)
        if problem.folds:
            by_fold = self._in_folds(problem, settings, k)
            held_out = agreement(by_fold.sum(axis=0)).reshape(-1, k)
            if not is_permuted:
                tuning["held_out"] = held_out.mean(axis=1)
                best = _sparsest_good(held_out, by_fold)
        elif settings.shape[1] > 1:
            raise ValueError("Choosing the sparsity needs folds, and cv is None.")
        chosen, self.tuning_ = settings[:, [best]], tuning
        self.bound_ = chosen[:, 0] if self.method == "pmd" else None
        self.penalty_ = float(chosen[0, 0]) if self.method == "colar" else None
        cross, starts = _operator(problem, problem.moments.covariances(), lambda: problem.tables, k)
        weights, objectives, is_done = self._path(
            cross, starts, chosen, problem, n, self.max_iter, self.tol
        )
        if not is_done:
            message = f"SparseCCA did not converge in max_iter={self.max_iter} rounds."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.objective_ = objectives[0]
        return weights, held_out[best], pvalues

    def _settings(self, problem: Problem) -> np.ndarray:
        """Views by settings to try, the sparsest first."""
        roots = np.sqrt(problem.widths)
        if self.method == "colar":
            return np.tile(_STRENGTHS if self.penalty == "cv" else [self.penalty], (2, 1))
        if not isinstance(self.bound, str):
            return np.array(per_view(self.bound, len(roots), "bound"), float)[:, None]
        if self.bound == "permutation":
            return np.tile(np.linspace(0.1, 0.7, 10), (len(roots), 1))
        return np.geomspace(1 / roots, np.maximum(0.8, 1 / roots), 10).T

    def _path(
        self,
        cross: Cross,
        starts: Weights,
        settings: np.ndarray,
        problem: Problem,
        n: int,
        max_iter: int,
        tol: float,
    ) -> tuple[Weights, np.ndarray, bool]:
        """Weights with a column for each setting and component, objectives, and convergence."""
        widths, k = [len(own) for own in starts], starts[0].shape[1]
        if self.method == "pmd":
            limits = np.maximum(settings * np.sqrt(problem.widths)[:, None], 1)
            weights, *rest = decompose(cross, starts, limits, bool(self.positive), max_iter, tol)
            return [own.reshape(len(own), -1) for own in weights], *rest  # type: ignore[return-value]
        if is_small := widths[0] * widths[1] <= _LARGEST_CONVEX:
            starts = convex_start(cross, widths, n, k)
        else:
            limits = np.array(widths, float)[:, None] ** 0.25
            starts = [own[:, 0] for own in decompose(cross, starts, limits, False, 30, 0.01)[0]]
        found = [refine(cross, starts, n, own, 1 if is_small else 3) for own in settings[0]]
        objectives = np.array(
            [(first * cross(0, 1, second)).sum(axis=0) for first, second in found]
        )
        return [np.hstack(view) for view in zip(*found, strict=True)], objectives, True

    def _in_folds(self, problem: Problem, settings: np.ndarray, k: int) -> np.ndarray:
        moments = problem.moments

        def in_fold(fold: int) -> Weights:
            rows = problem.folds[fold][0]

            def kept() -> list[Scaled]:
                return [table.rows(rows, problem.center) for table in problem.tables]

            cross, starts = _operator(problem, moments.covariances(fold), kept, k)
            return self._path(cross, starts, settings, problem, len(rows), 30, 0.02)[0]

        by_fold = list(imap(in_fold, range(len(problem.folds)), "Folds"))
        return problem.held_out(problem.tables, by_fold)

    def _against_shuffles(self, problem: Problem, settings: np.ndarray) -> tuple[np.ndarray, float]:
        """Each setting's z, and the p-value of the largest. Every shuffle is fitted afresh."""
        n, coordinates = problem.tables[0].shape[0], problem.coordinates

        def statistics(draw: int) -> np.ndarray:
            rng = np.random.default_rng([problem.seed, draw])
            moves = list(zip(*problem.shuffles.draw(rng, len(coordinates) - 1), strict=True))

            def moved(tables: list[Scaled]) -> list[Scaled]:
                pairs = zip(tables[1:], moves, strict=True)
                return (
                    [tables[0], *(own.shuffled(*move) for own, move in pairs)] if draw else tables
                )

            moments = Moments(moved(coordinates), [], own=problem.needs_own, center=False)
            tables = moved(problem.tables)
            cross, starts = _operator(problem, moments.covariances(), lambda: tables, 1)
            weights = self._path(cross, starts, settings, problem, n, 3, 0)[0]
            scores = [table.times(own) for table, own in zip(tables, weights, strict=True)]
            return 2 * np.arctanh(agreement(products(scores)).clip(-1 + 1e-12, 1 - 1e-12))

        draws = range(1 + max(self.n_permutations, _TUNING_SHUFFLES * (not self.n_permutations)))
        found = np.array(list(imap(statistics, draws, "Shuffles")))
        z = (found[0] - found[1:].mean(axis=0)) / (found[1:].std(axis=0) + 0.05)
        largest = ((found - found.mean(axis=0)) / (found.std(axis=0) + 0.05)).max(axis=1)
        return z, float(np.mean(largest >= largest[0] - 1e-9))


def _operator(
    problem: Problem, covariances: Covariances, tables: Callable[[], list[Scaled]], k: int
) -> tuple[Cross, Weights]:
    """Products with the features' covariances, and the top singular vectors to start from."""
    between = {pair: own for pair, own in covariances.items() if pair[0] != pair[1]}
    starts = problem.lift(shared_axes(between, k)[1])
    if all(own.coordinates is own.table for own in problem.reduced):
        return lambda a, b, weights: covariances[a, b] @ weights, starts
    rows = tables()
    divisor = rows[0].shape[0] - problem.center
    return lambda a, b, weights: rows[a].back(rows[b].times(weights) / divisor), starts


def _sparsest_good(held_out: np.ndarray, by_fold: np.ndarray) -> int:
    """The first setting that is within a standard error of the best."""
    scores = np.array([agreement(own).reshape(held_out.shape).mean(axis=1) for own in by_fold])
    means = held_out.mean(axis=1)
    errors = (scores - scores[:, [means.argmax()]]).std(axis=0) / np.sqrt(max(len(scores) - 1, 1))
    return int(np.argmax(means >= means.max() - errors))
