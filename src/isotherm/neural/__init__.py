"""Neural models, and a calculator for a network's size.

The models need the `neural` extra, and load PyTorch when one is first named.
"""

from typing import Any

import lazy_loader

from isotherm.core import extra

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    try:
        return _load(name)
    except ModuleNotFoundError:
        extra("torch", "neural")
        raise
