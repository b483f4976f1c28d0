"""Neighbours kept in an AnnData, in scanpy's layout, so that one search serves every method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData
from scipy import sparse

from isotherm._annotated._keys import VARIABLE, default_layer, record, representation, values
from isotherm.core import Matrix, as_matrix, as_seed, positions_of, working
from isotherm.graph import Graph, GraphEstimator, Neighbors, Space, stored_matrix

NEIGHBORS = "isotherm"
_SEARCH_SETTINGS = ("n_pca", "knn_dist")
_KERNEL_SETTINGS = ("knn", "decay", "knn_max")


@dataclass(frozen=True)
class Source:
    """The data that defines the graph."""

    layer: str | None = None
    use_rep: str | None = None
    genes: Any = None

    def read(self, adata: AnnData) -> Matrix:
        """A representation, or a layer's chosen genes: by default those of `pp.variable_genes`."""
        if self.use_rep is not None:
            if self.layer is not None or self.genes is not None:
                raise ValueError("use_rep defines the graph by itself: leave out layer and genes.")
            return representation(adata, self.use_rep)
        matrix, genes = values(adata, self.layer), self.genes
        if genes is None and VARIABLE in adata.var and VARIABLE in adata.uns:
            genes = VARIABLE
        if isinstance(genes, str) and genes in adata.var:
            genes = adata.var[genes].to_numpy()
        if genes is None:
            return matrix
        return matrix.columns(np.unique(positions_of(genes, adata.var_names, adata.n_vars)))

    def describe(self, adata: AnnData) -> dict[str, str | None]:
        """Where the data came from, for the record."""
        layer = None if self.use_rep else default_layer(adata, self.layer)
        return {"source_layer": layer, "source_rep": self.use_rep}


def store_neighbors(
    adata: AnnData, key: str, graph: Graph, source: Source, cached_from: str = ""
) -> None:
    """Write a graph built from data. `cached_from` marks one that nobody asked for by name."""
    neighbors = graph.neighbors
    assert neighbors is not None
    space, scores = neighbors.space, neighbors.scores()
    prefix = "" if key == "neighbors" else f"{key}_"
    adata.obsm[f"X_{key}_pca"] = scores
    adata.obsp[f"{prefix}distances"] = sparse.csr_matrix(neighbors.distance_matrix())
    adata.obsp[f"{prefix}connectivities"] = sparse.csr_matrix(graph.W, dtype=np.float32)
    for_scanpy = {
        "n_neighbors": neighbors.indices.shape[1] + 1,
        "method": "isotherm",
        "metric": space.metric,
        "use_rep": f"X_{key}_pca",
    }
    ours = {"n_pca": space.n_pca, "random_state": space.seed, **vars(graph.settings)}
    record(
        adata,
        key,
        for_scanpy | ours | source.describe(adata),
        connectivities_key=f"{prefix}connectivities",
        distances_key=f"{prefix}distances",
        recall=neighbors.recall,
        fingerprint=Matrix(scores).fingerprint,
        cached_from=cached_from,
    )


def graph_for(
    adata: AnnData,
    estimator: GraphEstimator,
    given: dict[str, Any],
    source: Source,
    neighbors_key: str | None,
    fallback_layer: str | None = None,
) -> Graph | Neighbors:
    """What an estimator should run on. `given` holds the settings that the caller typed.

    Neighbours from `pp.neighbors` are used unless the call describes other ones. Without them,
    a search is made and kept, to be reused for as long as the data and settings stay the same.
    """
    names_data = source.layer is not None or source.use_rep is not None
    if neighbors_key is not None:
        if names_data:
            raise ValueError(
                "neighbors_key defines the graph by itself: leave out the other input."
            )
        return _stored(adata, neighbors_key, estimator, given)
    stored = adata.uns.get(NEIGHBORS, {})
    is_deliberate = stored.get("cached_from") == ""
    if is_deliberate and not names_data and not any(name in given for name in _SEARCH_SETTINGS):
        return _stored(adata, NEIGHBORS, estimator, given)
    source = source if names_data else Source(fallback_layer)
    matrix, seed = source.read(adata), as_seed(estimator.random_state)
    identity = repr((matrix.fingerprint, estimator.n_pca, estimator.knn_dist, seed))
    if stored.get("cached_from") == identity and _is_whole(adata, NEIGHBORS):
        return _restore(adata, NEIGHBORS, estimator.knn_dist)
    if "precomputed" in str(estimator.knn_dist):
        raise ValueError("To use a precomputed graph in an AnnData, name it with neighbors_key.")
    with working(estimator.n_jobs, estimator.verbose):
        graph = Graph.from_data(
            matrix, n_pca=estimator.n_pca, knn_dist=estimator.knn_dist, random_state=seed
        )
    if not is_deliberate and (not stored or "cached_from" in stored):
        store_neighbors(adata, NEIGHBORS, graph, source, identity)
    assert graph.neighbors is not None
    return graph.neighbors


def _stored(
    adata: AnnData, key: str, estimator: GraphEstimator, given: dict[str, Any]
) -> Graph | Neighbors:
    if "fingerprint" in adata.uns.get(key, {}):
        chosen = adata.uns[key].get("chosen", {})
        estimator.set_params(**{name: chosen[name] for name in chosen if name not in given})
        return _restore(adata, key, adata.uns[key]["params"]["metric"])
    if any(name in given for name in _KERNEL_SETTINGS):
        distances = stored_matrix(adata, key, "distances")
        return Neighbors.from_distances(as_matrix(distances, names=(adata.obs_names,) * 2))
    return Graph.from_scanpy(adata, key)


def _is_whole(adata: AnnData, key: str) -> bool:
    """Whether the stored lists still describe these cells, which subsetting would undo."""
    stored, scores = adata.uns[key], adata.obsm.get(f"X_{key}_pca")
    return (
        scores is not None
        and stored["distances_key"] in adata.obsp
        and Matrix(np.asarray(scores)).fingerprint == stored["fingerprint"]
    )


def _restore(adata: AnnData, key: str, metric: Any) -> Neighbors:
    stored = adata.uns[key]
    params = stored["params"]
    scores = representation(adata, f"X_{key}_pca")
    n_pca = None if params["n_pca"] is None else int(params["n_pca"])
    space = Space(metric, None, None, scores.shape[1], n_pca, int(params["random_state"]))
    if not _is_whole(adata, key):
        return Neighbors.search(
            scores.values, int(params["n_neighbors"]) - 1, space, adata.obs_names
        )
    distances = stored_matrix(adata, key, "distances")
    return Neighbors.restore(
        scores.values, distances, space, adata.obs_names, float(stored["recall"])
    )
