"""Points coloured by a label or a number."""

from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# Okabe and Ito's palette, then Paul Tol's.
_PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#DDCC77"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#117733", "#661100", "#6699CC", "#000000"),
)
_MISSING = "#CCCCCC"
_MAX_LEGEND = 32


def new_axes(ax: Axes | None, three_d: bool = False) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot as plt  # pyplot picks a window system, which files do not need

    figure = plt.figure(figsize=(5.5, 4.5), layout="constrained")
    return figure.add_subplot(projection="3d" if three_d else None)


def scatter(
    ax: Axes, points: np.ndarray, color: pd.Series | None, title: str, **style: Any
) -> None:
    """Draw points in a fixed random order, so that no group hides another by coming last."""
    order = np.random.default_rng(0).permutation(len(points))
    size = float(np.clip(14_000 / len(points), 0.3, 25))
    style = {"s": size, "linewidths": 0, "rasterized": True} | style
    draw: Any = partial(ax.scatter, *points[order].T)
    if color is None:
        draw(**({"color": _PALETTE[0]} | style))
    elif pd.api.types.is_numeric_dtype(color) and not pd.api.types.is_bool_dtype(color):
        numbers = color.to_numpy(dtype=float, na_value=np.nan)[order]
        style["cmap"] = mpl.colormaps.get_cmap(style.get("cmap", "viridis")).with_extremes(
            bad=_MISSING
        )
        drawn = draw(c=numbers, plotnonfinite=True, **style)
        bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.03, 0.25, 0.03, 0.5)))
        bar.ax.set_frame_on(False)
    else:
        labels = pd.Categorical(color).remove_unused_categories()
        colors = _colors(len(labels.categories))
        draw(c=colors[labels.codes[order]], **style)
        _legend(ax, list(map(str, labels.categories)), colors)
    ax.set_title(title, parse_math=False, fontsize=11)
    ax.set(xticks=[], yticks=[])
    if ax.name == "3d":
        ax.set(zticks=[])
    else:
        ax.set_frame_on(False)
    ax.set_aspect("equal", adjustable="datalim")


def _colors(n: int) -> np.ndarray:
    """A colour for each of n labels, and a last one for code -1, which is missing."""
    colors = _PALETTE[:n] if n <= len(_PALETTE) else mpl.colormaps["turbo"](np.linspace(0, 1, n))
    return mpl.colors.to_rgba_array([*colors, _MISSING])


def _legend(ax: Axes, names: list[str], colors: np.ndarray) -> None:
    if len(names) > _MAX_LEGEND:
        return
    marks = [Line2D([], [], marker="o", linestyle="", color=color) for color in colors[:-1]]
    legend = ax.legend(
        marks,
        ["label"] * len(names),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize=9,
        handletextpad=0,
        ncols=1 + (len(names) > 16),
    )
    # Set afterwards, or matplotlib would hide names that start with "_" and typeset those with "$".
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)
