"""Maps of high-dimensional data, and scores of how faithful they are."""

from isotherm.embed._diffusion_map import DiffusionMap, spectral_layout
from isotherm.embed._novelty import novelty
from isotherm.embed._phate import PHATE
from isotherm.embed._quality import demap, mixing, purity, trustworthiness

__all__ = [
    "PHATE",
    "DiffusionMap",
    "demap",
    "mixing",
    "novelty",
    "purity",
    "spectral_layout",
    "trustworthiness",
]
