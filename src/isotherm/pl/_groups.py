"""Abundance, group by group."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from isotherm._annotated import column
from isotherm.core import as_labels, examples
from isotherm.pl._maps import contrast_of
from isotherm.pl._style import MISSING, chart, label_colors, legend, name_rows

_MOST_DOTS = 20_000


def proportions(
    adata: AnnData, groupby: str, sample: str, condition: str, *, ax: Axes | None = None
) -> Axes:
    """Draw the share of each sample's cells that lies in each group: a dot a sample.

    Bars are the conditions' means. Cells in no group still count toward their sample's total.
    """
    groups = as_labels(column(adata, groupby), adata.n_obs, None, groupby, partial=True)
    samples, conditions = (
        as_labels(column(adata, k), adata.n_obs, None, k) for k in (sample, condition)
    )
    shares = _sample_shares(groups, samples, conditions)
    levels = shares.index.get_level_values("condition")
    ax = chart(
        ax,
        "Share of the sample's cells",
        groupby,
        len(groups.categories) * len(conditions.categories) // 2,
    )
    colors, height = label_colors(len(conditions.categories)), 0.8 / len(conditions.categories)
    for code, level in enumerate(conditions.categories):
        own = shares[levels == level].to_numpy()
        rows = np.arange(own.shape[1]) - 0.4 + (code + 0.5) * height
        ax.barh(rows, own.mean(axis=0), 0.9 * height, color=colors[code], alpha=0.25)
        spread = rows + height * np.linspace(-0.3, 0.3, len(own) + 2)[1:-1, None]
        ax.scatter(own, spread, 22, color=colors[code], linewidths=0, clip_on=False, zorder=3)
    name_rows(ax, list(groups.categories))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    legend(ax, list(conditions.categories), list(colors))
    return ax


def _sample_shares(
    groups: pd.Categorical, samples: pd.Categorical, conditions: pd.Categorical
) -> pd.DataFrame:
    """Samples, indexed by sample and condition, by groups."""
    design = pd.DataFrame({"sample": samples, "condition": conditions}).drop_duplicates()
    if len(mixed := design["sample"][design["sample"].duplicated()].unique()):
        raise ValueError(f"A sample has one condition, but {examples(mixed)} have several.")
    counts = np.zeros((len(samples.categories), len(groups.categories) + 1))
    np.add.at(counts, (samples.codes, groups.codes), 1)
    shares = counts[:, :-1] / counts.sum(axis=1, keepdims=True)
    index = pd.MultiIndex.from_frame(design.sort_values("sample"))
    return pd.DataFrame(shares, index, groups.categories)


def abundance_by_group(
    adata: AnnData,
    groupby: str,
    contrast: str | None = None,
    *,
    key: str = "abundance",
    ax: Axes | None = None,
) -> Axes:
    """Draw each cell's fold change from `tl.abundance_test`, a row a group. Grey is not called."""
    name, changes, is_called = contrast_of(adata, key, contrast)
    groups = as_labels(column(adata, groupby), adata.n_obs, None, groupby, partial=True)
    rng = np.random.default_rng(0)
    shown = rng.permutation(np.flatnonzero(groups.codes >= 0))[:_MOST_DOTS]
    x, called = changes.to_numpy()[shown], is_called.to_numpy()[shown]
    y = groups.codes[shown] + rng.uniform(-0.32, 0.32, len(shown))
    ax = chart(ax, f"log2 fold change, {name}", groupby, len(groups.categories))
    ax.axvline(0, color="black", linewidth=0.6)
    kinds = {
        "not called": ~called,
        "less common": called & (x < 0),
        "more common": called & (x > 0),
    }
    colors = [MISSING, "#2166AC", "#B2182B"]
    for color, mask in zip(colors, kinds.values(), strict=True):
        ax.scatter(x[mask], y[mask], 4, color=color, linewidths=0, rasterized=True)
    name_rows(ax, list(groups.categories))
    legend(ax, list(kinds), colors)
    return ax
