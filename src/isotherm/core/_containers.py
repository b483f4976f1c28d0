"""HDF5, zarr and Dask arrays as streams."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from isotherm.core._matrix import BLOCK_ENTRIES, panels
from isotherm.core._stream import Stream, edges_of
from isotherm.core._supply import StoredRows, Supply, from_grid, from_tile

_LARGEST_READ = 16 * BLOCK_ENTRIES


def as_stream(X: Any) -> Stream | None:
    """A matrix on disk or in Dask, with nothing read yet. None for any other object."""
    if isinstance(X, Stream):
        return X
    if hasattr(X, "group") and hasattr(X, "to_memory"):  # anndata's sparse matrix on disk
        return stream_group(X.group, X.shape, by_columns=X.format == "csc")
    is_dask = hasattr(X, "to_delayed") and hasattr(X, "chunks")
    if not (is_dask or _library(X) in ("h5py", "zarr")) or len(X.shape) != 2:
        return None
    if is_dask:
        return _from_dask(X.compute_chunk_sizes() if math.isnan(sum(X.shape)) else X)
    chunk = X.chunks[0] if X.chunks else 1
    return _from_store(X, _reopening(X), X.shape, X.shape[1], chunk, is_sparse=False)


def in_memory(X: Any) -> Any:
    """A matrix on disk or in Dask, read whole. Any other object as it is."""
    return X if (stream := as_stream(X)) is None else stream.to_memory()


def stream_group(group: Any, shape: tuple[int, int], *, by_columns: bool = False) -> Stream:
    """An HDF5 or zarr group of the arrays data, indices and indptr."""
    n, width = map(int, shape[::-1] if by_columns else shape)
    data = group["data"]
    rows = StoredRows(
        _reopening(data), _reopening(group["indices"]), _reopening(group["indptr"]), width
    )
    per_row = max(1, data.shape[0] // max(1, n))
    # Several chunks a block, since those at its ends are decompressed twice.
    chunk = 4 * data.chunks[0] // per_row if data.chunks else 1
    stream = _from_store(data, rows, (n, width), per_row, chunk, is_sparse=True)
    return stream.transposed(_height(data.shape[0] / max(1, width))) if by_columns else stream


def to_dask(stream: Stream) -> Any:
    """A Dask array with a chunk for each block."""
    from dask import array, delayed

    empty = np.empty((0, 0), stream.dtype)
    meta = sparse.csr_matrix(empty) if stream.is_sparse else empty

    def chunk(rows: slice) -> Any:
        block = stream.supply.request(rows).then(type(meta) if stream.is_sparse else np.asarray)
        shape = (rows.stop - rows.start, stream.shape[1])
        return array.from_delayed(delayed(block.make)(*block.needs), shape, meta=meta)

    return array.concatenate(list(map(chunk, stream.spans())))


def _height(per_row: float) -> int:
    return max(1, int(BLOCK_ENTRIES / max(per_row, 16)))


def _library(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def _from_store(
    array: Any, rows: Any, shape: tuple[int, int], per_row: int, chunk: int, is_sparse: bool
) -> Stream:
    """Rows whose values are in `array`, read in multiples of `chunk` if those are not huge."""
    height, chunk = _height(per_row), max(1, chunk)
    height = min(chunk * max(1, height // chunk), max(1, _LARGEST_READ // max(1, per_row)))
    is_hdf5 = _library(array) == "h5py"
    where = f"{array.name} in {array.file.filename}" if is_hdf5 else str(array.store_path)
    supply = Supply(
        request=from_tile(_Named(rows, where)),
        edges=edges_of(panels(shape[0], height)),
        width=shape[1],
        dtype=array.dtype,
        is_sparse=is_sparse,
        is_costly=not is_hdf5 or array.id.get_create_plist().get_nfilters() > 0,
        is_local=is_hdf5 and not isinstance(_reopening(array), _InFile),
    )
    return Stream(supply)


def _from_dask(X: Any) -> Stream:
    # Chunks that span most rows, as those of CSC do, must be regrouped to be read by rows.
    by_columns = max(X.chunks[0]) * X.shape[1] > _LARGEST_READ and X.numblocks[1] > X.numblocks[0]
    source = X.T if by_columns else X
    edges = np.cumsum([0, *source.chunks[0]])
    supply = Supply(
        request=from_grid(source.to_delayed(optimize_graph=False).tolist(), edges),
        edges=np.unique(edges),
        width=source.shape[1],
        dtype=X.dtype,
        is_sparse=sparse.issparse(X._meta),
        is_costly=True,
    )
    if by_columns:
        return Stream(supply).transposed(_height(X.shape[1] / 4))
    return Stream(supply)


@dataclass(frozen=True)
class _Named:
    """Rows whose faults name their place."""

    rows: Any
    where: str

    def __getitem__(self, rows: slice) -> Any:
        try:
            return self.rows[rows]
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"Cannot read {self.where}: {error}") from error


@dataclass(frozen=True)
class _InFile:
    """An HDF5 array that any process can open, for as long as its file stays as it was."""

    path: str
    name: str
    shape: tuple[int, ...]
    stamp: tuple[int, int]

    def __reduce__(self) -> Any:
        return _InFile, (self.path, self.name, self.shape, self.stamp)

    def __getitem__(self, span: slice) -> np.ndarray:
        if _stamp(self.path) != self.stamp:
            raise ValueError("the file changed while it was in use")
        return self._array[span]

    @cached_property
    def _array(self) -> Any:
        import h5py

        return h5py.File(self.path, rdcc_nbytes=0)[self.name]


def _reopening(array: Any) -> Any:
    if (
        _library(array) != "h5py"
        or array.file.mode != "r"
        or array.file.driver not in ("sec2", "windows")
    ):
        return array
    path = str(Path(array.file.filename).resolve())
    return _InFile(path, array.name, array.shape, _stamp(path))


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns
