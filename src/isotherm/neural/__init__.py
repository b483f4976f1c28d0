"""Neural models, and a calculator for a network's size.

The models need the `neural` extra, and load PyTorch when one is first named.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from isotherm.core import extra
from isotherm.neural._design import design_network
from isotherm.neural._proposal import NetworkDesign
from isotherm.neural._scenes import Crops, as_label_image, some_rows
from isotherm.neural._segmentation import Segmenter, TileFunction

if TYPE_CHECKING:
    from isotherm.neural._deep_cca import DeepCCA
    from isotherm.neural._grae import GRAE
    from isotherm.neural._randomized import RandomizedNetworks
    from isotherm.neural._saucie import SAUCIE
    from isotherm.neural._segmenter import FusionSegmenter

__all__ = [
    "GRAE",
    "SAUCIE",
    "Crops",
    "DeepCCA",
    "FusionSegmenter",
    "NetworkDesign",
    "RandomizedNetworks",
    "Segmenter",
    "TileFunction",
    "as_label_image",
    "design_network",
    "some_rows",
]

_HOMES = {
    "DeepCCA": "_deep_cca",
    "FusionSegmenter": "_segmenter",
    "GRAE": "_grae",
    "RandomizedNetworks": "_randomized",
    "SAUCIE": "_saucie",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'isotherm.neural' has no attribute {name!r}")
    extra("torch", "neural")
    return getattr(import_module(f"isotherm.neural.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
