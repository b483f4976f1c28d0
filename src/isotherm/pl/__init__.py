"""Plots of results in an AnnData, in colours that are safe for colour-blind readers."""

from isotherm.pl._dependence import drevi
from isotherm.pl._maps import abundance, embedding, meld, phate
from isotherm.pl._overview import overview

__all__ = ["abundance", "drevi", "embedding", "meld", "overview", "phate"]
