from ._diffusion_map import DiffusionMap, spectral_layout
from ._dig import DIG
from ._forest import forest_proximities
from ._mds import classical_mds
from ._novelty import novelty
from ._phate import PHATE
from ._quality import demap, mixing, purity, trustworthiness
from ._rfphate import RFPHATE
from ._voting import ProbabilityForest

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
