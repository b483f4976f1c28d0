"""Which barcodes are healthy cells, and which features are genes worth using."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import median_abs_deviation

from isotherm.core import Matrix, as_matrix, check_integer, check_number
from isotherm.counts._normalize import describe_values

_TYPE_COLUMNS = ("feature_types", "feature_type", "modality")
_OTHER_TYPES = (
    r"antibod|capture|crispr|custom|peak|protein expr|negative|control"
    r"|^(?:adt|hto|ab|atac|prot|protein|time|scatter|instrument|quality|unused|derived)$"
)
_ANTIBODY_NAMES = (
    r"(?i:total[-_ ]?seq)|^(?i:adt|hto)[-_:]|[-_:](?i:adt|hto)$|\|pAbO$"
    r"|^(?i:hto|hashtag)[-_ ]?\d|^ERCC-\d{4}|^NegControl|^BLANK_\d"
    r"|^__(?:no_feature|ambiguous|too_low|not_aligned|alignment_not)|^N_(?:unmapped|multi|noFeat|ambig)"
)
_SYMBOL_COLUMNS = ("gene_symbols", "gene_symbol", "symbol", "gene_name", "feature_name")
_WHOLE_TRANSCRIPTOME = 5000  # genes seen


@dataclass(frozen=True, eq=False)
class Quality:
    """The outcome of quality control.

    Attributes
    ----------
    cells, genes
        Masks of what passed.
    metrics
        Each barcode's total counts, genes seen and mitochondrial share.
    removed
        A row a filter, in the order applied: how many it removed, and why.
    thresholds
        The limits that were used.
    """

    cells: np.ndarray
    genes: np.ndarray
    metrics: pd.DataFrame
    removed: pd.DataFrame
    thresholds: dict[str, Any]


def gene_features(var: pd.DataFrame) -> np.ndarray:
    """Which features are genes, and not antibodies, hashtags, guides, controls or peaks."""
    other = np.asarray(var.index.astype(str).str.contains(_ANTIBODY_NAMES))
    for column in var.columns[var.columns.astype(str).str.lower().isin(_TYPE_COLUMNS)]:
        kinds = var[column].astype(str).str.lower()
        other = other | kinds.str.contains(_OTHER_TYPES, na=False).to_numpy()
    return ~other


def gene_symbols(var: pd.DataFrame) -> pd.Index:
    """Each feature's symbol, from a column of symbols if there is one, or else its name."""
    columns = var.columns[var.columns.astype(str).str.lower().isin(_SYMBOL_COLUMNS)]
    return pd.Index(var[columns[0]] if len(columns) else var.index).astype(str)


