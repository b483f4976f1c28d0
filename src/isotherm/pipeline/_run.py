"""The main job, from checks to result."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from anndata import AnnData

from isotherm._annotated import HELD, NEIGHBORS, Source, record, store_neighbors, target
from isotherm._settings import Settings
from isotherm.core import progress, working
from isotherm.io import check_output, load_streams
from isotherm.pipeline._budget import Budget
from isotherm.pipeline._merge import merge
from isotherm.pipeline._prepare import check, prepare
from isotherm.pipeline._stages import Stages
from isotherm.pipeline._steps import steps


def run(
    adata: AnnData,
    *,
    memory: str | float | None = None,
    stages: str | PathLike[str] | None = None,
    verbose: bool | int | None = None,
    **options: Any,
) -> AnnData:
    """Filter, normalise, map, cluster, denoise and, given a `condition`, compare.

    `options` are the fields of `Settings`. The input is not changed. The result holds the cells
    that passed quality control, with all that the input had for them, and the keys of the `pp` and
    `tl` functions that ran. `uns["run"]` records the settings.

    `memory` is a budget, in bytes or as text such as "4GB". Finished stages are kept in the folder
    `stages`, and reused by a run with the same values and settings. Matrices on disk or in Dask are
    read in blocks, on the workers of the current Dask client if there is one. They stay where
    they are in the result too, unless anndata backs the input and the budget has room to spare.

    Examples
    --------
    >>> import isotherm as iso
    >>> result = run(iso.datasets.experiment(500, 200), condition="condition")
    >>> result.obsm["meld_likelihood"].columns.tolist()
    ['control', 'treated']
    """
    settings, budget, adata = Settings(**options), Budget(memory), target(adata, copy=False)
    with working(settings.n_jobs, verbose):
        wanted = check(adata, settings)
        if stages is not None:
            check_output(Path(stages), overwrite=True)
        n_jobs, is_lean = budget.plan(adata, settings)
        with working(n_jobs):
            work, kept, facts = prepare(adata, settings, is_lean)
        with working(budget.plan(adata, settings, facts["values"])[0]):
            done = Stages(None if stages is None else Path(stages), work, settings, facts["values"])
            for step in progress(steps(work, settings, wanted, facts["values"]), "Analysing"):
                done.run(step)
            source = Source(use_rep=settings.use_rep, batch=settings.batch)
            store_neighbors(work, NEIGHBORS, work.uns.pop(HELD), source)
    work.uns[NEIGHBORS]["chosen"] = {"knn": settings.knn}
    result, keys = merge(adata, work, kept, settings)
    if adata.isbacked and budget.holds(work):
        load_streams(result)
    genes = result.var_names[wanted].to_numpy(dtype=object)
    record(result, "run", asdict(settings), genes=genes, reused=done.reused(), **keys, **facts)
    return result
