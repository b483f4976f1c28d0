"""Preprocessing of an AnnData. Nothing here alters `X` or `raw`.

Each function works in place and returns None or, with `copy=True`, returns a changed copy.
Settings are kept in `uns[key]["params"]`.
"""

from isotherm.pp._batches import correct_batches
from isotherm.pp._counts import arcsinh, normalize, quality_control, variable_genes
from isotherm.pp._denoise import denoise, magic
from isotherm.pp._neighbors import neighbors

__all__ = [
    "arcsinh",
    "correct_batches",
    "denoise",
    "magic",
    "neighbors",
    "normalize",
    "quality_control",
    "variable_genes",
]
