"""Find structure in noisy, high-dimensional measurements.

Names load on first use, so importing isotherm is instant. `__init__.pyi` lists them.
"""

import lazy_loader

__version__ = "0.8.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
