"""The law that ZIFA and ZIMM share: a value x is seen as zero with probability exp(-λx²)."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize_scalar

from isotherm.core import Matrix, as_matrix, compiled
from isotherm.factor._entries import SMALLEST, Entries

_LARGEST_RATING = 100
_LARGEST_VALUE = 1e12
_MOST_TIES = 0.87  # on thinned counts, ZIFA matches PCA at 0.83 and fails at 0.91
_BIN_BITS = 45  # of a float64, which leaves 128 bins to each doubling
_FIRST_BIN, _LAST_BIN = np.array([SMALLEST, _LARGEST_VALUE]).view(np.int64) >> _BIN_BITS


@dataclass(frozen=True, eq=False)
class DropoutCurve:
    """How each gene's share of zeros falls with the mean of its other values.

    Attributes
    ----------
    decay
        λ in the least-squares curve exp(-λ mean²); infinite if there are no zeros.
    residual
        The mean absolute gap between the genes and the curve. Above about 0.1, the law fits badly.
    table
        Each gene's non-zero `mean`, `zero_share` and `expected` share. All-zero genes have NaN.
    """

    decay: float
    residual: float
    table: pd.DataFrame


def dropout_curve(X: Any) -> DropoutCurve:
    """Fit p0 = exp(-λμ²) over genes, to see if `ZIFA` and `ZIMM` suit these log-scale values.

    Examples
    --------
    >>> from isotherm.datasets import dropout
    >>> round(dropout_curve(dropout(2000, 50, n_factors=1, decay=0.1)).decay, 1)
    0.1
    """
    return Observed(as_matrix(X)).curve


def check_values(matrix: Matrix) -> None:
    """Require a scale that starts at zero."""
    if (least := matrix.summary.lows.min()) <= -SMALLEST:
        raise ValueError(
            f"Negative values in data: X goes down to {least:.3g}. Dropout needs values that start "
            "at 0, such as log2(1 + count), and not centred or scaled ones."
        )
    if (most := matrix.summary.highs.max()) > _LARGEST_VALUE:
        raise ValueError(f"X goes up to {most:.3g}, and the limit is 1e12. Pass log2(1 + X).")


class Observed:
    """What one pass learns of the non-zero values. Genes that have none are set aside."""

    def __init__(self, matrix: Matrix) -> None:
        check_values(matrix)
        if matrix.summary.is_whole and matrix.summary.highs.max() > _LARGEST_RATING:
            warnings.warn("X looks like raw counts. Pass log2(1 + count).", stacklevel=4)
        self.names, (self.n_cells, self.n_genes) = matrix.column_names, matrix.shape
        self.used = np.flatnonzero(matrix.summary.highs >= SMALLEST)
        if not len(self.used):
            raise ValueError("X holds only zeros.")
        self.matrix = matrix.columns(self.used).kept()
        genes, bins = np.split(self.matrix.total(_moments), [len(self.used)])
        self.counts, sums, self.squares = genes.T
        self.means = sums / self.counts
        self.variances = np.maximum(self.squares / self.counts - self.means**2, 0)
        self.has_zeros = bool((self.counts < self.n_cells).any())
        # Two points stand for each bin, so that no later sum over the non-zeros needs a pass.
        weights, sums, squares = bins[bins[:, 0] > 0].T
        centers = sums / weights
        spread = np.sqrt(np.maximum(squares / weights - centers**2, 0))
        self._weights = np.tile(weights / 2, 2)
        self._nodes = np.append(centers - spread, centers + spread) ** 2

    @property
    def pooled_variance(self) -> float:
        """The variance of a non-zero value within its gene; never zero."""
        variance = np.average(self.variances, weights=self.counts)
        return max(float(variance), 1e-6 * self.squares.sum() / self.counts.sum())

    @cached_property
    def curve(self) -> DropoutCurve:
        """See `dropout_curve`."""
        shares, squares, decay = 1 - self.counts / self.n_cells, self.means**2, np.inf

        def misfit(log_decay: float) -> float:
            return np.sum((np.exp(-np.exp(log_decay) * squares) - shares) ** 2)

        if self.has_zeros:
            grid = np.arange(-14, 4) - np.log(np.median(squares))
            best = min(grid, key=misfit)
            decay = float(np.exp(minimize_scalar(misfit, bounds=(best - 1, best + 1)).x))
        expected = np.exp(-decay * squares)
        columns = {"mean": self.means, "zero_share": shares, "expected": expected}
        table = pd.DataFrame(columns, self.used).reindex(range(self.n_genes))
        table = table.fillna({"zero_share": 1}).set_axis(pd.Index(self.gene_labels()))
        return DropoutCurve(decay, float(np.abs(shares - expected).mean()), table)

    def check_graded(self) -> None:
        """Refuse presence and absence, which these models cannot explain by any hidden state."""
        n_tied, n_others = self.matrix.total(_ties)
        if n_tied > max(_MOST_TIES * n_others, 20):
            raise ValueError(
                f"{n_tied / n_others:.0%} of the non-zeros equal their cell's smallest, so X tells "
                "little but presence and absence, and dropout needs graded values. Keep the more "
                "abundant genes, or use PCA or PHATE."
            )

    def gene_labels(self) -> Any:
        """The genes' names, or else their positions."""
        return np.arange(self.n_genes) if self.names is None else self.names

    def log_survival(self, decay: float) -> float:
        """Σ log(1 - exp(-λy²)) over the non-zeros."""
        return float(self._weights @ np.log(-np.expm1(-decay * self._nodes)))

    def best_decay(self, dropped_squares: float) -> float:
        """The most likely λ, given the expected sum of the squares that were dropped."""
        if not self.has_zeros:
            return np.inf

        def slope(log_decay: float) -> float:
            powers = np.minimum(np.exp(log_decay) * self._nodes, 700)
            return self._weights @ (self._nodes / np.expm1(powers)) - dropped_squares

        # y² / expm1(λy²) lies between 1/λ - y²/2 and 1/λ.
        totals = np.array([2 * dropped_squares + self._weights @ self._nodes, dropped_squares / 2])
        return float(np.exp(brentq(slope, *np.log(self._weights.sum() / totals), xtol=1e-12)))


