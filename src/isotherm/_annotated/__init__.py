"""How `pp`, `tl` and `pl` read from an AnnData and write to it."""

from isotherm._annotated._keys import (
    column,
    design_columns,
    drop_columns,
    is_ours,
    lookup,
    record,
    storable,
    stored_name,
    target,
    write_genes,
    write_labels,
)
from isotherm._annotated._neighbors import (
    NEIGHBORS,
    Source,
    graph_for,
    store_neighbors,
)
from isotherm._annotated._values import (
    NORMALIZED,
    VARIABLE,
    find_genes,
    gene_columns,
    normalized,
    representation,
    values,
)

__all__ = [
    "NEIGHBORS",
    "NORMALIZED",
    "VARIABLE",
    "Source",
    "column",
    "design_columns",
    "drop_columns",
    "find_genes",
    "gene_columns",
    "graph_for",
    "is_ours",
    "lookup",
    "normalized",
    "record",
    "representation",
    "storable",
    "store_neighbors",
    "stored_name",
    "target",
    "values",
    "write_genes",
    "write_labels",
]
