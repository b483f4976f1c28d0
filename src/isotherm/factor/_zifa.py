"""Zero-inflated factor analysis."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from isotherm.core import (
    Matrix,
    RandomState,
    check_choice,
    check_integer,
    check_memory,
    compiled,
    fix_signs,
    pca,
    working,
)
from isotherm.factor._dropout import Observed, Residuals, shrinkage, zero_terms
from isotherm.factor._em import DropoutEstimator, Fit, block_size, over_cells, posteriors
from isotherm.factor._entries import Entries


class ZIFA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DropoutEstimator):
    """Factor analysis of values with a spike at zero, such as log2(1 + count).

    A cell has factors z ~ N(0, I), and a gene the value x ~ N(a'z + μ, s), which is seen as zero
    with probability exp(-λx²). `dropout_curve` shows whether that law fits. A step of exact EM
    costs O(non-zeros K² + (cells + genes) K³) for K factors, and nothing is made dense.

    Parameters
    ----------
    n_components
        The number of factors. "auto" takes that of least BIC, up to 32, on at most 5,000 cells.
    shared_noise
        Give all genes one noise variance, as in probabilistic PCA.
    max_iter, tol
        EM stops when a step adds under `tol` to the log-likelihood for each entry of X.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Attributes
    ----------
    embedding_
        Each cell's expected factors, the best determined first.
    components_, mean_, noise_variance_
        The loadings a, of shape (factors, genes); μ; and s.
    decay_
        λ. It is infinite if X has no zeros, which leaves plain factor analysis.
    n_components_, bic_search_
        The number of factors, and for "auto" the BIC of each number tried.
    dropout_curve_
        The `DropoutCurve` of X.
    loglike_, n_iter_
        The log-likelihood at each step, and their number.
    empty_features_
        The genes that were all zero. They are set aside, and their parameters are 0.

    References
    ----------
    Pierson and Yau (2015), "ZIFA: Dimensionality reduction for zero-inflated single-cell gene
    expression analysis", Genome Biology 16.

    Examples
    --------
    >>> from isotherm.datasets import dropout
    >>> model = ZIFA("auto").fit(dropout(300, 40, n_factors=3, decay=0.1))
    >>> model.n_components_, round(model.decay_, 2)
    (3, 0.1)
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        shared_noise: bool = False,
        max_iter: int = 500,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        random_state: RandomState = 0,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_components = n_components
        self.shared_noise = shared_noise
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> ZIFA:
        """Fit to X: cells by genes (array, sparse, DataFrame, AnnData), on a log scale from 0."""
        check_integer("n_components", self.n_components, also=["auto"])
        check_choice("shared_noise", self.shared_noise, [False, True])
        fit_size, search = partial(self._fit_size, self._seed()), None
        with working(self.n_jobs, self.verbose):
            data = self._observe(X)
            if isinstance(self.n_components, str):
                fit, search = self._choose(fit_size, data, len(data.used) // 2)
            elif self.n_components > max(2, min(data.n_cells, len(data.used))):
                raise ValueError(
                    f"n_components={self.n_components}, but X has {data.n_cells:,} cells and "
                    f"{len(data.used):,} genes with a non-zero. Lower it."
                )
            else:
                fit = fit_size(data, self.n_components)
            model = fit.model.upright()
            embedding = over_cells(partial(posteriors, model), data.matrix)
        self._record(replace(fit, model=model), search, data)
        self.embedding_ = embedding
        self.n_components_ = self._n_features_out = embedding.shape[1]
        self.components_, self.mean_, self.noise_variance_ = map(
            self._for_all_genes, (model.effects[:, :-1], model.effects[:, -1], model.variances)
        )
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit to X, and return its cells' factors."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """The expected factors of each cell, of shape (cells, factors)."""
        return self._each_cell(posteriors, X)

    def covariances(self, X: Any) -> np.ndarray:
        """How uncertain each cell's factors are, of shape (cells, factors, factors)."""
        return self._each_cell(_covariances, X)

    def _fit_size(self, seed: int, data: Observed, size: int) -> Fit:
        n_bytes = 80 * (len(data.used) + block_size(data.matrix)) * (size + 1) ** 2
        check_memory(n_bytes, f"Fitting {size:,} factors", "Lower n_components.")
        return self._climb(Factors.start(data, size, seed, shared=self.shared_noise), data)


@dataclass(frozen=True, eq=False)
class Factors:
    """ZIFA's parameters. A gene's `effects` are its loadings, and then its mean."""

    effects: np.ndarray
    variances: np.ndarray
    decay: float
    is_shared: bool

    @classmethod
    def start(cls, data: Observed, size: int, seed: int, *, shared: bool) -> Factors:
        """The principal axes, scaled to half the variance of the non-zero values."""
        effects = np.column_stack([np.zeros((len(data.used), size)), data.means])
        if size:
            axes = pca(data.matrix, size, seed)
            loadings = axes.loadings * np.sqrt(axes.variances / axes.variances.sum())
            effects[:, : loadings.shape[1]] = loadings * np.sqrt(data.variances.sum() / 2)
        variances = (data.variances * (not shared) + data.pooled_variance) / 2
        variances = np.maximum(variances, _floors(data, size, shared=shared))
        return cls(effects, variances, data.curve.decay, shared)

    @property
    def n_parameters(self) -> int:
        """Loadings up to a rotation, means, variances and λ."""
        n_genes, width = self.effects.shape
        rotations = (width - 1) * (width - 2) // 2
        return self.effects.size - rotations + (1 if self.is_shared else n_genes) + 1

    @cached_property
    def _forms(self) -> tuple[np.ndarray, np.ndarray]:
        """-2 log P(y | z) is a quadratic form in (z, 1), here as a lower triangle.

        Returns that of a cell with only zeros, and what each gene adds if it is not zero.
        """
        rows, columns = np.tril_indices(self.effects.shape[1])
        outer = self.effects[:, rows] * self.effects[:, columns]
        weights, constants = zero_terms(self.variances, self.decay)
        zero, seen = outer * weights[:, None], outer / self.variances[:, None]
        zero[:, -1] += constants
        seen[:, -1] += np.log(2 * np.pi * self.variances)
        return zero.sum(axis=0), seen - zero

    def moments(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """E[uu'] for u = (z, 1), as lower triangles; and log-likelihoods, without terms in y²."""
        empty, changes = self._forms
        forms = entries.by_cell(0, changes) + empty
        linear = entries.by_cell(1, self.effects / self.variances[:, None])
        return forms, _condition(forms, np.ascontiguousarray(linear))

    def infer(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """See `Model.infer`."""
        moments, likelihoods = self.moments(entries)
        likelihoods -= entries.by_cell(2, 0.5 / self.variances[:, None])[:, 0]
        return moments[:, -self.effects.shape[1] : -1].copy(), likelihoods

    def dropped(self, entries: Entries, genes: np.ndarray) -> np.ndarray:
        """See `Model.dropped`."""
        factors = self.moments(entries)[0][:, -self.effects.shape[1] :]
        return factors @ self.effects[genes].T * shrinkage(self.variances[genes], self.decay)

    def step(self, data: Observed) -> tuple[float, Factors]:
        """Only z is taken as missing, and not the dropped values, which makes steps far longer."""
        width, variances, decay = self.effects.shape[1], self.variances, self.decay
        sums = data.matrix.total(self._sums, size=block_size(data.matrix))
        likelihood = sums[-1, -1] - data.squares @ (0.5 / variances)
        moments, cross = _square(sums[:, :-width], width), sums[:-1, -width:]
        seen, zero = moments[:-1], moments[-1] - moments[:-1]
        floors = _floors(data, width - 1, shared=self.is_shared)
        for _ in range(2):
            ratios = variances * zero_terms(variances, decay)[0]
            effects = np.linalg.solve(seen + ratios[:, None, None] * zero, cross[..., None])[..., 0]
            misfit = data.squares - 2 * np.vecdot(effects, cross) + _quadratic(seen, effects)
            n_zero = data.n_cells - data.counts
            residuals = Residuals(data.counts, misfit, n_zero, _quadratic(zero, effects))
            variances = residuals.better_variances(variances, decay, floors, shared=self.is_shared)
            decay = data.best_decay(residuals.dropped_squares(variances, decay))
        # Parameter expansion (Liu, Rubin and Wu 1998): the factors are standardised afresh.
        root = np.linalg.cholesky(moments[-1, ::-1, ::-1] / data.n_cells)[::-1, ::-1]
        return float(likelihood), Factors(effects @ root, variances, decay, self.is_shared)

    def _sums(self, block: Matrix) -> np.ndarray:
        """By gene, Σuu' and Σyu over its non-zeros. Last, Σuu' and the likelihood of all cells."""
        entries, width = Entries(block), self.effects.shape[1]
        moments, likelihoods = self.moments(entries)
        totals = np.concatenate([moments.sum(axis=0), np.zeros(width - 1), [likelihoods.sum()]])
        by_gene = entries.by_gene(0, moments), entries.by_gene(1, moments[:, -width:])
        return np.vstack([np.hstack(by_gene), totals])

    def upright(self) -> Factors:
        """Rotated so that A' diag(1/s) A is diagonal and falls, with fixed signs."""
        loadings = self.effects[:, :-1]
        axes = np.linalg.eigh(loadings.T @ (loadings / self.variances[:, None]))[1][:, ::-1]
        loadings = loadings @ axes
        effects = np.column_stack([loadings * fix_signs(loadings), self.effects[:, -1]])
        return replace(self, effects=effects)


def _floors(data: Observed, size: int, *, shared: bool) -> np.ndarray:
    """The least noise of each gene. A rare one could be fitted exactly, and rule its cells."""
    shares = np.minimum(1, (size + 1) / (data.counts.mean() if shared else data.counts)) ** 2
    return data.pooled_variance * np.maximum(shares, 1e-4) * np.ones(len(data.used))


def _square(triangles: np.ndarray, width: int) -> np.ndarray:
    places = np.zeros((width, width), np.intp)
    places[np.tril_indices(width)] = np.arange(triangles.shape[1])
    return triangles[:, np.maximum(places, places.T)]


def _quadratic(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.vecdot(vectors, (matrices @ vectors[..., None])[..., 0])


def _covariances(model: Factors, block: Matrix) -> np.ndarray:
    moments = _square(model.moments(Entries(block))[0], model.effects.shape[1])
    return moments[:, :-1, :-1] - moments[:, :-1, -1:] * moments[:, -1:, :-1]


@compiled
def _condition(forms: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Replace each cell's form by E[uu'], and return log ∫ N(z; 0, I) exp(u'linear - u'form u/2).

    Sweeping out the factors leaves -covariance, -mean and the form's minimum in one matrix.
    """
    last = linear.shape[1] - 1
    work, pivots, likelihoods = (
        np.empty((last + 1, last + 1)),
        np.empty(last + 1),
        np.empty(len(forms)),
    )
    for cell in range(len(forms)):
        for a in range(last + 1):
            for b in range(a + 1):
                work[a, b] = forms[cell, a * (a + 1) // 2 + b]
        for a in range(last):
            work[a, a] += 1
            work[last, a] -= linear[cell, a]
        work[last, last] -= 2 * linear[cell, last]
        log_determinant = 0.0
        for k in range(last):
            for a in range(last + 1):
                pivots[a] = work[max(a, k), min(a, k)]
            inverse = 1 / pivots[k]
            log_determinant += np.log(pivots[k])
            for a in range(last + 1):
                for b in range(a + 1):
                    work[a, b] -= pivots[a] * inverse * pivots[b]
            for a in range(last + 1):
                work[max(a, k), min(a, k)] = pivots[a] * inverse
            work[k, k] = -inverse
        likelihoods[cell] = -(log_determinant + work[last, last]) / 2
        for a in range(last):
            for b in range(a + 1):
                forms[cell, a * (a + 1) // 2 + b] = work[last, a] * work[last, b] - work[a, b]
            forms[cell, last * (last + 1) // 2 + a] = -work[last, a]
        forms[cell, -1] = 1
    return likelihoods
