"""Analyses of an AnnData.

Each function works in place and returns None or, with `copy=True`, returns a changed copy.
The graph comes from `neighbors_key` (isotherm's or scanpy's), else `use_rep` or `layer`, else
`pp.neighbors`; failing those, neighbours are found and kept for the next call. Settings are kept
in `uns[key]["params"]`.
"""

from isotherm.tl._compare import meld
from isotherm.tl._embed import phate

__all__ = ["meld", "phate"]
