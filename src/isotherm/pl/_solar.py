"""Plots of active regions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from isotherm.embed import classical_mds
from isotherm.pl._style import chart, label_colors, legend, new_axes, shorten

_MOST_NAMED = 12


def solar_map(
    image: np.ndarray, region: Any = None, *, label: str = "", ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw a map with north up, and the outlines of a `region`'s classes above the first.

    `style` goes to `imshow`.
    """
    ax = new_axes(ax)
    low, high = np.nanquantile(image, [0.002, 0.998]) if np.isfinite(image).any() else (0, 1)
    style = {"vmin": low, "vmax": high} | style
    drawn = ax.imshow(image, origin="lower", **style)
    ax.figure.colorbar(drawn, ax=ax, label=label, shrink=0.7)
    if region is not None and (top := region.classes.max()) > 1:
        ax.contour(region.classes, np.arange(1, min(top, 3)) + 0.5, colors="white", linewidths=0.4)
    ax.set(xticks=[], yticks=[])
    return ax


def region_clusters(
    distances: pd.DataFrame, clusters: pd.Series | None = None, *, ax: Axes | None = None
) -> Axes:
    """Place the regions by classical scaling of their distances, coloured by cluster."""
    ax = chart(ax, "First axis", "Second axis")
    points = classical_mds(distances.to_numpy(), 2)
    codes, names = pd.factorize(np.zeros(len(points)) if clusters is None else clusters, sort=True)
    colors = label_colors(len(names))
    ax.scatter(points[:, 0], points[:, 1], c=colors[codes])
    if len(points) <= _MOST_NAMED:
        for name, place in zip(distances.index, points, strict=True):
            ax.annotate(
                shorten(name), place, (4, 4), textcoords="offset points", size=8, parse_math=False
            )
    if clusters is not None:
        legend(ax, [f"cluster {name}" for name in names], list(colors))
    ax.set_aspect("equal", "datalim")
    return ax
