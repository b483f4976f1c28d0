"""Plots of results in an AnnData, in colours that are safe for colour-blind readers."""

from isotherm.pl._maps import embedding, meld, overview, phate

__all__ = ["embedding", "meld", "overview", "phate"]
