"""Plots of satellite scenes, their classes, and lakes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from isotherm.pl._style import (
    MISSING,
    PALETTE,
    chart,
    label_colors,
    legend,
    name_rows,
    new_axes,
    shorten,
)

_GROUND = "#F2EFE9"


def scene(image: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Draw bands by rows by columns: the first three as red, green and blue, or else the first."""
    ax = new_axes(ax)
    bands = np.ma.masked_invalid(image[:3] if len(image) >= 3 else image[[0, 0, 0]])
    colors = np.zeros((*bands.shape[1:], 4))
    for place, band in enumerate(bands):
        if band.count():
            low, high = np.quantile(band.compressed(), [0.02, 0.98])
            colors[..., place] = ((band - low) / (high - low or 1)).clip(0, 1).filled(0)
    colors[..., 3] = ~np.ma.getmaskarray(bands).all(axis=0)
    ax.imshow(colors)
    ax.set(xticks=[], yticks=[])
    return ax


def class_map(
    classes: np.ndarray, names: dict[int, str] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw an image of classes, which `names` names by code. Others are grey."""
    ax = new_axes(ax)
    names = names or {int(code): str(code) for code in np.unique(classes[classes >= 0])}
    colors = _class_colors(len(names))
    places = pd.Index(list(names)).get_indexer(classes.ravel()).reshape(classes.shape)
    ax.imshow(colors[places], interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    legend(ax, list(names.values()), list(colors))
    return ax


def modality_scores(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw IoU, from a table with the columns model, modalities, class and iou."""
    wide = table.pivot_table("iou", ["class", "modalities"], "model", sort=False)
    wide = wide.loc[list(table["class"].unique())]
    ax = chart(ax, "Intersection over union, on held-out blocks", "", len(wide))
    colors = label_colors(wide.shape[1])
    for (_, values), color in zip(wide.items(), colors, strict=False):
        ax.plot(values.to_numpy(), range(len(wide)), "o", color=color, alpha=0.85, clip_on=False)
    name_rows(ax, [f"{name}: {given}" for name, given in wide.index])
    ax.set_xlim(0, 1)
    ax.grid(axis="y", color="#EEEEEE")
    legend(ax, list(wide), list(colors))
    return ax


def lake_trends(trends: pd.DataFrame, *, fdr: float = 0.05, ax: Axes | None = None) -> Axes:
    """Draw each lake's growth against its evidence, from `area_trends`."""
    ax = chart(ax, "Growth, % a year", "Evidence, -log10 p")
    colors = {"growing": PALETTE[0], "shrinking": PALETTE[5], "no clear trend": MISSING}
    found = np.where(trends["growth"] > 0, colors["growing"], colors["shrinking"])
    evidence = -np.log10(trends["pvalue"].clip(1e-300))
    ax.axvline(0, color=MISSING, linewidth=0.8)
    ax.scatter(trends["growth"], evidence, c=np.where(trends["qvalue"] <= fdr, found, MISSING))
    legend(ax, list(colors), list(colors.values()))
    return ax


def lake_areas(areas: pd.DataFrame, lakes: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the areas of some lakes by date, by default the eight largest."""
    ax = chart(ax, "Date", "Area, km²")
    measured = areas.dropna(subset="km2")
    lakes = list(
        measured.groupby("lake")["km2"].max().nlargest(8).index if lakes is None else lakes
    )
    colors = label_colors(len(lakes))
    for lake, color in zip(lakes, colors, strict=False):
        own = measured[measured["lake"] == lake]
        ax.plot(own["date"], own["km2"], ".-", color=color, linewidth=0.8)
    ax.set_ylim(0, None)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    legend(ax, lakes, list(colors))
    return ax


def lake_outlines(outlines: Any, lake: Any, *, ax: Axes | None = None) -> Axes:
    """Draw one lake's shore at each date, from the outlines that `measure_lakes` found."""
    ax, is_own = (
        chart(ax, "Metres east", "Metres north"),
        (outlines.table["lake"] == lake).to_numpy(),
    )
    dates = pd.DatetimeIndex(outlines.table["date"][is_own])
    years = dates.year + dates.day_of_year / 366
    scale = ScalarMappable(Normalize(np.floor(years.min()), np.ceil(years.max())), "viridis")
    for shape, year in zip(outlines.in_metres(is_own), years, strict=True):
        for part in shape.geoms:
            ax.plot(*part.exterior.xy, color=scale.to_rgba(year), linewidth=1)
    ax.set_aspect("equal", "datalim")
    ax.set_title(f"Lake {shorten(lake)}", parse_math=False)
    ax.figure.colorbar(scale, ax=ax, ticks=MaxNLocator(integer=True), format="%d")
    return ax


def _class_colors(n: int) -> np.ndarray:
    """The first class is usually the background."""
    return np.vstack([to_rgba(_GROUND), label_colors(n - 1)])
