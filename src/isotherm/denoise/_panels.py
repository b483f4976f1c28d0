"""Work on a dense result a few genes at a time, so that nothing else grows with the genes."""

from collections.abc import Callable

import numpy as np

from isotherm.core import each

PANEL = 64  # genes, which fill whole vector registers


def map_panels(
    function: Callable[[slice], np.ndarray], out: np.ndarray, label: str = "Denoising"
) -> None:
    """Fill each panel of columns with function(columns)."""

    def fill(first: int) -> None:
        columns = slice(first, first + PANEL)
        out[:, columns] = function(columns)

    each(fill, range(0, out.shape[1], PANEL), label)