def shrinkage(variances: np.ndarray, decay: float) -> np.ndarray:
    """C = 1 / (1 + 2λs): a dropped value from N(μ, s) is N(cμ, cs). It is 0 without dropout."""
    return 1 / (1 + 2 * decay * variances)


def zero_terms(variances: np.ndarray, decay: float) -> tuple[np.ndarray, np.ndarray]:
    """W and k, such that -2 log P(zero | μ) = wμ² + k. Without dropout, a zero is just a value."""
    blurred = variances + 0.5 / decay
    return 1 / blurred, np.log(2 * blurred * (decay if np.isfinite(decay) else np.pi))


@dataclass(frozen=True)
class Residuals:
    """Expected numbers of non-zeros and of zeros, and their summed squares about the means."""

    n_seen: np.ndarray
    seen: np.ndarray
    n_zero: np.ndarray
    zero: np.ndarray

    def better_variances(
        self, variances: np.ndarray, decay: float, floors: np.ndarray, *, shared: bool = False
    ) -> np.ndarray:
        """Steps that never lower the likelihood (Zhou, Hu, Zhou and Lange 2019)."""
        for _ in range(5):
            weights = zero_terms(variances, decay)[0]
            pull = np.maximum(self.seen / variances**2 + self.zero * weights**2, 0)
            push = self.n_seen / variances + self.n_zero * weights
            ratios = pull.sum() / push.sum() if shared else pull / np.maximum(push, 1e-300)
            variances = np.maximum(variances * np.sqrt(ratios), floors)
        return variances

    def dropped_squares(self, variances: np.ndarray, decay: float) -> float:
        """The expected sum of x² over the zeros."""
        c = shrinkage(variances, decay)
        return float(np.sum(self.n_zero * c * variances + c**2 * np.maximum(self.zero, 0)))


def log_survivals(entries: Entries, decay: float, n_genes: int) -> np.ndarray:
    """Each cell's Σ log(1 - exp(-λy²)) over its non-zeros."""
    squares = entries.power(2)
    terms, seen = np.zeros(squares.shape), squares > 0
    terms[seen] = np.log(-np.expm1(-decay * squares[seen]))
    return entries.weighted(terms, np.ones((n_genes, 1)))[:, 0]


def _ties(block: Matrix) -> np.ndarray:
    """Beside each row's smallest non-zero, how many others equal it, and how many there are."""
    starts, _, values = block.entries()
    return np.array(_count_ties(starts, values))


@compiled
def _count_ties(starts: np.ndarray, values: np.ndarray) -> tuple[int, int]:
    n_tied = n_others = 0
    for row in range(len(starts) - 1):
        own, least = values[starts[row] : starts[row + 1]], np.inf
        for value in own:
            least = min(least, value if value >= SMALLEST else np.inf)
        for value in own:
            n_tied += value == least
            n_others += value >= SMALLEST
        n_tied -= least < np.inf
        n_others -= least < np.inf
    return n_tied, n_others


def _moments(block: Matrix) -> np.ndarray:
    """Count, sum and sum of squares of the non-zeros: a row a gene, then a row a bin of values."""
    moments = np.zeros((block.shape[1] + _LAST_BIN - _FIRST_BIN + 1, 3))
    _, columns, values = block.entries()
    _add_moments(columns, values, block.shape[1] - _FIRST_BIN, moments)
    return moments


@compiled
def _add_moments(columns: np.ndarray, values: np.ndarray, offset: int, out: np.ndarray) -> None:
    for entry in range(len(values)):
        if values[entry] >= SMALLEST:
            value = np.float64(max(values[entry], SMALLEST))
            for row in (
                np.int64(columns[entry]),
                offset + (np.float64(value).view(np.int64) >> _BIN_BITS),
            ):
                out[row, 0] += 1
                out[row, 1] += value
                out[row, 2] += value * value
