"""Plots of models of several views."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from isotherm import multiview
from isotherm.core import as_labels, suggest
from isotherm.pl._style import MISSING, PALETTE, chart, label_colors, legend, name_rows, shorten


def correlations(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each component's training and held-out correlation, for any kind of CCA."""
    table, ax = model.summary_, chart(ax, "Component", "Correlation")
    ax.bar(table.index - 0.18, table["training"], 0.36, color=MISSING)
    ax.bar(table.index + 0.18, table["held_out"], 0.36, color=PALETTE[0])
    ax.set_xticks(table.index)
    for k, p in table.get("pvalue", pd.Series()).dropna().items():
        ax.text(k, 0.98, f"p = {p:.2g}", rotation=90, ha="left", va="top", fontsize="small")
    ax.set_ylim(top=1)
    legend(ax, ["training", "held out"], [MISSING, PALETTE[0]])
    return ax


def paired_scores(
    model: Any, views: Any, color: Any = None, *, component: int = 1, ax: Axes | None = None
) -> Axes:
    """Draw one component's scores in the first two views, coloured by a label a sample."""
    views = multiview.Views.of(views)
    found, place = model.transform(views), _component(model.summary_.index, component)
    scores = found if isinstance(found, dict) else dict(zip(model.features_, found, strict=True))
    names = [name for name, own in scores.items() if own is not None][:2]
    if len(names) < 2:
        raise ValueError("Paired scores need two views.")
    ax = chart(ax, *(f"{shorten(name)}, component {component}" for name in names))  # type: ignore[arg-type]
    labels = as_labels(
        [""] * len(views) if color is None else color,
        len(views),
        views.samples,
        "color",
        partial=True,
    )
    colors = label_colors(len(labels.categories))
    x, y = (np.asarray(scores[name])[:, place] for name in names)
    ax.scatter(x, y, np.clip(4000 / len(views), 1, 25), colors[labels.codes], linewidths=0)
    if color is not None:
        legend(ax, list(labels.categories), list(colors))
    return ax


def _component(known: pd.Index, wanted: Any) -> int:
    if wanted not in known:
        raise ValueError(f"There is no component {wanted!r}. {suggest(wanted, known)}")
    return int(known.get_indexer_for([wanted])[0])


def view_weights(
    model: Any, component: Any = None, *, n_features: int = 8, ax: Axes | None = None
) -> Axes:
    """Draw each view's largest weights, loadings or coefficients, for a component or class."""
    kind = next(name for name in ("coef_", "weights_", "loadings_") if hasattr(model, name))
    tops = []
    for own in getattr(model, kind).values():
        table = pd.DataFrame(own)
        column = table.iloc[:, 0 if component is None else _component(table.columns, component)]
        tops.append(column[column != 0].sort_values(key=np.abs, ascending=False)[:n_features])
    title = {"coef_": "Coefficient", "weights_": "Weight", "loadings_": "Loading"}[kind]
    ax, colors = chart(ax, title, "", count := sum(map(len, tops))), label_colors(len(tops))
    ax.barh(range(count), np.concatenate(tops), color=colors[:-1].repeat(list(map(len, tops)), 0))
    name_rows(ax, [name for top in tops for name in top.index] or ["none is used"])
    legend(ax, list(model.features_), list(colors))
    return ax


def agreement(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a cooperative model's held-out error against the penalty, at each agreement."""
    if model.cv_results_ is None:
        raise ValueError("This model had nothing to cross-validate. Fit it with alpha='cv'.")
    table, ax = model.cv_results_, chart(ax, "Penalty", "Held-out error")
    groups = table.groupby("agreement")
    colors = label_colors(len(groups), "viridis")
    for (_, own), color in zip(groups, colors, strict=False):
        ax.plot(own["alpha"], own["error"], color=color)
    best = table[table["agreement"].eq(model.agreement_) & table["alpha"].eq(model.alpha_)]
    ax.errorbar(best["alpha"], best["error"], best["se"], fmt="o", color=PALETTE[5], zorder=3)
    ax.set_xscale("log")
    legend(ax, [f"agreement {value:g}" for value, _ in groups], list(colors))
    return ax


def variance_explained(model: multiview.MosaicFactors, *, ax: Axes | None = None) -> Axes:
    """Draw the share of each view that each factor explains."""
    table = model.variance_explained_.T
    ax = chart(ax, "Factor", "", len(table))
    image = ax.imshow(100 * table, "Blues", vmin=0, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Variance explained (%)")
    ax.set_xticks(range(table.shape[1]), list(map(str, table.columns)))
    name_rows(ax, list(table.index))
    return ax


def coefficients(model: multiview.StructuredRegression, *, ax: Axes | None = None) -> Axes:
    """Draw the surest coefficients, with two standard errors on each side."""
    table = model.summary_.sort_values("pvalue")[:20]
    ax = chart(ax, "Coefficient", "", len(table))
    ax.axvline(0, color=MISSING)
    ax.errorbar(
        table["coefficient"], range(len(table)), None, 2 * table["se"], "o", color=PALETTE[0]
    )
    name_rows(ax, list(table.index))
    return ax


def power(result: multiview.Power, *, ax: Axes | None = None) -> Axes:
    """Draw each plan's power against its subjects, and its false discovery rate dotted."""
    ax, colors = chart(ax, "Subjects", "Power"), label_colors(len(result.needed))
    ax.axhline(result.target, color=MISSING, linestyle="--")
    for (_, own), color in zip(result.table.groupby("plan", sort=False), colors, strict=False):
        sizes = own.index.get_level_values("n_subjects")
        ax.fill_between(sizes, own["lower"], own["upper"], color=color, alpha=0.2, linewidth=0)
        ax.plot(sizes, own["power"], "o-", color=color)
        ax.plot(sizes, own["fdr"], ":", color=color)
    if result.table["fdr"].notna().any():
        ax.set_ylabel("Power; false discovery rate (dotted)")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_ylim(0, 1.02)
    if len(result.needed) > 1:
        legend(ax, list(result.needed.index), list(colors))
    return ax
