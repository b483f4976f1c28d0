"""Rows in groups, given as integer labels from 0."""

import numpy as np
from scipy import sparse

from isotherm.core._products import sparse_product


def group_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The mean row of each group. No label may be unused."""
    weights = 1 / np.bincount(labels)[labels]
    return sparse_product(sparse.csr_array((weights, (labels, np.arange(len(labels))))), values)


def members(labels: np.ndarray, n_groups: int = 0) -> list[np.ndarray]:
    """The positions that carry each label, for at least `n_groups` labels."""
    ends = np.bincount(labels, minlength=n_groups).cumsum()
    narrow = labels.astype(np.min_scalar_type(len(ends)))  # 16-bit keys get a radix sort
    return np.split(np.argsort(narrow, kind="stable"), ends[:-1])


def number_by_size(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from the largest."""
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
