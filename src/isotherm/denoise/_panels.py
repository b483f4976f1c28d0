"""Work on a dense result a few genes at a time, so that nothing else grows with the genes."""

from collections.abc import Callable

import numpy as np

from isotherm.core import each

_PANEL = 64


def map_panels(function: Callable[[slice], np.ndarray], out: np.ndarray) -> None:
    """Fill each panel of columns with function(columns)."""

    def fill(columns: slice) -> None:
        out[:, columns] = function(columns)

    each(fill, panels(out.shape[1]), "Denoising")


def panels(n_genes: int) -> list[slice]:
    """Runs of genes that fill whole vector registers."""
    return [slice(first, min(first + _PANEL, n_genes)) for first in range(0, n_genes, _PANEL)]
