"""Maps of cells."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from isotherm._annotated import lookup, storable, values
from isotherm.core import align, positions_of, suggest
from isotherm.counts import gene_symbols
from isotherm.pl._scatter import new_axes, scatter

_DENOISED = ("denoised", "magic")


def embedding(
    adata: AnnData,
    basis: str,
    color: Any = None,
    *,
    layer: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw `obsm[basis]` or `obsm["X_" + basis]`, in 3-D if it has exactly three columns.

    `color` is a column of `obs`, a gene, or one value a cell. A gene is shown denoised if it has
    been, unless `layer` is given. `style` goes to matplotlib's `scatter`. Returns the axes.
    """
    key = basis if basis in adata.obsm else f"X_{basis}"
    advice = "Run isotherm.tl.phate first." if basis == "phate" else ""
    points = np.asarray(lookup(adata, "obsm", key, advice))
    series, name = _coloring(adata, color, layer)
    ax = new_axes(ax, three_d=points.shape[1] == 3)
    points = np.pad(points[:, :3], ((0, 0), (0, 2)))[:, : 3 if ax.name == "3d" else 2]
    scatter(ax, points, series, name if title is None else title, **style)
    return ax


def phate(adata: AnnData, color: Any = None, **options: Any) -> Axes:
    """Draw the PHATE map; see `embedding`."""
    return embedding(adata, "phate", color, **options)


def meld(
    adata: AnnData, level: Any = None, *, key: str = "meld", basis: str = "phate", **options: Any
) -> Axes:
    """Colour the map by the likelihood of one level, by default the last. Grey is no change."""
    table = lookup(adata, "obsm", f"{key}_likelihood", "Run isotherm.tl.meld first.")
    name = table.columns[-1] if level is None else _stored_name(level)
    likelihood = table.iloc[:, positions_of(name, table.columns, table.shape[1], "level")[0]]
    even = 1 / table.shape[1]
    style: dict[str, Any] = {
        "cmap": "coolwarm",
        "norm": TwoSlopeNorm(even, 0, 1),
        "title": f"Relative likelihood of {name}",
    }
    return embedding(adata, basis, likelihood, **(style | options))


def overview(adata: AnnData, *, genes: Any = None) -> Figure:
    """One figure of what `isotherm run` found: clusters, conditions and some denoised genes."""
    panels: list[Callable[..., Axes]] = []
    if "phate_cluster" in adata.obs:
        panels.append(partial(phate, color="phate_cluster", title="Clusters"))
    if "meld_likelihood" in adata.obsm:
        panels.append(
            partial(
                phate, color=adata.obs[adata.uns["meld"]["params"]["condition"]].astype("category")
            )
        )
        levels = adata.obsm["meld_likelihood"].columns
        panels += [
            partial(meld, level=level) for level in (levels[1:] if len(levels) == 2 else levels[:4])
        ]
    denoised: Any = next((adata.obsm[key].columns for key in _DENOISED if key in adata.obsm), [])
    shown = list(dict.fromkeys([*map(_stored_name, genes or ()), *denoised]))
    n_genes = max(len(genes or ()), 3 + -len(panels) % 3 if panels[1:] else 2)
    panels += [partial(_gene_panel, gene=gene) for gene in shown[: min(n_genes, 9)]]
    n_columns = min(3, max(1, len(panels)))
    n_rows = max(1, -(-len(panels) // n_columns))
    width, height = np.ptp(np.pad(adata.obsm["X_phate"], ((0, 0), (0, 1)))[:, :2], axis=0)
    tall = np.clip(4.2 * height / (width or 1), 2.4, 4.2) + 0.5
    figure = Figure((4.8 * n_columns, tall * n_rows), layout="constrained")
    for place, panel in enumerate(panels or [phate], 1):
        panel(adata, ax=figure.add_subplot(n_rows, n_columns, place))
    return figure


def _gene_panel(adata: AnnData, gene: str, ax: Axes) -> Axes:
    series, title = _gene(adata, gene, None)
    top = float(series.quantile(0.99))  # a few extreme cells should not wash out the rest
    return phate(adata, series, title=title, ax=ax, vmax=top if top > series.min() else None)


def _stored_name(name: Any) -> str:
    return storable(pd.DataFrame(columns=[name])).columns[0]


def _coloring(adata: AnnData, color: Any, layer: str | None) -> tuple[pd.Series | None, str]:
    if color is None:
        return None, ""
    if not isinstance(color, str):
        series = pd.Series(color).iloc[align(color, adata.obs_names, "color")]
        if len(series) != adata.n_obs:
            raise ValueError(f"color has {len(series):,} values, for {adata.n_obs:,} cells.")
        return series, str(series.name or "")
    if color in adata.obs:
        return adata.obs[color], color
    return _gene(adata, color, layer)


def _gene(adata: AnnData, gene: str, layer: str | None) -> tuple[pd.Series, str]:
    symbols = gene_symbols(adata.var)
    if gene not in adata.var_names and gene in symbols:
        gene = adata.var_names[symbols == gene][0]
    title = symbols[adata.var_names == gene][0] if gene in adata.var_names else gene
    for key in _DENOISED if layer is None else (layer,):
        if key in adata.obsm and _stored_name(gene) in adata.obsm[key]:
            return adata.obsm[key][_stored_name(gene)], f"{title}, denoised"
        if key in _DENOISED and key in adata.layers:
            layer, title = key, f"{title}, denoised"
            break
    if gene not in adata.var_names:
        known = [*adata.obs.columns, *adata.var_names]
        raise KeyError(f"{gene!r} is neither a column of obs nor a gene. {suggest(gene, known)}")
    one = adata[:, positions_of(gene, adata.var_names, adata.n_vars)]
    return pd.Series(values(one, layer).to_array()[:, 0]), title
