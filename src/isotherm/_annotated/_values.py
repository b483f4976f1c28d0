"""The measured values of an AnnData, and which of its features are meant."""

import math
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import counts
from isotherm._annotated._keys import column, is_ours, lookup
from isotherm.core import Matrix, Stream, as_matrix, as_stream, positions_of, to_dask
from isotherm.io import on_disk

NORMALIZED = "normalized"
ARCSINH = "arcsinh"
VARIABLE = "variable_gene"
_MOST_ENTRIES = 2**24  # of a layer in memory, whose source is on disk


def default_layer(adata: AnnData, layer: str | None) -> str:
    """The layer asked for; else the one that `pp.normalize` wrote; else X."""
    return layer or (NORMALIZED if is_ours(adata, NORMALIZED) else "X")


def values(adata: AnnData, layer: str | None) -> Matrix:
    """A layer, checked and with its names. "X" is X itself.

    Normalised values that were left out to save space are worked out again.
    """
    name = default_layer(adata, layer)
    if name == NORMALIZED and is_ours(adata, NORMALIZED):
        made = adata.uns[NORMALIZED]
        if NORMALIZED not in adata.layers or (layer is None and not made["is_stored"]):
            params = made["params"]
            source = _layer(adata, params["layer"])
            if made["is_root"] and made.get("totals") in adata.obs:  # from before genes were cut
                totals = column(adata, made["totals"]).to_numpy()
                roots = counts.root_counts(source, totals, params["target_sum"])
                return roots.named(adata.obs_names, adata.var_names)
            return normalized(adata, source, params["target_sum"]) if made["is_root"] else source
    return _layer(adata, name)


def normalized(adata: AnnData, measured: Matrix, target_sum: float | None) -> Matrix:
    """Square roots at equal library size, to which antibodies do not count."""
    roots = counts.normalize(measured, target_sum=target_sum, genes=gene_columns(adata))
    if isinstance(roots, Stream):
        return roots.named(adata.obs_names, adata.var_names)
    return Matrix(
        roots if measured.is_sparse else np.array(roots), adata.obs_names, adata.var_names
    )


def log_values(adata: AnnData, layer: str | None) -> Matrix:
    """A named layer as it is; else what was measured, as log2(1 + x) at equal size if it is not."""
    if layer is not None:
        return values(adata, layer)
    made = adata.uns[NORMALIZED] if is_ours(adata, NORMALIZED) else None
    matrix = values(adata, None)
    if made is None and counts.describe_values(matrix) != "transformed":
        matrix = normalized(adata, matrix, None)
    elif made is None or not made["is_root"]:
        return matrix
    return counts.log_of_roots(matrix).named(adata.obs_names, adata.var_names)


def as_layer(matrix: Matrix, source: Any) -> Any:
    """New values in the kind of container that holds their source."""
    if not isinstance(matrix, Stream) or isinstance(source, Stream):
        return matrix.storable
    if hasattr(source, "dask") or matrix.client:
        return to_dask(matrix)
    n_entries = matrix.row_starts()[-1] if matrix.is_sparse else math.prod(matrix.shape)
    return on_disk(matrix) if n_entries > _MOST_ENTRIES else matrix.values


def arcsinh_values(
    adata: AnnData, layer: str | None, cofactors: Any
) -> tuple[Matrix, dict[str, Any]]:
    """Cytometry's channels on the arcsinh scale, compensated if no layer is named; and a record.

    Without `cofactors`, those of `var` are used, unless the values look transformed already.
    """
    source = layer or (counts.COMPENSATED if counts.COMPENSATED in adata.layers else "X")
    matrix, is_applied = _layer(adata, source), True
    if cofactors is None:
        cofactors = lookup(adata, "var", "cofactor", "Pass a cofactor, such as 5 or 150.")
        is_applied = counts.is_linear_signal(matrix.columns(gene_columns(adata)))
    scaled = counts.arcsinh(matrix, cofactors) if is_applied else matrix
    if not isinstance(scaled, Stream):
        scaled = np.asarray(scaled) if is_applied else matrix.to_array().copy()
        scaled = Matrix(np.require(scaled, requirements=["C", "W"]))
    every = np.full(adata.n_vars, np.asarray(cofactors, float))
    facts = {"source": source, "cofactors": every, "is_applied": is_applied}
    return scaled.named(adata.obs_names, adata.var_names), facts


