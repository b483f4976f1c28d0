"""Conditions compared in an AnnData."""

from typing import Any

from anndata import AnnData

from isotherm._annotated import Source, column, graph_for, record, storable, target
from isotherm.compare import MELD
from isotherm.core import as_labels


def meld(
    adata: AnnData,
    condition: str,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "meld",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Score each cell for each level of `obs[condition]` with `MELD`, which takes `params`.

    Writes the DataFrames `obsm["meld_likelihood"]` and `obsm["meld_density"]`, and each level's
    number of cells in `uns["meld"]["n_cells"]`.
    """
    adata, model = target(adata, copy), MELD(**params)
    labels = as_labels(column(adata, condition), adata.n_obs, None, f"obs[{condition!r}]")
    model.fit(graph_for(adata, model, params, Source(layer, use_rep), neighbors_key), labels)
    adata.obsm[f"{key_added}_likelihood"] = storable(model.likelihoods_)
    adata.obsm[f"{key_added}_density"] = storable(model.densities_)
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    sizes = model.n_cells_.rename(str).to_frame("n_cells")
    settings = model.get_params() | inputs | {"condition": condition}
    record(adata, key_added, settings, knn=model.knn_, n_cells=sizes)
    return adata if copy else None
