"""One reader and one writer for the keys of an AnnData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from isotherm import __version__
from isotherm.core import Matrix, as_matrix, suggest

NORMALIZED = "normalized"
VARIABLE = "variable_gene"


def target(adata: AnnData, copy: bool) -> AnnData:
    """The object to write to."""
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData, not {type(adata).__name__}. Use the estimators for arrays."
        )
    if not copy:
        return adata
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def lookup(adata: AnnData, attribute: str, key: str, advice: str = "") -> Any:
    """adata.attribute[key], or an error that says what there is."""
    mapping = getattr(adata, attribute)
    if key not in mapping:
        raise KeyError(
            f"There is no {key!r} in {attribute}. {advice or suggest(key, mapping.keys())}"
        )
    return mapping[key]


def column(adata: AnnData, key: str) -> pd.Series:
    """A column of `obs`."""
    return lookup(adata, "obs", key)


def default_layer(adata: AnnData, layer: str | None) -> str:
    """The layer asked for; else the one that `pp.normalize` wrote; else X."""
    is_ours = NORMALIZED in adata.layers and "isotherm_version" in adata.uns.get(NORMALIZED, {})
    return layer or (NORMALIZED if is_ours else "X")


def values(adata: AnnData, layer: str | None) -> Matrix:
    """A layer, checked and with its names. "X" is X itself."""
    layer = default_layer(adata, layer)
    is_x = layer == "X" and layer not in adata.layers
    return as_matrix(adata, "X") if is_x else _named(adata, "layers", layer, adata.var_names)


def representation(adata: AnnData, use_rep: str) -> Matrix:
    """An entry of `obsm`, with or without its "X_" prefix. "X" is X itself."""
    if use_rep == "X":
        return values(adata, "X")
    spellings = (use_rep, f"X_{use_rep}", use_rep.removeprefix("X_"))
    return _named(adata, "obsm", next((k for k in spellings if k in adata.obsm), use_rep), None)


def _named(adata: AnnData, attribute: str, key: str, columns: pd.Index | None) -> Matrix:
    data = lookup(adata, attribute, key)
    return as_matrix(data, f"{attribute}[{key!r}]", names=(adata.obs_names, columns))


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with column names that HDF5 accepts: unique text, with "|" for "/"."""
    names = table.columns.astype(str).str.replace("/", "|", regex=False)
    names = names.where(~names.isin(["", ".", "_index"]), "(" + names + ")")
    return table.set_axis(make_index_unique(pd.Index(names, dtype=object)).rename(None), axis=1)


def write_genes(adata: AnnData, key: str, table: pd.DataFrame, genes: Any) -> None:
    """All genes go to `layers`, and a subset to `obsm` with its names. No older result is left."""
    if genes is None or (isinstance(genes, str) and genes == "all_genes"):
        whole = table.to_numpy()
        whole.flags.writeable = True  # pandas hands out read-only views
        adata.layers[key] = whole
        adata.obsm.pop(key, None)
    else:
        adata.obsm[key] = storable(table)
        adata.layers.pop(key, None)


def record(adata: AnnData, key: str, params: dict[str, Any], **results: Any) -> None:
    """Keep settings and small results in `uns[key]`, in forms that survive writing."""
    plain = {name: _plain(value) for name, value in params.items()}
    adata.uns[key] = {"params": plain, "isotherm_version": __version__, **results}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    if isinstance(value, list | tuple | pd.Index):
        return np.array([str(item) for item in value], dtype=object)
    return getattr(value, "__name__", type(value).__name__)
