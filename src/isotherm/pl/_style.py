"""Colours, axes and legends that all plots share."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

# Okabe and Ito's palette, then Paul Tol's.
PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#DDCC77"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#117733", "#661100", "#6699CC", "#000000"),
)
MISSING = "#CCCCCC"
_MAX_LEGEND = 32
_LONGEST_LABEL = 40


def new_axes(
    ax: Axes | None, three_d: bool = False, size: tuple[float, float] = (5.5, 4.5)
) -> Axes:
    """The given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot as plt  # pyplot picks a window system, which files do not need

    figure = plt.figure(figsize=size, layout="constrained")
    return figure.add_subplot(projection="3d" if three_d else None)


def chart(ax: Axes | None, x: str, y: str, n_rows: int = 0) -> Axes:
    """Axes with two spines and these labels. New ones are tall enough for that many rows."""
    ax = new_axes(ax, size=(5.5, max(3.5, 1 + 0.28 * n_rows)))
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def name_rows(ax: Axes, names: Sequence[Any]) -> None:
    """Label the rows 0, 1 and so on from the top."""
    ax.set_yticks(range(len(names)), list(map(shorten, names)), parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def shorten(name: Any) -> str:
    """A label that leaves room for the plot."""
    text = str(name)
    return text if len(text) <= _LONGEST_LABEL else f"{text[:24]}…{text[-15:]}"


def label_colors(n: int, cmap: Any = None) -> np.ndarray:
    """RGBA for each of n labels, and a last one for code -1, which is missing."""
    colors: Any = PALETTE[:n]
    if cmap is not None or n > len(PALETTE):
        scale = mpl.colormaps.get_cmap(cmap or "turbo")
        colors = scale(np.arange(n) % scale.N if scale.N <= 20 else np.linspace(0, 1, n))
    return mpl.colors.to_rgba_array([*colors, MISSING])


def legend(ax: Axes, names: Sequence[Any], marks: Sequence[Any]) -> None:
    """A legend beside the axes. `marks` are artists, or colours for dots."""
    if not 0 < len(names) <= _MAX_LEGEND:
        return
    handles = [
        mark if isinstance(mark, Line2D) else Line2D([], [], marker="o", linestyle="", color=mark)
        for mark in marks[: len(names)]
    ]
    drawn = ax.legend(
        handles,
        ["label"] * len(names),
        loc="center left",
        bbox_to_anchor=(1.08 if ax.name == "3d" else 1, 0.5),
        frameon=False,
        fontsize=9,
        handletextpad=0.6 * isinstance(marks[0], Line2D),
        ncols=1 + (len(names) > 16),
    )
    # Set afterwards, or matplotlib would hide names that start with "_" and typeset those with "$".
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set(text=shorten(name), parse_math=False)
