from ._deep_cca import DeepCCA
from ._design import design_network
from ._grae import GRAE
from ._proposal import NetworkDesign
from ._randomized import RandomizedNetworks
from ._saucie import SAUCIE
from ._scenes import Crops, as_label_image, some_rows
from ._segmentation import Segmenter, TileFunction
from ._segmenter import FusionSegmenter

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
