"""Neighbours kept in an AnnData, in scanpy's layout, so that one search serves every method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm._annotated._keys import column, is_ours, record
from isotherm._annotated._values import (
    VARIABLE,
    default_layer,
    find_genes,
    gene_columns,
    representation,
    values,
)
from isotherm.core import Matrix, as_labels, as_matrix, as_seed, in_memory, working
from isotherm.embed import DiffusionMap
from isotherm.graph import Graph, GraphEstimator, Neighbors, Space, stored_matrix

NEIGHBORS = "isotherm"
HELD = "isotherm_graph"
"""Where a run's scratch AnnData has its `Graph`, in `uns`, to save rebuilding it for each step."""

_KERNEL_SETTINGS = ("knn", "decay", "knn_max")


@dataclass(frozen=True)
class Source:
    """The data that defines the graph."""

    layer: str | None = None
    use_rep: str | None = None
    genes: Any = None
    batch: str | None = None

    def read(self, adata: AnnData) -> Matrix:
        """A representation, or a layer's chosen genes: by default those of `pp.variable_genes`."""
        if self.use_rep is not None:
            if self.layer is not None or self.genes is not None:
                raise ValueError("use_rep defines the graph by itself: leave out layer and genes.")
            return representation(adata, self.use_rep)
        return values(adata, self.layer).columns(self.positions(adata))

    def positions(self, adata: AnnData) -> np.ndarray:
        """Where the chosen genes stand."""
        genes = self.genes
        if genes is None and VARIABLE in adata.var and is_ours(adata, VARIABLE):
            genes = VARIABLE
        if isinstance(genes, str) and genes in adata.var:
            genes = adata.var[genes].to_numpy()
        chosen = gene_columns(adata) if genes is None else find_genes(adata, genes)
        return np.unique(chosen)

    def positions_with(self, adata: AnnData, impute: Any) -> tuple[np.ndarray, np.ndarray]:
        """The genes to model, which must include those to `impute`; and the latter."""
        chosen = self.positions(adata)
        wanted = chosen[:0] if impute is None else find_genes(adata, impute)
        wanted = chosen if isinstance(wanted, str) else wanted
        return np.union1d(chosen, wanted), wanted

    def batches(self, adata: AnnData) -> pd.Categorical | None:
        """Each cell's batch."""
        if self.batch is None:
            return None
        return as_labels(column(adata, self.batch), adata.n_obs, None, f"obs[{self.batch!r}]")

    def describe(self, adata: AnnData) -> dict[str, Any]:
        """Where the data came from, for the record."""
        layer = None if self.use_rep else default_layer(adata, self.layer)
        return {
            "source_layer": layer,
            "source_rep": self.use_rep,
            "source_is_default": self.layer is None and self.use_rep is None,
            "batch": self.batch,
        }


def store_neighbors(
    adata: AnnData, key: str, graph: Graph, source: Source, cached_from: str = ""
) -> None:
    """Write a graph built from data. `cached_from` marks one that nobody asked for by name."""
    neighbors, settings = graph.neighbors, graph.settings
    assert neighbors is not None
    prefix = "" if key == "neighbors" else f"{key}_"
    adata.obsp[f"{prefix}connectivities"] = sparse.csr_matrix(graph.W, dtype=np.float32)
    del graph  # perhaps the only reference
    adata.obsp[f"{prefix}distances"] = sparse.csr_matrix(neighbors.distance_matrix())
    space, scores = neighbors.space, neighbors.scores()
    adata.obsm[f"X_{key}_pca"] = scores
    for_scanpy = {
        "n_neighbors": neighbors.indices.shape[1] + 1,
        "method": "isotherm",
        "metric": space.metric,
        "use_rep": f"X_{key}_pca",
    }
    ours = {"n_pca": space.n_pca, "random_state": space.seed, **vars(settings)}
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
    if space.projection is not None:
        adata.uns[key]["projection"] = dict(vars(space.projection))


