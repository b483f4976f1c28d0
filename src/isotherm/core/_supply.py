"""Where the rows of a matrix come from, when it is not in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core._checks import check_sparse
from isotherm.core._cluster import Deferred
from isotherm.core._csr import as_csr, row_block

Request = Callable[[slice], Deferred]
"""Gives a run of rows, as an array or as CSR."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Supply:
    """A source of rows, and what is known without reading any."""

    request: Request
    edges: np.ndarray
    """Of blocks that are a good size to read."""
    width: int
    dtype: np.dtype
    is_sparse: bool
    is_raw: bool = True
    """Whether the values are as they were stored, and not yet checked floats."""
    is_costly: bool = False
    """Whether a temporary copy would be quicker to read again."""
    is_local: bool = False
    """Whether only this process can read it."""


@dataclass(frozen=True, eq=False)
class StoredRows:
    """CSR whose three arrays are anything that can be sliced."""

    data: Any
    indices: Any
    indptr: Any
    width: int

    def __getitem__(self, rows: slice) -> sparse.csr_array:
        starts = self.indptr[rows.start : rows.stop + 1].astype(np.int64)
        span = slice(int(starts[0]), int(starts[-1]))
        if len(starts) != rows.stop - rows.start + 1 or not (
            0 <= span.start <= span.stop <= min(self.data.shape[0], self.indices.shape[0])
        ):
            raise ValueError("its row starts point outside it")
        block = as_csr(self.data[span], self.indices[span], starts - starts[0], self.width)
        check_sparse(block, "a block of it")
        index_type = np.int32 if len(block.data) < 2**31 else np.int64
        block.indices, block.indptr = (
            x.astype(index_type, copy=False) for x in (block.indices, block.indptr)
        )
        return block


def from_tile(tile: Any) -> Request:
    """Rows of anything that can be sliced, or of a Dask object that gives such a thing."""
    if hasattr(tile, "dask"):
        return lambda rows: Deferred(partial(_rows_of, rows), (tile,))
    return lambda rows: Deferred(partial(_rows_of, rows, tile))


def from_grid(tiles: Sequence[Sequence[Any]], edges: Any) -> Request:
    """Rows of strips of tiles, which start at the `edges`."""

    def strip(row: Sequence[Any]) -> Request:
        return lambda rows: Deferred.joined([from_tile(tile)(rows) for tile in row], _beside)

    return stacked(list(map(strip, tiles)), edges)


def stacked(requests: Sequence[Request], edges: Any) -> Request:
    """Rows of parts that lie one above the other, and start at the `edges`."""

    def request(rows: slice) -> Deferred:
        first = min(np.searchsorted(edges, rows.start, "right"), len(requests)) - 1
        last = max(first + 1, np.searchsorted(edges, rows.stop))
        parts = [
            requests[i](slice(max(rows.start, top) - top, min(rows.stop, bottom) - top))
            for i, (top, bottom) in enumerate(pairwise(map(int, edges[first : last + 1])), first)
        ]
        return Deferred.joined(parts, above)

    return request


def above(parts: list[Any]) -> Any:
    """Blocks, one above the other."""
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def _beside(parts: list[Any]) -> Any:
    return sparse.hstack(parts, format="csr") if sparse.issparse(parts[0]) else np.hstack(parts)


def _rows_of(rows: slice, tile: Any) -> Any:
    if sparse.issparse(tile):
        return row_block(sparse.csr_array(tile), rows)
    block = tile[rows]
    return block if sparse.issparse(block) else np.asarray(block)
