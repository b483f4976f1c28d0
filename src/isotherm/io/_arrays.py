"""Stores of arrays: h5ad, zarr, loom and NumPy."""

import math
import os
import re
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import blocks
from isotherm.io import _tenx
from isotherm.io._labels import storable_names
from isotherm.io._orientation import oriented, unnamed
from isotherm.io._reading import Hints, Refusal, check_claim, compress
from isotherm.io._streams import read_streaming

_BLOCK_ENTRIES = 2**23
_MATRIX = re.compile(r"(raw/)?X(/|$)|(layers|obsp)/|obsm/[^/]+$|(?!uns/).*/(data|indices)$")


def read_hdf5(path: Path, hints: Hints) -> anndata.AnnData:
    """An h5ad, loom or Cell Ranger file, whichever its content shows it to be."""
    if not h5py.is_hdf5(path):
        raise ValueError("its content is not HDF5")
    with h5py.File(path) as file:
        if {"matrix", "row_attrs", "col_attrs"} <= file.keys():
            return _read_loom(file)
        stays = _stays_on_disk(_hdf5_sizes(file), file, path, hints)
        if not {"obs", "var"} <= file.keys():
            if any(map(_tenx.holds_matrix, file.values())):
                return _tenx.read_h5(file, hints, stays)
            raise ValueError("it is HDF5, but has no obs and var tables, nor a matrix of counts")
        if stays:
            return read_streaming(file)
    return anndata.read_h5ad(path)


def read_zarr(path: Path, hints: Hints) -> anndata.AnnData:
    """An AnnData in a zarr folder."""
    import zarr

    store = zarr.open_group(path.resolve(), mode="r")
    stays = _stays_on_disk(_zarr_sizes(store), store, path, hints)
    return read_streaming(store) if stays else anndata.read_zarr(store)


def read_npy(path: Path, hints: Hints) -> anndata.AnnData:
    """A NumPy array. Mapping it first shows whether the file is as long as its header claims."""
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    if mapped.ndim != 2 or mapped.dtype.kind not in "fiub":
        raise Refusal(f"it holds {mapped.dtype} of shape {mapped.shape}, not a table of numbers.")
    check_claim(mapped.shape, mapped.nbytes)
    X = np.array(mapped, mapped.dtype.newbyteorder("="))
    rows, columns = map(unnamed, X.shape)
    return oriented(X, rows, columns, hints, "NumPy arrays hold one observation a row")


def _stays_on_disk(sizes: dict[str, int], group: Any, path: Path, hints: Hints) -> bool:
    """Whether to stream a store's matrices. What is to be read whole must fit in memory."""
    # Before anndata 0.8, files did not say what their parts are, and only it can tell.
    is_plain = "obs" not in group or group.attrs.get("encoding-type") == "anndata"
    matrices = sum(size for name, size in sizes.items() if _MATRIX.match(name))
    stays = is_plain and matrices > hints.room
    check_claim((), sum(sizes.values()) - matrices * stays)
    if stays:  # compression and empty chunks let a small file claim any size
        held = sum(file.stat().st_size for file in (path, *path.rglob("*")))
        if matrices > 2**30 + 10**4 * held:
            raise Refusal(f"its header claims {matrices / 1e9:,.0f} GB, which it does not hold.")
    return stays


def _hdf5_sizes(group: h5py.Group) -> dict[str, int]:
    sizes = {}

    def visit(name: bytes) -> None:  # in h5py's lower layer, which is several times faster
        item = h5py.h5o.open(group.id, name)
        if isinstance(item, h5py.h5d.DatasetID):
            sizes[os.fsdecode(name)] = math.prod(item.shape or ()) * item.get_type().get_size()
        elif h5py.h5a.exists(item, b"shape"):
            check_claim(np.ravel(group[name].attrs["shape"]).tolist())

    h5py.h5o.visit(group.id, visit)
    return sizes


def _zarr_sizes(group: Any) -> dict[str, int]:
    check_claim(group.attrs.get("shape", ()))
    sizes = {x.path: math.prod(x.shape) * x.dtype.itemsize for _, x in group.arrays()}
    for _, inner in group.groups():
        sizes |= _zarr_sizes(inner)
    return sizes


def _read_loom(file: h5py.File) -> anndata.AnnData:
    """Loom holds genes in rows, densely, with a group of attributes for each axis."""
    shape = file["matrix"].shape
    check_claim(shape)
    check_claim((), sum(sum(_hdf5_sizes(file[key]).values()) for key in ("row_attrs", "col_attrs")))
    var, varm = _attributes(file["row_attrs"], shape[0], ("Gene", "var_names", "gene_name"))
    obs, obsm = _attributes(file["col_attrs"], shape[1], ("CellID", "obs_names", "cell_id"))
    layers = {name: _transposed(layer) for name, layer in file.get("layers", {}).items()}
    X = _transposed(file["matrix"])
    return anndata.AnnData(X, obs=obs, var=var, obsm=obsm, varm=varm, layers=layers)


def _transposed(matrix: h5py.Dataset) -> sparse.csr_matrix:
    n_rows, width = matrix.shape
    if n_rows * width > 2**30 + 10**4 * matrix.id.get_storage_size():
        raise Refusal(f"its header claims {n_rows:,} x {width:,} values, which it does not hold.")
    chunk = matrix.chunks[0] if matrix.chunks else 1
    spans = blocks(-(-n_rows // chunk), _BLOCK_ENTRIES // max(1, width * chunk))
    parts = [compress(matrix[span.start * chunk : span.stop * chunk]) for span in spans]
    return sparse.vstack(parts, format="csr").T.tocsr()


def _attributes(
    group: h5py.Group, size: int, keys: tuple[str, ...]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    found = {
        name: item.asstr("utf-8")[()] if h5py.check_string_dtype(item.dtype) else item[()]
        for name, item in group.items()
    }
    if wrong := [name for name, values in found.items() if len(values) != size]:
        raise Refusal(f"its matrix has {size:,} entries along an axis, but {wrong[0]} does not.")
    key = next((key for key in keys if key in found), None)
    names = pd.Index(found.pop(key) if key else range(size)).astype(str)
    table = pd.DataFrame({k: values for k, values in found.items() if values.ndim == 1}, names)
    return storable_names(table), {k: values for k, values in found.items() if values.ndim > 1}
