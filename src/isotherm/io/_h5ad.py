"""Writing an AnnData on a disk that may be full."""

import errno
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anndata
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

_PARTS = ("X", "obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns", "raw")
_BYTES_PER_ARRAY = 2**13


def write_h5ad(adata: anndata.AnnData, path: Path) -> None:
    """Write an .h5ad file, once it is sure to fit: HDF5 crashes the process if a write fails.

    Columns of dates or of mixed types, which the format lacks, become text.
    """
    tables: list[pd.DataFrame] = [adata.obs, adata.var]
    for table in tables:
        for name, values in list(table.items()):
            if values.dtype.kind in "Mm" or (
                values.dtype == object and infer_dtype(values) != "string"
            ):
                table[name] = values.map(str, na_action="ignore").astype("category")
    needed = int(1.05 * _size(adata)) + 2**22
    try:
        if needed > shutil.disk_usage(path.parent).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        _try_quota(path, needed)
    except OSError as error:
        message = f"{error.strerror}: {path.name} needs {needed / 1e6:,.0f} MB."
        raise OSError(error.errno, message) from None
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path)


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
