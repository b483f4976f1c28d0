"""White-matter lesions."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from scipy import ndimage

from isotherm.pl._style import PALETTE, chart, legend, name_rows, new_axes

if TYPE_CHECKING:
    from isotherm.applications.brain import Lesions, Scan


_KINDS = {"Periventricular": PALETTE[5], "Deep": "#F0E442", "Ventricles": PALETTE[0]}
_MARKED = "#00E0A0"


def lesions(scan: Scan, found: Lesions, *, ax: Axes | None = None) -> Axes:
    """Draw eight axial slices through the lesions, with the subject's left on the left.

    Lesions that are marked in the scan are outlined.
    """
    ax, flair = new_axes(ax, size=(10, 6)), np.nan_to_num(scan.upright(scan.flair))
    kinds = scan.upright(np.where(found.mask, found.labels, np.uint8(3) * found.ventricles))
    white = np.percentile(flair[flair > flair.mean()], 99.5)
    box = ndimage.find_objects((flair > 0.1 * white).astype(np.uint8))[0][:2]
    # From each eighth of their height, the slice with the most lesion.
    load = scan.upright(found.mask).sum(axis=(0, 1))
    filled = np.flatnonzero(kinds.any(axis=(0, 1)))
    parts = np.array_split(np.arange(filled[0], filled[-1] + 1), 8)
    places = [part[load[part].argmax()] for part in parts if len(part)]

    def tiled(volume: np.ndarray) -> np.ndarray:
        tiles = volume[box][:, ::-1, places].T
        tiles = np.pad(tiles, ((0, -len(places) % 4), (2, 2), (2, 2)))
        return np.vstack([np.hstack(list(tiles[top : top + 4])) for top in range(0, len(tiles), 4)])

    aspect = scan.upright_spacing[1] / scan.upright_spacing[0]
    ax.imshow(tiled(flair), cmap="gray", vmin=0, vmax=1.1 * white, aspect=aspect)
    colors = to_rgba_array(["black", *_KINDS.values()], [0, 0.75, 0.75, 0.6])
    ax.imshow(colors[tiled(kinds)], aspect=aspect, interpolation="nearest")
    marks = {name: Line2D([], [], color=color, linewidth=6) for name, color in _KINDS.items()}
    if scan.lesions is not None and (marked := tiled(scan.upright(scan.lesions))).any():
        ax.contour(marked, [0.5], colors=_MARKED, linewidths=0.6)
        marks["Marked"] = Line2D([], [], color=_MARKED)
    ax.text(0.005, 0.99, "L", color="white", va="top", transform=ax.transAxes)
    legend(ax, list(marks), list(marks.values()))
    ax.set_axis_off()
    return ax


def lesion_scores(scores: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw a `LesionSegmenter`'s `scores_`, a row a training scan."""
    ax = chart(ax, "Share of the marked volume, or Dice", "", len(scores))
    shown = {"Bright enough": scores["bright_share"], "Dice, held out": scores["held_out_dice"]}
    names = [name for name, values in shown.items() if values.notna().any()]
    for name, color in zip(names, PALETTE, strict=False):
        ax.plot(shown[name], range(len(scores)), "o", color=color, clip_on=False)
    name_rows(ax, list(scores["scan"]))
    ax.set_xlim(0, 1)
    legend(ax, names, PALETTE)
    return ax
