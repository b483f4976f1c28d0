"""Slices through a volume."""

import numpy as np
from matplotlib.axes import Axes

from isotherm.pl._style import new_axes


def slices(
    volume: np.ndarray,
    marked: np.ndarray,
    *,
    label: str = "",
    spacing: tuple[float, ...] = (1, 1, 1),
    ax: Axes | None = None,
) -> Axes:
    """Draw 12 slices along the last axis, one of them through the peak, and outline `marked`.

    NaN is left blank. The first axis runs to the right and the second upwards, as in RAS order.
    """
    ax, strengths = new_axes(ax, size=(8, 6)), np.nan_to_num(np.abs(volume)).max(axis=(0, 1))
    filled = np.flatnonzero(strengths)
    places = np.unique(np.linspace(filled[0], filled[-1], 14)[1:-1].round().astype(int))
    places[np.abs(places - strengths.argmax()).argmin()] = strengths.argmax()

    def tiled(values: np.ndarray, blank: float) -> np.ndarray:
        tiles = np.pad(
            values[:, ::-1, places].T.astype(float),
            ((0, -len(places) % min(4, len(places))), (1, 1), (1, 1)),
            constant_values=blank,
        )
        return np.vstack([np.hstack(list(tiles[top : top + 4])) for top in range(0, len(tiles), 4)])

    top, is_signed = strengths.max(), np.nanmin(volume) < 0
    colors = {"cmap": "RdBu_r", "vmin": -top} if is_signed else {"cmap": "Reds", "vmin": 0}
    image = ax.imshow(
        tiled(volume, np.nan),
        vmax=top,
        aspect=spacing[1] / spacing[0],
        interpolation="nearest",
        **colors,
    )
    if (outlined := tiled(marked, 0)).any():
        ax.contour(outlined, [0.5], colors="black", linewidths=0.8)
    ax.figure.colorbar(image, ax=ax, shrink=0.6, label=label)
    ax.set_axis_off()
    return ax