def graph_for(
    adata: AnnData,
    estimator: GraphEstimator,
    given: dict[str, Any],
    source: Source,
    neighbors_key: str | None,
    fallback_layer: str | None = None,
    batch: str | None = None,
) -> Graph | Neighbors:
    """What an estimator should run on. `given` holds the settings that the caller typed.

    Neighbours from `pp.neighbors` are used unless the call names other data. Without them, a
    search is made and kept, to be reused for as long as the data and settings stay the same.
    """
    names_data = source.layer is not None or source.use_rep is not None
    if neighbors_key is not None:
        if names_data:
            raise ValueError(
                "neighbors_key defines the graph by itself: leave out the other input."
            )
        return _stored(adata, neighbors_key, estimator, given)
    if isinstance(held := adata.uns.get(HELD), Graph) and not names_data:
        assert held.neighbors is not None
        assert held.settings is not None
        estimator.set_params(knn=held.settings.knn)
        return held if estimator.decay == held.settings.decay else held.neighbors
    stored = adata.uns[NEIGHBORS] if is_ours(adata, NEIGHBORS) else {}
    is_deliberate = stored.get("cached_from") == ""
    if is_deliberate and not names_data:
        if batch and not any(stored["params"].get(name) for name in ("batch", "source_rep")):
            raise ValueError(
                f"The stored neighbours ignore the batches. Run pp.neighbors with batch={batch!r}, "
                f"or pass neighbors_key={NEIGHBORS!r} to use them as they are."
            )
        return _stored(adata, NEIGHBORS, estimator, given)
    source = replace(source if names_data else Source(fallback_layer), batch=batch)
    matrix, batches, seed = (
        source.read(adata),
        source.batches(adata),
        as_seed(estimator.random_state),
    )
    split = None if batches is None else as_matrix(batches.codes[None]).fingerprint
    identity = repr((matrix.fingerprint, split, estimator.n_pca, estimator.knn_dist, seed))
    if stored.get("cached_from") == identity and _is_whole(adata, NEIGHBORS):
        return _restore(adata, NEIGHBORS, estimator.knn_dist)
    if "precomputed" in str(estimator.knn_dist):
        raise ValueError("To use a precomputed graph in an AnnData, name it with neighbors_key.")
    with working(estimator.n_jobs, estimator.verbose):
        graph = Graph.from_data(
            matrix,
            n_pca=estimator.n_pca,
            knn_dist=estimator.knn_dist,
            batch=batches,
            random_state=seed,
        )
    if not is_deliberate and (stored or NEIGHBORS not in adata.uns):
        store_neighbors(adata, NEIGHBORS, graph, source, identity)
    assert graph.neighbors is not None
    return graph.neighbors


def graph_of(
    adata: AnnData,
    neighbors_key: str | None,
    source: Source = Source(),
    batch: str | None = None,
    **params: Any,
) -> Graph:
    """`graph_for`, for a method that has no settings of its own for the graph."""
    model = DiffusionMap(**params)
    found = graph_for(adata, model, {}, source, neighbors_key, batch=batch)
    if isinstance(found, Graph):
        return found
    return Graph.from_data(found, knn=model.knn, decay=model.decay, knn_max=model.knn_max)


def _check_current(adata: AnnData, key: str, given: dict[str, Any]) -> None:
    """Refuse stored neighbours that are not the ones the call has in mind."""
    params = adata.uns[key]["params"]
    for name, actual in (("n_pca", params["n_pca"]), ("knn_dist", params["metric"])):
        if given.get(name, actual) != actual:
            raise ValueError(
                f"{name}={given[name]!r} cannot act on the stored neighbours, which have "
                f"{actual!r}. Pass it to pp.neighbors, or name the data with layer or use_rep."
            )
    if params["source_is_default"] and params["source_layer"] != default_layer(adata, None):
        raise ValueError("The neighbours were found before pp.normalize. Run pp.neighbors again.")


def _stored(
    adata: AnnData, key: str, estimator: GraphEstimator, given: dict[str, Any]
) -> Graph | Neighbors:
    if is_ours(adata, key):
        _check_current(adata, key, given)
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
        and Matrix(np.asarray(in_memory(scores))).fingerprint == stored["fingerprint"]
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
