"""Plots of information measures."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from isotherm.information import Estimate
from isotherm.pl._style import PALETTE, chart, name_rows, shorten

_LINE, _MARK = PALETTE[0], PALETTE[5]


def ensemble(estimate: Estimate, *, ax: Axes | None = None) -> Axes:
    """Draw the estimate at each k or bandwidth, and the final one. A slope means bias at each."""
    base, is_kernel = estimate.base, estimate.method.startswith("odin")
    if len(base) < 2:
        raise ValueError("There is one estimate to draw. Use method='ensemble'.")
    name = estimate.measure[0].upper() + estimate.measure[1:]
    ax = chart(ax, "Bandwidth" if is_kernel else "Neighbours, k", name)
    ax.plot(base["scale"], base["estimate"], "o-", color=_LINE, markersize=3, label="at each")
    ax.axhline(
        estimate.raw, color=_MARK, linestyle="--", label=f"{estimate.method}: {estimate.raw:.3g}"
    )
    ax.set_xlim(left=0)
    ax.legend(frameon=False)
    return ax


def assays(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw `information.rank_assays`' table: each least error with its bounds, by any cost."""
    value, label = table["value"].to_numpy(), "Least possible error"
    bars = np.abs(table[["lower", "upper"]].to_numpy().T - value)
    if "cost" not in table:
        ax = chart(ax, label, "", len(table))
        ax.errorbar(value, range(len(table)), xerr=bars, fmt="o", color=_LINE)
        name_rows(ax, list(table.index))
        ax.set_xlim(left=0)
        return ax
    ax, best = chart(ax, "Cost", label), table[table["is_efficient"]].sort_values("cost")
    ax.errorbar(table["cost"], value, bars, fmt="o", color=_LINE)
    ax.step(best["cost"], best["value"], "o-", where="post", color=_MARK, zorder=3)
    for name, x, y in zip(table.index, table["cost"], value, strict=True):
        ax.annotate(shorten(name), (x, y), (5, 4), textcoords="offset points", parse_math=False)
    if 0 < 30 * table["cost"].min() < table["cost"].max():
        ax.set_xscale("log")
    ax.margins(x=0.2)
    ax.set_ylim(bottom=0)
    return ax
