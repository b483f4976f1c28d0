"""The plot of a network's design."""

from matplotlib.axes import Axes

from isotherm.neural import NetworkDesign
from isotherm.pl._style import MISSING, chart, label_colors, legend, shorten

_MOST_NAMED = 10


def convergence(design: NetworkDesign, *, ax: Axes | None = None) -> Axes:
    """Draw the proposal's score and each layer's bound against the steps of training."""
    ax = chart(ax, "Steps of training", "Bound on the squared gradient")
    score, layers = design.curve[design.n_layers], design.layer_curves[design.n_layers]
    lines = {"score": ax.loglog(score, color=MISSING, linewidth=6, solid_capstyle="butt")[0]}
    for layer, color in zip(layers, label_colors(design.n_layers), strict=False):
        lines[f"layer {layer}"] = ax.plot(layers[layer], color=color)[0]
    if design.n_layers > _MOST_NAMED:
        lines = {"score": lines["score"]}
    lines["target"] = ax.axhline(design.target, color="black", linestyle="--", linewidth=0.8)
    lines["budget"] = ax.plot(float(design.n_steps), design.score, "o", color="black")[0]
    ax.set_title(shorten(design.architecture), fontsize="medium")
    ax.margins(x=0)
    legend(ax, list(lines), list(lines.values()))
    return ax
