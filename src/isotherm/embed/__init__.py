"""Maps of high-dimensional data, and scores of how faithful they are."""

from isotherm.embed._diffusion_map import DiffusionMap, spectral_layout
from isotherm.embed._dig import DIG
from isotherm.embed._forest import forest_proximities
from isotherm.embed._mds import classical_mds
from isotherm.embed._novelty import novelty
from isotherm.embed._phate import PHATE
from isotherm.embed._quality import demap, mixing, purity, trustworthiness
from isotherm.embed._rfphate import RFPHATE
from isotherm.embed._voting import ProbabilityForest

__all__ = [
    "DIG",
    "PHATE",
    "RFPHATE",
    "DiffusionMap",
    "ProbabilityForest",
    "classical_mds",
    "demap",
    "forest_proximities",
    "mixing",
    "novelty",
    "purity",
    "spectral_layout",
    "trustworthiness",
]