def quality_control(
    counts: Any,
    *,
    symbols: Any = None,
    is_linear: bool | None = None,
    min_genes: int | None = None,
    min_cells: int = 3,
    max_mito: float | None = None,
) -> Quality:
    """Find empty droplets, cells with too few genes or too much mitochondrial RNA, and rare genes.

    Log or scaled values say nothing of library size, so only their all-zero cells and constant
    genes fail, unless a limit is given.

    Parameters
    ----------
    counts
        Cells by genes, without antibodies (see `gene_features`).
    symbols
        Gene symbols, if the column names are not. Mitochondrial ones start with "MT-", in any case.
    is_linear
        Whether the values are counts or abundances. By default as `describe_values` finds.
    min_genes
        By default 200 for a whole transcriptome, or half the median if that is less; for a panel
        (under 5,000 genes seen), a tenth of the median.
    min_cells
        A gene must be seen in this many of the cells that pass.
    max_mito
        The largest mitochondrial share, from 0 to 1. By default 0.2, or the median plus five
        scaled median deviations if that is more, as in heart or kidney.
    """
    check_integer("min_genes", min_genes, 0, also=[None])
    check_integer("min_cells", min_cells, 0)
    check_number("max_mito", max_mito, 0, 1, also=[None])
    matrix = as_matrix(counts, "counts")
    is_linear = describe_values(matrix) != "transformed" if is_linear is None else is_linear
    if max_mito is not None and not is_linear:
        raise ValueError("max_mito needs counts, but the values are log-transformed or scaled.")
    names = matrix.column_names if symbols is None else pd.Index(symbols)
    names = pd.Index([] if names is None else names).astype(str)
    mito = np.flatnonzero(names.str.contains(r"(?:^|_)mt[-:]", case=False, na=False))
    n_genes, totals = matrix.summary.row_nonzero.copy(), matrix.row_sums()
    shares = np.zeros(len(totals))
    if len(mito) and is_linear:
        np.divide(matrix.columns(mito).row_sums(), totals, out=shares, where=totals > 0)

    cells, removed = np.ones(len(totals), bool), []

    def remove(failed: np.ndarray, reason: str) -> None:
        removed.append(("cells", int((cells & failed).sum()), reason))
        cells[failed] = False
        if not cells.any():
            raise ValueError(f"No cell passes quality control: all that were left are {reason}.")

    min_counts = _droplet_threshold(matrix, totals) if is_linear else 0
    empty = (n_genes == 0) | (is_linear & (totals < min_counts))
    remove(empty, f"empty droplets (under {min_counts:,} counts)" if min_counts else "empty")
    if min_genes is None:
        typical = np.median(n_genes[cells]) * is_linear
        is_panel = np.count_nonzero(matrix.summary.n_nonzero) < _WHOLE_TRANSCRIPTOME
        min_genes = max(1, int(typical / 10 if is_panel else min(200, typical / 2)))
    remove(n_genes < min_genes, f"under {min_genes:,} genes")
    if len(mito) and is_linear:
        if max_mito is None:
            spread = median_abs_deviation(shares[cells], scale="normal")
            max_mito = round(float(np.clip(np.median(shares[cells]) + 5 * spread, 0.2, 1)), 3)
        remove(shares > max_mito, f"over {max_mito:.1%} mitochondrial")
    elif max_mito is not None:
        raise ValueError("max_mito was given, but no gene's name starts with 'MT-'.")

    n_cells = matrix.summary.n_nonzero
    if not cells.all():
        n_cells = n_cells - matrix.rows(np.flatnonzero(~cells)).summary.n_nonzero
    genes = n_cells >= max(1, min(min_cells, cells.sum()))
    removed.append(("genes", int((~genes).sum()), f"seen in under {max(1, min_cells):,} cells"))
    if not genes.any():
        raise ValueError(f"No gene is seen in {min_cells} cells. Lower min_cells.")
    is_bare = n_genes <= np.count_nonzero(matrix.summary.n_nonzero[~genes])
    if len(suspects := np.flatnonzero(is_bare)):
        is_bare[suspects] = (
            matrix.rows(suspects).columns(np.flatnonzero(genes)).summary.row_nonzero == 0
        )
    remove(is_bare, "without any of the remaining genes")
    metrics = {"total_counts": totals, "n_genes": n_genes, "mito_share": shares}
    limits = {"min_counts": min_counts, "min_genes": min_genes, "min_cells": min_cells}
    return Quality(
        cells,
        genes,
        pd.DataFrame(metrics, matrix.row_names),
        pd.DataFrame(removed, columns=["what", "count", "reason"]),
        limits | {"max_mito": max_mito},
    )


def _droplet_threshold(counts: Matrix, totals: np.ndarray) -> int:
    """The total that parts cells from ambient RNA in an unfiltered matrix; 0 in a filtered one.

    A matrix counts as unfiltered if most barcodes hold under 2% of what its large cells do, or
    under 10% if they lie beyond a deep valley and hold the cells' pooled profile, as soup does.
    """
    ranked = np.sort(totals)[::-1]
    n_cells = min(len(ranked), 3000)
    for _ in range(10):  # Cell Ranger's order-of-magnitude rule, with the cell count found too
        large = np.quantile(ranked[:n_cells], 0.99)
        n_cells = max(1, int((ranked > large / 10).sum()))
    small = ranked[n_cells:][ranked[n_cells:] > 0]
    if not len(small) or (typical := np.median(ranked[ranked > 0])) >= min(large / 10, 500):
        return 0
    ambient = small[np.searchsorted(small.cumsum(), small.sum() * 0.75)]
    edges = np.geomspace(ambient, np.median(ranked[:n_cells]), 25)
    density = np.convolve(np.histogram(totals, edges)[0], np.ones(3), "valid")
    threshold = int(np.ceil(np.median(edges[2:-1][density == density.min()])))
    if typical < large / 50:
        return threshold
    soup, cells = counts.total(
        _pooled, np.column_stack([totals < threshold, totals >= threshold])
    ).T
    likeness = np.sqrt(soup / soup.sum()) @ np.sqrt(cells / cells.sum())
    has_valley = density.min() < 0.2 * min(density[0], density[-1])
    return threshold if has_valley and likeness > 0.9 else 0


def _pooled(block: Matrix, masks: np.ndarray) -> np.ndarray:
    return block.values.T @ masks.astype(np.float64)
