"""Library sizes, the square-root transform, and variable genes."""

import math
from typing import Any, Literal

import numpy as np
from scipy import ndimage, sparse

from isotherm.core import (
    Matrix,
    Stream,
    as_matrix,
    check_integer,
    check_number,
    positions_of,
    to_dask,
)

LARGEST_LOG = 25  # log2 of any real expression level is below this


def describe_values(X: Any) -> Literal["counts", "abundances", "transformed"]:
    """Whether X holds whole counts, other abundances (such as TPM), or log or scaled values."""
    matrix = as_matrix(X)
    if matrix.summary.lows.min() < 0:
        return "transformed"
    if matrix.summary.is_whole:
        return "counts"
    # One molecule and two keep the ratio 2 under any scaling, and √2 under a root.
    ratio = _first_step(matrix)
    if abs(ratio - 2) < 1e-4:
        return "abundances"
    if abs(ratio - np.sqrt(2)) < 2e-3:
        return "transformed"
    return "abundances" if matrix.summary.highs.max() > LARGEST_LOG else "transformed"


def _first_step(matrix: Matrix) -> float:
    """The typical ratio of a cell's two smallest positive values."""
    ratios = []
    largest = matrix.take(np.argsort(-matrix.row_sums(), kind="stable")[:200])
    starts, _, entries = Matrix(largest).entries()
    for values in np.split(entries, starts[1:-1]):
        if len(levels := np.unique(values[values > 0])) > 1:
            ratios.append(levels[1] / levels[0])
    return float(np.median(ratios)) if ratios else np.nan


def _check_non_negative(counts: Matrix) -> None:
    if (least := counts.summary.lows.min()) < 0:
        raise ValueError(
            f"Negative values in data: counts go down to {least:.3g}. Pass raw counts."
        )


def library_sizes(counts: Matrix) -> np.ndarray:
    """Each cell's total, which must be positive."""
    _check_non_negative(counts)
    totals = counts.row_sums()
    _check_no_empty_cells(counts, totals == 0)
    return totals


def _is_expression(matrix: Matrix) -> bool:
    """Whether data is wide and never negative, so that a row of zeros can only be a failed cell."""
    return matrix.shape[1] > 10 and matrix.summary.lows.min() >= 0


def check_measured(matrix: Matrix) -> None:
    """Refuse expression data with a cell that is all zero."""
    if _is_expression(matrix):
        _check_no_empty_cells(matrix, matrix.summary.row_hashes == 0)


def check_counts(counts: Matrix) -> np.ndarray:
    """Require raw counts, and return each cell's total. A few columns are taken on trust."""
    _check_non_negative(counts)
    if not _is_expression(counts):
        return counts.row_sums()
    totals = library_sizes(counts)
    if (kind := describe_values(counts)) != "counts":
        looks = "log-transformed or square-rooted" if kind == "transformed" else "normalised"
        raise ValueError(
            f"Raw counts are needed, but the values look {looks}. Pass the counts, which may be in "
            "another layer; round them if they are estimates; or use MAGIC."
        )
    return totals


def _check_no_empty_cells(matrix: Matrix, empty: np.ndarray) -> None:
    """Refuse cells with nothing measured, for which any profile would be invented."""
    if empty.any():
        raise ValueError(
            f"{empty.sum():,} of {len(empty):,} cells are all zero: "
            f"{matrix.name_rows(np.flatnonzero(empty))}. Remove them."
        )


def normalize(counts: Any, *, target_sum: float | None = None, genes: Any = None) -> Any:
    """Scale each cell to `target_sum` (by default the median total), and take square roots.

    Totals are taken over `genes` (names, positions or a mask), by default all.
    Sparse input stays sparse; other input with names comes back as a DataFrame. A Dask array gives
    a Dask array, and a matrix on disk gives a stream that every method takes.

    Examples
    --------
    >>> normalize([[9, 16], [50, 0]], target_sum=25).tolist()
    [[3.0, 4.0], [5.0, 0.0]]
    """
    matrix = as_matrix(counts, "counts")
    return as_given(_scaled_roots(matrix, target_sum, genes), matrix, counts)


def log_normalize(counts: Any, *, target_sum: float | None = None, genes: Any = None) -> Any:
    """As `normalize`, with log2(1 + x) for the square root. `ZIFA` and `ZIMM` take this scale.

    Examples
    --------
    >>> log_normalize([[2, 6], [4, 0]], target_sum=4).round(2)[0].tolist()
    [1.0, 2.0]
    """
    matrix = as_matrix(counts, "counts")
    return as_given(log_of_roots(_scaled_roots(matrix, target_sum, genes)), matrix, counts)


def log_of_roots(roots: Matrix) -> Matrix:
    """From the scale of `normalize` to that of `log_normalize`."""
    return roots.revalued(_logs)


def _logs(block: Matrix) -> np.ndarray:
    return np.log1p(block.stored**2) / math.log(2)


def _scaled_roots(matrix: Matrix, target_sum: float | None, genes: Any) -> Matrix:
    check_number("target_sum", target_sum, exclusive=True, also=[None])
    chosen = None if genes is None else positions_of(genes, matrix.column_names, matrix.shape[1])
    _check_non_negative(matrix)
    totals = library_sizes(matrix if chosen is None else matrix.columns(chosen))
    return root_counts(matrix, totals, target_sum or float(np.median(totals)))


def as_given(result: Matrix, matrix: Matrix, counts: Any) -> Any:
    """New values in the container, and with the names, of the user's counts."""
    if isinstance(result, Stream):
        named = result.named(matrix.row_names, matrix.column_names)
        return to_dask(result) if hasattr(counts, "dask") else named
    if not matrix.is_sparse:
        return matrix.label(result.values)
    container = sparse.csr_array if isinstance(counts, sparse.sparray) else sparse.csr_matrix
    values = result.values
    return container((values.data, values.indices.copy(), values.indptr.copy()), values.shape)


def root_counts(counts: Matrix, totals: np.ndarray, target_sum: float) -> Matrix:
    """`normalize` for checked counts with the given totals. Sparse index arrays are shared."""
    factors = (target_sum / np.where(totals > 0, totals, 1)).astype(counts.dtype)
    return counts.revalued(_roots, factors)


def scaled(block: Matrix, factors: np.ndarray) -> np.ndarray:
    """A block's stored values, times each row's factor."""
    spread = (
        np.repeat(factors, np.diff(block.values.indptr)) if block.is_sparse else factors[:, None]
    )
    return block.stored * spread


def _roots(block: Matrix, factors: np.ndarray) -> np.ndarray:
    values = scaled(block, factors)
    return np.sqrt(values, out=values)


def variable_genes(X: Any, n_genes: int = 2000, *, among: Any = None) -> np.ndarray:
    """Positions of the genes whose variance most exceeds that of genes with a similar mean.

    X is normalised. The most variable gene comes first, and constant genes are never chosen,
    nor any outside `among` (names, positions or a mask).
    """
    check_integer("n_genes", n_genes)
    matrix = as_matrix(X)
    summary = matrix.summary
    varying = np.flatnonzero(summary.highs > summary.lows)
    if among is not None:
        varying = np.intersect1d(varying, positions_of(among, matrix.column_names, matrix.shape[1]))
    if not len(varying):
        return varying
    by_mean = varying[np.lexsort((summary.variances[varying], summary.means[varying]))]
    variances = summary.variances[by_mean]
    # A low quantile follows the noise even in panels where most genes carry signal.
    noise = ndimage.percentile_filter(variances, 25, max(21, len(by_mean) // 50), mode="mirror")
    return by_mean[np.argsort(noise - variances, kind="stable")[:n_genes]]
