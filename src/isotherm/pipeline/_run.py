"""The steps of the main job, in order."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from anndata import AnnData

from isotherm import counts, pp, tl
from isotherm._annotated import VARIABLE, column, record, representation, values
from isotherm._settings import Settings
from isotherm.core import as_labels, check_integer, check_number, positions_of, working


def run(adata: AnnData, *, verbose: bool | int | None = None, **options: Any) -> AnnData:
    """Filter, normalise, map, cluster, denoise and, given a `condition`, compare.

    `options` are the fields of `Settings`. The input is not changed. The result holds the cells
    that passed quality control, with all that the input had for them, and the keys written by
    `pp.quality_control`, `pp.variable_genes`, `pp.neighbors`, `tl.phate`, `pp.magic` and
    `tl.meld`. `uns["run"]` records the settings.

    Examples
    --------
    >>> import isotherm as iso
    >>> result = run(iso.datasets.experiment(500, 200), condition="condition")
    >>> result.obsm["meld_likelihood"].columns.tolist()
    ['control', 'treated']
    """
    settings = Settings(**options)
    with working(settings.n_jobs, verbose):
        wanted = _check(adata, settings)
        work, kind, kept = _prepare(adata, settings)
        _analyse(work, wanted, settings)
    result, written = _merge(adata, work, kept, settings)
    genes = result.var_names[wanted].to_numpy(dtype=object)
    facts = {"values": kind, "input_shape": np.array(adata.shape), "genes": genes}
    record(result, "run", asdict(settings), written=written, **facts)
    return result


def _check(adata: AnnData, settings: Settings) -> np.ndarray:
    """Catch mistakes before the work starts. Returns the positions of the genes asked for."""
    check_integer("n_denoised", settings.n_denoised, 0)
    check_integer("n_variable", settings.n_variable)
    check_integer("n_pca", settings.n_pca)
    check_integer("knn", settings.knn, also=[None])
    check_integer("t", settings.t, also=["auto", "knee"])
    check_integer("n_clusters", settings.n_clusters, also=["auto"])
    check_number("beta", settings.beta)
    if adata.n_obs < 3 or not adata.n_vars:
        raise ValueError(
            f"A map needs at least 3 cells and 1 gene, not {adata.n_obs} and {adata.n_vars}."
        )
    for name in settings.columns():
        column(adata, name)
    symbols, names = counts.gene_symbols(adata.var), adata.var_names
    genes = [settings.genes] if isinstance(settings.genes, str) else settings.genes
    found = [
        positions_of(gene, names if gene in names else symbols, adata.n_vars)[0] for gene in genes
    ]
    return np.array(found, np.intp)


def _prepare(adata: AnnData, settings: Settings) -> tuple[AnnData, str, np.ndarray]:
    """A scratch AnnData of the cells that pass, what kind of values it has, and which cells."""
    matrix = values(adata, settings.layer or "X")
    labels = settings.columns()
    work = AnnData(matrix.values, obs=adata.obs[labels].copy(), var=adata.var.copy())
    limits = {name: getattr(settings, name) for name in ("min_genes", "min_cells", "max_mito")}
    pp.quality_control(work, **limits)
    kept = work.obs["qc_passed"].to_numpy()
    if kept.sum() < 3:
        raise ValueError(f"A map needs at least 3 cells, but {kept.sum()} passed quality control.")
    if not kept.all():
        work = work[kept].copy()
    if settings.use_rep is not None:
        work.obsm[settings.use_rep] = representation(adata[kept], settings.use_rep).values
    for name in labels:
        as_labels(work.obs[name], work.n_obs, None, f"obs[{name!r}]")
    kind = counts.describe_values(values(work, "X").columns(np.flatnonzero(work.var["qc_passed"])))
    if kind != "transformed":
        pp.normalize(work)
    pp.variable_genes(work, n_genes=settings.n_variable)
    return work, kind, kept


def _analyse(work: AnnData, wanted: np.ndarray, settings: Settings) -> None:
    seed = settings.random_state
    pp.neighbors(
        work, use_rep=settings.use_rep, knn=settings.knn, n_pca=settings.n_pca, random_state=seed
    )
    if settings.condition is not None:
        tl.meld(work, settings.condition, beta=settings.beta, random_state=seed)
    tl.phate(work, t=settings.t, n_clusters=settings.n_clusters, random_state=seed)
    ranks = work.var[f"{VARIABLE}_rank"].to_numpy()
    variable = np.argsort(ranks)[: min(settings.n_denoised, work.var[VARIABLE].sum())]
    if genes := list(dict.fromkeys([*wanted, *variable])):
        pp.magic(work, genes=genes, random_state=seed)


def _merge(
    adata: AnnData, work: AnnData, kept: np.ndarray, settings: Settings
) -> tuple[AnnData, dict[str, np.ndarray]]:
    """The input's passing cells with the results in place of any earlier run's, and their keys."""
    result = adata[kept].to_memory(copy=True) if adata.isbacked else adata[kept].copy()
    earlier = result.uns.get("run")
    stale = earlier.get("written", {}) if isinstance(earlier, Mapping) else {}
    borrowed = {
        "obs": settings.columns(),
        "obsm": [settings.use_rep],
        "var": adata.var.columns.difference(["qc_passed", VARIABLE, f"{VARIABLE}_rank"]),
    }
    written = {}
    for attribute in ("obs", "var", "obsm", "obsp", "uns"):
        old, new = getattr(result, attribute), getattr(work, attribute)
        for key in (
            set(stale.get(attribute, ())).intersection(old).difference(borrowed.get(attribute, ()))
        ):
            del old[key]
        keys = [key for key in new if key not in borrowed.get(attribute, ())]
        for key in keys:
            old[key] = new[key]
        written[attribute] = np.array(keys, dtype=object)
    return result, written
