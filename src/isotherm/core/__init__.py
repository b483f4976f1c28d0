"""What every method stands on: input checks, row blocks, threads, products, PCA and k-means."""

from isotherm.core._checks import (
    RandomState,
    as_seed,
    check_choice,
    check_integer,
    check_memory,
    check_number,
    examples,
    suggest,
)
from isotherm.core._compiled import compiled
from isotherm.core._eigen import dense_eigenpairs, fix_signs, top_eigenpairs
from isotherm.core._groups import group_means, members, number_by_size
from isotherm.core._kmeans import k_clusters, kmeans, nearest_center, squared_norms
from isotherm.core._matrix import Matrix, as_matrix, check_sparse, csr_rows, mix
from isotherm.core._names import align, as_labels, positions_of
from isotherm.core._pca import Projection, pca
from isotherm.core._products import aligned_copy, aligned_empty, sparse_product, symmetric_product
from isotherm.core._sparse import (
    in_precision,
    narrow_indices,
    normalize_rows,
    scale_both,
    scale_rows,
    without_diagonal,
)
from isotherm.core._work import blocks, each, imap, progress, team, working

__all__ = [
    "Matrix",
    "Projection",
    "RandomState",
    "align",
    "aligned_copy",
    "aligned_empty",
    "as_labels",
    "as_matrix",
    "as_seed",
    "blocks",
    "check_choice",
    "check_integer",
    "check_memory",
    "check_number",
    "check_sparse",
    "compiled",
    "csr_rows",
    "dense_eigenpairs",
    "each",
    "examples",
    "fix_signs",
    "group_means",
    "imap",
    "in_precision",
    "k_clusters",
    "kmeans",
    "members",
    "mix",
    "narrow_indices",
    "nearest_center",
    "normalize_rows",
    "number_by_size",
    "pca",
    "positions_of",
    "progress",
    "scale_both",
    "scale_rows",
    "sparse_product",
    "squared_norms",
    "suggest",
    "symmetric_product",
    "team",
    "top_eigenpairs",
    "without_diagonal",
    "working",
]
