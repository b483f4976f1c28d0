"""Maps of an AnnData."""

from typing import Any

from anndata import AnnData

from isotherm._annotated import (
    Source,
    drop_columns,
    graph_for,
    is_ours,
    record,
    target,
    write_labels,
)
from isotherm.core import check_integer
from isotherm.embed import PHATE


def phate(
    adata: AnnData,
    *,
    n_clusters: int | str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Map the cells with `PHATE`, which takes `params`.

    Writes `obsm["X_phate"]`, `obs["phate_component"]` and `uns["phate"]`; with `n_clusters`
    (a number or "auto") also `obs["phate_cluster"]`. `key_added="k"` writes `obsm["k"]`,
    `uns["k"]` and `obs["k_..."]` instead.
    """
    check_integer("n_clusters", n_clusters, also=["auto", None])
    adata, model, key = target(adata, copy), PHATE(**params), key_added or "phate"
    model.fit(graph_for(adata, model, params, Source(layer, use_rep), neighbors_key))
    labels = {"component": model.component_labels_}
    if n_clusters is not None:
        labels["cluster"] = model.cluster(n_clusters)
    adata.obsm[key_added or "X_phate"] = model.embedding_
    if is_ours(adata, key) and adata.uns[key]["params"]["n_clusters"] is not None:
        drop_columns(adata, [f"{key}_cluster"])
    for name, codes in labels.items():
        write_labels(adata, f"{key}_{name}", codes)
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    settings = model.get_params() | inputs | {"n_clusters": n_clusters}
    record(adata, key, settings, t=model.t_, knn=model.knn_, t_search=model.t_search_)
    return adata if copy else None
