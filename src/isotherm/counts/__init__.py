"""Getting counts ready for a graph: quality control, normalisation and variable genes."""

from isotherm.counts._normalize import (
    check_no_empty_cells,
    describe_values,
    library_sizes,
    normalize,
    variable_genes,
)
from isotherm.counts._quality import Quality, gene_features, gene_symbols, quality_control

__all__ = [
    "Quality",
    "check_no_empty_cells",
    "describe_values",
    "gene_features",
    "gene_symbols",
    "library_sizes",
    "normalize",
    "quality_control",
    "variable_genes",
]
