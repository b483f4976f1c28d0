"""Plots of neural models."""

from typing import Any

from matplotlib.axes import Axes

from isotherm.pl._style import MISSING, PALETTE, chart, legend


def training(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the loss on training and held-out rows, for `GRAE`, `SAUCIE` or `DeepCCA`."""
    ax, colors = chart(ax, "Step", "Loss"), [MISSING, PALETTE[0]]
    for (_, losses), color in zip(model.history_.items(), colors, strict=True):
        ax.plot(losses, ".-", color=color)
    legend(ax, ["training", "held out"], colors)
    return ax
