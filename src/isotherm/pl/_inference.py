"""Plots of tests and designs for studies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from isotherm import inference
from isotherm.core import positions_of
from isotherm.pl._style import MISSING, PALETTE, chart, label_colors, legend, name_rows, shorten

_LINE, _MARK = PALETTE[0], PALETTE[5]
_MOST_ROWS = 15


def null_distribution(test: inference.PermutationTest, *, ax: Axes | None = None) -> Axes:
    """Draw the shuffles' most extreme statistics, the threshold, and the strongest features."""
    signed = np.asarray(test.statistic) * (-1 if test.alternative == "less" else 1)
    name = {"two-sided": "|t|", "greater": "t", "less": "-t"}[test.alternative]
    ax = chart(ax, f"Largest {'F' if test.kind == 'F' else name}", "Shuffles")
    ax.hist(test.null, 50, range=(test.null.min(), np.quantile(test.null, 0.999)), color=_LINE)
    seen = np.abs(signed) if test.alternative == "two-sided" else signed
    seen = np.sort(seen[seen >= test.null.min()])[-2000:]
    ax.plot(
        seen,
        0 * seen + 0.03,
        "|",
        color="black",
        transform=ax.get_xaxis_transform(),
        label="features",
    )
    if np.isfinite(test.threshold):
        label = f"threshold at {test.alpha:g}: {test.threshold:.2f}"
        ax.axvline(abs(test.threshold), color=_MARK, linestyle="--", label=label)
    ax.legend(loc="upper right", framealpha=1, edgecolor="white")
    return ax


def harmonization(
    result: inference.Harmonization, feature: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Draw both sites' distributions of a feature, by default the one that agrees least."""
    names, tests = result.source.columns, result.tests
    worst = int(tests["after"].argmax())
    place = (
        worst if feature is None else int(positions_of(feature, names, len(names), "feature")[0])
    )
    ax = chart(ax, shorten(names[place]) if names.dtype.kind != "i" else "Value", "Share below")
    for table, label, style in (
        (result.target, "target", {"color": "black"}),
        (result.source, "source", {"color": _MARK, "linestyle": ":"}),
        (result.transform(result.source), "source, mapped", {"color": _MARK}),
    ):
        ax.ecdf(table.iloc[:, place], label=label, **style)  # type: ignore[arg-type]
    ax.set_xscale("log" if result.log else "linear")
    ax.legend(frameon=False, title=f"p = {tests['adjusted'].iloc[min(place, len(tests) - 1)]:.2g}")
    return ax


def sites(
    result: inference.PoolingTest | inference.MultisiteLasso, *, ax: Axes | None = None
) -> Axes:
    """Draw each site's strongest coefficients; for a pooling test, with 95% intervals."""
    values = result.coefficients
    errors = result.errors if isinstance(result, inference.PoolingTest) else None
    strengths = (values if errors is None else values / errors).abs().max().to_numpy()
    shown = np.argsort(-strengths, kind="stable")[
        : min(_MOST_ROWS, np.count_nonzero(strengths)) or 1
    ]
    ax, rows = chart(ax, "Coefficient", "", len(shown) * len(values) // 2), np.arange(len(shown))
    colors = label_colors(len(values))
    for site, offset in enumerate(np.linspace(-0.25, 0.25, len(values))):
        bars = None if errors is None else 1.96 * errors.iloc[site, shown]
        ax.errorbar(
            values.iloc[site, shown],
            rows + offset,
            xerr=bars,
            fmt="o",
            markersize=4,
            color=colors[site],
        )
    names, marks = list(values.index), list(colors[:-1])
    if isinstance(result, inference.PoolingTest):
        ax.vlines(result.pooled.iloc[shown], rows - 0.4, rows + 0.4, color="black")
        names, marks = [*names, "pooled"], [*marks, "black"]
    ax.axvline(0, color=MISSING, zorder=0)
    name_rows(ax, list(values.columns[shown]))
    legend(ax, names, marks)
    return ax


def selection(result: inference.Selection, *, ax: Axes | None = None) -> Axes:
    """Draw the candidates by their first two principal components, and mark the chosen."""
    ax, mask = chart(ax, "Component 1", "Component 2"), result.mask.to_numpy()
    for rows, color in ((~mask, MISSING), (mask, _MARK)):
        x, y = result.scores[rows].T
        ax.scatter(x, y, s=12, color=color, linewidths=0, rasterized=True)
    legend(ax, ["chosen", "left out"], [_MARK, MISSING])
    return ax


def peeling(core: inference.Core, *, ax: Axes | None = None) -> Axes:
    """Draw the likelihood ratio of each subject removed, and where the core begins."""
    ax, path = chart(ax, "Subjects removed", "Twice the log likelihood ratio"), core.path
    steps, is_significant = np.arange(len(path)) + 1, (path["pvalue"] <= core.alpha).to_numpy()
    ax.plot(steps, path["likelihood_ratio"], ".-", color=_LINE)
    ax.plot(
        steps[is_significant],
        path["likelihood_ratio"][is_significant],
        "o",
        color=_MARK,
        label=f"p ≤ {core.alpha:g}",
    )
    ax.axvline(
        len(core.contributions) + 0.5, color="black", linestyle="--", label="the core begins"
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def enrichment(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw an enrichment table: the subjects to enrol and to screen, by the share screened in."""
    ax = chart(ax, "Share screened in", "Subjects")
    ax.plot(table.index, 2 * table["per_arm"], "o-", color=_LINE, label="to enrol, in both arms")
    ax.plot(table.index, table["screened"], "o--", color=_MARK, label="to screen")
    if "low" in table:
        top = 10 * table["screened"][np.isfinite(table["screened"])].max()
        ax.fill_between(
            table.index,
            2 * table["low"],
            (2 * table["high"]).clip(upper=top),
            color=_LINE,
            alpha=0.2,
            linewidth=0,
        )
    ax.set(yscale="log", xlim=(1.03, 0))
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.minorticks_off()
    ax.legend(frameon=False)
    return ax


def allocation(result: inference.Allocation, *, ax: Axes | None = None) -> Axes:
    """Draw the make-up of each batch: its count of each label, and its mean of each quantity."""
    table = result.balance.T
    ax = chart(ax, "Batch", "", len(table))
    ax.imshow(
        table.sub(table.mean(axis=1), axis=0).div(table.abs().max(axis=1) + 1e-300, axis=0),
        cmap="RdBu_r",
        vmin=-1,
        vmax=1,
        aspect="auto",
        extent=(0.5, table.shape[1] + 0.5, len(table) - 0.5, -0.5),
    )
    for (row, column), value in np.ndenumerate(table.to_numpy() if table.shape[1] <= 16 else []):
        ax.text(column + 1, row, f"{value:.3g}", ha="center", va="center", fontsize=9)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    name_rows(ax, list(table.index))
    return ax


def batch_effect(remover: inference.BatchRemover, *, ax: Axes | None = None) -> Axes:
    """Draw how much of each feature's variance lies between batches, before and after removal."""
    ax = chart(ax, "Share of variance between batches", "Features")
    ax.hist(remover.explained_, 20, range=(0, 1), color=[_MARK, _LINE], label=["before", "after"])
    ax.legend(frameon=False)
    return ax
