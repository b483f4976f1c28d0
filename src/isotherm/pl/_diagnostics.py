"""How the settings that depend on the data were chosen, and what the data holds."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from isotherm._annotated import column, lookup
from isotherm.core import as_labels
from isotherm.pl._style import PALETTE, chart, label_colors, legend, name_rows

_LINE, _CHOICE = PALETTE[0], PALETTE[5]


def diffusion_time(adata: AnnData, *, key: str = "phate", ax: Axes | None = None) -> Axes:
    """Draw the patterns that survive each number of steps of PHATE's walk, and the t chosen."""
    found = lookup(adata, "uns", key, "Run isotherm.tl.phate first.")
    search = found["t_search"]
    if not len(search):
        raise ValueError("There was no search to draw: that needs t='auto'.")
    ax = chart(ax, "Diffusion steps, t", "Patterns left")
    ax.loglog(search["t"], search["modes"], "o-", color=_LINE, markersize=4)
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_locator(LogLocator(2))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,.0f}")
        axis.set_minor_formatter(NullFormatter())
    ax.minorticks_off()
    _mark(ax, found["t"], search.set_index("t")["modes"][found["t"]])
    return ax


def denoising_error(adata: AnnData, *, key: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the held-out error at each amount of smoothing, for `pp.denoise` or `pp.magic`."""
    key = key or ("magic" if "magic" in adata.uns and "denoised" not in adata.uns else "denoised")
    found = lookup(adata, "uns", key, "Run isotherm.pp.denoise or isotherm.pp.magic first.")
    if "error" in found:
        errors = found["error"]["error"]
        ax = chart(ax, "Smoothing steps", "Error, nats per molecule")
        steps = errors.drop(["mean", "blend"]).rename(lambda name: name.removeprefix("t="))
        ax.plot(steps.index, steps, "o-", color=_LINE, markersize=4)
        _level(ax, 0, "grey", "one profile for all cells")
        _level(ax, errors["blend"], _CHOICE, "blend used")
    elif len(search := found.get("t_search", ())):
        ax = chart(ax, "Smoothing steps", "Error, relative to the mean")
        ax.plot(search["t"], search["error"], "o-", color=_LINE, markersize=4)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if found["t"]:
            _mark(ax, found["t"], search.set_index("t")["error"][found["t"]])
    else:
        raise ValueError("There was no search to draw: for MAGIC, that needs t='auto'.")
    ax.margins(y=0.15)
    return ax


def cells_per_sample(
    adata: AnnData, sample: str, condition: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each sample's number of cells, divided by condition."""
    samples = as_labels(column(adata, sample), adata.n_obs, None, sample, partial=True)
    labels = np.zeros(adata.n_obs) if condition is None else column(adata, condition)
    counts = pd.crosstab(samples, as_labels(labels, adata.n_obs, None, "The condition"))
    counts = counts.iloc[np.argsort(counts.to_numpy().argmax(axis=1), kind="stable")]
    ax, colors = chart(ax, "Cells", "", len(counts)), label_colors(counts.shape[1])
    starts = counts.cumsum(axis=1) - counts
    for color, (level, sizes) in zip(colors, counts.items(), strict=False):
        rows = np.flatnonzero(sizes)
        ax.barh(rows, sizes.iloc[rows], 0.7, starts[level].iloc[rows], color=color)
    name_rows(ax, list(counts.index))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if condition not in (None, sample):
        legend(ax, list(counts.columns), list(colors))
    return ax


def _mark(ax: Axes, t: int, y: float) -> None:
    ax.plot(t, y, "o", color=_CHOICE, markersize=9)
    ax.annotate(
        f"t = {t:,}", (t, y), (0, 9), textcoords="offset points", color=_CHOICE, ha="center"
    )


def _level(ax: Axes, y: float, color: str, text: str) -> None:
    ax.axhline(y, color=color, linewidth=1, linestyle="--")
    offset, place = (0, -3 if color == _CHOICE else 12), ax.get_yaxis_transform()
    ax.annotate(text, (1, y), offset, place, "offset points", color=color, ha="right", va="top")
