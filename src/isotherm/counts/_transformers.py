"""Normalisers as scikit-learn transformers, which learn only in `fit`."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from isotherm.core import Estimator, Matrix, as_matrix, check_choice, check_number
from isotherm.counts._cytometry import arcsinh
from isotherm.counts._normalize import as_given, library_sizes, root_counts, scaled


class FeatureTransformer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Gives new values for the same features. Names are kept, and sparse input may stay sparse."""

    _takes_counts = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.positive_only = True, self._takes_counts
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X, with a row a sample. y is ignored."""
        matrix = as_matrix(X)
        self._learn(matrix)
        self._set_features(matrix.column_names, matrix.shape[1])
        return self

    def transform(self, X: Any) -> Any:
        """The new values."""
        matrix = self._new_cells(X)
        return self._as_given(self._apply(matrix), matrix, X)

    def _as_given(self, result: Matrix, matrix: Matrix, X: Any) -> Any:
        is_filled = matrix.is_sparse and not result.is_sparse
        return matrix.label(result.values) if is_filled else as_given(result, matrix, X)

    def _learn(self, matrix: Matrix) -> None:
        self._apply(matrix)

    def _apply(self, matrix: Matrix) -> Matrix:
        raise NotImplementedError


class LibrarySize(FeatureTransformer):
    """Scale each sample to one total: `target_sum`, or the median of the fit, as `target_sum_`.

    `scale` is "linear", "log" for log(1 + x), or "sqrt", which is `normalize`.

    Examples
    --------
    >>> LibrarySize().fit([[1, 3], [2, 2]]).transform([[6, 2]]).tolist()
    [[3.0, 1.0]]
    """

    def __init__(self, target_sum: float | None = None, *, scale: str = "linear") -> None:
        self.target_sum = target_sum
        self.scale = scale

    def _learn(self, matrix: Matrix) -> None:
        check_number("target_sum", self.target_sum, exclusive=True, also=[None])
        check_choice("scale", self.scale, ["linear", "log", "sqrt"])
        median = float(np.median(library_sizes(matrix)))
        self.target_sum_ = self.target_sum or median

    def _apply(self, matrix: Matrix) -> Matrix:
        if self.scale == "sqrt":
            return root_counts(matrix, library_sizes(matrix), self.target_sum_)
        factors = (self.target_sum_ / library_sizes(matrix)).astype(matrix.dtype)
        return matrix.revalued(_logs if self.scale == "log" else scaled, factors)


def _logs(block: Matrix, factors: np.ndarray) -> np.ndarray:
    return np.log1p(scaled(block, factors))


class MedianOfRatios(FeatureTransformer):
    """Divide each sample by its median ratio to the features' geometric means.

    It assumes that most features do not change (Anders and Huber 2010). With `zeros="skip"`, a
    sample's zeros are left out. `"drop"` uses only features that have none in the fit.

    Attributes
    ----------
    size_factors_
        Those of the fitted samples, with a geometric mean of 1.
    reference_
        The log of each feature's level at a size factor of 1, or NaN if it is not used.

    Examples
    --------
    >>> MedianOfRatios().fit([[1, 4, 0], [2, 8, 6], [4, 16, 3]]).size_factors_.round(6)
    array([0.5, 1. , 2. ])
    """

    def __init__(self, zeros: str = "skip") -> None:
        self.zeros = zeros

    def _learn(self, matrix: Matrix) -> None:
        check_choice("zeros", self.zeros, ["skip", "drop"])
        library_sizes(matrix)
        (logs, seen), n = matrix.total(_log_sums), matrix.shape[0]
        if not (is_used := seen >= (1 if self.zeros == "skip" else n)).any():
            raise ValueError("Every feature has a zero. Use zeros='skip'.")
        self.reference_ = np.where(is_used, logs / n, np.nan)
        factors = self._size_factors(matrix)
        self.reference_ += (level := np.log(factors).mean())
        self.size_factors_ = factors / np.exp(level)

    def _size_factors(self, matrix: Matrix) -> np.ndarray:
        library_sizes(matrix)
        logs = matrix.fill(np.empty(matrix.shape[0]), partial(_median_ratios, self.reference_))
        if len(empty := np.flatnonzero(np.isnan(logs))):
            raise ValueError(f"These have none of the fitted features: {matrix.name_rows(empty)}.")
        return np.exp(logs)

    def _apply(self, matrix: Matrix) -> Matrix:
        return matrix.revalued(scaled, (1 / self._size_factors(matrix)).astype(matrix.dtype))


def _positive_logs(block: Matrix) -> sparse.csr_array:
    logs = sparse.csr_array(block.values, dtype=float, copy=True)
    logs.eliminate_zeros()
    np.log(logs.data, out=logs.data)
    return logs


def _log_sums(block: Matrix) -> np.ndarray:
    logs = _positive_logs(block)
    return np.array([np.bincount(logs.indices, own, block.shape[1]) for own in (logs.data, None)])


def _median_ratios(reference: np.ndarray, block: Matrix) -> np.ndarray:
    logs = _positive_logs(block)
    rows = (
        x[np.isfinite(x)] for x in np.split(logs.data - reference[logs.indices], logs.indptr[1:-1])
    )
    return np.array([np.median(x) if len(x) else np.nan for x in rows])


class CenteredLogRatio(FeatureTransformer):
    """log(x + `pseudocount`), less its mean in the sample (Aitchison 1982). The result is dense.

    Examples
    --------
    >>> CenteredLogRatio(0).fit_transform([[1.0, 2, 4]]).round(3).tolist()
    [[-0.693, 0.0, 0.693]]
    """

    def __init__(self, pseudocount: float = 0.5) -> None:
        self.pseudocount = pseudocount

    def _apply(self, matrix: Matrix) -> Matrix:
        check_number("pseudocount", self.pseudocount)
        library_sizes(matrix)
        if not self.pseudocount + matrix.summary.lows.min():
            raise ValueError("X has zeros, which need a pseudocount above 0.")
        logs = matrix.to_dense("Keep fewer features.")
        np.log(np.add(logs, self.pseudocount, out=logs), out=logs)
        logs -= logs.mean(axis=1, keepdims=True, dtype=float)
        return Matrix(logs)


class Arcsinh(FeatureTransformer):
    """`arcsinh`. The cofactor is 1 for scaled counts, 5 for mass cytometry, and 150 for flow."""

    _takes_counts = False

    def __init__(self, cofactor: Any = 1) -> None:
        self.cofactor = cofactor

    def _apply(self, matrix: Matrix) -> Matrix:
        if np.ndim(self.cofactor):
            return as_matrix(arcsinh(matrix, self.cofactor))
        return matrix.revalued(partial(_stored_arcsinh, self.cofactor))


def _stored_arcsinh(cofactor: float, block: Matrix) -> np.ndarray:
    entries = Matrix(block.stored.reshape(-1, 1))
    return arcsinh(entries, cofactor).reshape(block.stored.shape)
