"""Classical and regularised canonical correlation analysis."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from isotherm.core import RandomState, Shuffles, blocks, check_choice, check_number, imap
from isotherm.inference.terms import basis
from isotherm.multiview._canonical import Canonical, Problem, Weights, agreement, shared_axes
from isotherm.multiview._modes import laplacian, without
from isotherm.multiview._scaled import Covariances, Scaled
from isotherm.multiview._structure import Structure, folds

_SHRINKAGES = (0.001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_GAMMAS = (0.0, 0.1, 1.0, 10.0, 100.0)
_N_PCA = 300


class CCA(Canonical):
    """Directions in two or more views whose scores agree (Hotelling 1936; Vinod 1976).

    It maximises w₁'S₁₂w₂ with w'((1 - c)S + cI)w = 1 in each view. Time grows as n p min(n, p).
    A view with over 2,000 rows and features is first cut to 300 principal components.

    Parameters
    ----------
    n_components
        By default 2, if the views allow it.
    shrinkage
        c, or a list with one a view. 0 is classical CCA, and 1 is partial least squares. "auto" is
        0 for a view of at most √n features, and else Ledoit and Wolf's (2004) intensity. "cv" has
        the best held-out correlation, which is then a little optimistic.
    method
        For three views or more: "sumcor" adds the pairs' correlations, and "maxvar" seeks one
        consensus (Kettenring 1971).
    scale
        Whether each feature gets variance 1.
    dependence, gamma
        What to do with the `structure` given to `fit`. "noise" whitens the samples and removes
        batches and covariates. "signal" favours scores that are smooth on the samples' graph
        (Chen, Wang and Giannakis 2019), which inflates correlations and allows no test. `gamma` is
        the strength, by default from the data.
    cv
        The number of folds for held-out correlations, a splitter, or None.
    n_permutations
        The number of shuffles for p-values, such as 999.

    Attributes
    ----------
    correlations_, held_out_correlations_, pvalues_
        For each component; `summary_` has all three. With many features, trust the held-out ones.
    weights_, loadings_
        For each view: the scaled features' weights, and their correlations with the scores.
    objective_
        Each component's maximum, which for two views and c = 0 is its correlation.
    shrinkage_, gamma_, tuning_
        The values used, and the held-out correlation of those that were tried.

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> CCA(3).fit(load_linnerud(return_X_y=True)).correlations_.round(3)
    array([0.796, 0.201, 0.073])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: Any = "auto",
        method: str = "sumcor",
        scale: bool = True,
        dependence: str = "noise",
        gamma: Any = "auto",
        cv: Any = 5,
        n_permutations: int = 0,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.method = method
        self.scale = scale
        self.dependence = dependence
        self.gamma = gamma
        self.cv = cv
        self.n_permutations = n_permutations
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _problem(
        self, tables: list[Scaled], structure: Structure | None, cv: Any, seed: int
    ) -> Problem:
        check_choice("method", self.method, ["sumcor", "maxvar"])
        check_choice("dependence", self.dependence, ["noise", "signal"])
        check_number("gamma", self.gamma, also=["auto"])
        for value in per_view(self.shrinkage, len(tables), "shrinkage"):
            check_number(
                "shrinkage", value, 0, 1, also=["auto", "cv"] * np.isscalar(self.shrinkage)
            )
        is_signal = self.dependence == "signal"
        problem, self.gamma_ = self._independent(
            tables,
            None if is_signal else structure,
            cv,
            seed,
            self.gamma,
            n_pca=_N_PCA,
            needs_own=True,
        )
        if is_signal:
            problem.links = None if structure is None else structure.links()
            if structure is None or problem.links is None or structure.nuisance().shape[1] > 1:
                raise ValueError(
                    "dependence='signal' needs a structure with time, space or a graph, and "
                    "without batches or covariates. Remove those first, with BatchRemover."
                )
            if self.n_permutations:
                raise ValueError("dependence='signal' allows no test. Use 'noise' for p-values.")
            problem.folds = [] if cv is None else folds(len(structure), cv, seed, structure)
        return problem

    def _solve(self, problem: Problem, k: int) -> tuple[Weights, np.ndarray, np.ndarray]:
        covariances = problem.moments.covariances()
        settings, held_out = self._settings(problem, covariances), np.full((1, k), np.nan)
        if problem.folds:

            def in_fold(fold: int) -> Weights:
                own, rows = problem.moments.covariances(fold), problem.folds[fold][0]
                found = [self._weights(problem, own, k, *each, rows)[1] for each in settings]
                return [np.hstack(view) for view in zip(*found, strict=True)]

            by_fold = list(imap(in_fold, range(len(problem.folds)), "Folds"))
            sums = problem.held_out(problem.coordinates, by_fold).sum(axis=0)
            held_out = agreement(sums).reshape(-1, k)
        elif len(settings) > 1:
            raise ValueError("Choosing the shrinkage or gamma needs folds, and cv is None.")
        best = int(np.argmax(held_out.mean(axis=1)))
        shrinkages, gamma = settings[best]
        self.shrinkage_, self.gamma_ = shrinkages, self.gamma_ or gamma
        self.tuning_ = pd.DataFrame(
            [(own.mean(), gamma) for own, gamma in settings], columns=["shrinkage", "gamma"]
        ).assign(held_out=held_out.mean(axis=1))
        self.objective_, weights = self._weights(problem, covariances, k, shrinkages, gamma)
        pvalues = np.full(k, np.nan)
        if self.n_permutations:
            pvalues = _pvalues(problem, covariances, shrinkages, k, self.n_permutations)
        return problem.lift(weights), held_out[best], pvalues

    def _settings(
        self, problem: Problem, covariances: Covariances
    ) -> list[tuple[np.ndarray, float]]:
        """The shrinkages and strengths of smoothing to try."""
        n_views, n = len(problem.tables), problem.tables[0].shape[0]
        if not isinstance(self.shrinkage, str):
            options = [np.array(per_view(self.shrinkage, n_views, "shrinkage"), float)]
            ranks = [
                np.linalg.matrix_rank(covariances[m, m], hermitian=True) if size >= n / 2 else size
                for m in np.flatnonzero(options[0] == 0).tolist()
                for size in [len(covariances[m, m])]
            ]
            if sum(sorted(ranks)[-2:]) >= n - (len(ranks) == 1):
                raise ValueError(
                    f"Without shrinkage, {sum(ranks):,} dimensions in {n:,} samples correlate "
                    "perfectly by chance. Use shrinkage='auto'."
                )
        elif self.shrinkage == "cv":
            options = [np.full(n_views, value) for value in _SHRINKAGES]
        else:
            options = [
                np.array([_intensity(problem, m, covariances[m, m]) for m in range(n_views)])
            ]
        gammas = [0.0] if problem.links is None else [self.gamma]
        return [(own, g) for own in options for g in (_GAMMAS if gammas == ["auto"] else gammas)]

    def _weights(
        self,
        problem: Problem,
        covariances: Covariances,
        k: int,
        shrinkages: np.ndarray,
        gamma: float,
        rows: Any = slice(None),
    ) -> tuple[np.ndarray, Weights]:
        whiteners = [_whitener(covariances[m, m], c) for m, c in enumerate(shrinkages)]
        if problem.links is not None and gamma:
            values, axes = _smooth_axes(problem, whiteners, rows, k, gamma)
        else:
            has_own = self.method == "maxvar" or problem.links is not None
            values, axes = shared_axes(_whitened(covariances, whiteners, has_own), k)
        lengths = [np.linalg.norm(own, axis=0).clip(1e-300) for own in axes]
        return values, [w @ (a / s) for w, a, s in zip(whiteners, axes, lengths, strict=True)]


