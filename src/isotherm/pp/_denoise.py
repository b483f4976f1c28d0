"""Denoised genes in an AnnData."""

from typing import Any

from anndata import AnnData

from isotherm._annotated import Source, graph_for, record, target, values, write_genes
from isotherm.denoise import MAGIC


def magic(
    adata: AnnData,
    *,
    genes: Any = None,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "magic",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Smooth genes with `MAGIC`, which takes `params`.

    All genes go to `layers["magic"]`; chosen `genes` go to `obsm["magic"]`, as a DataFrame.
    `layer` holds the values to smooth. The graph comes from `neighbors_key`, else `use_rep`,
    else `pp.neighbors`, else those same values.
    """
    adata, model = target(adata, copy), MAGIC(**params)
    matrix = values(adata, layer)
    source = Source(use_rep=use_rep)
    graph = graph_for(adata, model, params, source, neighbors_key, fallback_layer=layer)
    smoothed = model.fit_transform(matrix, genes=genes, graph=graph)
    write_genes(adata, key_added, smoothed, genes)
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    search = {} if model.t_search_ is None else {"t_search": model.t_search_}
    record(adata, key_added, model.get_params() | inputs, t=model.t_, knn=model.knn_, **search)
    return adata if copy else None
