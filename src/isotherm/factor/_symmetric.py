"""The symmetric matrix that MMF factors."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import (
    Matrix,
    as_labels,
    as_matrix,
    as_square,
    check_choice,
    check_memory,
    examples,
    scatter_matrix,
)


def symmetric_matrix(X: Any, kind: str) -> tuple[np.ndarray, pd.Index | None]:
    """X itself, or the correlation or covariance of its columns; and the features' names."""
    check_choice("matrix", kind, ["precomputed", "correlation", "covariance"])
    matrix = as_matrix(X)
    n, width = matrix.shape
    if min(n, width) < 2:
        raise ValueError(f"X has {n} sample(s) and {width} feature(s), and MMF needs 2 of each.")
    if kind == "precomputed" and n != width:
        raise ValueError(
            f"X must be square and symmetric, but has shape {matrix.shape}. For samples by "
            "features, pass matrix='correlation'."
        )
    check_memory(48 * width**2, f"Factoring {width:,} features", "Pass fewer.")
    if kind == "precomputed":
        return _checked(matrix := as_square(matrix, "X")), matrix.column_names
    values = scatter_matrix(matrix) / (n - 1)
    if kind == "correlation":
        # A constant feature is related to nothing.
        varies = matrix.summary.highs > matrix.summary.lows
        scales = varies / np.sqrt(np.where(varies, values.diagonal(), 1))
        values *= np.outer(scales, scales)
        np.fill_diagonal(values, 1)
    return values, matrix.column_names


def group_profiles(X: Any, labels: Any) -> pd.DataFrame:
    """Each group's mean row. Rows without a label are left out.

    For the hierarchy of the groups, fit `MMF(matrix="correlation")` to its transpose.

    Examples
    --------
    >>> group_profiles([[0, 1], [2, 1], [5, 3]], ["a", "a", "b"]).loc["a"].tolist()
    [1.0, 1.0]
    """
    matrix = as_matrix(X)
    groups = as_labels(labels, matrix.shape[0], matrix.row_names, "labels", partial=True)
    if (size := len(groups.categories)) < 2:
        raise ValueError(f"labels must hold at least 2 groups, not {size}.")
    sums = matrix.total(partial(_group_sums, size), groups.codes)
    means = sums / np.bincount(groups.codes[groups.codes >= 0])[:, None]
    return pd.DataFrame(means, groups.categories, matrix.column_names)


def _group_sums(size: int, block: Matrix, codes: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(codes >= 0)
    sums = (
        sparse.csr_array((np.ones(len(rows)), (codes[rows], rows)), (size, len(codes)))
        @ block.values
    )
    return sums.toarray() if block.is_sparse else sums


def _checked(matrix: Matrix) -> np.ndarray:
    values = matrix.to_dense("Pass fewer features.", np.float64)
    gaps = np.abs(values - values.T)
    if gaps.max() > 1e-5 * np.abs(values).max():
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        where = examples([i, j] if matrix.column_names is None else matrix.column_names[[i, j]])
        raise ValueError(
            f"X must be symmetric, but between {where} it has {values[i, j]:.6g} one way and "
            f"{values[j, i]:.6g} the other. Pass (X + X.T) / 2, or for samples by features "
            "matrix='correlation'."
        )
    return (values + values.T) / 2
