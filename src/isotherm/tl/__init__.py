"""Analyses of an AnnData.

Each function works in place and returns None or, with `copy=True`, returns a changed copy;
`dig` returns a new AnnData, of windows, and `grae` its model.
The graph comes from `neighbors_key` (isotherm's or scanpy's), else `use_rep` or `layer`, else
`pp.neighbors`; failing those, neighbours are found and kept for the next call. Settings are kept
in `uns[key]["params"]`.
"""

from isotherm.tl._compare import abundance_test, meld, vertex_frequency_cluster
from isotherm.tl._embed import dig, phate, rfphate
from isotherm.tl._factor import mmf, zifa, zimm
from isotherm.tl._genes import differential_expression, dremi, markers
from isotherm.tl._information import compare_groups, informative_genes
from isotherm.tl._neural import grae, saucie
from isotherm.tl._signals import (
    alignment_quality,
    boundary_score,
    filter_signal,
    smoothness,
    spectral_cluster,
    transfer_labels,
)
from isotherm.tl._trajectories import branches, diffmap, pseudotime, velocity

__all__ = [
    "abundance_test",
    "alignment_quality",
    "boundary_score",
    "branches",
    "compare_groups",
    "differential_expression",
    "diffmap",
    "dig",
    "dremi",
    "filter_signal",
    "grae",
    "informative_genes",
    "markers",
    "meld",
    "mmf",
    "phate",
    "pseudotime",
    "rfphate",
    "saucie",
    "smoothness",
    "spectral_cluster",
    "transfer_labels",
    "velocity",
    "vertex_frequency_cluster",
    "zifa",
    "zimm",
]
