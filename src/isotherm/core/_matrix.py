"""Checked input, read in row blocks whatever its container."""

import hashlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from scipy import sparse

from isotherm.core._checks import check_memory, examples
from isotherm.core._cluster import ordered_sum
from isotherm.core._compiled import compiled
from isotherm.core._csr import as_csr, column_block, csr_rows, row_block
from isotherm.core._summary import Summary, scan, summarize
from isotherm.core._work import blocks, each, imap

BLOCK_ENTRIES = 2**21


class Matrix:
    """Finite floats, dense or CSR, with cells in rows. `values` may be the user's: never write.

    Methods that work through `map_blocks`, `total`, `fill`, `revalued`, `map_columns`, `rows` and
    `columns` run on a `Stream` too. The functions that these take get a block as a `Matrix`, and
    then the same rows of each `per_row` array. They must be importable, and return their result.
    """

    client: Any = None
    """The Dask client on whose workers the blocks are read, if any."""

    def __init__(
        self, values: Any, row_names: pd.Index | None = None, column_names: pd.Index | None = None
    ) -> None:
        self.values, self.row_names, self.column_names = values, row_names, column_names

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

    @property
    def storable(self) -> Any:
        """The values as an AnnData can hold them, with nothing read for that."""
        return self.values

    def spans(self, size: int | None = None) -> list[slice]:
        """Blocks of at most `size` rows, by default of a few million entries."""
        width = self.values.size / max(1, self.shape[0])
        return blocks(self.shape[0], size or int(BLOCK_ENTRIES / max(width, 16)))

    def map_blocks[Result](
        self,
        function: Callable[..., Result],
        *per_row: np.ndarray,
        size: int | None = None,
        label: str | None = None,
    ) -> Iterator[Result]:
        """Yield the function's result for each block, in order."""
        return imap(lambda rows: self._apply(function, rows, per_row), self.spans(size), label)

    def total(
        self,
        function: Callable[..., np.ndarray],
        *per_row: np.ndarray,
        size: int | None = None,
        label: str | None = None,
    ) -> np.ndarray:
        """The sum of the blocks' results."""
        return ordered_sum(self.map_blocks(function, *per_row, size=size, label=label))

    def fill(
        self,
        out: np.ndarray,
        function: Callable[..., np.ndarray],
        *per_row: np.ndarray,
        size: int | None = None,
    ) -> np.ndarray:
        """`out`, with each block's result in its rows."""

        def write(rows: slice) -> None:
            out[rows] = self._apply(function, rows, per_row)

        each(write, self.spans(size))
        return out

    def revalued(self, function: Callable[..., np.ndarray], *per_row: np.ndarray) -> Matrix:
        """The same layout, with the function's new values for each block's `stored` ones."""
        size = -(-(2**18) * self.shape[0] // max(1, self.values.size))
        if not self.is_sparse:
            return Matrix(
                self.fill(np.empty(self.shape, self.dtype), function, *per_row, size=size)
            )
        data, starts = np.empty(self.values.nnz, self.dtype), self.values.indptr

        def write(rows: slice) -> None:
            data[starts[rows.start] : starts[rows.stop]] = self._apply(function, rows, per_row)

        each(write, self.spans(size))
        return Matrix(as_csr(data, self.values.indices, starts, self.shape[1]))

    def map_columns[Result](
        self, function: Callable[..., Result], *per_column: Any, width: int, label: str | None
    ) -> Iterator[Result]:
        """Yield function(dense panel of `width` columns, the same entries of each array)."""
        source = self.to_array()

        def apply(columns: slice) -> Result:
            return function(source[:, columns], *(array[columns] for array in per_column))

        return imap(apply, panels(self.shape[1], width), label)

    def _apply[Result](self, function: Callable[..., Result], rows: slice, per_row: Any) -> Result:
        block = Matrix(row_block(self.values, rows))
        return function(block, *(array[rows] for array in per_row))

    def rows(self, positions: np.ndarray) -> Matrix:
        """The rows at the given positions, which must ascend."""
        if len(positions) == self.shape[0]:
            return self
        return Matrix(self.values[positions], _at(self.row_names, positions), self.column_names)

    def columns(self, positions: np.ndarray) -> Matrix:
        """The chosen columns, in the order given."""
        if np.array_equal(positions, np.arange(self.shape[1])):
            return self
        return self._columns(positions).named(self.row_names, _at(self.column_names, positions))

    def _columns(self, positions: np.ndarray) -> Matrix:
        if not self.is_sparse or len(spans := self.spans()) == 1:
            return Matrix(column_block(self.values, positions))
        parts = imap(lambda rows: column_block(row_block(self.values, rows), positions), spans)
        return Matrix(sparse.vstack(list(parts), format="csr"))

    def take(self, positions: np.ndarray) -> Any:
        """The values of a few rows, in any order."""
        return self.values[positions]

    def named(self, row_names: pd.Index | None, column_names: pd.Index | None) -> Matrix:
        """The same values, and what is known of them, under other names."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), row_names=row_names, column_names=column_names)
        return twin

    def kept(self, *, always: bool = False) -> Matrix:
        """The same matrix, ready for several passes."""
        return self

    @property
    def stored(self) -> np.ndarray:
        """The dense array, or the entries of the sparse one."""
        return self.values.data if self.is_sparse else self.values

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A block as CSR arrays, so that one compiled loop serves both containers."""
        if self.is_sparse:
            return csr_rows(self.values, slice(None))
        n, width = self.shape
        columns = np.tile(np.arange(width, dtype=np.uint32), n)
        return np.arange(n + 1, dtype=np.int64) * width, columns, np.ravel(self.values)

    def dense(self, dtype: DTypeLike, shift: np.ndarray | None = None) -> np.ndarray:
        """A block as a new array, less `shift`, which is subtracted before any rounding."""
        shift = np.zeros(self.shape[1]) if shift is None else shift
        block = np.empty(self.shape, dtype)
        if self.is_sparse:
            _fill(*self.entries(), shift, (-shift).astype(dtype), block)
        else:
            np.subtract(self.values, shift, out=block, casting="same_kind")
        return block

    def to_dense(self, way_out: str, dtype: DTypeLike | None = None) -> np.ndarray:
        """A new dense copy to work in, if that fits in memory."""
        (n, width), dtype = self.shape, np.dtype(dtype or self.dtype)
        check_memory(n * width * dtype.itemsize, f"A dense {n:,} x {width:,} matrix", way_out)
        return self._dense_copy(np.empty(self.shape, dtype))

    def _dense_copy(self, out: np.ndarray) -> np.ndarray:
        size = max(1, 2**18 // self.shape[1])
        return self.fill(out, lambda block: block.dense(out.dtype), size=size)

    def to_array(self, way_out: str = "Pass fewer cells at a time.") -> np.ndarray:
        """All of it as an array, which may be the user's own."""
        return self.to_dense(way_out) if self.is_sparse else self.values

    @cached_property
    def summary(self) -> Summary:
        """Statistics of its rows and columns."""
        return summarize(self.map_blocks(scan), self.shape)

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
        if "summary" in vars(self):
            return self.summary.row_sums.copy()
        return self.fill(np.empty(self.shape[0]), _row_sums)

    def label(self, values: np.ndarray) -> Any:
        """Values of this matrix's shape, as a DataFrame if it has names."""
        if self.row_names is None and self.column_names is None:
            return values
        return pd.DataFrame(values, self.row_names, self.column_names, copy=False)

    def name_rows(self, positions: np.ndarray) -> str:
        """A few rows by name, or else by position, for a message."""
        return examples(positions if self.row_names is None else self.row_names[positions])


def panels(n_columns: int, width: int) -> list[slice]:
    """Runs of `width` columns, and the rest."""
    return [slice(first, min(n_columns, first + width)) for first in range(0, n_columns, width)]


def _at(names: pd.Index | None, positions: np.ndarray) -> pd.Index | None:
    return None if names is None else names[positions]


def _row_sums(block: Matrix) -> np.ndarray:
    starts, _, values = block.entries()
    sums = np.add.reduceat(np.append(values, 0), starts[:-1], dtype=np.float64)
    return np.where(np.diff(starts) > 0, sums, 0)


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
