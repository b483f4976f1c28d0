"""The zero-inflated mixture model."""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import ClusterMixin

from isotherm.core import Matrix, RandomState, check_integer, k_clusters, pca, working
from isotherm.factor._dropout import Observed, Residuals, shrinkage, zero_terms
from isotherm.factor._em import DropoutEstimator, Fit, block_size, over_cells, posteriors
from isotherm.factor._entries import Entries
from isotherm.factor._zifa import Factors

_START_FACTORS, _START_STEPS, _TRIAL_STEPS = 5, 10, 5


class ZIMM(ClusterMixin, DropoutEstimator):
    """A Gaussian mixture for values with a spike at zero, such as log2(1 + count).

    In cluster k a gene has the value x ~ N(μ_k, s_k), which is seen as zero with probability
    exp(-λx²). `dropout_curve` shows whether that law fits. A step of exact EM costs
    O(non-zeros K) for K clusters, and nothing is made dense.

    Parameters
    ----------
    n_clusters
        "auto" takes the number of least BIC, up to 32, on at most 5,000 cells.
    n_init
        How many starts to try, from k-means on `ZIFA`'s factors and on principal components.
    max_iter, tol
        EM stops when a step adds under `tol` to the log-likelihood for each entry of X.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    labels_, probabilities_
        Each cell's cluster, numbered from the largest, and its probability of each.
    weights_, means_, variances_
        The clusters' shares; and μ and s, of shape (clusters, genes).
    decay_
        λ. It is infinite if X has no zeros, which leaves a plain mixture.
    n_clusters_, bic_search_
        The number of clusters, and for "auto" the BIC of each number tried.
    dropout_curve_
        The `DropoutCurve` of X.
    loglike_, n_iter_
        The log-likelihood at each step, and their number.
    empty_features_
        The genes that were all zero. They are set aside, and their parameters are 0.

    References
    ----------
    Pierson and Yau, the ZIMM software (github.com/epierson9/ZIMM).

    Examples
    --------
    >>> from isotherm.datasets import dropout
    >>> ZIMM().fit(dropout(300, 30, n_factors=4, n_clusters=3)).n_clusters_
    3
    """

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        n_init: int = 5,
        max_iter: int = 500,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> ZIMM:
        """Fit to X: cells by genes (array, sparse, DataFrame, AnnData), on a log scale from 0."""
        check_integer("n_clusters", self.n_clusters, also=["auto"])
        check_integer("n_init", self.n_init)
        seed, search = self._seed(), None
        fit_size = partial(self._fit_size, seed, cache(partial(self._views, seed)))
        with working(self.n_jobs, self.verbose):
            data = self._observe(X)
            n_distinct = len(data.matrix.distinct_rows()[0])
            if isinstance(self.n_clusters, str):
                fit, search = self._choose(fit_size, data, n_distinct // 2)
            elif self.n_clusters > n_distinct:
                raise ValueError(
                    f"n_clusters={self.n_clusters}, but X has {n_distinct:,} different cells."
                )
            else:
                fit = fit_size(data, self.n_clusters)
            model = fit.model.by_size()
            if search is None and len(model.weights) != self.n_clusters:
                raise ValueError(
                    f"n_clusters={self.n_clusters}, but only {len(model.weights)} differ."
                )
            probabilities = over_cells(partial(posteriors, model), data.matrix)
        self._record(replace(fit, model=model), search, data)
        self.probabilities_, self.labels_ = probabilities, probabilities.argmax(axis=1)
        self.n_clusters_, self.weights_ = len(model.weights), model.weights
        self.means_, self.variances_ = map(self._for_all_genes, (model.means, model.variances))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each cell's probability of each cluster."""
        return self._each_cell(posteriors, X)

    def predict(self, X: Any) -> np.ndarray:
        """Each cell's most probable cluster."""
        return self.predict_proba(X).argmax(axis=1)

    def _views(self, seed: int, data: Observed, size: int) -> list[np.ndarray]:
        """Rough factors, each scaled by how much it moves the genes; and principal components."""
        start = Factors.start(data, size, seed, shared=True)
        model = self._climb(start, data, _START_STEPS).model.upright()
        scales = np.linalg.norm(model.effects[:, :-1], axis=0)
        factors = over_cells(partial(posteriors, model), data.matrix) * scales
        components = pca(data.matrix, size, seed).transform(data.matrix)
        return [factors, components] if components.size else [factors]

    def _fit_size(self, seed: int, views_of: Any, data: Observed, size: int) -> Fit:
        if size == 1:
            return self._climb(Mixture.start(data, np.zeros(data.n_cells, np.intp)), data)
        views = views_of(data, _START_FACTORS * (1 if size <= _START_FACTORS + 1 else 2))
        trials, labels = {}, np.empty(data.n_cells, np.intp)
        for start in range(self.n_init):
            points = views[-1 if start == 1 else 0]
            order = np.argsort(points[:, 0], kind="stable")  # so the rows' order changes nothing
            labels[order] = k_clusters(points[order], size, seed + start, at_most=True)
            if (key := np.sort(np.bincount(labels)).tobytes()) not in trials:
                trials[key] = self._climb(Mixture.start(data, labels), data, _TRIAL_STEPS)
        best = max(trials.values(), key=lambda fit: (len(fit.model.weights), fit.trace[-1]))
        return self._climb(best.model, data)


@dataclass(frozen=True, eq=False)
class Mixture:
    """ZIMM's parameters, with a row a gene and a column a cluster."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    decay: float
    floors: np.ndarray

    @classmethod
    def start(cls, data: Observed, labels: np.ndarray) -> Mixture:
        """The best parameters for these clusters, from those of all cells."""
        size = int(labels.max()) + 1
        sums = data.matrix.total(
            partial(_labelled_sums, size), labels, size=block_size(data.matrix)
        )
        n_seen, totals, squares = sums[:, :-1]
        scatter = np.sum(squares - totals**2 / np.maximum(n_seen, 1))
        usual = max(scatter / max(1, np.maximum(n_seen - 1, 0).sum()), 1e-4 * data.pooled_variance)
        # A gene seen a few times in a cluster may have almost no spread there, by chance.
        floors = usual * np.minimum(0.5, 20 / np.maximum(n_seen, 1))
        variances = (data.variances[:, None] + usual) / 2 + floors
        return cls(np.ones(size) / size, totals, variances, data.curve.decay, floors)._maximize(
            data, sums
        )

    @property
    def n_parameters(self) -> int:
        """Means, variances, weights that sum to 1, and λ."""
        return 2 * self.means.size + len(self.weights)

    @cached_property
    def _terms(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Log P(cell, cluster) if all is zero, and the coefficients of 1, y and y² otherwise."""
        weights, constants = zero_terms(self.variances, self.decay)
        zero, slopes = -(weights * self.means**2 + constants) / 2, self.means / self.variances
        seen = -(slopes * self.means + np.log(2 * np.pi * self.variances)) / 2
        return np.log(self.weights) + zero.sum(axis=0), [seen - zero, slopes, -0.5 / self.variances]

    def infer(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """See `Model.infer`."""
        empty, tables = self._terms
        joint = empty + sum(entries.by_cell(power, table) for power, table in enumerate(tables))
        peaks = joint.max(axis=1, keepdims=True)
        joint = np.exp(np.maximum(joint - peaks, -200))  # denormal numbers are slow
        totals = joint.sum(axis=1, keepdims=True)
        return joint / totals, (peaks + np.log(totals))[:, 0]

    def dropped(self, entries: Entries, genes: np.ndarray) -> np.ndarray:
        """See `Model.dropped`."""
        expected = shrinkage(self.variances[genes], self.decay) * self.means[genes]
        return self.infer(entries)[0] @ expected.T

    def step(self, data: Observed) -> tuple[float, Mixture]:
        """See `Model.step`."""
        sums = data.matrix.total(self._sums, size=block_size(data.matrix))
        return float(sums[1, -1, 0]), self._maximize(data, sums)

    def _sums(self, block: Matrix) -> np.ndarray:
        entries = Entries(block)
        return _weighted_sums(entries, *self.infer(entries))

    def _maximize(self, data: Observed, sums: np.ndarray) -> Mixture:
        (n_seen, totals, squares), sizes = sums[:, :-1], sums[0, -1]
        n_zero, variances, decay = np.maximum(sizes - n_seen, 0), self.variances, self.decay
        for _ in range(3):
            means = totals / (n_seen + n_zero * variances * zero_terms(variances, decay)[0])
            misfit = squares - 2 * means * totals + n_seen * means**2
            residuals = Residuals(n_seen, misfit, n_zero, n_zero * means**2)
            variances = residuals.better_variances(variances, decay, self.floors)
            decay = data.best_decay(residuals.dropped_squares(variances, decay))
        return Mixture(sizes / sizes.sum(), means, variances, decay, self.floors)

    def by_size(self) -> Mixture:
        """With the largest cluster first."""
        order = np.argsort(-self.weights, kind="stable")
        means, variances, floors = (x[:, order] for x in (self.means, self.variances, self.floors))
        return Mixture(self.weights[order], means, variances, self.decay, floors)


def _weighted_sums(entries: Entries, shares: np.ndarray, likelihoods: np.ndarray) -> np.ndarray:
    """Σ share y^power, by power, gene and cluster. One more row holds sizes and the likelihood."""
    sums = np.pad([entries.by_gene(power, shares) for power in range(3)], ((0, 0), (0, 1), (0, 0)))
    sums[0, -1], sums[1, -1] = shares.sum(axis=0), likelihoods.sum()
    return sums


def _labelled_sums(size: int, block: Matrix, labels: np.ndarray) -> np.ndarray:
    return _weighted_sums(Entries(block), np.eye(size)[labels], np.zeros(1))
