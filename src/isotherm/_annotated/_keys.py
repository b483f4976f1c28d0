"""One reader and one writer for the keys of an AnnData."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import __version__
from isotherm.core import suggest
from isotherm.io import storable

DENOISED = ("denoised", "magic")


def target(adata: AnnData, copy: bool) -> AnnData:
    """The object to write to."""
    if not isinstance(adata, AnnData):
        raise TypeError(
            f"Expected an AnnData, not {type(adata).__name__}. Use the estimators for arrays."
        )
    for axis in ("obs", "var"):
        if not isinstance(table := getattr(adata, axis), pd.DataFrame):  # from `read_lazy`
            setattr(adata, axis, table.to_memory())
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


def design_columns(
    adata: AnnData, condition: str, sample: str, pair: Any, covariates: Any, batch: Any
) -> dict[str, Any]:
    """The columns that a design names, as the arguments of a test."""

    def read(key: str | None) -> Any:
        return None if key is None else column(adata, key).array

    names = [covariates] if isinstance(covariates, str) else covariates or []
    keys = {"condition": condition, "sample": sample, "pair": pair, "batch": batch}
    columns = {argument: read(key) for argument, key in keys.items()}
    return columns | {"covariates": {name: read(name) for name in names}}


def is_ours(adata: AnnData, key: str) -> bool:
    """Whether isotherm wrote `uns[key]`."""
    return isinstance(found := adata.uns.get(key), Mapping) and "isotherm_version" in found


def stored_name(name: Any) -> str:
    """What `storable` makes of a column's name."""
    return storable(pd.DataFrame(columns=[name])).columns[0]


def write_labels(adata: AnnData, key: str, codes: np.ndarray) -> None:
    """Numbers of clusters go to `obs` as text categories, as scanpy's do."""
    adata.obs[key] = pd.Categorical.from_codes(codes, list(map(str, range(codes.max() + 1))))


def drop_columns(adata: Any, keys: list[str]) -> None:
    """Remove an earlier result from `obs`, as far as it is still there."""
    adata.obs = adata.obs.drop(columns=keys, errors="ignore")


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
    if isinstance(value, list | tuple | pd.Index | pd.Series):
        return np.array([str(item) for item in value], dtype=object)
    return getattr(value, "__name__", type(value).__name__)


def run_denoiser(result: AnnData) -> str | None:
    """The key under which a run wrote denoised genes, if it did."""
    return next((key for key in DENOISED if key in result.uns["run"]["written"]["obsm"]), None)
