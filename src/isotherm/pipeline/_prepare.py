"""What comes before the slow steps: checks, quality control and normalisation."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import counts, pp
from isotherm._annotated import (
    ARCSINH,
    arcsinh_values,
    column,
    design_columns,
    find_genes,
    gene_columns,
    record,
    representation,
    values,
)
from isotherm._settings import Settings
from isotherm.core import (
    Stream,
    as_labels,
    check_choice,
    check_integer,
    check_number,
    examples,
    positions_of,
)
from isotherm.inference import Design, contrasts
from isotherm.io import subset

_NEEDS = {
    "control": "condition",
    "sample": "condition",
    "pair": "sample",
    "covariates": "sample",
    "fdr": "sample",
}


def check(adata: AnnData, settings: Settings) -> np.ndarray:
    """Catch mistakes in the settings. Returns the positions of the genes asked for."""
    check_integer("n_denoised", settings.n_denoised, 0)
    check_integer("n_variable", settings.n_variable)
    check_integer("n_pca", settings.n_pca)
    check_integer("knn", settings.knn, also=[None])
    check_integer("t", settings.t, also=["auto", "knee"])
    check_integer("n_clusters", settings.n_clusters, also=["auto"])
    check_number("beta", settings.beta, also=["auto"])
    check_number("fdr", settings.fdr, 0, 1, exclusive=True)
    check_choice("values", settings.values, [None, "counts", "abundances", "transformed"])
    check_number("cofactor", settings.cofactor, exclusive=True, also=[None])
    if len(settings.channels) and not _is_cytometry(adata, settings):
        raise ValueError("--channels is for cytometry: FCS files, or a table with --cofactor.")
    if settings.values is not None and _is_cytometry(adata, settings):
        raise ValueError("--values has no effect on cytometry, whose scale --cofactor sets.")
    for option, needed in _NEEDS.items():
        is_set = getattr(settings, option) not in (getattr(Settings, option), [])
        if is_set and getattr(settings, needed) is None:
            raise ValueError(f"--{option} has no effect without --{needed}.")
    if adata.n_obs < 3 or not adata.n_vars:
        raise ValueError(
            f"A map needs at least 3 cells and 1 gene, not {adata.n_obs} and {adata.n_vars}."
        )
    for name in settings.columns():
        column(adata, name)
    return find_genes(adata, settings.genes) if len(settings.genes) else np.zeros(0, np.intp)


def prepare(
    adata: AnnData, settings: Settings, is_lean: bool
) -> tuple[AnnData, np.ndarray, dict[str, Any]]:
    """A scratch AnnData of the cells that pass, a mask of those cells, and facts for the record.

    If `is_lean`, values that are in memory are streamed too, so that no step copies them.
    """
    obs = pd.DataFrame(
        {name: column(adata, name).array for name in settings.columns()}, adata.obs_names
    )
    if _is_cytometry(adata, settings):
        work, kind = _channels(adata, obs, settings), "cytometry"
    else:
        matrix = values(adata, settings.layer or "X")
        matrix = (Stream.over(matrix) if is_lean else matrix).kept()
        work = AnnData(matrix.storable, obs=obs, var=adata.var.copy())
        kind = settings.values or counts.describe_values(matrix.columns(gene_columns(adata)))
    is_linear = kind in ("counts", "abundances")
    limits = {name: getattr(settings, name) for name in ("min_genes", "min_cells", "max_mito")}
    pp.quality_control(work, is_linear=is_linear, **limits)
    kept = column(work, "qc_passed").to_numpy()
    if kept.sum() < 3:
        raise ValueError(f"A map needs at least 3 cells, but {kept.sum()} passed quality control.")
    facts = {"values": kind, "input_shape": np.array(adata.shape)}
    facts["passed"] = _passed(work, settings)
    if not kept.all():
        work = subset(work, kept)
    _check_design(work, settings)
    if settings.use_rep is not None:
        points = representation(adata, settings.use_rep, np.flatnonzero(kept))
        work.obsm[settings.use_rep] = points.storable
    if is_linear:
        pp.normalize(work)
    pp.variable_genes(work, n_genes=settings.n_variable)
    return work, kept, facts


def _is_cytometry(adata: AnnData, settings: Settings) -> bool:
    return settings.cofactor is not None or counts.is_cytometry(adata.var)


def _channels(adata: AnnData, obs: pd.DataFrame, settings: Settings) -> AnnData:
    """Channels on the arcsinh scale, with those that shape the graph marked as markers."""
    var = pd.DataFrame(adata.var).copy()
    if not counts.is_cytometry(var):
        described = counts.describe_channels(list(var.index), [""] * len(var), [1] * len(var))
        var["feature_types"] = described["feature_types"].to_numpy()
    if len(settings.channels):
        names = pd.Index(var.get("channel", var.index))
        is_chosen = np.zeros(len(var), bool)
        for name in np.atleast_1d(settings.channels).tolist():
            by_name = names if name in names and name not in var.index else var.index
            is_chosen[positions_of(name, by_name, len(var), "channel")] = True
        var["feature_types"] = np.where(is_chosen, counts.MARKER, "Unused")
    if not counts.gene_features(var).any():
        raise ValueError(
            f"No channel is a marker: {examples(var.index)}. Name some with --channels."
        )
    scaled, facts = arcsinh_values(adata, settings.layer, settings.cofactor)
    work = AnnData(scaled.storable, obs=obs, var=var)
    record(work, ARCSINH, {"layer": settings.layer}, **facts)
    return work


def _passed(work: AnnData, settings: Settings) -> pd.DataFrame:
    """How many cells of each condition and sample passed. No condition may be lost whole."""
    rows = []
    for what in ("condition", "sample"):
        if (name := getattr(settings, what)) is not None:
            groups = column(work, "qc_passed").groupby(column(work, name), observed=True)
            rows += [(what, str(level), int(ok.sum()), len(ok)) for level, ok in groups]
    table = pd.DataFrame(rows, columns=["what", "level", "n_passed", "n_cells"])
    if len(lost := table.query("what == 'condition' and n_passed == 0")):
        raise ValueError(
            f"No cell of the condition {examples(lost['level'])} passes quality control. Lower "
            "--min-genes, or remove those cells."
        )
    return table.astype({"what": "category", "level": "category", "n_passed": int, "n_cells": int})


def _check_design(work: AnnData, settings: Settings) -> None:
    for name in settings.columns():
        as_labels(column(work, name), work.n_obs, None, f"obs[{name!r}]")
    if settings.condition is None:
        return
    condition, control = column(work, settings.condition), settings.control
    levels = contrasts(condition, control)
    if settings.sample is not None:
        terms = settings.pair, settings.covariates, settings.batch
        design = design_columns(work, settings.condition, settings.sample, *terms)
        for level in levels:
            Design.from_cells(work.n_obs, None, control=control, level=level, **design)
    elif settings.batch is not None:
        per_batch = condition.groupby(column(work, settings.batch), observed=True).nunique()
        if per_batch.max() == 1:
            raise ValueError(
                "The design is confounded: no batch holds two conditions, so aligning the batches "
                "would remove the difference between conditions."
            )
