"""The main job as one function: counts in; a map, denoised genes and changed states out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
