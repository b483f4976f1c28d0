"""Distances between subspaces, from their principal angles."""

from typing import Any

import numpy as np
from scipy.linalg import orth

from isotherm.core import check_choice


def subspace_distance(A: Any, B: Any, metric: str = "geodesic") -> float:
    """How far apart the spans of the columns of A and B are, whatever their bases and ranks.

    Each dimension that only one of them has counts as a right angle (Ye and Lim 2016), which
    makes every one of these a metric.

    Parameters
    ----------
    metric
        "geodesic" is the root of the sum of the squared principal angles, and "chordal" that of
        their squared sines. "projection" is the Frobenius norm of the difference between the two
        projectors, which at equal ranks is √2 times the chordal distance.

    Examples
    --------
    >>> round(subspace_distance([[1], [0]], [[1], [1]], "chordal") ** 2, 6)
    0.5
    """
    check_choice("metric", metric, ["geodesic", "chordal", "projection"])
    A, B = np.asarray(A, float), np.asarray(B, float)
    if A.ndim != 2 or B.ndim != 2 or len(A) != len(B):
        raise ValueError(
            f"Both bases must be matrices with a row a feature, not {A.shape} and {B.shape}."
        )
    small, large = sorted((orth(A), orth(B)), key=lambda basis: basis.shape[1])
    surplus, overlap = large.shape[1] - small.shape[1], large.T @ small
    # Cosines alone lose small angles to rounding, and sines large ones.
    sines = np.linalg.svdvals(small - large @ overlap)[::-1]
    if metric == "geodesic":
        angles = np.arctan2(sines, np.linalg.svdvals(overlap))
        return float(np.sqrt(angles @ angles + surplus * np.pi**2 / 4))
    return float(np.sqrt((2 if metric == "projection" else 1) * sines @ sines + surplus))
