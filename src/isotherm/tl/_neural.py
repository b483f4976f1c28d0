"""Neural models of an AnnData or a MuData."""

from typing import Any

import numpy as np
from anndata import AnnData

from isotherm import counts, neural
from isotherm._annotated import (
    Source,
    normalized,
    record,
    representation,
    target,
    values,
    write_genes,
    write_labels,
)
from isotherm.core import Matrix


def grae(
    adata: AnnData,
    *,
    basis: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    genes: Any = None,
    key_added: str | None = None,
    **params: Any,
) -> neural.GRAE:
    """Learn a map that can be inverted with `GRAE`, which takes `params`, and return the model.

    It follows `obsm[basis]`, such as "phate" or "umap", or else a new PHATE map. It learns
    `use_rep` or `genes`, by default those of `pp.variable_genes`. Counts are normalised, unless
    `layer` names them. Give the model new cells in the same form, such as `to_df("normalized")`.

    Writes `obsm["X_grae"]` and `uns["grae"]`, or with `key_added="k"`, `obsm["k"]` and `uns["k"]`.
    """
    adata, model = target(adata, copy=False), neural.GRAE(**params)
    embedding = None if basis is None else representation(adata, basis)
    model.fit(_read(adata, Source(layer, use_rep, genes))[0], embedding=embedding)
    adata.obsm[key_added or "X_grae"] = model.embedding_.copy()
    _record(adata, key_added or "grae", model, basis=basis, layer=layer, use_rep=use_rep)
    return model


def saucie(
    adata: AnnData,
    batch: str | None = None,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    genes: Any = None,
    impute: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Map and cluster the cells without the effect of `obs[batch]`, by `SAUCIE` with `params`.

    The input is as for `grae`.

    Writes `obsm["X_saucie"]`, `obs["saucie_cluster"]` and `uns["saucie"]`. The genes in `impute`
    are learnt too, and go denoised to `obsm["saucie_imputed"]`. `key_added="k"` writes
    `obsm["k"]`, and "k" for "saucie" in the rest.
    """
    adata, model, key = target(adata, copy), neural.SAUCIE(**params), key_added or "saucie"
    source = Source(layer, use_rep, genes, batch)
    matrix, wanted, places = _read(adata, source, impute)
    model.fit(matrix, batch=source.batches(adata))
    adata.obsm.pop(f"{key}_imputed", None)
    if len(wanted):
        imputed = model.inverse_transform(Matrix(model.embedding_, adata.obs_names), genes=places)
        write_genes(adata, f"{key}_imputed", imputed, wanted)
    adata.obsm[key_added or "X_saucie"] = model.embedding_
    write_labels(adata, f"{key}_cluster", model.labels_)
    _record(adata, key, model, batch=batch, layer=layer, use_rep=use_rep)
    return adata if copy else None


def _read(adata: AnnData, source: Source, impute: Any = None) -> tuple[Matrix, Any, Any]:
    """The values to learn; and where the genes to impute stand in the AnnData, and among those."""
    if source.use_rep is not None:
        if impute is not None:
            raise ValueError("Genes cannot be imputed from use_rep. Leave one of them out.")
        return source.read(adata), (), ()
    matrix, (chosen, wanted) = values(adata, source.layer), source.positions_with(adata, impute)
    if source.layer is None and counts.describe_values(matrix) == "counts":
        matrix = normalized(adata, matrix, None)
    return matrix.columns(chosen).kept(), wanted, np.searchsorted(chosen, wanted)


def _record(adata: AnnData, key: str, model: Any, **inputs: Any) -> None:
    record(adata, key, model.get_params() | inputs, history=model.history_.reset_index())
