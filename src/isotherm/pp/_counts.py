"""Quality control, normalisation and variable genes."""

from typing import Any

import numpy as np
from anndata import AnnData

from isotherm import counts
from isotherm._annotated import (
    ARCSINH,
    NORMALIZED,
    VARIABLE,
    arcsinh_values,
    as_layer,
    is_ours,
    normalized,
    record,
    target,
    values,
)


def quality_control(
    adata: AnnData, *, layer: str = "X", key_added: str = "qc", copy: bool = False, **params: Any
) -> AnnData | None:
    """Flag failed cells and genes, removing none. `params` go to `counts.quality_control`.

    Writes `obs["qc_passed"]`, `var["qc_passed"]` (false for antibodies and other non-genes),
    `obs["qc_total_counts"]`, `obs["qc_n_genes"]`, `obs["qc_mito_share"]`, and what went and why
    in `uns["qc"]["removed"]`.
    """
    adata = target(adata, copy)
    genes = _genes(adata)
    symbols = counts.gene_symbols(adata.var)[genes]
    quality = counts.quality_control(values(adata, layer).columns(genes), symbols=symbols, **params)
    for name, metric in quality.metrics.items():
        adata.obs[f"{key_added}_{name}"] = metric.to_numpy()
    adata.obs[f"{key_added}_passed"] = quality.cells
    adata.var[f"{key_added}_passed"] = np.isin(np.arange(adata.n_vars), genes[quality.genes])
    record(adata, key_added, {"layer": layer} | quality.thresholds, removed=quality.removed)
    return adata if copy else None


def normalize(
    adata: AnnData,
    *,
    layer: str = "X",
    target_sum: float | None = None,
    key_added: str = NORMALIZED,
    copy: bool = False,
) -> AnnData | None:
    """Write square roots of counts at equal library size to `layers["normalized"]`.

    isotherm's other functions then read that layer by default. Antibodies do not count toward
    the library size. If the counts are in Dask, or large and on disk, so is the layer.
    """
    adata = target(adata, copy)
    if counts.is_cytometry(adata.var):
        raise ValueError(
            "These are a cytometer's channels, which have no library size. Use arcsinh."
        )
    roots = normalized(adata, values(adata, layer), target_sum)
    adata.layers[key_added] = as_layer(roots, adata.layers.get(layer, adata.X))
    params = {"layer": layer, "target_sum": target_sum}
    record(adata, key_added, params, is_root=True, is_stored=True)
    return adata if copy else None


def arcsinh(
    adata: AnnData, *, cofactor: Any = None, layer: str | None = None, copy: bool = False
) -> AnnData | None:
    """Write cytometry's channels on the arcsinh scale to `layers["arcsinh"]`.

    isotherm's other functions then read that layer by default, and build the graph from its
    markers. The source is the compensated layer if there is one, and `cofactor` (one, or one a
    channel) is by default `var["cofactor"]`. Values that look transformed are left as they are.
    """
    adata = target(adata, copy)
    scaled, facts = arcsinh_values(adata, layer, cofactor)
    adata.layers[ARCSINH] = as_layer(scaled, adata.layers.get(facts["source"], adata.X))
    record(adata, ARCSINH, {"layer": layer}, **facts)
    recipe = {"layer": ARCSINH, "target_sum": None}
    record(adata, NORMALIZED, recipe, is_root=False, is_stored=False)
    return adata if copy else None


def variable_genes(
    adata: AnnData,
    *,
    layer: str | None = None,
    n_genes: int = 2000,
    key_added: str = VARIABLE,
    copy: bool = False,
) -> AnnData | None:
    """Mark the most variable genes, in `var["variable_gene"]`.

    Antibodies and genes that failed `quality_control` are never chosen. The graph is then built
    from the marked genes by default. `var["variable_gene_rank"]` starts at 1, and is
    NaN for the rest.
    """
    adata = target(adata, copy)
    genes = _genes(adata)
    if "qc_passed" in adata.var and is_ours(adata, "qc"):
        genes = genes[adata.var["qc_passed"].to_numpy(bool)[genes]]
    chosen = counts.variable_genes(values(adata, layer), n_genes, among=genes)
    if not len(chosen):
        raise ValueError("No gene varies between the cells: all rows are identical.")
    ranks = np.full(adata.n_vars, np.nan)
    ranks[chosen] = np.arange(1, len(chosen) + 1)
    adata.var[key_added], adata.var[f"{key_added}_rank"] = ~np.isnan(ranks), ranks
    record(adata, key_added, {"layer": layer, "n_genes": n_genes})
    return adata if copy else None


def _genes(adata: AnnData) -> np.ndarray:
    genes = np.flatnonzero(counts.gene_features(adata.var))
    if not len(genes):
        raise ValueError("None of the features are genes: all are antibodies or other tags.")
    return genes
