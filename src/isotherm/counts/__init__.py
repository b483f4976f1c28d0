"""Getting counts ready for a graph: quality control, normalisation and variable genes."""

from isotherm.counts._normalize import (
    check_counts,
    check_no_empty_cells,
    describe_values,
    is_expression,
    library_sizes,
    normalize,
    root_counts,
    variable_genes,
)
from isotherm.counts._quality import Quality, gene_features, gene_symbols, quality_control

__all__ = [
    "Quality",
    "check_counts",
    "check_no_empty_cells",
    "describe_values",
    "gene_features",
    "gene_symbols",
    "is_expression",
    "library_sizes",
    "normalize",
    "quality_control",
    "root_counts",
    "variable_genes",
]
