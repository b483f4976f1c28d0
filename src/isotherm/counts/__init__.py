"""Getting counts ready for a graph: quality control, normalisation and variable genes."""

from isotherm.counts._cytometry import (
    COMPENSATED,
    MARKER,
    arcsinh,
    describe_channels,
    is_cytometry,
    is_linear_signal,
)
from isotherm.counts._normalize import (
    check_counts,
    check_measured,
    describe_values,
    library_sizes,
    log_normalize,
    log_of_roots,
    normalize,
    root_counts,
    variable_genes,
)
from isotherm.counts._quality import Quality, gene_features, gene_symbols, quality_control
from isotherm.counts._transformers import (
    Arcsinh,
    CenteredLogRatio,
    FeatureTransformer,
    LibrarySize,
    MedianOfRatios,
)

__all__ = [
    "COMPENSATED",
    "MARKER",
    "Arcsinh",
    "CenteredLogRatio",
    "FeatureTransformer",
    "LibrarySize",
    "MedianOfRatios",
    "Quality",
    "arcsinh",
    "check_counts",
    "check_measured",
    "describe_channels",
    "describe_values",
    "gene_features",
    "gene_symbols",
    "is_cytometry",
    "is_linear_signal",
    "library_sizes",
    "log_normalize",
    "log_of_roots",
    "normalize",
    "quality_control",
    "root_counts",
    "variable_genes",
]
