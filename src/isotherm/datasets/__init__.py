"""Simulated counts whose truth is known."""

from isotherm.datasets._assays import assays, microbiome
from isotherm.datasets._models import dropout, nested, recording, table
from isotherm.datasets._other import contacts, genotypes, splicing
from isotherm.datasets._simulate import assign_samples, clusters, experiment, tree

__all__ = [
    "assays",
    "assign_samples",
    "clusters",
    "contacts",
    "dropout",
    "experiment",
    "genotypes",
    "microbiome",
    "nested",
    "recording",
    "splicing",
    "table",
    "tree",
]
from isotherm.datasets._brain import *  # noqa: F403
from isotherm.datasets._cytometry import *  # noqa: F403
from isotherm.datasets._earth import *  # noqa: F403
from isotherm.datasets._eeg import *  # noqa: F403
from isotherm.datasets._solar import *  # noqa: F403
