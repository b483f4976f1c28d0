"""HDF5, zarr and Dask arrays as streams."""

import math
import weakref
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from isotherm.core._matrix import BLOCK_ENTRIES, panels
from isotherm.core._stream import Stream, edges_of
from isotherm.core._supply import StoredRows, Supply, from_grid, from_tile

_LARGEST_READ = 16 * BLOCK_ENTRIES
_MOST_OPEN = 150  # arrays, since a study can have more files than a process may open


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
    if is_hdf5:
        where, home = (
            f"{array.name} in {array.file.filename}",
            getattr(_reopening(array), "path", None),
        )
    else:
        where, root = str(array.store_path), getattr(array.store, "root", None)
        home = root and Path(root, array.path).resolve()
    supply = Supply(
        request=from_tile(_Watched(rows, where, home, _stamp(home))),
        edges=edges_of(panels(shape[0], height)),
        width=shape[1],
        dtype=array.dtype,
        is_sparse=is_sparse,
        is_costly=not is_hdf5 or array.id.get_create_plist().get_nfilters() > 0,
        is_local=is_hdf5 and home is None,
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
class _Watched:
    """Rows that are refused once their store changes, and whose faults name their place."""

    rows: Any
    where: str
    home: Path | None
    stamp: Any

    def __getitem__(self, rows: slice) -> Any:
        try:
            if _stamp(self.home) != self.stamp:
                raise ValueError("it changed while it was in use")
            return self.rows[rows]
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"Cannot read {self.where}: {error}") from error


class _InFile:
    """An HDF5 array that any process can open. While it is open, HDF5 lets nothing overwrite it."""

    _open: ClassVar[deque[Any]] = deque()

    def __init__(self, path: Path, name: str, shape: tuple[int, ...]) -> None:
        self.path, self.name, self.shape = path, name, shape
        self._array: Any = None

    def __reduce__(self) -> Any:
        return _InFile, (self.path, self.name, self.shape)

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.opened()[span]

    def opened(self) -> Any:
        if (array := self._array) is None:
            import h5py

            array = self._array = h5py.File(self.path, rdcc_nbytes=0)[self.name]
            self._open.append(weakref.ref(self))
            if len(self._open) > _MOST_OPEN and (oldest := self._open.popleft()()):
                oldest._array = None
        return array


def _reopening(array: Any) -> Any:
    is_hdf5 = _library(array) == "h5py"
    if not is_hdf5 or array.file.mode != "r" or array.file.driver not in ("sec2", "windows"):
        return array
    portable = _InFile(Path(array.file.filename).resolve(), array.name, array.shape)
    portable.opened()
    return portable


def _stamp(path: Path | None) -> Any:
    return path and ((status := path.stat()).st_size, status.st_mtime_ns)
