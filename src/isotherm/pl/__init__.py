"""Plots of results in an AnnData, in colours that are safe for colour-blind readers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
