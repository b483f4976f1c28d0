"""Values of an AnnData as signals on its graph.

Each function uses the graph of `neighbors_key`, else that of `pp.neighbors`, else a new one.
"""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import signals
from isotherm._annotated import (
    Source,
    column,
    find_genes,
    graph_of,
    record,
    storable,
    target,
    values,
    write_labels,
)
from isotherm.core import check_choice

_FILTERS = (
    "heat",
    "low_pass",
    "band_pass",
    "high_pass",
    "tikhonov",
    "knn_smooth",
    "spectral_filter",
)


def filter_signal(
    adata: AnnData,
    signal: str,
    method: str = "low_pass",
    *,
    layer: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Filter a column of `obs`, or a gene, by the function of `signals` called `method`.

    Writes `obs[signal + "_" + method]`.
    """
    check_choice("method", method, _FILTERS)
    adata, key = target(adata, copy), key_added or f"{signal.replace('/', '|')}_{method}"
    is_label = signal in adata.obs
    f = (
        column(adata, signal)
        if is_label
        else values(adata, layer).columns(find_genes(adata, [signal]))
    )
    adata.obs[key] = np.ravel(getattr(signals, method)(graph_of(adata, neighbors_key), f, **params))
    record(adata, key, params | {"signal": signal, "method": method, "layer": layer})
    return adata if copy else None


def smoothness(
    adata: AnnData,
    *,
    layer: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "smoothness",
    copy: bool = False,
) -> AnnData | None:
    """Write how closely each gene follows the graph to `var["smoothness"]`; see `signals`."""
    adata = target(adata, copy)
    scores = signals.smoothness(graph_of(adata, neighbors_key), values(adata, layer).values)
    adata.var[key_added] = scores.sort_index().to_numpy()
    return adata if copy else None


def transfer_labels(
    adata: AnnData,
    labels: str,
    *,
    batch: str | None = None,
    neighbors_key: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Fill in the missing values of `obs[labels]`; see `signals.transfer_labels`.

    Neighbours that are found here align `batch`. Writes `obs[labels + "_transferred"]`, and beside
    it `obs[..._uncertainty]` and `obsm[..._probability]`.
    """
    adata, key = target(adata, copy), key_added or f"{labels}_transferred"
    given = column(adata, labels)
    found = signals.transfer_labels(graph_of(adata, neighbors_key, batch=batch), given, **params)
    adata.obs[key], adata.obs[f"{key}_uncertainty"] = found.labels.array, found.uncertainty.array
    adata.obsm[f"{key}_probability"] = storable(found.probabilities)
    record(adata, key, params | {"labels": labels, "batch": batch, "neighbors_key": neighbors_key})
    return adata if copy else None


def spectral_cluster(
    adata: AnnData,
    n_clusters: int,
    *,
    neighbors_key: str | None = None,
    key_added: str = "spectral_cluster",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Write `obs["spectral_cluster"]`, missing for strays; see `signals.spectral_clustering`."""
    adata = target(adata, copy)
    labels = signals.spectral_clustering(graph_of(adata, neighbors_key), n_clusters, **params)
    write_labels(adata, key_added, np.asarray(labels))
    record(adata, key_added, params | {"n_clusters": n_clusters, "neighbors_key": neighbors_key})
    return adata if copy else None


def boundary_score(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "boundary_score",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Write `obs["boundary_score"]` for the values of `layer` or `use_rep`; see `signals`."""
    adata = target(adata, copy)
    X, graph = Source(layer, use_rep).read(adata), graph_of(adata, neighbors_key)
    adata.obs[key_added] = np.asarray(signals.boundary_score(graph, X, **params))
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    record(adata, key_added, params | inputs)
    return adata if copy else None


def alignment_quality(
    adata: AnnData,
    sample: str,
    *,
    layer: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "alignment",
    copy: bool = False,
) -> AnnData | None:
    """Judge how the graph joins the levels of `obs[sample]`; see `signals.alignment_quality`.

    Writes `obs["alignment_mixing"]`, `obs["alignment_distortion"]`, and the variable genes'
    distortion in `uns["alignment"]["genes"]`.
    """
    adata = target(adata, copy)
    samples, X = column(adata, sample), Source(layer).read(adata)
    found = signals.alignment_quality(graph_of(adata, neighbors_key), samples, X)
    for name in ("mixing", "distortion"):
        adata.obs[f"{key_added}_{name}"] = getattr(found, name).to_numpy()
    settings = {"sample": sample, "layer": layer, "neighbors_key": neighbors_key}
    record(adata, key_added, settings, genes=pd.DataFrame(found.gene_distortion).rename_axis(None))
    return adata if copy else None
