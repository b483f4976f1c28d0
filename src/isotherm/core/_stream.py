"""A matrix whose rows stay on disk, or on a cluster, until a block of them is needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core._checks import check_memory
from isotherm.core._cluster import Deferred, add_up, current_client, evaluate, persist
from isotherm.core._csr import as_csr, column_block, row_block, stack_rows
from isotherm.core._matrix import Matrix, panels
from isotherm.core._scratch import Scratch
from isotherm.core._supply import Request, StoredRows, Supply, above, from_grid, from_tile, stacked
from isotherm.core._work import blocks

_MOST_STRIPS = 64


class Stream(Matrix):
    """Subsets and transforms are noted, and applied to each block as it is read.

    Index it by rows, or call `to_memory`, to get the values.
    """

    ndim = 2

    def __init__(
        self,
        supply: Supply,
        row_names: pd.Index | None = None,
        column_names: pd.Index | None = None,
    ) -> None:
        self.supply, self.row_names, self.column_names = supply, row_names, column_names

    @classmethod
    def over(cls, matrix: Matrix, *, is_raw: bool = False) -> Stream:
        """A matrix in memory, of which steps then make no whole copies."""
        if isinstance(matrix, Stream):
            return matrix
        supply = Supply(
            request=from_tile(matrix.values),
            edges=edges_of(matrix.spans()),
            width=matrix.shape[1],
            dtype=matrix.dtype,
            is_sparse=matrix.is_sparse,
            is_raw=is_raw,
            is_local=True,
        )
        stream = cls(supply, matrix.row_names, matrix.column_names)
        vars(stream).update({key: x for key, x in vars(matrix).items() if key == "summary"})
        return stream

    @classmethod
    def stack(cls, parts: Sequence[Stream]) -> Stream:
        """One above the other, and sparse if any is."""
        dtype = np.result_type(*(part.dtype for part in parts))
        is_sparse = any(part.is_sparse for part in parts)
        tops = np.cumsum([0, *(part.shape[0] for part in parts)])
        supplies = [part._then(_converted, dtype, is_sparse).supply for part in parts]
        edges = np.concatenate([x.edges + top for x, top in zip(supplies, tops, strict=False)])
        supply = Supply(
            request=stacked([x.request for x in supplies], tops),
            edges=np.unique(edges),
            width=parts[0].shape[1],
            dtype=dtype,
            is_sparse=is_sparse,
            is_costly=any(x.is_costly for x in supplies),
            is_local=any(x.is_local for x in supplies),
        )
        return cls(supply)

    def __repr__(self) -> str:
        kind = "sparse" if self.is_sparse else "dense"
        return f"Stream({self.shape[0]:,} x {self.shape[1]:,}, {kind} {self.dtype})"

    def __getitem__(self, index: Any) -> Any:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        if np.ndim(rows) == np.ndim(columns) == 1:
            raise IndexError(
                "A stream gives blocks, and not single entries: use [rows][:, columns]."
            )
        rows, columns = (np.arange(n)[i].ravel() for n, i in zip(self.shape, (rows, columns)))  # noqa: B905
        return _as_users(self.columns(columns).take(rows))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self.to_dense("Pass fewer cells or genes.", dtype)

    def __reduce__(self) -> Any:
        return Matrix, (self.values, self.row_names, self.column_names)

    def copy(self) -> Stream:
        """Itself, since it never changes."""
        return self

    def to_memory(self) -> Any:
        """All the values, if they fit."""
        return _as_users(self._read())

    @cached_property
    def values(self) -> Any:
        """All the values, for methods that cannot work in blocks."""
        return self._read()

    def _read(self) -> Any:
        way_out = "This step needs it whole, so pass fewer cells or genes."
        if not self.is_sparse:
            return self.to_dense(way_out)
        n_entries, (n, width) = int(self.row_starts()[-1]), self.shape
        size = n_entries * (self.dtype.itemsize + (4 if n_entries < 2**31 else 8))
        check_memory(size, f"A sparse {n:,} x {width:,} matrix", way_out)
        return stack_rows(self.map_blocks(_values), self.shape, self.dtype, n_entries)

    def row_starts(self) -> np.ndarray:
        """Where each sparse row's entries start, and the last ends."""
        return np.append(0, self.fill(np.empty(self.shape[0], np.int64), _lengths).cumsum())

    @property
    def shape(self) -> tuple[int, int]:
        """Cells by features."""
        return int(self.supply.edges[-1]), self.supply.width

    @property
    def dtype(self) -> np.dtype:
        """That of its blocks."""
        return self.supply.dtype

    @property
    def is_sparse(self) -> bool:
        """Whether its blocks are CSR."""
        return self.supply.is_sparse

    @property
    def storable(self) -> Any:
        """Itself."""
        return self

    @property
    def client(self) -> Any:
        """The Dask client in use, unless only this process can read the rows."""
        return None if self.supply.is_local else current_client()

    def spans(self, size: int | None = None) -> list[slice]:
        """See `Matrix.spans`."""
        if size is not None:
            return blocks(self.shape[0], size)
        return [slice(*ends) for ends in pairwise(self.supply.edges.tolist())] or [slice(0, 0)]

    def map_blocks[Result](
        self,
        function: Callable[..., Result],
        *per_row: np.ndarray,
        size: int | None = None,
        label: str | None = None,
    ) -> Iterator[Result]:
        """See `Matrix.map_blocks`."""
        return evaluate(function, self._blocks(self.spans(size), per_row), self.client, label)

    def total(
        self,
        function: Callable[..., np.ndarray],
        *per_row: np.ndarray,
        size: int | None = None,
        label: str | None = None,
    ) -> np.ndarray:
        """See `Matrix.total`."""
        return add_up(function, self._blocks(self.spans(size), per_row), self.client, label)

    def fill(
        self,
        out: np.ndarray,
        function: Callable[..., np.ndarray],
        *per_row: np.ndarray,
        size: int | None = None,
    ) -> np.ndarray:
        """See `Matrix.fill`."""
        parts = self.map_blocks(function, *per_row, size=size)
        for rows, part in zip(self.spans(size), parts, strict=True):
            out[rows] = part
        return out

    def _dense_copy(self, out: np.ndarray) -> np.ndarray:
        return self.fill(out, _dense)

    def to_array(self, way_out: str = "Pass fewer cells at a time.") -> np.ndarray:
        """See `Matrix.to_array`."""
        return self.to_dense(way_out)

    def revalued(self, function: Callable[..., np.ndarray], *per_row: np.ndarray) -> Stream:
        """See `Matrix.revalued`."""

        def request(rows: slice) -> Deferred:
            return self._blocks([rows], per_row)[0].then(_revalued, function)

        return Stream(replace(self.supply, request=request))

    def map_columns[Result](
        self, function: Callable[..., Result], *per_column: Any, width: int, label: str | None
    ) -> Iterator[Result]:
        """See `Matrix.map_columns`. One pass sorts the values by column, on disk or on workers."""
        by_column = self.transposed(width)._blocks(panels(self.shape[1], width), per_column)
        return evaluate(partial(_on_panel, function), by_column, self.client, label)

    def rows(self, positions: np.ndarray) -> Stream:
        """See `Matrix.rows`."""
        if len(positions) == self.shape[0]:
            return self
        edges = np.unique(np.searchsorted(positions, self.supply.edges))

        def part(top: int) -> Request:
            def request(rows: slice) -> Deferred:
                wanted = positions[top + rows.start : top + rows.stop]
                span = slice(int(wanted[0]), int(wanted[-1]) + 1) if len(wanted) else slice(0, 0)
                return self.supply.request(span).then(_chosen_rows, wanted - span.start)

            return request

        request = stacked([*map(part, edges[:-1])], edges) if len(positions) else part(0)
        names = None if self.row_names is None else self.row_names[positions]
        is_costly = self.supply.is_costly or 4 * len(positions) < self.shape[0]
        supply = replace(self.supply, request=request, edges=edges, is_costly=is_costly)
        return Stream(supply, names, self.column_names)

    def _columns(self, positions: np.ndarray) -> Stream:
        return self._then(column_block, positions, width=len(positions), is_costly=True)

    def take(self, positions: np.ndarray) -> Any:
        """See `Matrix.take`."""
        ascending, order = np.unique(positions, return_inverse=True)
        return above(list(self.rows(ascending).map_blocks(_values)))[order]

    def as_floats(self, dtype: Any) -> Stream:
        """With blocks as a `Matrix` must have them."""
        return self._then(_as_floats, dtype, dtype=np.dtype(dtype), is_raw=False)

    def kept(self, *, always: bool = False, into: Scratch | None = None) -> Stream:
        """Itself, from now on read from a temporary file or from workers, if that is quicker."""
        if self.supply.is_costly or always:
            client, source = self.client, self.supply.request
            copy = from_grid(self._keep(_whole, 1, client, into), self.supply.edges)

            def while_there(rows: slice) -> Deferred:
                return copy(rows) if current_client() is client else source(rows)

            request = copy if client is None else while_there
            self.supply = replace(
                self.supply, request=request, is_costly=False, is_local=not client
            )
        return self

    def transposed(self, height: int) -> Stream:
        """The transpose, in blocks of `height` rows. The first request keeps a copy of it."""
        spans = panels(self.shape[1], height)
        strips = panels(self.shape[1], height * -(-len(spans) // _MOST_STRIPS))

        @cache
        def grid(client: Any) -> Request:
            tiles = self._keep(partial(_turned, strips), len(strips), client)
            return from_grid(list(zip(*tiles, strict=True)), edges_of(strips))

        supply = replace(
            self.supply,
            request=lambda rows: grid(self.client)(rows),
            edges=edges_of(spans),
            width=self.shape[0],
            is_costly=False,
        )
        return Stream(supply)

    def _keep(
        self,
        split: Callable[[Matrix], list[Any]],
        count: int,
        client: Any,
        into: Scratch | None = None,
    ) -> Any:
        """Tiles that hold the `count` parts of each block, outside this process's memory."""
        if client is not None:
            return persist(split, self._blocks(self.spans(), ()), count, client)
        scratch = into or Scratch()

        def shelved(part: Any) -> Any:
            if not sparse.issparse(part):
                return scratch.put(part)
            data, columns, starts = map(scratch.put, (part.data, part.indices, part.indptr))
            return StoredRows(data, columns, starts, part.shape[1])

        def keep(block: Matrix) -> list[Any]:
            return list(map(shelved, split(block)))

        return list(evaluate(keep, self._blocks(self.spans(), ()), None, "Reading"))

    def _blocks(self, spans: list[slice], per_row: Sequence[Any]) -> list[Deferred]:
        request = self.supply.request
        return [request(rows).then(_arguments, *(x[rows] for x in per_row)) for rows in spans]

    def _then(self, step: Callable[..., Any], *arguments: Any, **changes: Any) -> Stream:
        def request(rows: slice) -> Deferred:
            return self.supply.request(rows).then(step, *arguments)

        return Stream(replace(self.supply, request=request, **changes))


def edges_of(spans: Sequence[slice]) -> np.ndarray:
    """The starts of adjacent spans, and the end of the last."""
    return np.array([0, *(span.stop for span in spans)])


def _as_users(values: Any) -> Any:
    return sparse.csr_matrix(values) if sparse.issparse(values) else values


def _arguments(values: Any, *per_row: Any) -> tuple[Any, ...]:
    return Matrix(values), *per_row


def _values(block: Matrix) -> Any:
    return block.values


def _dense(block: Matrix) -> np.ndarray:
    return block.values.toarray() if block.is_sparse else block.values


def _lengths(block: Matrix) -> np.ndarray:
    return np.diff(block.values.indptr)


def _whole(block: Matrix) -> list[Any]:
    return [block.values]


def _turned(strips: list[slice], block: Matrix) -> list[Any]:
    turned = block.values.T.tocsr() if block.is_sparse else block.values.T
    return [row_block(turned, strip).copy() for strip in strips]


def _on_panel[Result](function: Callable[..., Result], turned: Matrix, *per_column: Any) -> Result:
    panel = turned.values.T
    return function(panel.toarray(order="C") if turned.is_sparse else panel, *per_column)


def _chosen_rows(values: Any, positions: np.ndarray) -> Any:
    return values if len(positions) == values.shape[0] else values[positions]


def _revalued(arguments: tuple[Any, ...], function: Callable[..., np.ndarray]) -> Any:
    block = arguments[0]
    new = function(*arguments).astype(block.dtype, copy=False)
    if not block.is_sparse:
        return new
    return as_csr(new, block.values.indices, block.values.indptr, block.shape[1])


def _converted(values: Any, dtype: np.dtype, is_sparse: bool) -> Any:
    if not sparse.issparse(values):
        values = values.astype(dtype, copy=False)
        return sparse.csr_array(values) if is_sparse else values
    data = values.data.astype(dtype, copy=False)
    return as_csr(data, values.indices, values.indptr, values.shape[1])


def _as_floats(values: Any, dtype: np.dtype) -> Any:
    values = _converted(values, dtype, False)
    if sparse.issparse(values) and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values
