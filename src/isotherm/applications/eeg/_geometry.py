"""The shape of the events' features, after Gliske, Moon, Stacey and Hero (2016)."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from isotherm.applications._subspaces import subspace_distance
from isotherm.core import (
    Matrix,
    RandomState,
    as_columns,
    as_labels,
    as_seed,
    check_integer,
    members,
    pca,
    progress,
)
from isotherm.information import bayes_error, intrinsic_dimension, local_dimension

_MOST_EVENTS, _MOST_COMPONENTS, _N_BLOCKS, _FEWEST = 5000, 10, 10, 30
_DIMENSIONS = ["n_events", "dimension", "local_25", "local_75", "n_components"]
_COMPARISONS = [
    *("first", "second", "n_events", "n_components", "lower", "value", "upper", "linear_error"),
    *("geodesic", "geodesic_floor", "chordal", "chordal_floor", "dimension_shift"),
]


def dimensions(
    features: Any, groups: Any = None, *, min_events: int = 200, random_state: RandomState = 0
) -> pd.DataFrame:
    """How many dimensions each group's events have. Groups with too few events get no row.

    `features` come from `standardize`. `dimension` is the mean of the local dimensions, and
    `local_25` and `local_75` their quartiles. `n_components` principal components hold 97% of the
    variance. Both come from 5,000 events at most.
    """
    rng, rows = np.random.default_rng(as_seed(random_state)), {}
    for name, points in progress(_split(features, groups, min_events).items(), "Dimensions"):
        sample = _sample(points, _MOST_EVENTS, rng)
        local = local_dimension(sample)
        rank = int(intrinsic_dimension(sample, method="linear").value)
        rows[name] = len(points), local.mean(), *np.quantile(local, [0.25, 0.75]), rank
    index = pd.Index(list(rows), name="group", tupleize_cols=False)
    return pd.DataFrame(list(rows.values()), index, _DIMENSIONS)


def compare_groups(
    features: Any, groups: Any, *, min_events: int = 200, random_state: RandomState = 0
) -> pd.DataFrame:
    """Compare each pair of groups that have enough events, on `n_events` of each.

    `features` come from `standardize`, in order of time. Events close in time resemble each other,
    so each tenth of a group is judged by the other nine.

    Returns
    -------
    A row a pair. `lower`, `value` and `upper` are `information.bayes_error`'s, on `n_components`
    principal components, where guessing errs by 0.5. A `linear_error` well above `upper` calls for
    a nonlinear classifier. `geodesic` and `chordal` are distances between the groups' principal
    subspaces, each of its own intrinsic dimension, and their floors are those between random halves
    of one group. `dimension_shift` is the Kolmogorov-Smirnov distance between local dimensions.
    """
    seed, rows = as_seed(random_state), []
    rng, parts = np.random.default_rng(seed), _split(features, groups, min_events)
    for names in progress(list(combinations(parts, 2)), "Pairs"):
        n = min(_MOST_EVENTS, *(len(parts[name]) for name in names))
        pair = [_sample(parts[name], n, rng) for name in names]
        rows.append((*names, n, *_separability(pair, seed), *_shapes(pair, rng)))
    return pd.DataFrame(rows, columns=_COMPARISONS)


def _split(features: Any, groups: Any, min_events: int) -> dict[Any, np.ndarray]:
    check_integer("min_events", min_events, _FEWEST)
    if not len(features):
        return {}
    matrix = as_columns(features, "features")
    points = matrix.to_dense("Use fewer events.", np.float64)
    groups = ["all"] * len(points) if groups is None else groups
    labels = as_labels(groups, len(points), matrix.row_names, "groups", partial=True)
    known = np.flatnonzero(labels.notna())
    parts = members(labels.codes[known].astype(np.intp)) if len(known) else []
    return {
        labels.categories[code]: points[known[rows]]
        for code, rows in enumerate(parts)
        if len(rows) >= min_events
    }


def _sample(points: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    return points[np.sort(rng.permutation(len(points))[:n])]


def _separability(pair: list[np.ndarray], seed: int) -> tuple[float, ...]:
    pooled, n = np.vstack(pair), len(pair[0])
    rank = int(np.clip(round(intrinsic_dimension(pooled).value), 1, _MOST_COMPONENTS))
    scores = pca(matrix := Matrix(pooled), rank).transform(matrix)
    sides, tenths = np.repeat([0, 1], n), np.tile(np.arange(n) * _N_BLOCKS // n, 2)
    least = bayes_error(scores, sides, groups=tenths, standardize=False, random_state=seed)
    guesses = cross_val_predict(
        LinearDiscriminantAnalysis(), scores, sides, groups=tenths, cv=LeaveOneGroupOut()
    )
    return scores.shape[1], least.lower, least.value, least.upper, np.mean(guesses != sides)


def _shapes(pair: list[np.ndarray], rng: np.random.Generator) -> list[float]:
    """Subspaces come from half of each group, so that distances and floors are equally noisy."""
    local = [local_dimension(points) for points in pair]
    first, second = (
        [
            pca(Matrix(half), max(1, round(own.mean()))).loadings
            for half in np.array_split(rng.permutation(points), 2)
        ]
        for points, own in zip(pair, local, strict=True)
    )
    distances = [
        float(np.mean([subspace_distance(A, B, metric) for A, B in pairs]))
        for metric in ("geodesic", "chordal")
        for pairs in (list(zip(first, second, strict=True)), [first, second])
    ]
    return [*distances, float(ks_2samp(*local, method="asymp").statistic)]
