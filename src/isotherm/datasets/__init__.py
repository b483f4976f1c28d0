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
