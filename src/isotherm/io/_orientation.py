"""Whether the genes of a table are its rows or its columns."""

import re
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm.core import check_memory
from isotherm.io import _vocabulary as words
from isotherm.io._matching import match_key
from isotherm.io._reading import WIDE, Hints, Refusal, note

_SAMPLED_NAMES = 500


def unnamed(n: int) -> pd.DataFrame:
    """The labels of an axis that has none."""
    return pd.DataFrame(index=pd.RangeIndex(n))


def oriented(
    X: Any,
    rows: pd.DataFrame,
    columns: pd.DataFrame,
    hints: Hints,
    custom: str = "",
    corner: str = "",
) -> AnnData:
    """Cells by genes, from a matrix with the labels of each axis. A RangeIndex is no names.

    `custom` is the reason to take rows for cells, if the format has one, where nothing else tells.
    `corner` is the title of the rows' names.
    """
    genes_in, reason = hints.genes_in, ""
    if genes_in is None:
        genes_in, reason = _settle(rows, columns, hints.metadata, custom, corner)
    if genes_in == "rows":
        X, rows, columns = X.T, columns, rows
    if sparse.issparse(X) and X.shape[1] < WIDE:
        check_memory(X.shape[0] * X.shape[1] * X.dtype.itemsize, "the table", "Split it.")
        X = X.toarray(order="C")
    adata = AnnData(
        X.tocsr() if sparse.issparse(X) else np.ascontiguousarray(X),
        obs=rows.set_axis(rows.index.astype(str)),
        var=columns.set_axis(columns.index.astype(str)),
    )
    if reason:
        note(adata, f"Genes are in {genes_in}, since {reason}.")
    return adata


def _settle(
    rows: pd.DataFrame,
    columns: pd.DataFrame,
    metadata: pd.DataFrame | None,
    custom: str,
    corner: str,
) -> tuple[str, str]:
    if not len(columns):
        return "columns", ""
    axes = {"rows": rows, "columns": columns}
    other = {"rows": "columns", "columns": "rows"}
    names = {
        axis: table.index[:: 1 + len(table) // _SAMPLED_NAMES].astype(str)
        for axis, table in axes.items()
        if not isinstance(table.index, pd.RangeIndex) and len(table)
    }
    listed = _listed_names(metadata)

    def share(pattern: str) -> Any:
        return lambda axis: axis in names and names[axis].str.contains(pattern).mean() > 0.5

    def is_listed(axis: str) -> bool:
        return (
            axis in names
            and match_key(axes[axis].index).isin(listed).sum()
            > min(len(axes[axis]), 0 if metadata is None else len(metadata)) / 2
        )

    def has_label(sure: re.Pattern, likely: re.Pattern, backing: re.Pattern) -> Any:
        """A label such as `cluster` could be a gene's, so it needs the corner's word too."""
        patterns = {"rows": likely if backing.fullmatch(corner) else sure, "columns": sure}
        return lambda axis: any(patterns[axis].fullmatch(str(k)) for k in axes[axis].columns)

    def names_genes_alone(axis: str) -> bool:
        is_alone = list(names) == [axis] == ["columns"]
        return is_alone and not all(map(words.NUMBERED_CELL.fullmatch, names[axis]))

    of_cells = has_label(words.ONLY_OF_CELLS, words.OF_CELLS, words.CELL_CORNER)
    of_genes = has_label(words.ONLY_OF_GENES, words.OF_GENES, words.GENE_CORNER)

    def is_as_long(axis: str) -> bool:
        return axis not in names and metadata is not None and len(metadata) == len(axes[axis])

    # Each test, whether it points to cells (and not to genes), and what it shows.
    evidence = [
        (is_listed, True, "the metadata names the {}"),
        (share(words.BARCODE), True, "the {} are named by barcodes"),
        (share(words.GENE_ID), False, "the {} are named by gene identifiers"),
        (of_cells, True, "the {} have labels that cells have"),
        (of_genes, False, "the {} have labels that genes have"),
        (is_as_long, True, "the metadata has a row for each of the {}"),
        (names_genes_alone, False, "only the {} have names"),
    ]
    for test, shows_cells, reason in evidence:
        if len(found := [axis for axis in axes if test(axis)]) == 1:
            return other[found[0]] if shows_cells else found[0], reason.format(found[0])
    if custom:
        return "columns", custom
    described = {
        axis: f"{len(table):,} {axis}"
        + (f" ({', '.join(map(str, table.index[:2]))}, ...)" if axis in names else "")
        for axis, table in axes.items()
    }
    raise Refusal(
        f"nothing shows whether the genes are its {described['rows']} or its "
        f"{described['columns']}. Pass --genes-in rows or --genes-in columns "
        "(in Python, genes_in=)."
    )


def _listed_names(metadata: pd.DataFrame | None) -> pd.Index:
    """The values of the columns that could be names of cells."""
    listed = pd.Index([], dtype=object)
    for _, values in () if metadata is None else metadata.items():
        if 2 * values.nunique() > len(values):
            keys = match_key(values.dropna())
            listed = listed.append(keys[~keys.str.isdigit()])
    return listed
