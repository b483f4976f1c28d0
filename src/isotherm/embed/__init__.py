"""Maps of high-dimensional data, and scores of how faithful they are."""

from isotherm.embed._novelty import novelty
from isotherm.embed._phate import PHATE
from isotherm.embed._quality import demap, purity, trustworthiness

__all__ = ["PHATE", "demap", "novelty", "purity", "trustworthiness"]
