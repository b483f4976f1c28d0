"""The slow steps of the main job, in order.

A step's keyword arguments are the settings on which it depends, and it sees no others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anndata import AnnData

from isotherm import pp, tl
from isotherm._annotated import HELD, NEIGHBORS, VARIABLE, Source, column
from isotherm._settings import Settings
from isotherm.graph import Graph
from isotherm.inference import contrasts

_MAX_LEVELS_OF_A_TREND = 8


@dataclass(frozen=True)
class Step:
    """function(work, *arguments, **settings), which uses what the steps it comes `after` wrote."""

    name: str
    function: Callable[..., None]
    after: tuple[str, ...] = ()
    arguments: list[Any] = field(default_factory=list)


def steps(work: AnnData, settings: Settings, wanted: np.ndarray, kind: str) -> list[Step]:
    """What these settings ask for."""
    ranks = work.var[f"{VARIABLE}_rank"].to_numpy()
    variable = np.argsort(ranks)[: min(settings.n_denoised, int(np.nanmax(ranks)))]
    genes = list(dict.fromkeys(map(int, [*wanted, *variable])))
    found, on_graph = [], ("neighbours",)
    # Denoising on a graph of its own comes first, so that two graphs are never in memory. MAGIC
    # shares the map's neighbours, unless smoothing across batches could erase an effect.
    if genes and kind == "counts":
        found.append(Step("denoising", _denoise, (), [genes]))
    elif genes and settings.batch is not None:
        found.append(Step("denoising", _magic_apart, (), [genes]))
    needs_magic = genes and not found
    found += [Step("neighbours", _neighbors), Step("map", _map, on_graph)]
    if needs_magic:
        found.append(Step("denoising", _magic, on_graph, [genes]))
    if settings.condition is None:
        return found
    labels = column(work, settings.condition)
    is_trend = settings.sample is not None and contrasts(labels, settings.control) == [None]
    if not is_trend or labels.nunique() <= _MAX_LEVELS_OF_A_TREND:
        found.append(Step("likelihoods", _meld, on_graph))
    if settings.sample is not None:
        found.append(Step("abundance", _abundance, on_graph))
    if settings.sample is not None and kind == "counts":
        found.append(Step("expression", _expression, ("map", "abundance")))
    return found


def _denoise(work: AnnData, genes: list[int], *, random_state: int) -> None:
    pp.denoise(work, genes=genes, random_state=random_state)


def _magic(work: AnnData, genes: list[int], *, n_pca: int, random_state: int) -> None:
    pp.magic(work, genes=genes, n_pca=n_pca, random_state=random_state)


def _magic_apart(work: AnnData, genes: Any, *, use_rep: Any, n_pca: int, random_state: int) -> None:
    pp.magic(work, genes=genes, use_rep=use_rep, n_pca=n_pca, random_state=random_state)
    work.obsp.clear()
    del work.uns[NEIGHBORS], work.obsm[f"X_{NEIGHBORS}_pca"]


def _neighbors(
    work: AnnData, *, use_rep: Any, batch: Any, knn: Any, n_pca: int, random_state: int
) -> None:
    source = Source(use_rep=use_rep, batch=batch)
    work.uns[HELD] = Graph.from_data(
        source.read(work),
        batch=source.batches(work),
        knn=knn,
        n_pca=n_pca,
        random_state=random_state,
    )


def _map(work: AnnData, *, t: Any, n_clusters: Any, random_state: int) -> None:
    tl.phate(work, t=t, n_clusters=n_clusters, random_state=random_state)
    tl.markers(work, "phate_cluster")


def _meld(work: AnnData, *, condition: str, beta: Any, random_state: int) -> None:
    tl.meld(work, condition, beta=beta, random_state=random_state)


def _abundance(
    work: AnnData,
    *,
    condition: str,
    sample: str,
    control: Any,
    pair: Any,
    covariates: Any,
    batch: Any,
    fdr: float,
    random_state: int,
) -> None:
    design = {"control": control, "pair": pair, "covariates": covariates, "batch": batch}
    tl.abundance_test(work, condition, sample, fdr=fdr, random_state=random_state, **design)
    for regions in _regions(work):
        tl.markers(work, regions)


def _expression(work: AnnData) -> None:
    tested = work.uns["abundance"]["params"]
    design = {key: tested[key] for key in ("condition", "sample", "control", "pair", "batch")}
    names = tested["covariates"]
    design["covariates"] = names if names is None or isinstance(names, str) else list(names)
    for groupby, level in {"phate_cluster": None, **_regions(work)}.items():
        tl.differential_expression(work, groupby=groupby, level=level, **design)


def _regions(work: AnnData) -> dict[str, Any]:
    """The columns of regions that have any cells, with the level that each is of."""
    test = work.uns["abundance"]
    levels = contrasts(column(work, test["params"]["condition"]), test["params"]["control"])
    keys = (f"{key}_region" for key in test["contrasts"]["key"])
    return {key: x for key, x in zip(keys, levels, strict=True) if column(work, key).notna().any()}
