"""Genes of an AnnData that mark groups, change with a condition, or depend on each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import compare, information
from isotherm._annotated import (
    Source,
    column,
    design_columns,
    find_genes,
    measured_genes,
    record,
    target,
    values,
    with_symbols,
)
from isotherm.core import check_integer
from isotherm.denoise import MAGIC
from isotherm.inference import contrasts


def markers(
    adata: AnnData,
    groupby: str,
    *,
    layer: str = "X",
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Find the marker genes of each level of `obs[groupby]`; see `compare.markers`.

    Writes `uns[groupby + "_markers"]["table"]`. Antibodies are left out.
    """
    adata = target(adata, copy)
    table = compare.markers(measured_genes(adata, layer), column(adata, groupby), **params)
    settings = params | {"groupby": groupby, "layer": layer}
    record(adata, key_added or f"{groupby}_markers", settings, table=with_symbols(adata, table))
    return adata if copy else None


def differential_expression(
    adata: AnnData,
    condition: str,
    sample: str,
    *,
    groupby: str | None = None,
    control: Any = None,
    level: Any = None,
    pair: str | None = None,
    covariates: str | Sequence[str] = (),
    batch: str | None = None,
    layer: str = "X",
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Test genes in pseudobulks of each level of `obs[groupby]`, each condition against control.

    The arguments name columns of `obs`; see `compare.differential_expression`. Writes
    `uns[groupby + "_expression"]`, or `uns["expression"]`, with the `table` and the groups that
    went `untested`.
    """
    adata = target(adata, copy)
    matrix, design = (
        measured_genes(adata, layer),
        design_columns(adata, condition, sample, pair, covariates, batch),
    )
    groups = None if groupby is None else column(adata, groupby)
    tables, untested = [], []
    for tested in contrasts(design["condition"], control) if level is None else [level]:
        table = compare.differential_expression(
            matrix, groups, control=control, level=tested, **design, **params
        )
        contrast = table.attrs["contrast"]
        untested += [(contrast, str(group)) for group in table.attrs["untested"]]
        table.insert(0, "contrast", contrast)
        tables.append(table)
    names = {"condition": condition, "sample": sample, "pair": pair, "covariates": covariates}
    others = {
        "groupby": groupby,
        "control": control,
        "level": level,
        "batch": batch,
        "layer": layer,
    }
    record(
        adata,
        key_added or ("expression" if groupby is None else f"{groupby}_expression"),
        params | names | others,
        table=with_symbols(
            adata, pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)
        ),
        untested=pd.DataFrame(untested, columns=["contrast", "group"]).astype("category"),
    )
    return adata if copy else None


def dremi(
    adata: AnnData,
    x: str,
    y: str,
    *,
    t: int = 3,
    layer: str | None = None,
    key_added: str = "dremi",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Score how gene y depends on gene x after `t` steps of MAGIC; see `information.dremi`.

    The graph is built without the two genes, and their shuffles go through the same smoothing.
    Writes `uns["dremi"]`, with the `value`, its `pvalue`, and what `pl.drevi` draws.
    """
    check_integer("t", t, 0)
    adata = target(adata, copy)
    pair = values(adata, layer).columns(find_genes(adata, [x, y]))
    genes = Source(layer).read(adata)
    assert genes.column_names is not None
    if not len(others := np.flatnonzero(~genes.column_names.isin(pair.column_names))):
        raise ValueError("The graph needs genes other than x and y.")
    shared = {name: params[name] for name in ("n_jobs", "random_state") if name in params}
    graph = MAGIC(t=t, **shared).fit(genes.columns(others)).graph_
    diffuse = graph.diffusion(t, np.float64)
    result = information.dremi(
        *pair.to_array().T, smooth=lambda v: graph.spread(diffuse(graph.pool(v))), **params
    )
    record(adata, key_added, params | {"x": x, "y": y, "t": t, "layer": layer}, **vars(result))
    return adata if copy else None
