"""Writing an AnnData on a disk that may be full."""

import errno
import math
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from isotherm.core import Matrix, Stream, columns_of
from isotherm.io._output import output_file
from isotherm.io._storable import is_mapped
from isotherm.io._streams import Streams, detach

_PARTS = ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns", "raw")
_BYTES_PER_ARRAY = 2**13


def write_h5ad(adata: anndata.AnnData, path: str | os.PathLike[str]) -> None:
    """Write or replace an .h5ad file, once it is sure to fit: HDF5 crashes if a write fails.

    Columns of dates or of mixed types, which the format lacks, become text. Matrices that are on
    disk or in Dask are copied in blocks, by a cluster's workers if they read them.
    """
    with output_file(Path(path), overwrite=True) as staged:  # it may be the file that is being read
        _write(*detach(adata), staged)


def on_disk(stream: Stream) -> Any:
    """A copy in a temporary file, of the kind that anndata itself reads in parts and writes."""
    with tempfile.TemporaryDirectory(prefix="isotherm-", ignore_cleanup_errors=True) as folder:
        write_h5ad(anndata.AnnData(stream), path := Path(folder, "values.h5ad"))
        item = h5py.File(path, "r+")["X"]  # which outlives the file's name
    return anndata.io.sparse_dataset(item) if stream.is_sparse else item


def _write(adata: anndata.AnnData, streams: Streams, path: Path) -> None:
    tables: list[pd.DataFrame] = [adata.obs, adata.var]
    for table in tables:
        for name, values in list(table.items()):
            if values.dtype.kind in "Mm" or (
                values.dtype == object and infer_dtype(values) != "string"
            ):
                table[name] = values.map(str, na_action="ignore").astype("category")
    copies = {"/".join(place): _Copy(stream.kept()) for place, stream in streams.items()}
    needed = int(1.05 * _size(adata)) + 2**22 + sum(copy.n_bytes for copy in copies.values())
    try:
        if needed > shutil.disk_usage(path.parent).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        _try_quota(path, needed)
    except OSError as error:
        message = f"{error.strerror}: {path.name} needs {needed / 1e6:,.0f} MB."
        raise OSError(error.errno, message) from None
    mapped: dict[str, Any] = {key: table for key, table in adata.obsm.items() if is_mapped(table)}
    try:
        adata.obsm.update({key: table.iloc[:, :1] for key, table in mapped.items()})
        with anndata.settings.override(allow_write_nullable_strings=True):
            adata.write_h5ad(path)
    finally:
        adata.obsm.update(mapped)
    for key, table in mapped.items():
        _write_columns(path, f"obsm/{key}", table)
    for key, copy in copies.items():
        copy.write(path, key)


class _Copy:
    """A stream on its way into a file.

    HDF5 only sets aside the space. Any thread or worker then writes its block's bytes there, and
    can do so again after a failure.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream, self._starts = stream, stream.row_starts() if stream.is_sparse else None
        n_entries = math.prod(stream.shape) if self._starts is None else int(self._starts[-1])
        self.n_bytes = (
            n_entries * (stream.dtype.itemsize + 4 * stream.is_sparse) + 8 * stream.shape[0]
        )

    def write(self, path: Path, key: str) -> None:
        """Replace the stand-in under that key."""
        stream, starts, dtype = self._stream, self._starts, self._stream.dtype
        with h5py.File(path, "r+") as file:
            if starts is None:
                del file[key]
                places = [_set_aside(file, key, stream.shape, dtype)]
                file[key].attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
                starts = np.arange(stream.shape[0] + 1) * stream.shape[1]
            else:
                group, size = file[key], (int(starts[-1]),)
                group.clear()
                group["indptr"] = starts.astype(np.int32 if size[0] < 2**31 else np.int64)
                kinds = {"data": dtype, "indices": np.dtype(np.int32)}
                places = [_set_aside(group, name, size, kind) for name, kind in kinds.items()]
        write = partial(_write_block, str(path.resolve()), places)
        deque(stream.map_blocks(write, starts[:-1], label=f"Copying {key}"), 0)


def _set_aside(group: Any, name: str, shape: tuple[int, ...], dtype: np.dtype) -> tuple[int, Any]:
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    plan.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    return group.create_dataset(name, shape, dtype, dcpl=plan).id.get_offset(), dtype


def _write_block(path: str, places: list[tuple[int, Any]], block: Matrix, starts: Any) -> None:
    arrays = [block.values.data, block.values.indices] if block.is_sparse else [block.values]
    with Path(path).open("r+b") as file:
        for (offset, dtype), array in zip(places, arrays, strict=True):
            if array.size:
                file.seek(offset + int(starts[0]) * dtype.itemsize)
                file.write(np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data)


def _write_columns(path: Path, key: str, table: pd.DataFrame) -> None:
    """Finish a table whose first column is written, with one column in memory at a time."""
    with h5py.File(path, "r+") as file:
        for name, column in zip(table.columns, columns_of(table.to_numpy()), strict=True):
            anndata.io.write_elem(file[key], name, column)
        file[key].attrs["column-order"] = table.columns.tolist()


def _try_quota(path: Path, n_bytes: int) -> None:
    with path.open("wb") as file:
        try:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, n_bytes)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
    path.unlink()


def _size(value: Any) -> int:
    """About what a value takes in the file, or a little more."""
    if isinstance(value, anndata.AnnData | anndata.Raw):
        return sum(_size(getattr(value, part, None)) for part in _PARTS)
    if isinstance(value, Mapping):
        return sum(_size(part) for key, part in value.items() if key is not None)
    if isinstance(value, pd.DataFrame):
        return (
            int(value.memory_usage(deep=True).sum())
            + 40 * len(value)
            + _BYTES_PER_ARRAY * value.shape[1]
        )
    if sparse.issparse(value):
        return value.data.nbytes + value.indices.nbytes + value.indptr.nbytes + 2**20
    return getattr(value, "nbytes", 0) + _BYTES_PER_ARRAY
