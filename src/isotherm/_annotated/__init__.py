"""How `pp`, `tl` and `pl` read from an AnnData and write to it."""

from isotherm._annotated._keys import (
    NORMALIZED,
    VARIABLE,
    column,
    lookup,
    record,
    representation,
    storable,
    target,
    values,
    write_genes,
)
from isotherm._annotated._neighbors import NEIGHBORS, Source, graph_for, store_neighbors

__all__ = [
    "NEIGHBORS",
    "NORMALIZED",
    "VARIABLE",
    "Source",
    "column",
    "graph_for",
    "lookup",
    "record",
    "representation",
    "storable",
    "store_neighbors",
    "target",
    "values",
    "write_genes",
]
