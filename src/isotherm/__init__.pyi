from . import (
    applications,
    compare,
    core,
    counts,
    datasets,
    denoise,
    dynamics,
    embed,
    factor,
    graph,
    inference,
    information,
    io,
    multiview,
    neural,
    pipeline,
    pl,
    pp,
    signals,
    tl,
)
from .compare import MELD, VertexFrequencyCluster
from .denoise import MAGIC, CountDenoiser
from .embed import DIG, PHATE, RFPHATE, DiffusionMap
from .factor import MMF, ZIFA, ZIMM
from .graph import Graph, Neighbors
from .io import load, read, save

__version__: str

__all__ = [
    "DIG",
    "MAGIC",
    "MELD",
    "MMF",
    "PHATE",
    "RFPHATE",
    "ZIFA",
    "ZIMM",
    "CountDenoiser",
    "DiffusionMap",
    "Graph",
    "Neighbors",
    "VertexFrequencyCluster",
    "applications",
    "compare",
    "core",
    "counts",
    "datasets",
    "denoise",
    "dynamics",
    "embed",
    "factor",
    "graph",
    "inference",
    "information",
    "io",
    "load",
    "multiview",
    "neural",
    "pipeline",
    "pl",
    "pp",
    "read",
    "save",
    "signals",
    "tl",
]
