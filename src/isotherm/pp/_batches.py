"""Batch correction in an AnnData."""

from typing import Any

import numpy as np
from anndata import AnnData

from isotherm import signals
from isotherm._annotated import Source, graph_of, record, target
from isotherm.core import pca

_COMPONENTS = 50


def correct_batches(
    adata: AnnData,
    batch: str,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "X_corrected",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Write `use_rep`, or 50 principal components, without batch effects to `obsm["X_corrected"]`.

    Pass that as `use_rep` to later steps. The graph is that of `neighbors_key`, or else a new one
    that aligns `obs[batch]`. See `signals.correct_batches`, which takes `params`.
    """
    adata, source = target(adata, copy), Source(layer, use_rep, batch=batch)
    matrix, batches = source.read(adata), source.batches(adata)
    is_wide = use_rep is None and matrix.shape[1] > _COMPONENTS
    scores = pca(matrix, _COMPONENTS).transform(matrix) if is_wide else matrix
    graph = None if neighbors_key is None else graph_of(adata, neighbors_key)
    found = signals.correct_batches(graph, scores, batches, **params)
    adata.obsm[key_added] = np.array(found.values)
    inputs = {"batch": batch, "layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    record(adata, key_added, params | inputs, gamma=found.gamma, ratio=found.ratio)
    return adata if copy else None