def at_equal_size(adata: AnnData, key: str, denoised: Any, cells: Any = slice(None)) -> Any:
    """Denoised genes of those cells with library sizes divided out, if they are expected counts."""
    if f"{key}_library_size" not in adata.obs:
        return denoised
    sizes = column(adata, f"{key}_library_size")
    return denoised.mul((sizes.median() / sizes).to_numpy()[cells], axis=0)


def representation(adata: AnnData, use_rep: str, cells: np.ndarray | None = None) -> Matrix:
    """An entry of `obsm`, with or without its "X_" prefix, or its rows for some `cells`.

    "X" is X itself.
    """
    spellings = (use_rep, f"X_{use_rep}", use_rep.removeprefix("X_"))
    key = next((k for k in spellings if k in adata.obsm), use_rep)
    data: Any
    data, name = (
        (adata.X, "X") if use_rep == "X" else (lookup(adata, "obsm", key), f"obsm[{key!r}]")
    )
    if cells is None:
        columns = adata.var_names if use_rep == "X" else None
        return as_matrix(data, name, names=(adata.obs_names, columns))
    rows = getattr(data, "iloc", data)[cells] if (x := as_stream(data)) is None else x.rows(cells)
    return as_matrix(rows, name, names=(adata.obs_names[cells], None))


def gene_columns(adata: AnnData) -> np.ndarray:
    """The positions of the features that are genes, or of all if none is."""
    is_gene = counts.gene_features(adata.var)
    return np.flatnonzero(is_gene | ~is_gene.any())


def find_genes(adata: AnnData, genes: Any) -> Any:
    """Positions of genes given by name, symbol, position or mask. Words for "all" pass through."""
    if genes is None or (isinstance(genes, str) and genes in ("all_genes", "pca_only")):
        return genes
    items = list(genes) if isinstance(genes, set) else np.atleast_1d(genes).tolist()
    if not items or not all(isinstance(item, str) for item in items):
        return positions_of(genes, adata.var_names, adata.n_vars)
    names, symbols = adata.var_names, counts.gene_symbols(adata.var)
    if pd.Index(items).isin(names).all():
        return positions_of(items, names, adata.n_vars)
    return np.hstack([positions_of(g, names if g in names else symbols, len(names)) for g in items])


def _layer(adata: AnnData, name: str) -> Matrix:
    is_x = name == "X" and name not in adata.layers
    return as_matrix(adata, "X") if is_x else _named(adata, "layers", name, adata.var_names)


def _named(adata: AnnData, attribute: str, key: str, columns: pd.Index | None) -> Matrix:
    data = lookup(adata, attribute, key)
    return as_matrix(data, f"{attribute}[{key!r}]", names=(adata.obs_names, columns))


def measured_genes(adata: AnnData, layer: str | None) -> Matrix:
    """A layer without its antibodies and other features that are no genes."""
    return values(adata, layer).columns(gene_columns(adata))


def with_symbols(adata: AnnData, table: pd.DataFrame) -> pd.DataFrame:
    """The table with symbols beside the genes' names if those differ, and text as categories."""
    symbols = pd.Series(counts.gene_symbols(adata.var), adata.var_names)
    if (symbols != symbols.index).any():
        symbols = symbols[~symbols.index.duplicated()]
        table.insert(table.columns.get_loc("gene") + 1, "symbol", table["gene"].map(symbols))
    text = table.columns.intersection(["contrast", "group", "gene", "symbol"])
    table = table.astype(dict.fromkeys(text, str)).astype(dict.fromkeys(text, "category"))
    table.attrs = {}
    return table
