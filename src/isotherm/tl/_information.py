"""Information measures on an AnnData."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.stats import false_discovery_control

from isotherm import information
from isotherm._annotated import (
    Source,
    column,
    measured_genes,
    record,
    target,
    with_symbols,
)
from isotherm.core import as_labels, check_integer, examples, members, pca, positions_of


def compare_groups(
    adata: AnnData,
    groupby: str,
    *,
    reference: Any = None,
    sample: str | None = None,
    n_pca: int = 10,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Measure how far apart every two levels of `obs[groupby]` are, or each and the `reference`.

    Cells are compared in `use_rep`, or in `n_pca` principal components, by
    `information.divergence`, which takes `params` and is Henze-Penrose by default.
    Writes `uns[groupby + "_divergence"]["table"]`, with `first`, `second`, `divergence` and
    `bayes_error`. With the `sample` column, whole samples are resampled for the interval (`low`,
    `high`; from 3 samples a level), `pvalue` and `qvalue`. Without it there are none, since cells
    are no replicates.
    """
    check_integer("n_pca", n_pca)
    adata = target(adata, copy)
    options: dict[str, Any] = {"kind": "henze-penrose", "standardize": False} | params
    labels = as_labels(column(adata, groupby), adata.n_obs, None, groupby, partial=True)
    names, matrix = labels.categories, Source(layer, use_rep).read(adata).kept()
    if len(names) < 2:
        raise ValueError(f"obs[{groupby!r}] has {len(names)} level, and needs at least 2.")
    points = matrix.to_array() if use_rep else pca(matrix, n_pca).transform(matrix)
    samples = (
        None
        if sample is None
        else np.asarray(as_labels(column(adata, sample), adata.n_obs, None, sample).codes)
    )
    cells, pairs = (
        members(labels.codes + np.intp(1), len(names) + 1)[1:],
        list(combinations(range(len(names)), 2)),
    )
    if reference is not None:
        base = int(positions_of(reference, names, len(names), "level")[0])
        pairs = [(other, base) for other in range(len(names)) if other != base]
    if small := [name for name, own in zip(names, cells, strict=True) if len(own) < 10]:
        raise ValueError(f"Each level needs 10 cells, unlike {examples(small)}. Leave those out.")
    rows = []
    for a, b in pairs:
        both, groups = (
            np.append(cells[a], cells[b]),
            None if samples is None else (samples[cells[a]], samples[cells[b]]),
        )
        found = information.divergence(points[cells[a]], points[cells[b]], groups=groups, **options)
        shared: dict[str, Any] = {
            name: options[name]
            for name in ("standardize", "n_jobs", "random_state")
            if name in options
        }
        error = information.bayes_error(
            points[both],
            labels.codes[both],
            groups=None if samples is None else samples[both],
            **shared,
        )
        rows.append(
            {
                "first": str(names[a]),
                "second": str(names[b]),
                "divergence": found.value,
                "bayes_error": error.value,
            }
        )
        if samples is not None:
            has_three = min(len(set(own)) for own in groups or ()) >= 3
            low, high = found.interval if has_three else (np.nan, np.nan)
            rows[-1] |= {"low": low, "high": high, "pvalue": found.pvalue}
    table = pd.DataFrame(rows)
    if samples is not None:
        table["qvalue"] = false_discovery_control(table["pvalue"])
    inputs = {
        "groupby": groupby,
        "reference": reference,
        "sample": sample,
        "n_pca": n_pca,
        "layer": layer,
        "use_rep": use_rep,
    }
    record(adata, key_added or f"{groupby}_divergence", options | inputs, table=table)
    return adata if copy else None


def informative_genes(
    adata: AnnData,
    label: str,
    *,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    **params: Any,
) -> AnnData | None:
    """Rank genes by their information about `obs[label]`; see `information.feature_information`.

    It sees any kind of dependence, on a class or a quantity. Cells without a value are left out.
    Writes `uns[label + "_information"]["table"]`, with each `gene` and its `information`.
    """
    adata = target(adata, copy)
    y, matrix = column(adata, label), measured_genes(adata, layer)
    known = np.flatnonzero(y.notna())
    scores = information.feature_information(matrix.rows(known), y.array[known], **params)
    table = pd.DataFrame({"gene": matrix.column_names, "information": scores})
    table = table.sort_values("information", ascending=False, kind="stable", ignore_index=True)
    settings = params | {"label": label, "layer": layer}
    record(adata, key_added or f"{label}_information", settings, table=with_symbols(adata, table))
    return adata if copy else None