def per_view(value: Any, n_views: int, name: str) -> list[Any]:
    """One setting for all views, or one for each."""
    if np.ndim(value) and len(value) != n_views:
        raise ValueError(f"{name} has {len(value)} values, for {n_views} views.")
    return list(value) if np.ndim(value) else [value] * n_views


def _intensity(problem: Problem, view: int, covariance: np.ndarray) -> float:
    """Ledoit and Wolf's pull towards the mean variance, as a pull towards 1."""
    table, width = problem.coordinates[view], problem.widths[view]
    n, total, squares = table.shape[0], np.trace(covariance), (covariance**2).sum()
    if width**2 <= n:
        return 0.0
    norms = imap(lambda rows: (table.dense(rows) ** 2).sum(axis=1), blocks(n, 512))
    noise = (sum((own**2).sum() for own in norms) * n / (n - 1) ** 2 - squares) / n
    share = np.clip(noise / max(squares - total**2 / width, 1e-300), 1e-3, 1)
    return float(share * total / width / (1 - share + share * total / width))


def _whitener(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """R with R'((1 - c)S + cI)R = I. Without shrinkage, it spans only what S does."""
    shrunk = (1 - shrinkage) * covariance + shrinkage * np.eye(len(covariance))
    diagonal = shrunk.diagonal()
    upper, failure = linalg.lapack.dpotrf(shrunk)
    if not failure and (upper.diagonal() ** 2 > 1e-10 * diagonal).all():
        return linalg.lapack.dtrtri(upper)[0]
    factors = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    values, vectors = np.linalg.eigh(shrunk * factors * factors[:, None])
    is_kept = values > 1e-10 * values[-1]
    return factors[:, None] * vectors * is_kept / np.sqrt(np.where(is_kept, values, 1))


def _whitened(covariances: Covariances, whiteners: Weights, has_own: bool = False) -> Covariances:
    found = {}
    for (a, b), block in covariances.items():
        if a < b or (a == b and has_own):
            found[a, b] = whiteners[a].T @ block @ whiteners[b]
            found[b, a] = found[a, b].T
    return found


def _smooth_axes(
    problem: Problem, whiteners: Weights, rows: Any, k: int, gamma: float
) -> tuple[np.ndarray, Weights]:
    """From the top eigenvectors of sum(TT') - γL, apart from the constant."""
    links: Any = problem.links
    views = [
        table.dense(rows) @ own for table, own in zip(problem.coordinates, whiteners, strict=True)
    ]
    views = [(view - view.mean(axis=0)) / np.sqrt(len(view) - 1) for view in views]
    joint, rough = np.hstack(views), gamma * laplacian(sparse.csr_array(links[rows][:, rows]))
    n, floor = len(joint), 2 * rough.diagonal().max() + 1
    apply: Callable[[np.ndarray], np.ndarray] = lambda v: (  # noqa: E731
        joint @ (joint.T @ v) - rough @ v - floor * v.mean(axis=0)
    )
    start = np.random.default_rng(problem.seed).standard_normal(n)
    operator = LinearOperator((n, n), apply, dtype=float)
    values, vectors = eigsh(operator, k, which="LA", v0=start, ncv=min(n, 2 * k + 60), tol=1e-7)
    return values[::-1], [view.T @ vectors[:, ::-1] for view in views]


def _pvalues(
    problem: Problem, covariances: Covariances, shrinkages: np.ndarray, k: int, n_shuffles: int
) -> np.ndarray:
    """Each component against the first of shuffled data, with the earlier ones taken out.

    Earlier scores leave every view, and take as many rows with them. Removing only their weights
    would leave an agreement that no shuffle has.
    """
    whiteners = [_whitener(covariances[m, m], c) for m, c in enumerate(shrinkages)]
    views = [table.dense() @ own for table, own in zip(problem.coordinates, whiteners, strict=True)]
    axes = shared_axes(_whitened(covariances, whiteners), k)[1]
    scores = np.stack([view @ own for view, own in zip(views, axes, strict=True)], axis=2)
    n, found = len(scores), [_pvalue(views, problem.shuffles, problem.seed, n_shuffles)]
    for j in range(1, k):
        earlier = basis(np.hstack([np.ones((n, int(problem.center))), *scores.swapaxes(0, 1)[:j]]))
        if earlier.shape[1] + 2 > n or found[-1] == 1:
            found.append(1.0)
            continue
        rests, kept = zip(*(without(view, earlier) for view in views), strict=True)
        codes = np.unique(problem.shuffles.blocks[kept[0]], return_inverse=True)[1]
        shuffles = replace(problem.shuffles, blocks=codes)
        found.append(_pvalue(list(rests), shuffles, problem.seed, n_shuffles))
    return np.maximum.accumulate(found)


def _pvalue(views: list[np.ndarray], shuffles: Shuffles, seed: int, n_shuffles: int) -> float:
    """For the first component of whitened views."""

    def statistic(tables: list[np.ndarray]) -> float:
        crosses = {(a, b): tables[a].T @ tables[b] for a, b in combinations(range(len(tables)), 2)}
        return shared_axes(crosses | {(b, a): own.T for (a, b), own in crosses.items()}, 1)[0][0]

    def shuffled(draw: int) -> float:
        rng = np.random.default_rng([seed, draw])
        moves = zip(views[1:], *shuffles.draw(rng, len(views) - 1), strict=True)
        return statistic([views[0], *(own[order] * signs[:, None] for own, order, signs in moves)])

    null = np.array(list(imap(shuffled, range(n_shuffles), "Shuffles")))
    return (1 + int((null >= statistic(views) * (1 - 1e-9)).sum())) / (1 + n_shuffles)
