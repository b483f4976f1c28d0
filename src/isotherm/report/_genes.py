"""The genes that the map's search box finds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm._annotated import (
    ARCSINH,
    VARIABLE,
    at_equal_size,
    column,
    lookup,
    run_denoiser,
    storable,
)
from isotherm.core import Matrix, as_matrix, as_stream, blocks, columns_of, imap
from isotherm.counts import gene_features, gene_symbols
from isotherm.report._packing import Layer, pack, usual_range

_STEPS = 48
_MEASURED_VALUES = 4e7  # bounds the time spent on genes that nobody asked for
_LINEAR = ("counts", "abundances")


def denoised_genes(result: AnnData) -> pd.DataFrame:
    """The run's denoised genes, if it has any worth showing."""
    key = shown_denoiser(result)
    if key is None or result.uns[key].get("t") == 0:
        return pd.DataFrame(index=result.obs_names)
    return lookup(result, "obsm", key)


def _denoised_in(result: AnnData, cells: np.ndarray) -> dict[int, np.ndarray]:
    """Those genes in the given cells, comparable between them, by their positions."""
    table, key = denoised_genes(result), shown_denoiser(result) or ""
    positions = storable(pd.DataFrame(columns=result.var_names)).columns.get_indexer(table.columns)
    factors = at_equal_size(result, key, pd.Series(np.ones(len(cells))), cells).to_numpy()
    genes = zip(positions, columns_of(table.to_numpy()), strict=True)
    return {position: gene[cells] * factors for position, gene in genes}


def shown_denoiser(result: AnnData) -> str | None:
    """Its key. Cytometry has no dropouts to fill, and its users read what was measured."""
    return None if result.uns["run"]["values"] == "cytometry" else run_denoiser(result)


def describe_genes(result: AnnData) -> dict[str, str]:
    """What the values of a `denoised` and of a `measured` gene are."""
    kind = result.uns["run"]["values"]
    how = "expected counts at equal library size" if kind == "counts" else "smoothed by MAGIC"
    scale = {"cytometry": "on the arcsinh scale", "transformed": "as given"}
    return {
        "denoised": f"Denoised: {how}. Good for seeing trends; no test uses these values.",
        "measured": f"Measured values, {scale.get(kind, 'at equal library size')}.",
    }


def gene_layers(result: AnnData, cells: np.ndarray, featured: Sequence[str]) -> Iterator[Layer]:
    """Genes in the given cells, denoised where they have been, the most wanted first."""
    run, symbols = result.uns["run"], gene_symbols(result.var)
    is_linear = run["values"] in _LINEAR
    layer = ARCSINH if run["values"] == "cytometry" else run["params"]["layer"] or "X"
    source: Any = result.layers.get(layer, result.X)
    ascending, ranks, stream = *np.unique(cells, return_inverse=True), as_stream(source)
    matrix = as_matrix(source[ascending] if stream is None else stream.rows(ascending).kept())
    smooth = _denoised_in(result, cells)
    totals = column(result, "qc_total_counts")
    factors = (totals.median() / totals).to_numpy()[cells] if is_linear else np.ones(len(cells))
    asked, listed = (result.var_names.get_indexer_for(names) for names in (run["genes"], featured))
    others = _by_interest(result, matrix)[: int(_MEASURED_VALUES / len(cells))]
    order = pd.unique(np.concatenate([asked, listed, np.fromiter(smooth, int), others]))
    order = order[order >= 0]
    measured = matrix.columns(order).to_array()

    def gene(place: int) -> Layer:
        if (numbers := smooth.get(position := order[place])) is None:
            numbers = (measured[ranks, place] * factors).astype(np.float32)
        # Counts are skewed, so they are coloured by their roots. MAGIC's values are roots already.
        power = 2 if run["values"] == "counts" or (is_linear and position not in smooth) else 1
        low, high = usual_range(numbers)
        low = 0 if is_linear else low
        shares = np.clip((numbers - low) / (high - low or 1), 0, 1) ** (1 / power)
        return {
            "names": list(dict.fromkeys([symbols[position], result.var_names[position]])),
            "kind": "denoised" if position in smooth else "measured",
            "range": [float(f"{low:.4g}"), float(f"{high:.4g}")],
            "power": power,
            "steps": _STEPS,
            "data": pack(np.rint(shares * _STEPS).astype(np.uint8)),
        }

    def several(span: slice) -> list[Layer]:
        return list(map(gene, range(span.start, span.stop)))

    for part in imap(several, blocks(len(order), 64)):
        yield from part


def _by_interest(result: AnnData, matrix: Matrix) -> np.ndarray:
    """Antibodies, then the variable genes in their order, and then the rest by their variance."""
    var = pd.DataFrame(result.var)
    ranks = np.where(gene_features(var), var[f"{VARIABLE}_rank"].fillna(np.inf), 0)
    order = np.lexsort((-matrix.summary.variances, ranks))
    return order[matrix.summary.variances[order] > 0]
