"""What the models with dropout share: their loop, their scores and their choice of size."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from isotherm.core import (
    Estimator,
    Matrix,
    as_matrix,
    check_integer,
    check_memory,
    check_number,
    positions_of,
    progress,
    working,
)
from isotherm.factor._dropout import Observed, check_values, log_survivals
from isotherm.factor._entries import SMALLEST, Entries

MOST_TRIED = 32
_CHOICE_CELLS = 5000
_BLOCK_CELLS = 4096


class Model(Protocol):
    """Parameters, over the genes that have a non-zero."""

    @property
    def decay(self) -> float:
        """λ."""

    @property
    def n_parameters(self) -> int:
        """How many are free."""

    def step(self, data: Observed) -> tuple[float, Self]:
        """The log-likelihood of these parameters, and better ones."""

    def infer(self, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's posterior, and its log-likelihood but for `log_survivals`."""

    def dropped(self, entries: Entries, genes: np.ndarray) -> np.ndarray:
        """What each cell's value of these genes is expected to be, had it been seen as zero."""


@dataclass(frozen=True)
class Fit:
    """Where EM ended, and the log-likelihood on the way there."""

    model: Any
    trace: list[float]
    has_converged: bool


class DropoutEstimator(Estimator):
    """A model of values that are Gaussian given a hidden state, and then drop out."""

    max_iter: int
    tol: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def score_samples(self, X: Any) -> np.ndarray:
        """The log-likelihood of each cell. Genes that were all zero in the fit do not count."""
        return self._each_cell(_log_likelihoods, X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the cells."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on X. Lower is better."""
        scores = self.score_samples(X)
        return _bic(self._model, scores.sum(), len(scores))

    def impute(self, X: Any, genes: Any = None) -> Any:
        """X with each zero replaced by the value that is expected to have dropped out there.

        That is below what the cell's state predicts, since small values drop out more often.
        `genes` are names, positions or a mask. Input with names gives a DataFrame.
        """
        matrix, names = self._checked(X), self._feature_names()
        every = np.arange(matrix.shape[1])
        wanted = every if genes is None else positions_of(genes, names, len(every))
        shape = matrix.shape[0], len(wanted)
        check_memory(shape[0] * shape[1] * matrix.dtype.itemsize, "Imputing", "Pass fewer genes.")
        is_used = np.isin(wanted, self._used)
        places = np.searchsorted(self._used, wanted[is_used])
        part = partial(_imputed, self._model, self._used, wanted, is_used, places)
        with working(self.n_jobs, self.verbose):
            filled = matrix.fill(np.empty(shape, matrix.dtype), part, size=2**21 // shape[1] + 1)
        names = matrix.column_names if names is None else names
        return Matrix(filled, matrix.row_names, None if names is None else names[wanted]).label(
            filled
        )

    def _checked(self, X: Any) -> Matrix:
        check_values(matrix := self._new_cells(X))
        return matrix

    def _each_cell(self, function: Callable[..., np.ndarray], X: Any) -> np.ndarray:
        with working(self.n_jobs, self.verbose):
            matrix = self._checked(X).columns(self._used)
            return over_cells(partial(function, self._model), matrix)

    def _observe(self, X: Any) -> Observed:
        check_integer("max_iter", self.max_iter)
        check_number("tol", self.tol)
        matrix = as_matrix(X)
        if matrix.shape[0] < 2:
            raise ValueError("A fit needs at least 2 cells, but X has 1 sample.")
        (data := Observed(matrix)).check_graded()
        return data

    def _climb(self, model: Model, data: Observed, max_iter: int | None = None) -> Fit:
        """EM, until a step gains under `tol` for each entry of the matrix."""
        trace: list[float] = []
        enough, last = self.tol * data.n_cells * len(data.used), max_iter or self.max_iter
        for count in progress(range(1, last + 1), "EM steps"):
            likelihood, better = model.step(data)
            trace.append(likelihood + data.log_survival(model.decay))
            if count > 1 and trace[-1] - trace[-2] <= enough:
                return Fit(model, trace, True)
            model = better if count < last else model
        return Fit(model, trace, False)

    def _choose(
        self, fit: Callable[[Observed, int], Fit], data: Observed, most: int
    ) -> tuple[Fit, pd.Series]:
        """The size of least BIC: doubled while that helps, and then closed in on."""
        sample, scores = _sample(data), {}
        fits: dict[int, Fit] = {}

        def best_after(*sizes: int) -> int:
            for size in sorted(set(sizes) - set(fits)):
                fits[size] = fit(sample, size)
                scores[size] = _bic(fits[size].model, fits[size].trace[-1], sample.n_cells)
            return min(scores, key=scores.__getitem__)

        best, most = best_after(1), min(most, MOST_TRIED, sample.n_cells - 1)
        while max(fits) < min(most, 4 * best):
            best = best_after(min(most, 2 * max(fits)))
        while not {max(1, best - 1), min(max(1, most), best + 1)} <= set(fits):
            below = max((size for size in fits if size < best), default=best)
            above = min((size for size in fits if size > best), default=best)
            best = best_after((below + best) // 2, (best + above + 1) // 2)
        search = pd.Series(scores, name="bic").sort_index()
        return fits[best] if sample is data else fit(data, best), search

    def _record(self, fit: Fit, search: pd.Series | None, data: Observed) -> None:
        if not fit.has_converged:
            message = f"EM was still gaining after max_iter={self.max_iter} steps. Raise it."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self._model, self._used = fit.model, data.used
        self.decay_, self.bic_search_ = fit.model.decay, search
        self.dropout_curve_ = data.curve
        self.loglike_, self.n_iter_ = np.array(fit.trace), len(fit.trace)
        self.empty_features_ = np.delete(np.asarray(data.gene_labels()), data.used)
        self._set_features(data.names, data.n_genes)

    def _for_all_genes(self, values: np.ndarray) -> np.ndarray:
        """A row a used gene becomes a column a gene, with zeros for those set aside."""
        widened = np.zeros((self.n_features_in_, *values.shape[1:]))
        widened[self._used] = values
        return widened.T


def over_cells(function: Callable[[Matrix], np.ndarray], matrix: Matrix) -> np.ndarray:
    """A row of results a cell. Identical cells get identical ones, however BLAS rounds."""
    results = np.concatenate(list(matrix.map_blocks(function, size=block_size(matrix))))
    first, inverse = matrix.distinct_rows()
    return results[first[inverse]]


def block_size(matrix: Matrix) -> int:
    """Rows enough to outweigh a block's table of sums by gene, and two blocks for two threads."""
    n, width = matrix.shape
    stored = matrix.summary.n_nonzero.sum() / n if matrix.is_sparse else width
    return int(
        min(_BLOCK_CELLS, 2**20 / max(1, stored) + 64, max(n / 2 + 1, 2**16 / max(1, stored)))
    )


def posteriors(model: Model, block: Matrix) -> np.ndarray:
    """Each cell's factors, or its probability of each cluster."""
    return model.infer(Entries(block))[0]


def _log_likelihoods(model: Model, block: Matrix) -> np.ndarray:
    entries = Entries(block)
    return model.infer(entries)[1] + log_survivals(entries, model.decay, block.shape[1])


def _imputed(
    model: Model,
    used: np.ndarray,
    wanted: np.ndarray,
    is_used: np.ndarray,
    places: np.ndarray,
    block: Matrix,
) -> np.ndarray:
    values = block.columns(wanted).dense(np.float64)
    expected = np.zeros(values.shape)
    expected[:, is_used] = model.dropped(Entries(block.columns(used)), places)
    return np.where(values >= SMALLEST, values, expected)


def _bic(model: Model, log_likelihood: float, n_cells: int) -> float:
    return float(model.n_parameters * np.log(n_cells) - 2 * log_likelihood)


def _sample(data: Observed) -> Observed:
    """A few thousand cells, the same in any order of the rows."""
    if data.n_cells <= _CHOICE_CELLS:
        return data
    first, inverse = data.matrix.distinct_rows()
    drawn = np.random.default_rng(0).permutation(data.n_cells)[:_CHOICE_CELLS]
    return Observed(Matrix(data.matrix.take(first[np.sort(inverse)[drawn]])))
