"""Find structure in noisy, high-dimensional measurements.

Subpackages and estimators load on first use, so importing isotherm is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.7.0"

if TYPE_CHECKING:
    from isotherm import (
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
    from isotherm.compare import MELD, VertexFrequencyCluster
    from isotherm.denoise import MAGIC, CountDenoiser
    from isotherm.embed import DIG, PHATE, RFPHATE, DiffusionMap
    from isotherm.factor import MMF, ZIFA, ZIMM
    from isotherm.graph import Graph, Neighbors
    from isotherm.io import load, read, save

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

_HOMES = {
    "CountDenoiser": "denoise",
    "DIG": "embed",
    "DiffusionMap": "embed",
    "Graph": "graph",
    "MAGIC": "denoise",
    "MELD": "compare",
    "MMF": "factor",
    "Neighbors": "graph",
    "PHATE": "embed",
    "RFPHATE": "embed",
    "VertexFrequencyCluster": "compare",
    "ZIFA": "factor",
    "ZIMM": "factor",
    "load": "io",
    "read": "io",
    "save": "io",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"isotherm.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"isotherm.{name}")
    raise AttributeError(f"module 'isotherm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
