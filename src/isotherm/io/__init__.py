"""Reading data, and writing results so that nothing is ever half-written."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
