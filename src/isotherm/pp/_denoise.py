"""Denoised genes in an AnnData."""

from typing import Any

import numpy as np
from anndata import AnnData

from isotherm._annotated import (
    Source,
    find_genes,
    gene_columns,
    graph_for,
    record,
    target,
    values,
    write_genes,
)
from isotherm.counts import check_measured
from isotherm.denoise import MAGIC, CountDenoiser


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
    matrix, chosen = values(adata, layer), find_genes(adata, genes)
    if use_rep is None and neighbors_key is None:
        check_measured(matrix)
    source = Source(use_rep=use_rep)
    graph = graph_for(adata, model, params, source, neighbors_key, fallback_layer=layer)
    # t is chosen on the genes that a graph would use, which leaves antibodies out.
    model.fit(Source(layer).read(adata), graph=graph)
    smoother = MAGIC(t=model.t_, solver=model.solver, n_jobs=model.n_jobs, verbose=model.verbose)
    smoother.set_params(n_pca=model.n_pca, random_state=model.random_state)
    write_genes(
        adata, key_added, smoother.fit_transform(matrix, genes=chosen, graph=model.graph_), chosen
    )
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    search = {} if model.t_search_ is None else {"t_search": model.t_search_}
    record(adata, key_added, model.get_params() | inputs, t=model.t_, knn=model.knn_, **search)
    return adata if copy else None


def denoise(
    adata: AnnData,
    *,
    genes: Any = None,
    layer: str = "X",
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "denoised",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Turn the raw counts in `layer` into expected counts with `CountDenoiser(**params)`.

    All genes go to `layers["denoised"]`; chosen `genes` go to `obsm["denoised"]`, as a DataFrame.
    `uns["denoised"]["blend"]` shows how far each was smoothed. Expected counts grow with
    `obs["denoised_library_size"]`, which plots divide out. The smoothing runs on the denoiser's
    own graph, unless `neighbors_key` or `use_rep` is given. Antibodies shape neither library sizes
    nor that graph.
    """
    adata, model = target(adata, copy), CountDenoiser(**params)
    settings = model.get_params()
    others = np.setdiff1d(np.arange(adata.n_vars), gene_columns(adata))
    if model.exclude is None and len(others):
        model.set_params(exclude=others)
    matrix, chosen, graph = values(adata, layer), find_genes(adata, genes), None
    if use_rep or neighbors_key:
        graph = graph_for(adata, model, params, Source(use_rep=use_rep), neighbors_key)
    write_genes(adata, key_added, model.fit_transform(matrix, genes=chosen, graph=graph), chosen)
    adata.obs[f"{key_added}_library_size"] = model.library_sizes_
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    results = {
        "blend": model.blend(chosen).rename_axis(None),
        "error": model.held_out_error(chosen).to_frame(),
        "has_structure": model.has_structure_,
    }
    record(adata, key_added, settings | inputs, knn=model.knn_, **results)
    return adata if copy else None
