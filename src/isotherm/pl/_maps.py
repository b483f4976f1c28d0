"""Maps of cells."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm

from isotherm._annotated import (
    DENOISED,
    at_equal_size,
    column,
    find_genes,
    lookup,
    stored_name,
    values,
)
from isotherm.core import align, positions_of, suggest
from isotherm.counts import gene_symbols
from isotherm.pl._scatter import scatter
from isotherm.pl._style import new_axes


def embedding(
    adata: AnnData,
    basis: str,
    color: Any = None,
    *,
    layer: str | None = None,
    title: str | None = None,
    names_on_map: bool | None = None,
    behind: np.ndarray | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """Draw `obsm[basis]` or `obsm["X_" + basis]`, in 3-D if it has exactly three columns.

    `color` is a column of `obs`, a gene, or one value a cell. A gene is shown denoised, at equal
    library size, if it has been and no `layer` is given. Labels are written on the map
    with `names_on_map`, by default if there are 17 to 60. `behind` holds points to draw in grey.
    `style` goes to matplotlib's `scatter`. Over 50,000 cells are drawn straight into pixels, unless
    it asks for more than size, opacity and colours. Returns the axes.
    """
    key, points = positions_of_basis(adata, basis)
    series, name = _coloring(adata, color, layer)
    ax = new_axes(ax, three_d=points.shape[1] == 3)
    width = 3 if ax.name == "3d" else 2
    if behind is not None:
        scatter(ax, _in_dimensions(behind, width), None, facecolor="#E3E3E3")
    scatter(ax, _in_dimensions(points, width), series, names_on_map, **style)
    ax.set_title(name if title is None else title, parse_math=False, fontsize=11)
    for number, axis in enumerate("xyz"[:width], 1):
        ax.set(**{f"{axis}ticks": []})
        label = f"{key.removeprefix('X_').upper()} {number}"
        padding = -12 if width == 3 else 2
        getattr(ax, f"set_{axis}label")(
            label, labelpad=padding, fontsize=9, color="grey", parse_math=False
        )
    ax.margins(0.05)
    if width == 2:
        ax.set_frame_on(False)
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def positions_of_basis(adata: AnnData, basis: str) -> tuple[str, np.ndarray]:
    """A map's key and coordinates. In scanpy's layout a diffusion map starts with a constant."""
    key = basis if basis in adata.obsm else f"X_{basis}"
    advice = f"Run isotherm.tl.{basis} first." if basis in ("phate", "diffmap") else ""
    return key, np.asarray(lookup(adata, "obsm", key, advice))[:, int(key == "X_diffmap") :]


def _in_dimensions(points: np.ndarray, width: int) -> np.ndarray:
    extra = width - points.shape[1]
    return np.pad(points, ((0, 0), (0, extra))) if extra > 0 else points[:, :width]


def phate(adata: AnnData, color: Any = None, **options: Any) -> Axes:
    """Draw the PHATE map; see `embedding`."""
    return embedding(adata, "phate", color, **options)


def meld(
    adata: AnnData, level: Any = None, *, key: str = "meld", basis: str = "phate", **options: Any
) -> Axes:
    """Colour the map by the likelihood of one level, by default the last. Grey is no change."""
    table = lookup(adata, "obsm", f"{key}_likelihood", "Run isotherm.tl.meld first.")
    name = table.columns[-1] if level is None else stored_name(level)
    likelihood = table.iloc[:, positions_of(name, table.columns, table.shape[1], "level")[0]]
    levels = adata.uns[key]["n_cells"].index  # as spelled, and not as HDF5 needs them
    limits = options.pop("vmin", 0), options.pop("vmax", 1)
    style: dict[str, Any] = {
        "cmap": "coolwarm",
        "norm": TwoSlopeNorm(1 / table.shape[1], *limits),
        "title": f"Relative likelihood of {levels[table.columns.get_loc(name)]}",
    }
    return embedding(adata, basis, likelihood, **(style | options))


def abundance(
    adata: AnnData,
    contrast: str | None = None,
    *,
    key: str = "abundance",
    basis: str = "phate",
    **options: Any,
) -> Axes:
    """Colour the cells that `tl.abundance_test` called by their fold change; the rest are grey.

    `contrast`, such as "treated vs control", is by default the first.
    """
    name, changes, is_called = contrast_of(adata, key, contrast)
    changes, fdr = changes.where(is_called), adata.uns[key]["params"]["fdr"]
    limit = changes.abs().quantile(0.95) if changes.notna().any() else 1
    title = f"Relative abundance, {name}\nlog2 fold change where q < {fdr:g}"
    style: dict[str, Any] = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "title": title}
    return embedding(adata, basis, changes, **(style | options))


def contrast_of(adata: AnnData, key: str, contrast: str | None) -> tuple[str, pd.Series, pd.Series]:
    """A contrast's name, by default the first; each cell's fold change; and if it is called."""
    test = lookup(adata, "uns", key, "Run isotherm.tl.abundance_test first.")
    names = pd.Index(test["contrasts"]["contrast"])
    row = 0 if contrast is None else positions_of(contrast, names, len(names), "contrast")[0]
    prefix = test["contrasts"]["key"].iloc[row]
    is_called = column(adata, f"{prefix}_qvalue") < test["params"]["fdr"]
    return names[row], column(adata, f"{prefix}_log2_fold_change"), is_called


def _coloring(adata: AnnData, color: Any, layer: str | None) -> tuple[pd.Series | None, str]:
    if color is None:
        return None, ""
    if not isinstance(color, str):
        series = pd.Series(color).iloc[align(color, adata.obs_names, "color")]
        if len(series) != adata.n_obs:
            raise ValueError(f"color has {len(series):,} values, for {adata.n_obs:,} cells.")
        return series, str(series.name or "")
    if color in adata.obs:
        return column(adata, color), color
    return gene_values(adata, color, layer)


def gene_values(adata: AnnData, gene: str, layer: str | None) -> tuple[pd.Series, str]:
    """A gene's value in each cell, denoised if it has been and no layer is named, and a title."""
    symbols = gene_symbols(adata.var)
    if gene not in adata.var_names and gene not in symbols:
        known = [*adata.obs.columns, *adata.var_names, *symbols]
        raise KeyError(f"{gene!r} is neither a column of obs nor a gene. {suggest(gene, known)}")
    position = find_genes(adata, [gene])
    name, title = stored_name(adata.var_names[position[0]]), symbols[position[0]]
    for key in DENOISED if layer is None else [layer]:
        if key in adata.obsm and name in lookup(adata, "obsm", key):
            series = lookup(adata, "obsm", key)[name]
        elif key in adata.layers:
            series = _measured(adata, key, position)
        else:
            continue
        series = at_equal_size(adata, key, series)
        is_smoothed = key in DENOISED and adata.uns.get(key, {}).get("t") != 0
        return series, f"{title}, denoised" if is_smoothed else title
    return _measured(adata, layer, position), title


def _measured(adata: AnnData, layer: str | None, position: np.ndarray) -> pd.Series:
    return pd.Series(values(adata, layer).columns(position).to_array()[:, 0])
