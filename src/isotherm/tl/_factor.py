"""Factor models of an AnnData."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm._annotated import (
    Source,
    column,
    log_values,
    record,
    target,
    write_genes,
    write_labels,
)
from isotherm.core import working
from isotherm.factor import MMF, ZIFA, ZIMM, group_profiles


def zifa(
    adata: AnnData,
    *,
    layer: str | None = None,
    genes: Any = None,
    impute: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Find factors under dropout with `ZIFA`, which takes `params`.

    Counts in X become log2(1 + count) at equal library size; a named `layer`, or "X", is taken
    as it is. `genes` are those to model, by default those of `pp.variable_genes`.

    Writes `obsm["X_zifa"]`; `varm["zifa_loadings"]`, with NaN for genes left out; and
    `uns["zifa"]`, with the dropout curve. The genes in `impute` are modelled too, and go to
    `obsm["zifa_imputed"]`. `key_added="k"` writes `obsm["k"]`, and "k" for "zifa" in the rest.
    """
    adata, model, key = target(adata, copy), ZIFA(**params), key_added or "zifa"
    chosen = _fit(adata, model, key, layer, genes, impute)
    adata.obsm[key_added or "X_zifa"] = model.embedding_
    adata.varm[f"{key}_loadings"] = _for_all_genes(adata, chosen, model.components_.T)
    _record(adata, key, model, layer, n_components=model.n_components_)
    return adata if copy else None


def zimm(
    adata: AnnData,
    *,
    layer: str | None = None,
    genes: Any = None,
    impute: Any = None,
    key_added: str = "zimm",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Cluster under dropout with `ZIMM`, which takes `params`. The input is as for `zifa`.

    Writes `obs["zimm_cluster"]`, `obsm["zimm_probability"]`, `varm["zimm_means"]`, `uns["zimm"]`,
    and for `impute` also `obsm["zimm_imputed"]`.
    """
    adata, model = target(adata, copy), ZIMM(**params)
    chosen = _fit(adata, model, key_added, layer, genes, impute)
    write_labels(adata, f"{key_added}_cluster", model.labels_)
    adata.obsm[f"{key_added}_probability"] = model.probabilities_
    adata.varm[f"{key_added}_means"] = _for_all_genes(adata, chosen, model.means_.T)
    _record(adata, key_added, model, layer, n_clusters=model.n_clusters_)
    return adata if copy else None


def mmf(
    adata: AnnData,
    *,
    genes: Any = None,
    groupby: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "mmf",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Find the hierarchy of genes with `MMF`, which takes `params`, from their correlation.

    `genes` are by default those of `pp.variable_genes`. With `groupby`, it is the hierarchy of
    that column's groups, from their mean genes or `use_rep`. Writes `uns["mmf"]`, with the
    `edges`, the `scores` and the `relative_error`.
    """
    adata, model = target(adata, copy), MMF(matrix="correlation").set_params(**params)
    data: Any = Source(layer, use_rep, genes).read(adata)
    if groupby is not None:
        data = group_profiles(data, column(adata, groupby)).T
    edges = model.fit(data).edges().astype({"feature": str, "wavelet": str})
    scores = pd.DataFrame({"score": model.scores_}, model.feature_labels().astype(str).rename(None))
    inputs = {"groupby": groupby, "layer": layer, "use_rep": use_rep}
    results = {"edges": edges, "scores": scores, "relative_error": model.relative_error_}
    record(adata, key_added, model.get_params() | inputs, **results)
    return adata if copy else None


def _fit(
    adata: AnnData, model: ZIFA | ZIMM, key: str, layer: str | None, genes: Any, impute: Any
) -> np.ndarray:
    """Fit, write any imputed genes, and return the modelled genes' positions."""
    chosen, wanted = Source(genes=genes).positions_with(adata, impute)
    with working(model.n_jobs, model.verbose):
        matrix = log_values(adata, layer).columns(chosen).kept()
        model.fit(matrix)
    adata.obsm.pop(f"{key}_imputed", None)
    if len(wanted):
        write_genes(
            adata, f"{key}_imputed", model.impute(matrix, np.searchsorted(chosen, wanted)), wanted
        )
    return chosen


def _record(
    adata: AnnData, key: str, model: ZIFA | ZIMM, layer: str | None, **results: Any
) -> None:
    curve = model.dropout_curve_
    results |= {"decay": model.decay_, "loglike": model.loglike_}
    results["dropout_curve"] = vars(curve) | {"table": curve.table.rename_axis(None)}
    if model.bic_search_ is not None:
        results["bic_search"] = model.bic_search_.rename_axis("size").reset_index()
    record(adata, key, model.get_params() | {"layer": layer}, **results)


def _for_all_genes(adata: AnnData, chosen: np.ndarray, values: np.ndarray) -> np.ndarray:
    widened = np.full((adata.n_vars, values.shape[1]), np.nan)
    widened[chosen] = values
    return widened
