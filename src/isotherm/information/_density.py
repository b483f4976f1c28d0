"""Densities, their modes, and the rows that lie where there is little."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import digamma, logsumexp
from scipy.stats import false_discovery_control

from isotherm.core import (
    RandomState,
    as_columns,
    as_seed,
    beside,
    check_choice,
    check_integer,
    check_number,
    compiled,
    components,
    number_by_size,
    working,
)
from isotherm.information._dimension import mle_dimension
from isotherm.information._near import log_ball, log_kernel_density, over_neighbors, radii
from isotherm.information._points import (
    check_enough,
    dense,
    has_ties,
    originals,
    spaced,
    whitening,
)


def log_density(
    X: Any, new: Any = None, *, method: str = "knn", k: int | None = None, n_jobs: int | None = None
) -> np.ndarray:
    """The log density of X's distribution at `new` rows, or at each of its own without that row.

    "knn" takes the ball out to the `k`-th neighbour, by default √rows, and does not integrate to 1.
    "kde" is a Gaussian kernel with Scott's bandwidth. Both are blurred, the more in more columns.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(0, 2, (5000, 2))
    >>> round(float(np.exp(log_density(X, [[1, 1]], method="kde"))[0]), 1) in (0.2, 0.3)
    True
    """
    check_choice("method", method, ["knn", "kde"])
    points = dense(matrix := as_columns(X, "X"))
    (n, d), queries = points.shape, points if new is None else dense(beside(matrix, new, "new"))
    k, center = _neighbors(k, n), points.mean(axis=0)
    if not np.ptp(points, axis=0).all() or (mixing := whitening(points - center)).shape[1] < d:
        raise ValueError("X has columns that are constant or sums of others, so it has no density.")
    points, queries = (points - center) @ mixing, (queries - center) @ mixing
    with working(n_jobs):
        if method == "kde":
            logs = _gaussian_sums(queries, points, is_own=new is None)
        else:
            reach = radii(queries, points, np.array([k]), is_own=new is None)
            if (reach < 1e-9).any():
                raise ValueError(
                    f"Over k={k} rows are equal, so the density is infinite. Use 'kde'."
                )
            logs = digamma(k) - np.log(n - (new is None)) - log_ball(d) - d * np.log(reach)
    return logs[:, 0] + np.linalg.slogdet(mixing)[1]


def _gaussian_sums(queries: np.ndarray, points: np.ndarray, *, is_own: bool) -> np.ndarray:
    (n, d), others = points.shape, len(points) - is_own
    width = n ** (-1 / (d + 4))
    logs = log_kernel_density(queries, points, np.array([width]), "gaussian", is_own=is_own)
    offset = np.log(others) + d * np.log(width * np.sqrt(2 * np.pi))
    # Those sums reach 8 widths. Further out, the nearest rows are all that counts.
    if (is_far := logs[:, 0] + offset < -12).any():
        reach = radii(queries[is_far], points, np.arange(min(50, others)) + 1, is_own=is_own)
        logs[is_far, 0] = logsumexp(-((reach / width) ** 2) / 2, axis=1) - offset
    return logs


def mode_clusters(
    X: Any,
    *,
    k: int | None = None,
    depth: float | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> np.ndarray:
    """Label each row by the peak of density that it climbs to, such as a metastable state.

    Peaks merge unless the log density between them falls by `depth`, by default four standard
    errors of an estimate from `k` neighbours (Chazal, Guibas, Oudot and Skraba 2013). Columns are
    used as they are. Clusters are numbered from the largest.

    Examples
    --------
    >>> wells = np.random.default_rng(0).normal(np.repeat([0, 6, 12], 500))
    >>> int(mode_clusters(wells).max()) + 1
    3
    """
    check_number("depth", depth, also=[None])
    matrix, rng = as_columns(X, "X"), np.random.default_rng(as_seed(random_state))
    points, (first, copies) = dense(matrix), matrix.distinct_rows()
    k = _neighbors(k, len(points), 2 * len(points) ** 0.5)
    check_enough(len(first), "X")
    # Rounded values are spread over their step, or each would be a peak.
    tied = np.flatnonzero(has_ties(points) & (np.ptp(points, axis=0) > 0))
    steps = [np.median(np.diff(np.unique(points[:, column]))) for column in tied]
    points[:, tied] += rng.uniform(-0.5, 0.5, (len(points), len(tied))) * steps
    points = spaced(points, rng, standardize=False)
    with working(n_jobs):
        found = over_neighbors(
            points, points, k + 1, lambda near, far: np.column_stack([near, far[:, -1]])
        )
        heights = -min(mle_dimension(points, most=500), points.shape[1]) * np.log(found[:, -1])
    near = found[:, 1:-1].astype(np.int32)
    # A state of under k rows would borrow its neighbours from another, however far away.
    few, own = near[:, : round(1.5 * np.log2(len(near)))], np.arange(len(near), dtype=np.int32)
    links = sparse.coo_array(
        (np.ones(few.size), (own.repeat(few.shape[1]), few.ravel())), (len(own),) * 2
    )
    islands = components(links.tocsr())
    near = np.where(islands[near] == islands[:, None], near, own[:, None])
    peaks = _climb(near, heights, 4 * np.sqrt(2 / k) if depth is None else depth)
    return number_by_size(np.unique(peaks[first[copies]], return_inverse=True)[1])


def anomalies(
    normal: Any,
    new: Any,
    *,
    k: int = 10,
    standardize: bool = True,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Score each `new` row by its distance to the `k`-th nearest of half of the `normal` rows.

    The other half gives each `score` a `pvalue`, which is valid for any distribution and is at
    least 2 / rows; and a Benjamini-Hochberg `qvalue` (Bates, Candès, Lei, Romano and Sesia 2023).

    Examples
    --------
    >>> normal = np.random.default_rng(0).normal(size=(1998, 3))
    >>> (anomalies(normal, [[0, 0, 0], [0, 9, 0]])["pvalue"] <= 0.001).tolist()
    [False, True]
    """
    matrix = as_columns(normal, "normal")
    other, points = beside(matrix, new, "new"), dense(matrix)
    points = np.random.default_rng(as_seed(random_state)).permutation(points[originals(points)])
    known, held_out = np.array_split(points, 2)
    ks = np.array([_neighbors(k, len(known))])
    units = np.where(known.std(axis=0) > 0, known.std(axis=0), 1e-6) if standardize else 1
    with working(n_jobs):
        usual, scores = (
            radii(x / units, known / units, ks, is_own=False)[:, 0]
            for x in (held_out, dense(other))
        )
    pvalues = (1 + len(usual) - np.searchsorted(np.sort(usual), scores * (1 - 1e-9))) / (
        1 + len(usual)
    )
    return pd.DataFrame(
        {"score": scores, "pvalue": pvalues, "qvalue": false_discovery_control(pvalues)},
        other.row_names,
    )


def _neighbors(k: int | None, n: int, usual: float | None = None) -> int:
    check_integer("k", k, also=[None])
    check_enough(n, "X")
    if k is not None and k >= n:
        raise ValueError(f"k={k}, but only {n} rows can be neighbours. Lower k.")
    return k or round(min(usual or n**0.5, 200, n - 1))


@compiled
def _climb(near: np.ndarray, heights: np.ndarray, depth: float) -> np.ndarray:
    """From the top down, a row joins its nearest higher neighbour, and may merge others' peaks."""
    parents = np.full(len(heights), -1)
    for row in np.argsort(-heights):
        parents[row] = own = row
        for other in near[row]:
            if parents[other] < 0:
                continue
            peak = np.int64(other)
            while parents[peak] != peak:
                parents[peak] = parents[parents[peak]]
                peak = parents[peak]
            low, high = (own, peak) if heights[own] <= heights[peak] else (peak, own)
            if own == row or heights[low] - heights[row] < depth:
                parents[low] = own = high
    for row in np.argsort(-heights):
        parents[row] = parents[parents[row]]
    return parents
