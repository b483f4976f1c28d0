"""The result of a run as flat tables."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control

from isotherm._annotated import column, lookup

_SHOWN_MARKERS = 10


def tables(result: AnnData) -> dict[str, pd.DataFrame]:
    """The tables that a result of `run` has, by the names of their files."""
    written, params = result.uns["run"]["written"]["uns"], result.uns["run"]["params"]
    groupings = {"phate_cluster": "cluster"}
    found = {"cells": cell_table(result, result.uns["run"]["written"])}
    if (by := params["sample"] or params["condition"]) is not None:
        sizes = pd.crosstab(found["cells"]["cluster"], column(result, by).to_numpy())
        found["cell_counts"] = sizes.reset_index(allow_duplicates=True)
    if "abundance" in written:
        tested = result.uns["abundance"]["contrasts"]
        contrasts = dict(zip(tested["key"], tested["contrast"], strict=True))
        groupings |= {f"{key}_region": f"region of {name}" for key, name in contrasts.items()}
        found["abundance"] = pd.concat([_test(result, *item) for item in contrasts.items()])
    for name, suffix in (("markers", "markers"), ("differential_expression", "expression")):
        parts = {
            kind: result.uns[key]["table"]
            for groupby, kind in groupings.items()
            if (key := f"{groupby}_{suffix}") in written
        }
        if parts:
            parts = {kind: part for kind, part in parts.items() if len(part)} or parts
            found[name] = (
                pd.concat(parts, names=["grouping"]).reset_index("grouping").reset_index(drop=True)
            )
    if (genes := found.get("differential_expression")) is not None:
        # Counting genes that any cluster calls would find some in every null experiment.
        pvalues = genes.groupby(["grouping", "contrast"], observed=True)["pvalue"]
        genes["overall_qvalue"] = pvalues.transform(false_discovery_control).to_numpy()
    if "abundance" in written:
        found["regions"] = _regions(result.uns["abundance"]["regions"], found["markers"])
    return found


def cell_table(result: AnnData, written: dict[str, Any]) -> pd.DataFrame:
    """A row a cell, of the keys that were `written` for it."""
    embedding = lookup(result, "obsm", "X_phate")
    columns = {"cell": result.obs_names}
    columns |= {f"phate_{axis}": values for axis, values in enumerate(embedding.T, 1)}
    for key in ("phate_cluster", "map_distance", "off_map"):
        if key in written["obs"]:
            columns[key.removeprefix("phate_")] = column(result, key).array
    if "meld_likelihood" in written["obsm"]:
        for level, shares in lookup(result, "obsm", "meld_likelihood").items():
            columns[f"likelihood_{level}"] = shares.to_numpy()
    return pd.DataFrame(columns)


def _test(result: AnnData, key: str, contrast: str) -> pd.DataFrame:
    names = ("log2_fold_change", "se", "pvalue", "qvalue", "region")
    columns = {name: column(result, f"{key}_{name}").to_numpy() for name in names}
    columns["region"] = np.where(pd.isna(columns["region"]), "", columns["region"].astype(str))
    return pd.DataFrame({"contrast": contrast, "cell": result.obs_names, **columns})


def _regions(regions: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
    names = markers["symbol" if "symbol" in markers else "gene"]

    def top(contrast: str, region: str) -> str:
        rows = (markers["grouping"] == f"region of {contrast}") & (markers["group"] == region)
        return " ".join(names[rows][:_SHOWN_MARKERS])

    listed = [top(*pair) for pair in zip(regions["contrast"], regions["region"], strict=True)]
    return regions[["contrast", *regions.columns.drop("contrast")]].assign(markers=listed)
