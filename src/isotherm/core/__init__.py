"""What every method stands on: input checks, row blocks, threads, products, PCA and k-means."""

from isotherm.core._checks import (
    RandomState,
    as_bytes,
    as_seed,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    check_sparse,
    examples,
    extra,
    suggest,
)
from isotherm.core._cluster import Deferred, current_client, evaluate
from isotherm.core._compiled import assign, compiled
from isotherm.core._containers import as_stream, in_memory, stream_group, to_dask
from isotherm.core._csr import as_csr, components, csr_rows, stack_rows
from isotherm.core._eigen import dense_eigenpairs, fix_signs, top_eigenpairs
from isotherm.core._estimator import Estimator
from isotherm.core._groups import group_means, members, number_by_size
from isotherm.core._input import as_columns, as_matrix, as_square, beside
from isotherm.core._kmeans import k_clusters, kmeans, nearest_center, squared_norms
from isotherm.core._lanes import add_lanes
from isotherm.core._matrix import Matrix, panels
from isotherm.core._names import align, as_labels, positions_of
from isotherm.core._pca import Projection, pca, scatter_matrix
from isotherm.core._products import (
    WideRows,
    aligned_copy,
    aligned_empty,
    sparse_product,
    symmetric_product,
)
from isotherm.core._scratch import (
    Scratch,
    check_scratch,
    columns_of,
    columns_on_disk,
    is_on_disk,
    scratch_in,
)
from isotherm.core._shuffles import Shuffles, permutations
from isotherm.core._sparse import (
    in_precision,
    narrow_indices,
    normalize_rows,
    scale_both,
    scale_rows,
    without_diagonal,
)
from isotherm.core._stream import Stream
from isotherm.core._summary import mix
from isotherm.core._work import blocks, each, imap, limit_blas, n_threads, progress, team, working

__all__ = [
    "Deferred",
    "Estimator",
    "Matrix",
    "Projection",
    "RandomState",
    "Scratch",
    "Shuffles",
    "Stream",
    "WideRows",
    "add_lanes",
    "align",
    "aligned_copy",
    "aligned_empty",
    "as_bytes",
    "as_columns",
    "as_csr",
    "as_labels",
    "as_matrix",
    "as_seed",
    "as_square",
    "as_stream",
    "assign",
    "beside",
    "blocks",
    "check_choice",
    "check_integer",
    "check_memory",
    "check_number",
    "check_scratch",
    "check_sparse",
    "columns_of",
    "columns_on_disk",
    "compiled",
    "components",
    "csr_rows",
    "current_client",
    "dense_eigenpairs",
    "each",
    "evaluate",
    "examples",
    "extra",
    "fix_signs",
    "group_means",
    "imap",
    "in_memory",
    "in_precision",
    "is_on_disk",
    "k_clusters",
    "kmeans",
    "limit_blas",
    "members",
    "mix",
    "n_threads",
    "narrow_indices",
    "nearest_center",
    "normalize_rows",
    "number_by_size",
    "panels",
    "pca",
    "permutations",
    "positions_of",
    "progress",
    "scale_both",
    "scale_rows",
    "scatter_matrix",
    "scratch_in",
    "sparse_product",
    "squared_norms",
    "stack_rows",
    "stream_group",
    "suggest",
    "symmetric_product",
    "team",
    "to_dask",
    "top_eigenpairs",
    "without_diagonal",
    "working",
]
