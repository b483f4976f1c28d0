"""Conditions compared in an AnnData."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from isotherm import compare
from isotherm._annotated import (
    Source,
    column,
    design_columns,
    drop_columns,
    graph_for,
    graph_of,
    is_ours,
    record,
    storable,
    stored_name,
    target,
    write_labels,
)
from isotherm.compare import MELD, VertexFrequencyCluster
from isotherm.core import as_labels, check_number
from isotherm.inference import Design, contrasts

_STATISTICS = ("log2_fold_change", "se", "pvalue", "qvalue")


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
    record(adata, key_added, settings, knn=model.knn_, beta=model.beta_, n_cells=sizes)
    return adata if copy else None


def abundance_test(
    adata: AnnData,
    condition: str,
    sample: str,
    *,
    control: Any = None,
    level: Any = None,
    pair: str | None = None,
    covariates: str | Sequence[str] = (),
    batch: str | None = None,
    reference: Any = None,
    fdr: float = 0.1,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "abundance",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Test each cell state's relative abundance, for each condition but the control.

    The design's arguments name columns of `obs`, as may `reference` if that is boolean; see
    `compare.abundance_test`, which takes `params`. Neighbours that are found here align `batch`.

    Writes `obs["abundance_log2_fold_change"]`, and likewise `_se`, `_pvalue`, `_qvalue` and
    `_region`; with several contrasts, `obs["abundance_<level>_qvalue"]` and so on.
    `uns["abundance"]` has tables of the `contrasts`, of the `regions` at the given `fdr`, and of
    the `samples` with their numbers of cells.
    """
    check_number("fdr", fdr, 0, 1, exclusive=True)
    adata = target(adata, copy)
    design = design_columns(adata, condition, sample, pair, covariates, batch)
    levels = contrasts(design["condition"], control) if level is None else [level]
    Design.from_cells(adata.n_obs, None, control=control, level=levels[0], **design)  # fails early
    cells = column(adata, reference).to_numpy() if isinstance(reference, str) else reference
    if isinstance(reference, str) and cells.dtype != bool:
        raise ValueError(f"reference needs a column of true and false, which {reference!r} is not.")
    shared = {key: params[key] for key in ("n_jobs", "random_state") if key in params}
    graph = graph_of(adata, neighbors_key, Source(layer, use_rep), batch, **shared)
    columns: dict[str, Any] = {}
    summaries, regions = [], []
    for tested in levels:
        test = compare.abundance_test(
            graph, control=control, level=tested, reference=cells, **design, **params
        )
        labels, table = compare.find_regions(graph, test, fdr=fdr)
        key = key_added if len(levels) == 1 else f"{key_added}_{stored_name(tested)}"
        columns |= {f"{key}_{name}": test[name].to_numpy() for name in _STATISTICS}
        columns[f"{key}_region"] = labels.array
        summaries.append({"key": key, **test.attrs, "n_called": (test["qvalue"] < fdr).sum()})
        regions.append(table.reset_index().assign(contrast=test.attrs["contrast"]))
    if is_ours(adata, key_added):
        earlier = adata.uns[key_added]["contrasts"]["key"]
        stale = [f"{key}_{name}" for key in earlier for name in (*_STATISTICS, "region")]
        drop_columns(adata, stale)
    for name, per_cell in columns.items():
        adata.obs[name] = per_cell
    samples = pd.DataFrame({name: design[name] for name in ("sample", "condition")}).astype(str)
    names = {"condition": condition, "sample": sample, "pair": pair, "covariates": covariates}
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key, "batch": batch}
    others = {"control": control, "level": level, "reference": reference, "fdr": fdr}
    record(
        adata,
        key_added,
        params | names | inputs | others,
        contrasts=pd.DataFrame(summaries),
        regions=pd.concat(regions, ignore_index=True).astype(
            {"region": "category", "contrast": "category"}
        ),
        samples=samples.value_counts().sort_index().reset_index(name="n_cells"),
    )
    return adata if copy else None


def vertex_frequency_cluster(
    adata: AnnData,
    condition: str,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    neighbors_key: str | None = None,
    key_added: str = "vertex_frequency",
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Cluster cells by how `obs[condition]` is mixed, with `VertexFrequencyCluster(**params)`.

    Writes `obs["vertex_frequency_cluster"]`.
    """
    adata, model = target(adata, copy), VertexFrequencyCluster(**params)
    labels = as_labels(column(adata, condition), adata.n_obs, None, f"obs[{condition!r}]")
    model.fit(graph_for(adata, model, params, Source(layer, use_rep), neighbors_key), labels)
    write_labels(adata, f"{key_added}_cluster", model.labels_)
    inputs = {"layer": layer, "use_rep": use_rep, "neighbors_key": neighbors_key}
    record(adata, key_added, model.get_params() | inputs | {"condition": condition}, knn=model.knn_)
    return adata if copy else None
