"""Signals on a graph, their spectra, and the filters that act on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from isotherm import signals
from isotherm._annotated import lookup
from isotherm.core import align, as_matrix, check_integer, check_number, group_means
from isotherm.embed import spectral_layout
from isotherm.graph import Response
from isotherm.pl._maps import embedding, positions_of_basis
from isotherm.pl._scatter import scatter
from isotherm.pl._style import chart, label_colors, legend, new_axes

_MOST_EDGES = 20_000
_FEWEST_CELLS = 3


def signal(
    graph: Any, f: Any = None, positions: Any = None, *, ax: Axes | None = None, **style: Any
) -> Axes:
    """Draw any graph, with its nodes coloured by numbers or labels f.

    `positions` are by default those of `embed.spectral_layout`. The 20,000 heaviest edges are
    drawn. `style` goes to matplotlib's `scatter`.
    """
    domain = signals.Domain.of(graph)
    places = as_matrix(spectral_layout(graph) if positions is None else positions, "positions")
    points = places.to_array()[align(places.row_names, domain.names, "positions"), :2]
    colors = None if f is None else pd.Series(f).iloc[align(f, domain.names, "f")]
    if points.shape != (domain.n, 2) or (colors is not None and len(colors) != domain.n):
        raise ValueError(
            f"The graph has {domain.n:,} nodes: each needs two coordinates and one value."
        )
    ax, heaviest = new_axes(ax), signals.edges(domain).nlargest(_MOST_EDGES, "weight")
    lines = points[heaviest[["i", "j"]].to_numpy()]
    ax.add_collection(
        LineCollection(list(lines), colors="#D5D9DD", linewidths=0.4, zorder=0, rasterized=True)
    )
    scatter(ax, points, colors, **style)
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def spectrum(
    spectra: signals.Spectrum | Mapping[Any, signals.Spectrum], *, ax: Axes | None = None
) -> Axes:
    """Draw the size of a signal's coefficients against frequency, for one spectrum or named ones.

    Frequency 0, which is the mean and would dwarf the rest, is left out.
    """
    named = spectra if isinstance(spectra, Mapping) else {"": spectra}
    ax, colors = (
        chart(ax, "Frequency (eigenvalue)", "Size of the coefficient"),
        label_colors(len(named)),
    )
    for color, one in zip(colors, named.values(), strict=False):
        sizes = np.linalg.norm(one.coefficients.reshape(len(one.frequencies), -1), axis=1)
        x, y = one.frequencies[one.frequencies > 0], sizes[one.frequencies > 0]
        ax.vlines(x, 0, y, colors=[color], linewidth=0.8, alpha=0.6)
        ax.plot(x, y, "o", color=color, markersize=3)
    ax.set_ylim(bottom=0)
    if isinstance(spectra, Mapping):
        legend(ax, list(named), list(colors))
    return ax


def filter_response(
    responses: Response | Mapping[Any, Response], upper: float = 2, *, ax: Axes | None = None
) -> Axes:
    """Draw the gain of one filter, or of named ones, at frequencies from 0 to `upper`."""
    check_number("upper", upper, exclusive=True)
    named = responses if isinstance(responses, Mapping) else {"": responses}
    ax, x = chart(ax, "Frequency (eigenvalue)", "Gain"), upper * np.linspace(0, 1, 1000) ** 2
    lines = [
        ax.plot(x, np.broadcast_to(response(x), x.shape), color=color)[0]
        for color, response in zip(label_colors(len(named)), named.values(), strict=False)
    ]
    if isinstance(responses, Mapping):
        legend(ax, list(named), lines)
    return ax


def velocity(
    adata: AnnData,
    color: Any = None,
    *,
    key: str = "velocity",
    basis: str = "phate",
    n_across: int = 25,
    **options: Any,
) -> Axes:
    """Draw the mean arrow of `tl.velocity` in each square of a grid, over the map.

    The map is coloured by the velocity's pseudotime, or by `color`. `options` go to `embedding`.
    """
    check_integer("n_across", n_across)
    transitions = lookup(adata, "obsp", f"{key}_transitions", "Run isotherm.tl.velocity first.")
    ax = embedding(adata, basis, f"{key}_pseudotime" if color is None else color, **options)
    points = positions_of_basis(adata, basis)[1]
    if ax.name == "3d" or points.shape[1] < 2:
        raise ValueError("Arrows need a map of two dimensions.")
    points = points[:, :2]
    side = np.ptp(points, axis=0).max() / n_across
    squares = np.unique(
        (points - points.min(axis=0)) // side @ [1, n_across + 1], return_inverse=True
    )[1]
    means = group_means(np.hstack([points, signals.arrows(transitions, points)]), squares)
    means = means[np.bincount(squares) >= min(_FEWEST_CELLS, int(np.bincount(squares).max()))]
    lengths = np.hypot(*means[:, 2:].T)
    means[:, 2:] *= (side / np.maximum(lengths, np.quantile(lengths, 0.75) or 1))[:, None]
    ax.quiver(
        *means.T,
        angles="xy",
        scale_units="xy",
        scale=1,
        width=0.005,
        headwidth=4,
        pivot="middle",
        zorder=3,
    )
    return ax
