"""Files of measurements."""

import warnings
from os import PathLike
from pathlib import Path

import anndata
import h5py


def read(path: str | PathLike[str]) -> anndata.AnnData:
    """Read an `.h5ad` file, of any age, into memory.

    Repeated cell and gene names get the suffixes "-1", "-2" and so on, and are counted in
    `uns["renamed_repeats"]`.
    """
    path = Path(path)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not an .h5ad file.")
    path.open("rb").close()  # so that a lack of permission is reported as that
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not an .h5ad file: its content is not HDF5.")
    try:
        with h5py.File(path) as file:
            if not {"obs", "var"} <= file.keys():
                raise ValueError("it is HDF5, but has no obs and var tables")
        # anndata remarks on old layouts and repeated names, neither of which is a fault.
        with warnings.catch_warnings(action="ignore"):
            adata = anndata.read_h5ad(path)
            _make_names_unique(adata)
            return adata
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is damaged, or is not an .h5ad file: {error}") from error


def _make_names_unique(adata: anndata.AnnData) -> None:
    for kind, axis in (("cell", "obs"), ("gene", "var")):
        table = getattr(adata, axis)
        if n_repeats := int(table.index.duplicated().sum()):
            getattr(adata, f"{axis}_names_make_unique")()
            adata.uns.setdefault("renamed_repeats", {})[kind] = n_repeats
            if table.index.name in table:  # a column that no longer equals it could not be written
                getattr(adata, axis).index.name = None
