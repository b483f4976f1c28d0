"""Whatever holds the user's values, as a checked `Matrix`."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from isotherm.core._checks import check_memory, check_sparse, examples
from isotherm.core._containers import as_stream
from isotherm.core._matrix import Matrix
from isotherm.core._names import align
from isotherm.core._stream import Stream


def as_matrix(X: Any, name: str = "X", names: tuple[Any, Any] = (None, None)) -> Matrix:
    """Check an array, sparse matrix, DataFrame or AnnData, copying it only to change its type."""
    if isinstance(X, Matrix) and not (isinstance(X, Stream) and X.supply.is_raw):
        return X if names[0] is None else X.named(*names)
    row_names, column_names = names
    if hasattr(X, "obs_names"):
        row_names, column_names, X = X.obs_names, X.var_names, X.X
        if X is None:
            raise ValueError("This AnnData has no X. Choose one of its layers.")
    elif isinstance(X, pd.DataFrame):
        row_names, column_names, X = X.index, X.columns, _frame_values(X, name)
    if (stream := as_stream(X)) is not None:
        checked = _checked(stream, name)
        _ = checked.summary  # found before it is renamed, so that the AnnData's own stream has it
        return check_finite(checked.named(row_names, column_names), name)
    return check_finite(Matrix(_as_floats(X, name), row_names, column_names), name)


def as_columns(X: Any, name: str) -> Matrix:
    """Rows by features. A flat array is one feature."""
    if isinstance(X, pd.Series):
        X = X.to_frame()
    elif isinstance(X, list | tuple | np.ndarray) and np.ndim(X) == 1:
        X = np.reshape(X, (-1, 1))
    return as_matrix(X, name)


def beside(first: Matrix, X: Any, name: str) -> Matrix:
    """Another sample, with its features matched to the first's by name."""
    other = as_columns(X, name)
    if other.shape[1] != first.shape[1]:
        raise ValueError(f"{name} has {other.shape[1]} features, and must have {first.shape[1]}.")
    if other.shape[1] == 1:
        return other
    order = align(other.column_names, first.column_names, name, "feature")
    return other.columns(np.arange(other.shape[1])[order])


def as_square(X: Any, what: str) -> Matrix:
    """Check a square matrix, and put its columns in the order of its rows."""
    matrix = as_matrix(X, what)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{what} must be square, but has shape {matrix.shape}.")
    rows, columns = matrix.row_names, matrix.column_names
    if rows is None or columns is None or not rows.isin(columns).all():
        return matrix
    matched = matrix.columns(np.arange(len(rows))[align(columns, rows, f"the columns of {what}")])
    return matched.named(rows, rows) if matched is not matrix else matrix


def _checked(stream: Stream, name: str) -> Matrix:
    """What `_as_floats` and `check_finite` do, a block at a time."""
    if not stream.supply.is_raw:
        return stream
    if stream.dtype.kind not in "fiub" or not min(stream.shape):
        raise ValueError(
            f"{name} must hold real numbers, in at least 1 sample and 1 feature, but is "
            f"{stream.dtype} of shape {stream.shape}."
        )
    is_double = stream.dtype.kind == "f" and stream.dtype.itemsize > 4
    source = stream if stream.client else stream.kept()
    floats = source.as_floats(np.float64 if is_double else np.float32)
    largest = max(floats.summary.highs.max(), -floats.summary.lows.min())
    return source.as_floats(np.float64) if stream.dtype.kind != "f" and largest >= 2**24 else floats


def _frame_values(frame: pd.DataFrame, name: str) -> Any:
    frame = frame.infer_objects()
    if text := [c for c, kind in frame.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise ValueError(f"{name} must hold numbers, but these columns do not: {examples(text)}.")
    if frame.shape[1] and all(
        isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in frame.dtypes
    ):
        return frame.sparse.to_coo()
    if all(isinstance(kind, np.dtype) and kind.kind != "b" for kind in frame.dtypes):
        return frame.to_numpy()
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _as_floats(X: Any, name: str) -> Any:
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    X = X if sparse.issparse(X) else np.asarray(X)
    if X.ndim != 2:
        raise ValueError(
            f"{name} must be a table of cells by features, but has shape {X.shape}. "
            "Reshape your data: reshape(-1, 1) for one feature, reshape(1, -1) for one cell."
        )
    check_sparse(X, name)
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    stored = X.tocsr().data if sparse.issparse(X) and X.dtype.kind in "iu" else X
    is_narrow = (
        X.dtype.itemsize <= 2
        or X.dtype == np.float32
        or (
            X.dtype.kind in "iu"
            and stored.min(initial=0) >= -(2**24)
            and stored.max(initial=0) <= 2**24
        )
    )
    dtype = np.dtype(np.float32 if is_narrow else np.float64)
    if X.dtype != dtype:
        check_memory(X.size * dtype.itemsize, f"{name} as {dtype}", "Pass a sparse matrix.")
    X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False, input_name=name)
    if sparse.issparse(X):
        X = sparse.csr_array(X)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    return X


def check_finite(matrix: Matrix, name: str) -> Matrix:
    """Require finite values whose squares are finite too."""
    if np.isfinite(matrix.summary.variances).all():
        return matrix
    found = [part for part in matrix.map_blocks(_not_finite, np.arange(matrix.shape[0])) if part]
    if not found:
        raise ValueError(f"{name} has values beyond 1e150, too large to square. Rescale it.")
    count, (_, row, column) = sum(part[0] for part in found), found[0]
    feature = column if matrix.column_names is None else matrix.column_names[column]
    raise ValueError(
        f"{name} has {count:,} NaN or infinite value{'s' * (count > 1)}, the first at cell "
        f"{matrix.name_rows(np.array([row]))}, feature {examples([feature])}. Remove or fill them."
    )


def _not_finite(block: Matrix, rows: np.ndarray) -> tuple[int, int, int] | None:
    """How many values are not finite, and the row and column of the first."""
    starts, columns, values = block.entries()
    if not len(bad := np.flatnonzero(~np.isfinite(values))):
        return None
    return len(bad), rows[np.searchsorted(starts, bad[0], side="right") - 1], int(columns[bad[0]])
