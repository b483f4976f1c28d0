"""Maps of an AnnData."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm._annotated import (
    Source,
    column,
    drop_columns,
    graph_for,
    is_ours,
    record,
    representation,
    target,
    values,
    write_labels,
)
from isotherm.core import as_labels, check_integer, members
from isotherm.embed import DIG, PHATE, RFPHATE
from isotherm.io import spare_key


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


def rfphate(
    adata: AnnData,
    label: str,
    *,
    groups: str | None = None,
    covariates: str | Sequence[str] = (),
    layer: str | None = None,
    use_rep: str | None = None,
    genes: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Map the cells by what predicts `obs[label]`, with `RFPHATE`, which takes `params`.

    The forest sees `use_rep` or `genes`, by default those of `pp.variable_genes`, and the columns
    of `obs` in `covariates`. If the label belongs to whole samples, name their column in
    `groups`, or the map will show what tells samples apart.

    Writes `obsm["X_rfphate"]`, the out-of-bag
    `obs["rfphate_prediction"]`, and `uns["rfphate"]`, with the `oob_score` and `importances`.
    `key_added="k"` writes `obsm["k"]`, and "k" for "rfphate" in the rest.
    """
    adata, model, key = target(adata, copy), RFPHATE(**params), key_added or "rfphate"
    y, names = (
        column(adata, label),
        [covariates] if isinstance(covariates, str) else list(covariates),
    )
    if label in names:
        raise ValueError(f"{label!r} is the label, so it cannot be a covariate too.")
    parts = [column(adata, name) for name in names]
    data: Any = None
    if adata.n_vars or use_rep or not parts:
        data = Source(layer, use_rep, genes).read(adata)
        parts += [data.label(data.to_array("Pass fewer genes."))] if parts else []
    data = pd.concat(parts, axis=1) if parts else data
    adata.obsm[key_added or "X_rfphate"] = model.fit_transform(
        data, y, None if groups is None else column(adata, groups)
    )
    predicted: Any = model.oob_prediction_
    if model.classes_ is not None:
        predicted = pd.Categorical(predicted, model.classes_)
    adata.obs[f"{key}_prediction"] = predicted
    variables = data.columns if parts else data.column_names
    importances = pd.Series(model.feature_importances_, variables, name="importance").rename(
        index=str
    )
    record(
        adata,
        key,
        model.get_params()
        | {
            "label": label,
            "groups": groups,
            "covariates": names,
            "layer": layer,
            "use_rep": use_rep,
        },
        importances=importances.sort_values(ascending=False).rename_axis("variable").reset_index(),
        oob_score=model.oob_score_,
        prediction_type=model.prediction_type_,
        t=model.t_,
    )
    return adata if copy else None


def dig(
    adata: AnnData,
    *,
    recording: str | None = None,
    time: str | None = None,
    layer: str = "X",
    use_rep: str | None = None,
    **params: Any,
) -> AnnData:
    """Map a time series, with a row a sample, by `DIG`, which takes `params`.

    `obs[recording]` tells recordings apart, and `obs[time]` orders and stamps their samples.
    Returns a new AnnData with a row a window. It has `obsm["X_dig"]`, `uns["dig"]`, and in `obs`
    the columns of `DIG.windows_`, and each quantity or label of the samples by `DIG.per_window`.
    """
    adata, model = target(adata, False), DIG(**params)
    matrix = representation(adata, use_rep) if use_rep else values(adata, layer)
    labels = np.zeros(adata.n_obs, int) if recording is None else column(adata, recording)
    groups, signal = as_labels(labels, adata.n_obs, None, f"obs[{recording!r}]"), matrix.to_array()
    rows = members(groups.codes)
    times = None if time is None else pd.Index(column(adata, time))
    if times is not None:
        if times.dtype.kind not in "iufmM":
            raise ValueError(f"obs[{time!r}] must hold numbers or dates, not {times.dtype}.")
        if not all(times[own].is_unique or times[own].is_monotonic_increasing for own in rows):
            raise ValueError(
                f"The times in obs[{time!r}] start again and repeat. Name the column that tells "
                "the recordings apart, with recording=."
            )
        rows = [own[np.argsort(times[own], kind="stable")] for own in rows]
    parts = (pd.DataFrame(signal[own], None if times is None else times[own]) for own in rows)
    model.fit(dict(zip(groups.categories, parts, strict=True)))
    obs, order = model.windows_.astype({"recording": groups.dtype}), np.concatenate(rows)
    for name in adata.obs.columns:
        series = column(adata, name)
        if (
            name != time
            and series.dtype.kind not in "mM"
            and (name, recording) != ("recording",) * 2
        ):
            obs[spare_key(name, obs) if name in obs else name] = model.per_window(
                series.array[order]
            )
    for name in ("start_time", "end_time"):
        if obs[name].dtype.kind in "mM":  # which an .h5ad file cannot hold
            obs[name] = obs[name].astype(str)
    windows = AnnData(obs=obs.rename(index=str), obsm={"X_dig": model.embedding_})
    inputs = {"recording": recording, "time": time, "layer": layer, "use_rep": use_rep}
    used = {name: getattr(model, f"{name}_") for name in ("window", "stride", "span", "knn", "t")}
    record(windows, "dig", model.get_params() | inputs, **used)
    return windows
