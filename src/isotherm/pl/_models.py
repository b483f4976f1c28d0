"""Plots of factor models, forests and recordings."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from isotherm._annotated import column, lookup
from isotherm.core import check_integer
from isotherm.factor import DropoutCurve
from isotherm.pl._maps import embedding, positions_of_basis
from isotherm.pl._style import PALETTE, chart, name_rows

_LINE, _MARK = PALETTE[0], PALETTE[5]
_MOST_NAMES = 60


def dropout_curve(source: Any, *, key: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each gene's share of zeros against its non-zero mean, with the curve exp(-λμ²).

    `source` is a `DropoutCurve`, a fitted `ZIFA` or `ZIMM`, or an AnnData after `tl.zifa` or
    `tl.zimm`. Genes far from the curve break those models' assumption.
    """
    if isinstance(source, AnnData):
        key = key or ("zimm" if "zimm" in source.uns and "zifa" not in source.uns else "zifa")
        source = DropoutCurve(
            **lookup(source, "uns", key, "Run isotherm.tl.zifa first.")["dropout_curve"]
        )
    elif not isinstance(source, DropoutCurve):
        check_is_fitted(source)
        source = source.dropout_curve_
    ax, table = chart(ax, "Mean of the non-zero values, μ", "Share of zeros"), source.table
    size = float(np.clip(6000 / len(table), 2, 20))
    ax.scatter(
        table["mean"], table["zero_share"], size, _LINE, alpha=0.6, linewidths=0, rasterized=True
    )
    means = np.linspace(0, 1.05 * table["mean"].max(), 200)[1:]
    ax.plot(means, np.exp(-source.decay * means**2), color=_MARK)
    ax.set_title(
        f"exp(-{source.decay:.3g} μ²), off by {source.residual:.2f} on average", fontsize=11
    )
    ax.set(xlim=(0, None), ylim=(-0.02, 1.02))
    return ax


def importances(
    source: Any, n_features: int = 15, *, key: str = "rfphate", ax: Axes | None = None
) -> Axes:
    """Draw the variables that matter most to a fitted `RFPHATE`, or to `tl.rfphate`'s map."""
    check_integer("n_features", n_features)
    if isinstance(source, AnnData):
        found = lookup(source, "uns", key, "Run isotherm.tl.rfphate first.")
        table = found["importances"]
        values = pd.Series(table["importance"].to_numpy(), table["variable"].astype(str))
        kind, score = found["prediction_type"], found["oob_score"]
    else:
        check_is_fitted(source)
        values = pd.Series(source.feature_importances_, getattr(source, "feature_names_in_", None))
        kind, score = source.prediction_type_, source.oob_score_
    values, measure = values.nlargest(n_features), "R²" if kind == "regression" else "accuracy"
    ax = chart(ax, f"A tree's loss of {measure} when shuffled", "", len(values))
    ax.barh(range(len(values)), values, 0.7, color=_LINE)
    name_rows(ax, list(values.index))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_title(f"Out-of-bag {measure} {score:.2f}", fontsize=11)
    return ax


def time_course(windows: AnnData, color: Any = None, *, basis: str = "dig", **options: Any) -> Axes:
    """Draw the windows from `tl.dig`, each joined to the next in time; see `embedding`."""
    _, points = positions_of_basis(windows, basis)
    ax = embedding(windows, basis, color, **options)
    # Cuts in a subset of the windows are breaks too.
    stretches, steps = column(windows, "stretch").to_numpy(), np.diff(column(windows, "start"))
    stride = lookup(windows, "uns", "dig", "Run isotherm.tl.dig first.")["stride"]
    breaks = np.flatnonzero((np.diff(stretches) != 0) | (steps != stride))
    points = np.pad(points, ((0, 0), (0, 1)))[:, : 3 if ax.name == "3d" else 2]
    ax.plot(
        *np.insert(points, breaks + 1, np.nan, axis=0).T, color="#BBBBBB", linewidth=0.4, zorder=0
    )
    return ax


def hierarchy(source: Any, *, key: str = "mmf", ax: Axes | None = None) -> Axes:
    """Draw a fitted `MMF`, or the result of `tl.mmf`, as a tree with a row a feature.

    A feature's line ends, with a dot, at the level where it retires. Links join it there to the
    rest of its rotation, each as dark as it matters.
    """
    if isinstance(source, AnnData):
        found = lookup(source, "uns", key, "Run isotherm.tl.mmf first.")
        edges, names = found["edges"], found["scores"].index
    else:
        edges, names = source.edges(), source.feature_labels()
    levels, weights = edges["level"].to_numpy(), edges["weight"].to_numpy()
    sources, wavelets = (edges[f"{end}_index"].to_numpy() for end in ("feature", "wavelet"))
    strongest = edges.groupby("level")["weight"].idxmax().to_numpy()
    order = _leaf_order(len(names), wavelets[strongest], sources[strongest])
    rows, ends = np.argsort(order), np.full(len(names), levels.max() + 1)
    ends[wavelets] = levels
    is_named = len(names) <= _MOST_NAMES
    ax, width = (
        chart(ax, "Level", "", min(len(names), _MOST_NAMES) * 2 // 3),
        1.2 if is_named else 0.4,
    )
    ax.hlines(rows, 0, ends, "#999999", linewidth=0.7 * width)
    links = np.stack([levels, rows[sources], levels, rows[wavelets]], axis=1).reshape(-1, 2, 2)
    colors = [to_rgba(_LINE, alpha) for alpha in np.minimum(1, 3 * weights)]
    ax.add_collection(LineCollection(list(links), colors=colors, linewidths=width))
    ax.scatter(
        levels, rows[sources], 30 * width * np.minimum(weights, 0.5), _LINE, linewidths=0, zorder=3
    )
    ax.scatter(levels, rows[wavelets], 15 * width, _MARK, linewidths=0, zorder=3)
    name_rows(ax, list(names[order]) if is_named else [])
    ax.set(xlim=(0, ends.max()), ylim=(len(names) - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.spines["left"].set_visible(False)
    return ax


def _leaf_order(n: int, wavelets: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Each wavelet's branch goes beside that of its strongest partner."""
    branches = {index: [index] for index in range(n)}
    for wavelet, partner in zip(wavelets, partners, strict=True):
        branches[partner] += branches.pop(wavelet)
    return np.concatenate(list(branches.values()))
