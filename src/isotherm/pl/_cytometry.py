"""Plots of drift in mass cytometry."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes

from isotherm.applications import cytometry
from isotherm.pl._style import MISSING, PALETTE, chart, label_colors, legend, new_axes, shorten

_MOST_DOTS = 20_000
_MOST_NAMED_FILES = 12


def gains(
    drift: cytometry.Drift | cytometry.ImageDrift,
    n_named: int = 5,
    *,
    names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each channel's gain over time, and name those that stray most from the median.

    `names` maps channels to the markers that they carry.
    """
    logs = np.log(drift.gains)
    ax = chart(ax, "Scan line" if isinstance(drift, cytometry.ImageDrift) else "Time", "Gain")
    median = logs.median(axis=1)
    strays = logs.sub(median, axis=0).std().to_numpy()
    named = [place for place in np.argsort(-strays)[:n_named] if strays[place] > 0.01]
    ax.plot(drift.gains, color=MISSING, linewidth=0.7)
    lines = ax.plot(np.exp(median), color="black", linewidth=1.8 - (len(logs) > 250), zorder=3)
    for place, color in zip(named, label_colors(len(named)), strict=False):
        lines += ax.plot(drift.gains.iloc[:, place], color=color, linewidth=1.2)
    labels = logs.columns[named].map(lambda own: own if names is None else names.get(own, own))
    legend(ax, ["Median" if named else "All channels", *labels], lines)
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, 0.95 * np.exp(median.mean())), max(high, 1.05 * np.exp(median.mean())))
    ax.locator_params(axis="x", nbins=5)
    return ax


def bead_signal(runs: Mapping[str, pd.DataFrame], *, ax: Axes | None = None) -> Axes:
    """Draw the beads' brightness, in tables of `before` and `after` by time, with runs in a row."""
    ax = chart(ax, "Beads in order of time", "Bead signal")
    ends = np.cumsum([0, *map(len, runs.values())])
    stride = 1 + ends[-1] // _MOST_DOTS
    for start, table in zip(ends, runs.values(), strict=False):
        table, places = table.sort_index(), start + np.arange(len(table))
        smooth = table.rolling(max(21, len(table) // 10), min_periods=1, center=True).median()
        for key, color in (("before", PALETTE[1]), ("after", PALETTE[0])):
            dots = places[::stride], table[key].to_numpy()[::stride]
            ax.scatter(*dots, 3, color, alpha=min(0.5, 8 / ends[-1] ** 0.5), linewidths=0)
            ax.plot(places, smooth[key], color=color, linewidth=2, zorder=3)
        if start:
            ax.axvline(start, color=MISSING, linewidth=0.8)
    if 1 < len(runs) <= _MOST_NAMED_FILES:
        labels = list(map(shorten, runs))
        tilt: dict[str, Any] = {"rotation": 15, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks((ends[1:] + ends[:-1]) / 2, labels, parse_math=False, fontsize=8, **tilt)
    ax.set(yscale="log", ylim=np.quantile(pd.concat(runs.values()), [0.005, 0.995]) * [0.9, 1.1])
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    legend(ax, ["Before", "After"], [PALETTE[1], PALETTE[0]])
    return ax


def ion_image(image: Any, high: float | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw one channel, or the sum of several, up to `high` counts or the 99th percentile."""
    total = np.array(image, ndmin=3, copy=None).sum(axis=0)
    ax = new_axes(ax)
    ax.imshow(total, "magma", vmin=0, vmax=high or np.quantile(total, 0.99) or 1)
    ax.set_axis_off()
    return ax
