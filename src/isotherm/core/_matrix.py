"""Checked input, read in row blocks whatever its container."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import check_array

from isotherm.core._checks import check_memory, examples
from isotherm.core._compiled import compiled
from isotherm.core._work import blocks, imap

Result = TypeVar("Result")

_BLOCK_ENTRIES = 2**21


class Summary(NamedTuple):
    """What one pass over a matrix learns."""

    row_hashes: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    n_nonzero: np.ndarray


@dataclass(frozen=True, eq=False)
class Matrix:
    """Finite floats, dense or CSR, with cells in rows. `values` may be the user's: never write."""

    values: Any
    row_names: pd.Index | None = None
    column_names: pd.Index | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Cells by features."""
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        """float32 or float64."""
        return self.values.dtype

    @property
    def is_sparse(self) -> bool:
        """Whether `values` is CSR."""
        return sparse.issparse(self.values)

    def map_rows(
        self, function: Callable[[slice], Result], size: int | None = None, label: str | None = None
    ) -> Iterator[Result]:
        """Yield function(rows) for each block of rows, by default of a few million entries."""
        width = self.values.size / self.shape[0]
        size = size or int(_BLOCK_ENTRIES / max(width, 16))
        return imap(function, blocks(self.shape[0], size), label)

    def dense(self, rows: slice, dtype: DTypeLike, shift: np.ndarray | None = None) -> np.ndarray:
        """A new dense block of rows, less `shift`, which is subtracted before any rounding."""
        shift = np.zeros(self.shape[1]) if shift is None else shift
        block = np.empty((len(range(*rows.indices(self.shape[0]))), self.shape[1]), dtype)
        if self.is_sparse:
            _fill(*self.entries(rows), shift, (-shift).astype(dtype), block)
        else:
            np.subtract(self.values[rows], shift, out=block, casting="same_kind")
        return block

    def to_dense(self, way_out: str, dtype: DTypeLike | None = None) -> np.ndarray:
        """A new dense copy to work in, if that fits in memory."""
        (n, width), dtype = self.shape, np.dtype(dtype or self.dtype)
        check_memory(n * width * dtype.itemsize, f"A dense {n:,} x {width:,} matrix", way_out)
        out = np.empty(self.shape, dtype)

        def fill(rows: slice) -> None:
            out[rows] = self.dense(rows, dtype)

        list(self.map_rows(fill, max(1, 2**18 // width)))
        return out

    def to_array(self, way_out: str = "Pass fewer cells at a time.") -> np.ndarray:
        """All of it as an array, which may be the user's own."""
        return self.to_dense(way_out) if self.is_sparse else self.values

    def entries(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A block of rows as CSR arrays, so that one compiled loop serves both containers."""
        if self.is_sparse:
            return csr_rows(self.values, rows)
        block = np.ascontiguousarray(self.values[rows])
        n, width = block.shape
        columns = np.tile(np.arange(width, dtype=np.uint32), n)
        return np.arange(n + 1, dtype=np.int64) * width, columns, block.ravel()

    def columns(self, positions: np.ndarray) -> "Matrix":
        """The chosen columns, in the order given."""
        if np.array_equal(positions, np.arange(self.shape[1])):
            return self
        names = None if self.column_names is None else self.column_names[positions]
        if self.is_sparse:
            return Matrix(self.values[:, positions].sorted_indices(), self.row_names, names)
        return Matrix(self.values.take(positions, axis=1), self.row_names, names)

    @cached_property
    def summary(self) -> Summary:
        """Column statistics, and a 64-bit hash of each row that ignores container and dtype."""
        n, width = self.shape
        hashes = np.empty(n, np.uint64)

        def scan(rows: slice) -> np.ndarray:
            statistics = np.tile([0, 0, 0, np.inf, -np.inf], (width, 1))
            _scan(*self.entries(rows), statistics, hashes[rows])
            return statistics

        sums, lows, highs = np.zeros((3, width)), np.inf, -np.inf
        with np.errstate(invalid="ignore", over="ignore"):
            for part in self.map_rows(scan):
                sums += part[:, :3].T
                lows, highs = np.minimum(lows, part[:, 3]), np.maximum(highs, part[:, 4])
            means, has_zero = sums[1] / n, sums[0] < n
            variances = np.maximum(sums[2] / n - means**2, 0)
        low = np.where(has_zero, np.minimum(lows, 0), lows)
        high = np.where(has_zero, np.maximum(highs, 0), highs)
        return Summary(hashes, means, variances, low, high, sums[0].astype(np.int64))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal values in the same order."""
        digest = hashlib.blake2b(self.summary.row_hashes.tobytes(), digest_size=16).hexdigest()
        return f"{self.shape[0]}x{self.shape[1]}-{digest}"

    def distinct_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The first copy of each distinct row, and which of them each row equals."""
        _, first, inverse = np.unique(
            self.summary.row_hashes, return_index=True, return_inverse=True
        )
        return first, inverse

    def row_sums(self) -> np.ndarray:
        """The sum of each row, in float64."""

        def part(rows: slice) -> np.ndarray:
            starts, _, values = self.entries(rows)
            sums = np.add.reduceat(np.append(values, 0), starts[:-1], dtype=np.float64)
            return np.where(np.diff(starts) > 0, sums, 0)

        return np.concatenate(list(self.map_rows(part)))

    def label(self, values: np.ndarray) -> Any:
        """Values of this matrix's shape, as a DataFrame if it has names."""
        if self.row_names is None and self.column_names is None:
            return values
        return pd.DataFrame(values, self.row_names, self.column_names, copy=False)

    def name_rows(self, positions: np.ndarray) -> str:
        """A few rows by name, or else by position, for a message."""
        return examples(positions if self.row_names is None else self.row_names[positions])


def csr_rows(matrix: Any, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row starts, columns and values of a CSR block. Unsigned columns skip numba's wrap-around."""
    first, last, _ = rows.indices(matrix.shape[0])
    starts = matrix.indptr[first : last + 1].astype(np.int64)
    span = slice(starts[0], starts[-1])
    columns = np.ascontiguousarray(matrix.indices[span], np.int32).view(np.uint32)
    return starts - starts[0], columns, matrix.data[span]


def as_matrix(X: Any, name: str = "X", names: tuple[Any, Any] = (None, None)) -> Matrix:
    """Check an array, sparse matrix, DataFrame or AnnData, copying it only to change its type."""
    if isinstance(X, Matrix):
        return X
    row_names, column_names = names
    if hasattr(X, "obs_names"):
        row_names, column_names, X = X.obs_names, X.var_names, X.X
        if X is None:
            raise ValueError("This AnnData has no X. Choose one of its layers.")
    elif isinstance(X, pd.DataFrame):
        row_names, column_names, X = X.index, X.columns, _frame_values(X, name)
    matrix = Matrix(_as_floats(X, name), row_names, column_names)
    return check_finite(matrix, name)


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
    if hasattr(X, "to_memory"):  # a sparse matrix on disk
        X = X.to_memory()
    elif hasattr(X, "compute"):  # a Dask array
        X = X.compute()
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


def check_sparse(X: Any, name: str) -> None:
    """Refuse compressed rows or columns that point outside themselves, which would crash."""
    if getattr(X, "format", None) in ("csr", "csc"):
        largest = X.indices.view(f"u{X.indices.itemsize}").max(initial=0)
        if (X.nnz and largest >= X.shape[X.format == "csr"]) or (np.diff(X.indptr) < 0).any():
            raise ValueError(f"{name} is damaged: its indices point outside it.")


def check_finite(matrix: Matrix, name: str) -> Matrix:
    """Require finite values whose squares are finite too."""
    if np.isfinite(matrix.summary.variances).all():
        return matrix
    if matrix.is_sparse:
        entries = np.flatnonzero(~np.isfinite(matrix.values.data))
        rows = np.searchsorted(matrix.values.indptr, entries, side="right") - 1
        columns = matrix.values.indices[entries]
    else:
        rows, columns = np.nonzero(~np.isfinite(matrix.values))
    if not len(rows):
        raise ValueError(f"{name} has values beyond 1e150, too large to square. Rescale it.")
    column = columns[:1] if matrix.column_names is None else matrix.column_names[columns[:1]]
    raise ValueError(
        f"{name} has {len(rows):,} NaN or infinite value{'s' * (len(rows) > 1)}, the first at cell "
        f"{matrix.name_rows(rows[:1])}, feature {examples(column)}. Remove or fill them."
    )


@compiled
def _fill(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    shift: np.ndarray,
    background: np.ndarray,
    block: np.ndarray,
) -> None:
    for i in range(len(block)):
        row = block[i]
        for j in range(len(row)):
            row[j] = background[j]
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            row[columns[entry]] = values[entry] - shift[columns[entry]]


@compiled
def _scan(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    statistics: np.ndarray,
    hashes: np.ndarray,
) -> None:
    for i in range(len(hashes)):
        total = np.uint64(0)
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            value, j = np.float64(values[entry]), columns[entry]
            if value != 0:
                statistics[j, 0] += 1
                statistics[j, 1] += value
                statistics[j, 2] += value * value
                statistics[j, 3] = min(statistics[j, 3], value)
                statistics[j, 4] = max(statistics[j, 4], value)
                bits = np.float64(value).view(np.uint64) + j * np.uint64(0x9E3779B97F4A7C15)
                total += mix(bits)
        hashes[i] = total


@compiled
def mix(bits: np.uint64) -> np.uint64:
    """Scramble 64 bits."""
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(32))
