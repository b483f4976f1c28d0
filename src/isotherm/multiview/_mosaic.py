"""Factors of samples that lack whole assays."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.exceptions import ConvergenceWarning

from isotherm.core import (
    RandomState,
    as_seed,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    components,
    examples,
    fix_signs,
    working,
)
from isotherm.multiview._imputation import Imputation, completed, from_factors, from_other_views
from isotherm.multiview._modes import laplacian
from isotherm.multiview._scaled import Scaled, column_moments
from isotherm.multiview._structure import Structure, checked_structure
from isotherm.multiview._translation import Principal
from isotherm.multiview._variational import Block, Factors, Loadings, Samples, ascend
from isotherm.multiview._views import ViewEstimator, Views, check_outcome_order

_GAMMAS = (0.0, 0.1, 1.0, 10.0, 100.0)


class MosaicFactors(TransformerMixin, ViewEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Group factor analysis (Klami et al. 2015; Argelaguet et al. 2018), from what was measured.

    Each view is a linear map of shared factors plus Gaussian noise, so normalise counts first. A
    factor can switch off in any view. What is missing may depend on what was seen, and on nothing
    else. A round's time grows with the values that were seen, and sparse input stays sparse.

    Parameters
    ----------
    n_components
        The most factors to find.
    min_variance
        A factor is dropped if it explains less than this share of every view.
    imputation
        How a whole missing view is filled in. "regression" learns it from the other views, in the
        samples that have both. "factors" is the model's own mean, which on real data can be far
        worse. That also serves for scattered gaps, under 10 such samples, and with a `structure`.
    gamma
        With a `structure`, how much samples borrow from their neighbours: the prior precision is
        I + γL. By default it is the value that best imputes hidden views.
    max_iter, tol
        It stops when the bound gains less than `tol` a value, three rounds running.

    Attributes
    ----------
    factors_, factor_sd_
        Each sample's posterior mean and standard deviation, under a prior of variance 1.
    embedding_
        The factors, weighted by what they explain. It is what `transform` gives, for `Graph`.
    loadings_, noise_sd_
        For each view, on the scale of the input.
    variance_explained_
        Factors by views.
    patterns_, overlaps_
        How many samples have each set of views, and each pair.
    bounds_, gamma_
        The evidence lower bound in each round, and γ.

    Examples
    --------
    >>> z = np.random.default_rng(0).normal(size=(100, 1))
    >>> X, Y = z * [1, 2, 3], z * [4, 5]
    >>> hidden = np.vstack([Y[:90], np.full((10, 2), np.nan)])
    >>> filled = MosaicFactors().fit([X, hidden]).impute([X, hidden]).values[1]
    >>> bool(np.allclose(filled, Y, atol=0.05))
    True
    """

    def __init__(
        self,
        n_components: int = 15,
        *,
        min_variance: float = 0.005,
        imputation: str = "regression",
        gamma: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-5,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.min_variance = min_variance
        self.imputation = imputation
        self.gamma = gamma
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, views: Any, y: Any = None, *, structure: Structure | None = None) -> Self:
        """Learn from views with missing rows or values; see `Views`. y is ignored."""
        check_integer("n_components", self.n_components)
        check_integer("max_iter", self.max_iter)
        check_number("min_variance", self.min_variance, 0, 1)
        check_number("gamma", self.gamma, also=["auto"])
        check_number("tol", self.tol)
        check_choice("imputation", self.imputation, ["regression", "factors"])
        with working(self.n_jobs, self.verbose):
            views = Views.of(views)
            self._describe(views)
            self.gamma_ = 0.0 if structure is None else self.gamma
            if self.gamma_ == "auto":
                trials = (clone(self).set_params(gamma=gamma) for gamma in _GAMMAS)
                scores = [own.held_out(views, structure=structure, n_folds=1) for own in trials]
                self.gamma_ = _GAMMAS[int(np.argmax([own.mean() for own in scores]))]
            self._remember(views)
            self._scales, squares = {}, []
            for name in views.tables:
                self._scales[name], own = _scale(views, name)
                squares.append(own)
            self._learn(views, self._samples(views, structure), squares)
        return self

    def _describe(self, views: Views) -> None:
        names = pd.Index(list(views.tables), tupleize_cols=False)
        present = np.transpose([np.isin(range(len(views)), rows) for rows in views.rows.values()])
        overlaps = present.T.astype(int) @ present
        if (pieces := components(sparse.csr_array(overlaps >= 3))).any():
            raise ValueError(
                f"Fewer than 3 samples link {examples(names[pieces == 0])} to "
                f"{examples(names[pieces > 0])}. Check that the views spell the samples' names "
                "alike. For data sets that share only features, use bridge."
            )
        if len(apart := np.argwhere(overlaps == 0)):
            message = (
                f"No sample has both of {examples(names[apart[0]])}: only the model links them."
            )
            warnings.warn(message, stacklevel=3)
        self.overlaps_ = pd.DataFrame(overlaps, names, names)
        patterns, counts = np.unique(present, axis=0, return_counts=True)
        self.patterns_ = pd.DataFrame(patterns, columns=names).assign(n_samples=counts)[::-1]

    def _samples(self, views: Views, structure: Structure | None) -> Samples:
        blocks, rough = [], None
        for name, table in views.tables.items():
            (means, factor, used), gaps = self._scales[name], views.gaps[name]
            values = table.values if used.all() else table.values[:, used]
            own = Scaled(None, means[used], np.full(used.sum(), factor)).like(values)
            seen = None if gaps is None else 1.0 - gaps[:, used]
            own = own if seen is None else Scaled.plain(own.dense() * seen)
            blocks.append(Block(own, views.rows[name], seen))
        if (structure := checked_structure(structure, len(views), views.samples)) is not None:
            if (links := structure.links()) is None or structure.nuisance().shape[1] > 1:
                raise ValueError(
                    "MosaicFactors needs a structure with time, space or a graph, and without "
                    "batches or covariates. Remove those first, with BatchRemover."
                )
            rough = self.gamma_ * laplacian(links) if self.gamma_ else None
        return Samples(blocks, len(views), rough)

    def _learn(self, views: Views, samples: Samples, squares: list[np.ndarray]) -> None:
        seed = as_seed(self.random_state)
        factors, tol = samples.principal(self.n_components, seed), 100 * self.tol
        while True:  # roughly, until the idle factors are gone
            loadings, factors, bounds = ascend(samples, factors, squares, self.max_iter, tol)
            parts = zip(samples.blocks, loadings, squares, strict=True)
            shares = np.transpose([_explained(factors, *part) for part in parts])
            order = np.argsort(-shares.sum(axis=1), kind="stable")
            kept = order[shares.max(axis=1)[order] >= max(self.min_variance, 1e-6)]
            kept = kept if len(kept) else order[:1]
            if len(kept) == len(order):
                if tol == self.tol:
                    break
                tol = self.tol
            narrow = factors.covariances[:, kept][:, :, kept]
            factors = Factors(factors.means[:, kept], narrow, factors.kinds)
        self._principal = {
            name: Principal.of(
                completed(block, view, factors.means), block.rows, own / block.counts, seed
            )
            for name, block, view, own in zip(
                views.tables, samples.blocks, loadings, squares, strict=True
            )
        }
        if shares.max(initial=0) < self.min_variance:
            message = "No factor explains enough of any view, so the embedding means nothing."
            warnings.warn(f"{message} Keep fewer features, or try SparseCCA.", stacklevel=3)
        if len(bounds) == self.max_iter:
            message = f"MosaicFactors did not converge in max_iter={self.max_iter} rounds."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        signs = fix_signs(np.vstack([view.weights for view in loadings]))
        turn, columns = np.diag(signs)[:, order], pd.RangeIndex(1, len(order) + 1, name="factor")
        self._views, self.loadings_, self.noise_sd_ = {}, {}, {}
        for (name, features), view in zip(self.features_.items(), loadings, strict=True):
            own = replace(view, weights=view.weights @ turn, axes=turn.T @ view.axes)
            self._views[name], (_, factor, used) = own, self._scales[name]
            weights, noise = np.zeros((len(used), len(order))), np.zeros(len(used))
            weights[used], noise[used] = own.weights / factor, own.precisions**-0.5 / factor
            self.loadings_[name] = pd.DataFrame(weights, features, columns)
            self.noise_sd_[name] = pd.Series(noise, features)
        self.bounds_ = np.array(bounds)
        self.variance_explained_ = pd.DataFrame(shares[order], columns, self.overlaps_.columns)
        spreads = np.sqrt(factors.covariances.diagonal(axis1=1, axis2=2))[:, order]
        self.factors_ = pd.DataFrame(factors.means @ turn, views.index, columns)
        self.factor_sd_ = pd.DataFrame(spreads[factors.kinds], views.index, columns)
        self.embedding_ = self._embed(views, self.factors_.to_numpy())

    def _embed(self, views: Views, means: np.ndarray) -> Any:
        shares = self.variance_explained_.clip(0).sum(axis=1)
        return views.label(means * np.sqrt(shares.to_numpy()), shares.index)

    def transform(self, views: Any, *, structure: Structure | None = None) -> Any:
        """The joint embedding of samples that have any of the views."""
        views = self._new_views(views)
        with working(self.n_jobs, self.verbose):
            factors = self._samples(views, structure).infer([self._views[k] for k in views.tables])
        return self._embed(views, factors.means)

    def fit_transform(
        self, views: Any, y: Any = None, *, structure: Structure | None = None
    ) -> Any:
        """Fit, and return `embedding_`."""
        views = Views.of(views)
        check_outcome_order(y, views.samples)
        return self.fit(views, structure=structure).embedding_

    def _guesses(
        self, views: Views, structure: Structure | None, names: Iterable[Any]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The expected values of these views in every sample, and their standard deviations."""
        samples, new = self._samples(views, structure), {}
        factors = samples.infer([self._views[name] for name in views.tables])
        for name, block in zip(views.tables, samples.blocks, strict=True):
            scores = completed(block, self._views[name], factors.means).times(
                self._principal[name].axes
            )
            new[name] = replace(self._principal[name], rows=block.rows, scores=scores)
        for name in names:
            expected, variances = from_factors(self._views[name], factors)
            if self.imputation == "regression" and samples.rough is None:
                from_other_views(name, self._principal, new, expected, variances)
            center, factor, used = self._scales[name]
            values, sd = np.tile(center, (len(views), 1)), np.zeros((len(views), len(used)))
            values[:, used] += expected / factor
            sd[:, used] = np.sqrt(variances) / factor
            yield values, sd

    def impute(self, views: Any, *, structure: Structure | None = None) -> Imputation:
        """Every view for every sample, as dense tables."""
        views, result = self._new_views(views), Imputation({}, {}, {})
        n, width = len(views), sum(map(len, self.features_.values()))
        check_memory(26 * n * width, f"Imputing {n:,} x {width:,} values", "Pass fewer samples.")
        with working(self.n_jobs, self.verbose):
            guesses = list(self._guesses(views, structure, self.features_))
        for name, (values, sd) in zip(self.features_, guesses, strict=True):
            is_imputed = np.ones(values.shape, bool)
            if name in views.tables:
                rows, gaps = views.rows[name], views.gaps[name]
                is_imputed[rows] = False if gaps is None else gaps
                values[rows] = np.where(
                    is_imputed[rows], values[rows], views.tables[name].to_array()
                )
            sd *= is_imputed
            for found, own in zip(vars(result).values(), (values, sd, is_imputed), strict=True):
                found[name] = pd.DataFrame(own, views.index, self.features_[name], copy=False)
        return result

    def _misses(self, views: Views, name: Any, guess: np.ndarray, rows: Any) -> list[float]:
        """The squared error of a guess, and of the means, in some rows of a view."""
        truth, gaps = Scaled.plain(views.tables[name].values).dense(rows), views.gaps[name]
        return [
            ((truth - own) ** 2).sum(where=gaps is None or ~gaps[rows])
            for own in (guess[views.rows[name][rows]], self._scales[name][0])
        ]

    def held_out(
        self, views: Any, *, structure: Structure | None = None, n_folds: int = 5
    ) -> pd.Series:
        """Each view's R² in imputation, from new fits with a fifth of its rows hidden.

        Fewer than 5 folds hide only some of the fifths.
        """
        check_integer("n_folds", n_folds)
        views, fifths = Views.of(views), 5
        turns = np.random.default_rng(as_seed(self.random_state)).permutation(len(views))
        left = np.zeros((2, len(views.tables)))
        for fold in range(min(n_folds, fifths)):
            shown, hidden = views[:], {}
            counts = np.bincount(np.concatenate(list(views.rows.values())), minlength=len(views))
            for m, (name, rows) in enumerate(views.rows.items()):
                hidden[name] = (turns[rows] + m) % fifths == fold
                hidden[name] &= (counts[rows] > 1) | (structure is not None)
                counts[rows[hidden[name]]] -= 1
                shown.keep(name, np.flatnonzero(~hidden[name]))
            model = clone(self).fit(shown, structure=structure)
            for m, (name, (guess, _)) in enumerate(
                zip(hidden, model._guesses(shown, structure, hidden), strict=True)
            ):
                left[:, m] += model._misses(views, name, guess, hidden[name])
        with np.errstate(invalid="ignore"):
            return pd.Series(1 - left[0] / left[1], list(views.tables), name="held-out R²")

    def score(self, views: Any, y: Any = None) -> float:
        """The mean R² of imputing each view of these samples from their others."""
        views, found = self._new_views(views), []
        for name in views.tables:
            others = views[:]
            others.keep(name, np.arange(0))
            guess, _ = next(self._guesses(others, None, [name]))
            left, whole = self._misses(views, name, guess, slice(None))
            found += [1 - left / whole] if whole else []
        return float(np.mean(found))


def _scale(views: Views, name: Any) -> tuple[tuple[np.ndarray, float, np.ndarray], np.ndarray]:
    """Means, the factor for a mean variance of 1, and which features vary; then their squares."""
    values, gaps = Scaled.plain(views.tables[name].values).values, views.gaps[name]
    counts = np.full(values.shape[1], values.shape[0]) - (0 if gaps is None else gaps.sum(axis=0))
    if counts.min() == 0:
        names = views.tables[name].column_names
        empty = np.flatnonzero(counts == 0) if names is None else names[counts == 0]
        raise ValueError(f"These features of view {name!r} have no values: {examples(empty)}.")
    if gaps is None:
        means, variances = column_moments(values)
    else:
        masked = np.ma.array(values, mask=gaps)
        means, variances = masked.mean(axis=0).data, masked.var(axis=0).data
        variances = variances * (masked.max(axis=0) > masked.min(axis=0)).data
    if not (used := variances > 0).any():
        raise ValueError(f"No feature of view {name!r} varies.")
    factor = float(variances[used].mean() ** -0.5)
    return (means, factor, used), (counts * variances)[used] * factor**2


def _explained(factors: Factors, block: Block, view: Loadings, squares: np.ndarray) -> np.ndarray:
    """1 - ‖Y - zw'‖² / ‖Y‖² for each factor, both centred on the values that were seen."""
    z = factors.means[block.rows]
    energies = block.sums(z**2) - block.sums(z) ** 2 / block.counts[:, None]
    gains = 2 * view.weights * block.table.back(z) - view.weights**2 * energies
    return (gains.sum(axis=0) / squares.sum()).clip(0)
