"""The neighbour graph of an AnnData."""

from typing import Any

from anndata import AnnData

from isotherm._annotated import NEIGHBORS, Source, store_neighbors, target
from isotherm.graph import Graph


def neighbors(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    genes: Any = None,
    batch: str | None = None,
    key_added: str = NEIGHBORS,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Run PCA and the neighbour search once, for all of isotherm's methods and for scanpy's.

    Writes `obsm["X_isotherm_pca"]`, `obsp["isotherm_distances"]`,
    `obsp["isotherm_connectivities"]` and `uns["isotherm"]`. In scanpy, pass
    `neighbors_key="isotherm"`.

    Parameters
    ----------
    adata
        The cells.
    layer
        The values to search: by default those of `normalize` if it was run, else "X".
    use_rep
        An `obsm` entry to search instead, such as a batch-corrected embedding.
    genes
        Names, a mask or a `var` column; by default those of `variable_genes` if it was run.
    batch
        A column of `obs` whose batches are aligned before the search.
    key_added, copy
        Where to write, and whether to a copy.
    **params
        Settings of `Graph.from_data`. `knn`, `decay` and `knn_max` shape the connectivities, and
        are the defaults of the methods that use these neighbours.
    """
    adata = target(adata, copy)
    if "precomputed" in str(params.get("knn_dist")):
        raise ValueError("A precomputed graph needs no search: name it with neighbors_key.")
    source = Source(layer, use_rep, genes, batch)
    graph = Graph.from_data(source.read(adata), batch=source.batches(adata), **params)
    store_neighbors(adata, key_added, graph, source)
    kernel = {name: params[name] for name in ("knn", "decay", "knn_max") if name in params}
    adata.uns[key_added]["chosen"] = kernel
    return adata if copy else None
