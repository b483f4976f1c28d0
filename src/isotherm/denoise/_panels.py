"""Work on a dense result a few genes at a time, so that nothing else grows with the genes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isotherm.core import Matrix, Stream, columns_on_disk, panels

FEWER_GENES = "Choose genes with genes=[...]."
PANEL = 64  # genes, which fill whole vector registers

_PANEL_ENTRIES, _NARROWEST = 2**23, 16
_MOST_IN_MEMORY = 2**27  # bytes


def map_genes(
    function: Callable[..., Any], genes: Matrix, *per_gene: Any, label: str | None = None
) -> Iterator[Any]:
    """Yield function(dense panel, the same entries of each array)."""
    return genes.map_columns(function, *per_gene, width=_width(genes), label=label)


def fill_genes(
    function: Callable[..., np.ndarray], genes: Matrix, *per_gene: Any, n_cells: int | None = None
) -> np.ndarray:
    """The results of `map_genes` side by side, with `n_cells` rows if not as many as `genes`."""
    shape, dtype = (n_cells or genes.shape[0], genes.shape[1]), genes.dtype
    if goes_to_disk(genes, shape):
        results = map_genes(function, genes, *per_gene, label="Denoising")
        return columns_on_disk(results, shape[0], dtype)
    if isinstance(genes, Stream) or n_cells:
        out = np.empty(shape, dtype)
    else:
        genes = Matrix(out := genes.to_dense(FEWER_GENES))  # each panel is replaced in its turn
    results = map_genes(function, genes, *per_gene, label="Denoising")
    for columns, result in zip(panels(shape[1], _width(genes)), results, strict=True):
        out[:, columns] = result
    return out


def goes_to_disk(values: Matrix, shape: tuple[int, int]) -> bool:
    """Whether a result of this shape is mapped from a temporary file."""
    is_large = shape[0] * shape[1] * values.dtype.itemsize > _MOST_IN_MEMORY
    return isinstance(values, Stream) and is_large


def _width(genes: Matrix) -> int:
    return max(_NARROWEST, PANEL >> (genes.shape[0] * PANEL // _PANEL_ENTRIES).bit_length())
