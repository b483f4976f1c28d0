"""One figure for a whole run."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from isotherm._annotated import DENOISED, column, find_genes, is_ours, lookup, stored_name
from isotherm.pl._maps import abundance, gene_values, meld, phate
from isotherm.pl._style import PALETTE

Panel = Callable[..., Axes]
_MAX_LEVELS = 12


def overview(adata: AnnData, *, genes: Any = None, control: Any = None) -> Figure:
    """One figure of what `isotherm run` found: clusters, conditions, tests and denoised genes.

    Of two conditions, only the one that is not the `control` (by default the first) gets a panel.
    """
    points = np.asarray(lookup(adata, "obsm", "X_phate", "Run isotherm.tl.phate first."))
    panels, left_out = _condition_panels(adata, control)
    if "phate_cluster" in adata.obs:
        names = True if column(adata, "phate_cluster").nunique() <= len(PALETTE) else None
        panels.insert(
            0, partial(phate, color="phate_cluster", title="Clusters", names_on_map=names)
        )
    has_genes = genes is not None and len(genes)
    asked = adata.var_names[find_genes(adata, genes)].tolist() if has_genes else []
    denoised = [g for key in DENOISED if key in adata.obsm for g in lookup(adata, "obsm", key)]
    shown = list(dict.fromkeys([*asked, *(gene for gene in denoised if gene in adata.var_names)]))
    n_genes = max(len(asked), 2 + -(len(panels) + 2) % 3)
    panels += [partial(_gene_panel, gene=gene) for gene in shown[: min(n_genes, 9)]]
    n_columns = min(3, max(1, len(panels)))
    n_rows = max(1, -(-len(panels) // n_columns))
    width, height = np.ptp(np.pad(points, ((0, 0), (0, 1)))[:, :2], axis=0)
    tall = np.clip(4.2 * height / (width or 1), 2.4, 4.2) + 0.5
    figure = Figure((4.8 * n_columns, tall * n_rows), layout="constrained")
    for place, panel in enumerate(panels or [phate], 1):
        panel(adata, ax=figure.add_subplot(n_rows, n_columns, place))
    if left_out:
        figure.supxlabel(f"{left_out} more conditions are not shown.", fontsize=10)
    return figure


def _condition_panels(adata: AnnData, control: Any) -> tuple[list[Panel], int]:
    """The panels, and the number of levels that did not fit."""
    panels: list[Panel] = []
    levels: list[Any] = []
    if is_ours(adata, "meld"):
        condition = column(adata, adata.uns["meld"]["params"]["condition"])
        levels = list(lookup(adata, "obsm", "meld_likelihood"))
        if len(levels) == 2:
            levels = levels[:1] if stored_name(control) == levels[1] else levels[1:]
        panels.append(partial(phate, color=condition.astype("category")))
        panels += [partial(meld, level=level) for level in levels[:_MAX_LEVELS]]
    if is_ours(adata, "abundance"):
        tested = adata.uns["abundance"]["contrasts"]["contrast"]
        panels += [partial(abundance, contrast=contrast) for contrast in tested[:_MAX_LEVELS]]
    return panels, max(0, len(levels) - _MAX_LEVELS)


def _gene_panel(adata: AnnData, gene: str, ax: Axes) -> Axes:
    series, title = gene_values(adata, gene, None)
    top = float(series.quantile(0.99))  # a few extreme cells should not wash out the rest
    limits = series.min(), top if top > series.min() else series.max()
    norm = PowerNorm(0.5 if "denoised" in adata.obsm else 1, *limits)  # counts are skewed
    return phate(adata, series, title=title, ax=ax, norm=norm)
