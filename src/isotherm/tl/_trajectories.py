"""Trajectories in an AnnData."""

from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from isotherm import signals
from isotherm._annotated import (
    Source,
    column,
    graph_for,
    graph_of,
    lookup,
    measured_genes,
    record,
    storable,
    target,
    values,
    with_symbols,
    write_labels,
)
from isotherm.embed import DiffusionMap


def diffmap(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Map the cells with `DiffusionMap`, which takes `params`.

    Writes `obsm["X_diffmap"]` and `uns["diffmap_evals"]`. Their first entries are the constant
    mode, which scanpy's plots and isotherm's skip. `key_added="k"` writes `obsm["k"]`, without it.
    """
    adata, model = target(adata, copy), DiffusionMap(**params)
    model.fit(graph_for(adata, model, params, Source(layer, use_rep), neighbors_key))
    if key_added is None:
        adata.obsm["X_diffmap"] = np.column_stack([np.ones(adata.n_obs), model.embedding_])
        adata.uns["diffmap_evals"] = np.append(1, model.eigenvalues_)
    else:
        adata.obsm[key_added] = model.embedding_
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    record(
        adata, key_added or "diffmap", model.get_params() | inputs, eigenvalues=model.eigenvalues_
    )
    return adata if copy else None


def pseudotime(
    adata: AnnData,
    root: Any = None,
    *,
    neighbors_key: str | None = None,
    key_added: str = "pseudotime",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Write `obs["pseudotime"]`; see `signals.pseudotime`, which takes `params`.

    `root` may also name a boolean column of `obs`, and is by default scanpy's `uns["iroot"]`.
    """
    adata = target(adata, copy)
    root = adata.uns.get("iroot") if root is None else root
    cells = column(adata, root) if isinstance(root, str) and root in adata.obs else root
    times = signals.pseudotime(graph_of(adata, neighbors_key), cells, **params)
    adata.obs[key_added] = np.asarray(times)
    named = root if np.ndim(root) == 0 else "several"
    record(adata, key_added, params | {"root": named, "neighbors_key": neighbors_key})
    return adata if copy else None


def branches(
    adata: AnnData,
    pseudotime: str = "pseudotime",
    *,
    n_genes: int = 20,
    layer: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Cut the trajectory `obs[pseudotime]` at its forks; see `signals.branches`.

    Writes `obs["pseudotime_branch"]`, and in `uns["pseudotime_branch"]` the `table` of branches and
    the `genes` of `layer` that change along each.
    """
    adata, key = target(adata, copy), key_added or f"{pseudotime}_branch"
    times = lookup(adata, "obs", pseudotime, "Run isotherm.tl.pseudotime first.")
    found = signals.branches(graph_of(adata, neighbors_key), times, **params)
    genes = signals.branch_genes(found, measured_genes(adata, layer), n_genes=n_genes)
    write_labels(adata, key, found.labels.cat.codes.to_numpy())
    settings = params | {"pseudotime": pseudotime, "layer": layer, "neighbors_key": neighbors_key}
    table = found.table.astype({"last_cell": str}).astype({"last_cell": "category"})
    record(adata, key, settings, table=table, genes=with_symbols(adata, genes))
    return adata if copy else None


def velocity(
    adata: AnnData,
    *,
    spliced: str = "spliced",
    unspliced: str = "unspliced",
    neighbors_key: str | None = None,
    key_added: str = "velocity",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Estimate RNA velocity from two layers of counts; see `signals.velocity`.

    Writes the used genes' `obsm["velocity"]`, `obsp["velocity_transitions"]`,
    `obs["velocity_pseudotime"]`, and in `uns["velocity"]` the `genes`, `reliability` and `cycling`.
    """
    adata = target(adata, copy)
    layers = values(adata, spliced), values(adata, unspliced)
    found = signals.velocity(graph_of(adata, neighbors_key), *layers, **params)
    adata.obsm[key_added] = storable(found.velocities)
    adata.obsp[f"{key_added}_transitions"] = sparse.csr_matrix(found.transitions)
    adata.obs[f"{key_added}_pseudotime"] = found.pseudotime.to_numpy()
    settings = params | {"spliced": spliced, "unspliced": unspliced, "neighbors_key": neighbors_key}
    facts = {
        "genes": found.genes.rename_axis(None),
        "reliability": found.reliability,
        "cycling": found.cycling,
    }
    record(adata, key_added, settings, **facts)
    return adata if copy else None
