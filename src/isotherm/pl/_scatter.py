"""Points coloured by a label or a number."""

from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patheffects import withStroke

from isotherm.core import members
from isotherm.pl._pixels import Pixels
from isotherm.pl._style import MISSING, PALETTE, label_colors, legend, shorten

_MOST_MARKERS = 50_000
_PIXEL_STYLE = {"s", "alpha"}
_MOST_NAMES_ON_MAP = 60


def scatter(
    ax: Axes,
    points: np.ndarray,
    color: pd.Series | None,
    names_on_map: bool | None = None,
    **style: Any,
) -> None:
    """Draw points in a fixed random order, so that no group hides another by coming last."""
    order = np.random.default_rng(0).permutation(len(points))
    shuffled = points.take(order, axis=0)
    style = {"s": float(np.clip(14_000 / len(points), 0.3, 25))} | style
    if color is None:
        plain = mpl.colors.to_rgba_array(style.pop("facecolor", PALETTE[0]))
        _draw(ax, shuffled, lambda at: plain, lambda: {"facecolor": plain}, style)
    elif pd.api.types.is_numeric_dtype(color) and not pd.api.types.is_bool_dtype(color):
        numbers = np.ma.masked_invalid(color.to_numpy(dtype=float, na_value=np.nan)[order])
        cmap = mpl.colormaps.get_cmap(style.pop("cmap", "viridis")).with_extremes(bad=MISSING)
        scale = ScalarMappable(style.pop("norm", None), cmap)
        scale.set_clim(style.pop("vmin", None), style.pop("vmax", None))
        scale.norm.autoscale_None(numbers if numbers.count() else [0, 1])
        mapped = {"c": numbers.data, "cmap": cmap, "norm": scale.norm, "plotnonfinite": True}
        drawn = _draw(ax, shuffled, lambda at: scale.to_rgba(numbers[at]), lambda: mapped, style)
        bar = ax.figure.colorbar(drawn or scale, cax=ax.inset_axes((1.03, 0.25, 0.03, 0.5)))
        bar.ax.set_frame_on(False)
    else:
        labels = pd.Categorical(color)
        # A subset keeps the colours that the whole has, as far as the palette reaches.
        labels = (
            labels if len(labels.categories) <= len(PALETTE) else labels.remove_unused_categories()
        )
        colors, codes = (
            label_colors(len(labels.categories), style.pop("cmap", None)),
            labels.codes[order],
        )
        _draw(ax, shuffled, lambda at: colors[codes[at]], lambda: {"c": colors[codes]}, style)
        used = np.flatnonzero(np.roll(np.bincount(codes + np.intp(1), minlength=len(colors)), -1))
        legend(ax, [[*labels.categories, "none"][code] for code in used], list(colors[used]))
        # More colours than the palette has cannot all be told apart.
        is_crowded = len(PALETTE) < len(labels.categories) <= _MOST_NAMES_ON_MAP
        if is_crowded if names_on_map is None else names_on_map:
            _name_groups(ax, shuffled[:_MOST_MARKERS], codes[:_MOST_MARKERS], labels.categories)


def _draw(
    ax: Any,
    points: np.ndarray,
    colors: Callable[[np.ndarray], np.ndarray],
    coloring: Callable[[], dict[str, Any]],
    style: dict[str, Any],
) -> Any:
    """Draw and return markers; or draw pixels, if the points are many and their style allows."""
    if len(points) <= _MOST_MARKERS or style.keys() - _PIXEL_STYLE or np.ndim(style["s"]):
        options = {"linewidths": 0, "rasterized": True} | coloring()
        depth = {"depthshade": False} if ax.name == "3d" else {}  # which would falsify the colours
        return ax.scatter(*points.T, **(options | depth | style))
    ax.add_artist(Pixels(points, colors, style["s"])).set_alpha(style.get("alpha"))
    corners = np.array([(np.fmin.reduce(axis), np.fmax.reduce(axis)) for axis in points.T])
    ax.plot(*corners, linestyle="")  # sets the limits, in 2-D and 3-D alike
    return None


def _name_groups(ax: Axes, points: np.ndarray, codes: np.ndarray, names: pd.Index) -> None:
    """Write each name at the group's most central point, which unlike its mean lies within it."""
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for name, rows in zip(names, members(codes + np.intp(1), len(names) + 1)[1:], strict=True):
        if len(rows):
            own = points[rows]
            center = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]
            text: Any = ax.text
            text(
                *center,
                shorten(name),
                ha="center",
                va="center",
                fontsize=9,
                parse_math=False,
                path_effects=halo,
            )
