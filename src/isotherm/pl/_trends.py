"""Genes along a trajectory, a dose or a time."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from isotherm._annotated import column, find_genes, values
from isotherm.core import check_number
from isotherm.counts import gene_symbols
from isotherm.pl._style import chart, label_colors, legend

_STEPS = 200
_FEW_VALUES = 12
_FEWEST_CELLS = 3


def gene_trends(
    adata: AnnData,
    genes: str | Sequence[str],
    along: str,
    *,
    groupby: str | None = None,
    layer: str | None = None,
    width: float = 0.04,
    ax: Axes | None = None,
) -> Axes:
    """Draw each gene's local mean along a numeric column of `obs`, one line a group.

    Values are the normalised ones, not the denoised. The band is two standard errors between
    cells, which says nothing of how samples differ. `width` is the Gaussian window's, as a share
    of the range; a column of a few distinct values gets their plain means.
    """
    check_number("width", width, 0, 1, exclusive=True)
    if not pd.api.types.is_numeric_dtype(position := column(adata, along)):
        raise ValueError(f"along needs a column of numbers, which {along!r} is not.")
    x, chosen = position.to_numpy(float, na_value=np.nan), find_genes(adata, np.atleast_1d(genes))
    if not np.isfinite(x).any():
        raise ValueError(f"{along!r} has no finite value.")
    measured, names = (
        values(adata, layer).columns(chosen).to_array(),
        gene_symbols(adata.var)[chosen],
    )
    groups = pd.Categorical(np.zeros(len(x)) if groupby is None else column(adata, groupby))
    groups = groups.remove_unused_categories()
    ax = chart(ax, along, names[0] if len(names) == 1 else "Expression")
    colors = label_colors(len(names) if groupby is None else len(groups.categories))
    lines, labels = [], []
    for code, group in enumerate(groups.categories):
        inside = (groups.codes == code) & np.isfinite(x)
        grid, means, errors = _local_means(
            x[inside], measured[inside], width * np.ptp(x[np.isfinite(x)])
        )
        for j, (name, dashes) in enumerate(zip(names, cycle(["-", "--", ":", "-."]))):
            color, dashes = (colors[j], "-") if groupby is None else (colors[code], dashes)
            low, high = means[:, j] - 2 * errors[:, j], means[:, j] + 2 * errors[:, j]
            ax.fill_between(grid, low, high, color=color, alpha=0.2, linewidth=0)
            marker = "o" if len(grid) <= _FEW_VALUES else ""
            lines += ax.plot(grid, means[:, j], color=color, linestyle=dashes, marker=marker)
            parts: list[Any] = [name] * (len(names) > 1) + [group] * (groupby is not None)
            labels.append(", ".join(map(str, parts)))
    if len(lines) > 1:
        legend(ax, labels, lines)
    return ax


def _local_means(x: np.ndarray, y: np.ndarray, width: float) -> tuple[np.ndarray, ...]:
    """A grid, and the weighted mean and its standard error there: NaN where cells are too few."""
    grid, bins = np.unique(x, return_inverse=True)
    weights = np.eye(min(len(grid), _FEW_VALUES))
    if len(grid) > _FEW_VALUES:
        grid = np.linspace(grid[0], grid[-1], _STEPS)
        bins = np.rint((x - grid[0]) / (grid[1] - grid[0])).astype(int)
        weights = np.exp(-0.5 * ((grid[:, None] - grid) / width) ** 2)
    counts = np.bincount(bins, minlength=len(grid))[:, None]
    sums, squares = (
        np.column_stack([np.bincount(bins, gene, len(grid)) for gene in y.T.astype(float) ** power])
        for power in (1, 2)
    )
    total = np.where(weights @ counts >= _FEWEST_CELLS, weights @ counts, np.nan)
    means = weights @ sums / total
    variances = np.maximum(weights @ squares / total - means**2, 0)
    return grid, means, np.sqrt(variances / np.maximum(total**2 / (weights**2 @ counts) - 1, 1))
