"""Genes that mark groups of cells, or that a condition changes in them, from measured values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from isotherm.core import (
    Matrix,
    as_labels,
    as_matrix,
    check_integer,
    check_memory,
    compiled,
    panels,
    working,
)
from isotherm.counts import check_counts, describe_values, root_counts
from isotherm.inference import Design, count_test

_MIN_MOLECULES = 10
_MOST_SUMS = 2**22


def markers(X: Any, groups: Any, *, n_genes: int = 20, n_jobs: int | None = None) -> pd.DataFrame:
    """The genes that are most raised in each group of cells, against all other cells.

    Counts are normalised first; log or scaled values are used as they are. A cell without a group
    is among the others. There are no p-values: groups that were found in this data would always
    seem significant.

    Returns a row a group and gene: `effect_size` (Cohen's d, by which genes are ranked),
    `log2_fold_change` (for counts only), and the shares of cells with the gene, `share_in` and
    `share_out`.

    Examples
    --------
    >>> counts = pd.DataFrame({"CD3E": [5, 6, 0, 1], "LYZ": [0, 1, 7, 5]})
    >>> markers(counts, ["T", "T", "mono", "mono"], n_genes=1)[["group", "gene"]].values.tolist()
    [['T', 'CD3E'], ['mono', 'LYZ']]
    """
    check_integer("n_genes", n_genes)
    with working(n_jobs):
        matrix = as_matrix(X)
        labels = as_labels(groups, matrix.shape[0], matrix.row_names, "The group", partial=True)
        names, is_linear = _gene_names(matrix), describe_values(matrix) != "transformed"
        if is_linear:
            sizes = matrix.row_sums()
            matrix = root_counts(matrix, sizes, float(np.median(sizes)))
        codes, n_groups = labels.codes.astype(np.intp) + 1, len(labels.categories) + 1
        sums = _moments(matrix, codes, n_groups, np.ones(len(codes)))
    n_cells, tables = np.bincount(codes), []
    for code, group in enumerate(labels.categories, 1):
        if n_cells[code] == len(codes):
            continue
        inside = sums[:, code] / n_cells[code]
        outside = (sums.sum(axis=1) - sums[:, code]) / (len(codes) - n_cells[code])
        variance = np.maximum(inside[2] - inside[1] ** 2 + outside[2] - outside[1] ** 2, 0) / 2
        # The floor keeps a gene that a handful of cells share from ranking first.
        effect = (inside[1] - outside[1]) / np.sqrt(variance + 0.01 * variance.mean() + 1e-300)
        top = np.argsort(-effect, kind="stable")[: min(n_genes, (effect > 0).sum())]
        floor = 1 / n_cells[code]  # one molecule in the group
        ratios = (inside[2, top] + floor) / (outside[2, top] + floor)
        columns = {
            "group": group,
            "gene": names[top],
            "effect_size": effect[top],
            "log2_fold_change": np.log2(ratios) if is_linear else np.nan,
            "share_in": inside[0, top],
            "share_out": outside[0, top],
        }
        tables.append(pd.DataFrame(columns))
    return _stack(tables, ["effect_size", "log2_fold_change", "share_in", "share_out"])


def differential_expression(
    counts: Any,
    groups: Any,
    condition: Any,
    sample: Any,
    *,
    control: Any = None,
    level: Any = None,
    pair: Any = None,
    covariates: Any = None,
    batch: Any = None,
    min_cells: int = 10,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Test each gene for an effect of the condition within each group of cells, on pseudobulks.

    A group's raw counts are summed by sample, scaled by the median of ratios (Anders and Huber
    2010), divided by each gene's excess variance between cells, and given to
    `inference.count_test`. The design's arguments are those of `abundance_test`.
    `groups=None` takes all cells as one. A sample needs `min_cells` in the group,
    and a gene 10 molecules.

    Returns a row a group and gene, by p-value: `mean_count`, `log2_fold_change`, `se`, `pvalue` and
    `qvalue` (Benjamini-Hochberg within the group). `attrs["untested"]` lists the groups whose
    remaining samples could not test the effect.
    """
    check_integer("min_cells", min_cells)
    with working(n_jobs):
        matrix = as_matrix(counts, "counts")
        check_counts(matrix)
        n, names = matrix.shape[0], matrix.row_names
        terms = {"pair": pair, "covariates": covariates, "batch": batch}
        design = Design.from_cells(
            n, names, condition, sample, control=control, level=level, **terms
        )
        groups = np.full(n, "all") if groups is None else groups
        labels, tables, untested = as_labels(groups, n, names, "The group", partial=True), [], []
        by_group = _pseudobulks(matrix, labels, design.codes, len(design.samples))
        for group, (n_cells, bulks, squares) in zip(labels.categories, by_group, strict=True):
            kept = (n_cells >= min_cells) & bulks.any(axis=1)
            genes = np.flatnonzero(bulks[kept].sum(axis=0) >= _MIN_MOLECULES)
            if (part := design.among(kept)) is None or not len(genes):
                untested.append(group)
                continue
            bulks = bulks[kept]
            # Or one cell that is full of a gene would pass for many independent molecules.
            clumping = np.maximum(squares[kept].sum(axis=0) / np.maximum(bulks.sum(axis=0), 1), 1)
            clumping = clumping[genes, None]
            sizes, bulks = _size_factors(bulks), bulks[:, genes].T
            table = count_test(bulks / clumping, sizes, part, trend=True, shuffle=False)
            table["qvalue"] = false_discovery_control(table["pvalue"])
            table = table.assign(group=group, gene=_gene_names(matrix)[genes])
            table["mean_count"] = (bulks / sizes).mean(axis=1)
            tables.append(table.sort_values("pvalue", kind="stable"))
    result = _stack(tables, ["mean_count", "log2_fold_change", "se", "pvalue", "qvalue"])
    result.attrs = {"contrast": design.contrast, "untested": untested}
    return result


def _pseudobulks(
    counts: Matrix, groups: pd.Categorical, samples: np.ndarray, n_samples: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each group, by sample: its cells, its counts, and their squared residuals.

    A residual is a cell's count less its share of the sample's, and for Poisson counts the squares
    add up to the count.
    """
    sizes, at_once = counts.row_sums(), max(1, _MOST_SUMS // (n_samples * counts.shape[1]))
    for span in panels(len(groups.categories), at_once):
        n_bulks = (span.stop - span.start) * n_samples
        codes = (groups.codes.astype(np.intp) - span.start) * n_samples + samples
        cells = np.flatnonzero((codes >= 0) & (codes < n_bulks))
        codes, own_sizes = codes[cells], sizes[cells]
        _, bulks, squares, crossed = _moments(counts.rows(cells), codes, n_bulks, own_sizes)
        shares = bulks / np.maximum(bulks.sum(axis=1, keepdims=True), 1)
        squares += shares * (
            shares * np.bincount(codes, own_sizes**2, n_bulks)[:, None] - 2 * crossed
        )
        parts = np.bincount(codes, minlength=n_bulks), bulks, squares
        yield from zip(*(np.split(x, n_bulks // n_samples) for x in parts), strict=True)


def _moments(matrix: Matrix, codes: np.ndarray, n_groups: int, weights: np.ndarray) -> np.ndarray:
    """By group and column, the sums of: positive signs, values, squares and weighted values."""
    check_memory(64 * n_groups * matrix.shape[1], f"Sums of {n_groups:,} groups", "Merge some.")
    sums = np.zeros((n_groups, matrix.shape[1], 4))
    for present, part in matrix.map_blocks(_block_moments, codes, weights):
        sums[present] += part
    return np.moveaxis(sums, 2, 0)


def _block_moments(block: Matrix, codes: np.ndarray, weights: np.ndarray) -> tuple[Any, np.ndarray]:
    present, codes = np.unique(codes, return_inverse=True)
    sums = np.zeros((len(present), block.shape[1], 4))
    _add_moments(*block.entries(), np.argsort(codes, kind="stable"), codes, weights, sums)
    return present, sums


@compiled
def _add_moments(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in order:  # by group, whose sums then stay in cache
        sums, weight = out[codes[i]], weights[i]
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            value, j = np.float64(values[entry]), columns[entry]
            sums[j, 0] += value > 0
            sums[j, 1] += value
            sums[j, 2] += value * value
            sums[j, 3] += value * weight


def _size_factors(bulks: np.ndarray) -> np.ndarray:
    """Depths that a few strongly changed genes cannot move, if enough genes are well measured."""
    totals = bulks.sum(axis=1)
    solid = (bulks > 0).all(axis=0) & (bulks.sum(axis=0) * totals.min() >= 5 * totals.sum())
    logs = np.log(bulks[:, solid] if solid.sum() >= 20 else totals[:, None])
    sizes = np.exp(np.median(logs - logs.mean(axis=0), axis=1))
    return sizes / sizes.mean()


def _gene_names(matrix: Matrix) -> pd.Index:
    return pd.RangeIndex(matrix.shape[1]) if matrix.column_names is None else matrix.column_names


def _stack(tables: list[pd.DataFrame], numbers: list[str]) -> pd.DataFrame:
    columns = ["group", "gene", *numbers]
    filled = [table[columns] for table in tables if len(table)]
    if not filled:
        return pd.DataFrame(columns=columns).astype(dict.fromkeys(numbers, float))
    return pd.concat(filled, ignore_index=True)
