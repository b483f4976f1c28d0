"""The steps of the main job, in order."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from isotherm import pp, tl
from isotherm._annotated import VARIABLE, column, record
from isotherm._settings import Settings
from isotherm.core import progress, working
from isotherm.inference import contrasts
from isotherm.pipeline._merge import merge
from isotherm.pipeline._prepare import check, prepare

_MAX_LEVELS_OF_A_TREND = 8


def run(adata: AnnData, *, verbose: bool | int | None = None, **options: Any) -> AnnData:
    """Filter, normalise, map, cluster, denoise and, given a `condition`, compare.

    `options` are the fields of `Settings`. The input is not changed. The result holds the cells
    that passed quality control, with all that the input had for them, and the keys of the `pp` and
    `tl` functions that ran. `uns["run"]` records the settings.

    Examples
    --------
    >>> import isotherm as iso
    >>> result = run(iso.datasets.experiment(500, 200), condition="condition")
    >>> result.obsm["meld_likelihood"].columns.tolist()
    ['control', 'treated']
    """
    settings = Settings(**options)
    with working(settings.n_jobs, verbose):
        wanted = check(adata, settings)
        work, kept, facts = prepare(adata, settings)
        has_counts = facts["values"] == "counts"
        steps = [
            partial(_map, work, settings),
            partial(_denoise, work, wanted, has_counts, settings),
        ]
        # MAGIC shares the map's neighbours, unless smoothing across batches could erase an effect.
        steps = steps if settings.batch is None else steps[::-1]
        if settings.condition is not None:
            steps.append(partial(_compare, work, settings.condition, has_counts, settings))
        for step in progress(steps, "Analysing"):
            step()
    result, keys = merge(adata, work, kept, settings)
    genes = result.var_names[wanted].to_numpy(dtype=object)
    record(result, "run", asdict(settings), genes=genes, **keys, **facts)
    return result


def _map(work: AnnData, settings: Settings) -> None:
    seed, knn, n_pca = settings.random_state, settings.knn, settings.n_pca
    use_rep, batch = settings.use_rep, settings.batch
    pp.neighbors(work, use_rep=use_rep, batch=batch, knn=knn, n_pca=n_pca, random_state=seed)
    tl.phate(work, t=settings.t, n_clusters=settings.n_clusters, random_state=seed)
    tl.markers(work, "phate_cluster")


def _compare(work: AnnData, condition: str, has_counts: bool, settings: Settings) -> None:
    seed, labels = settings.random_state, column(work, condition)
    is_trend = settings.sample is not None and contrasts(labels, settings.control) == [None]
    if not is_trend or labels.nunique() <= _MAX_LEVELS_OF_A_TREND:
        tl.meld(work, condition, beta=settings.beta, random_state=seed)
    if settings.sample is None:
        return
    design = {name: getattr(settings, name) for name in ("control", "pair", "covariates", "batch")}
    tl.abundance_test(
        work, condition, settings.sample, fdr=settings.fdr, random_state=seed, **design
    )
    groupings: dict[str, Any] = {"phate_cluster": None}
    keys = work.uns["abundance"]["contrasts"]["key"]
    for key, level in zip(keys, contrasts(labels, settings.control), strict=True):
        if column(work, f"{key}_region").notna().any():
            tl.markers(work, f"{key}_region")
            groupings[f"{key}_region"] = level
    for groupby, level in groupings.items() if has_counts else ():
        tl.differential_expression(
            work, condition, settings.sample, groupby=groupby, level=level, **design
        )


def _denoise(work: AnnData, wanted: np.ndarray, has_counts: bool, settings: Settings) -> None:
    ranks = work.var[f"{VARIABLE}_rank"].to_numpy()
    variable = np.argsort(ranks)[: min(settings.n_denoised, int(np.nanmax(ranks)))]
    genes, seed = list(dict.fromkeys([*wanted, *variable])), settings.random_state
    if genes and has_counts:
        pp.denoise(work, genes=genes, random_state=seed)
    elif genes:
        use_rep = settings.use_rep if settings.batch else None
        pp.magic(work, genes=genes, use_rep=use_rep, n_pca=settings.n_pca, random_state=seed)
