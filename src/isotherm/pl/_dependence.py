"""How one value depends on another."""

from typing import Any

from anndata import AnnData
from matplotlib.axes import Axes

from isotherm._annotated import lookup
from isotherm.information import DREMI
from isotherm.pl._style import new_axes


def drevi(
    result: DREMI | AnnData, *, key: str = "dremi", ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw the density of y given x, from `information.dremi` or `tl.dremi`.

    Each column is scaled to its own peak. `style` goes to matplotlib's `pcolormesh`.
    """
    if isinstance(result, DREMI):
        found = vars(result)
    else:
        found = lookup(result, "uns", key, "Run isotherm.tl.dremi first.")
    ax, density, names = new_axes(ax), found["conditional"], found.get("params", {})
    colors = density / density.max(axis=0)
    style.setdefault("cmap", "inferno")
    ax.pcolormesh(found["x_edges"], found["y_edges"], colors, **style)
    test = f", p = {found['pvalue']:.2g}" if len(found["null"]) else ""
    ax.set_title(f"DREMI {found['value']:.2f} bits{test}", fontsize=11)
    ax.set_xlabel(names.get("x", "x"), parse_math=False)
    ax.set_ylabel(names.get("y", "y"), parse_math=False)
    return ax
