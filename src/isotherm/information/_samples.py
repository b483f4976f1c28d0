"""Samples, such as patients, compared and clustered as distributions of their rows."""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from isotherm.core import (
    RandomState,
    as_columns,
    as_labels,
    as_seed,
    as_square,
    check_choice,
    check_integer,
    imap,
    members,
    number_by_size,
    working,
)
from isotherm.information._dimension import support_dimension
from isotherm.information._divergence import Ratios, divergence
from isotherm.information._near import radii
from isotherm.information._points import FEWEST, dense, spaced

_SHUFFLES = 20


def sample_distances(
    X: Any,
    sample: Any,
    *,
    kind: str = "henze-penrose",
    max_rows: int = 1000,
    standardize: bool = True,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """The distance, from 0 to 1, between every two samples: the root of their `divergence`.

    `sample` labels the rows, and `kind` is "henze-penrose" or "hellinger". All samples are cut to
    the size of the smallest, and to `max_rows`, so that their estimates have the same bias.
    `attrs["noise"]` is a distance that like samples hardly reach by chance.
    """
    check_choice("kind", kind, ["henze-penrose", "hellinger"])
    check_integer("max_rows", max_rows, FEWEST)
    matrix, seed = as_columns(X, "X"), as_seed(random_state)
    labels, rng = (
        as_labels(sample, matrix.shape[0], matrix.row_names, "sample"),
        np.random.default_rng(seed),
    )
    parts = members(labels.codes)
    if len(parts) < 2 or len(smallest := min(parts, key=len)) < FEWEST:
        name = labels[min(parts, key=len)[0]]
        raise ValueError(f"Give at least 2 samples of {FEWEST} rows, unlike {name!r}.")
    size = min(max_rows, len(smallest))
    points = dense(
        as_columns(matrix.take(np.concatenate([rng.permutation(own)[:size] for own in parts])), "X")
    )
    clouds = np.split(spaced(points, rng, standardize=standardize), len(parts))
    k = int(np.clip(np.sqrt(size) / 2, 3, 15))
    mixed = [np.split(rng.permutation(np.vstack(clouds[:2])), 2) for _ in range(_SHUFFLES)]
    with working(n_jobs):
        if kind == "hellinger":
            d = float(np.median(list(map(support_dimension, clouds[:_SHUFFLES]))))
            between = partial(_hellinger, k=k, d=d)
        else:
            between = partial(_henze_penrose, k=k, seed=seed)
        distances = between(clouds).clip(0, 1) ** 0.5
        chance = list(imap(lambda pair: between(pair)[0, 1].clip(0, 1) ** 0.5, mixed))
    table = pd.DataFrame(distances, labels.categories, labels.categories)
    table.attrs["noise"] = float(np.sqrt(4 * np.sqrt(2 * np.mean(np.power(chance, 4)))))
    return table


def _henze_penrose(clouds: list[np.ndarray], k: int, seed: int) -> np.ndarray:
    def estimate(pair: tuple[np.ndarray, np.ndarray]) -> float:
        return divergence(*pair, "henze-penrose", k=k, standardize=False, random_state=seed).raw

    return squareform(list(imap(estimate, list(combinations(clouds, 2)), "Pairs")))


def _hellinger(clouds: list[np.ndarray], k: int, d: float) -> np.ndarray:
    """The squared distances between clouds of one size, with one search in each."""
    ks, size, points = np.array([k]), len(clouds[0]), np.vstack(clouds)
    own = np.vstack([radii(cloud, cloud, ks, is_own=True) for cloud in clouds])

    def overlaps(cloud: np.ndarray) -> np.ndarray:
        logs = d * np.log(own / radii(points, cloud, ks, is_own=False)) + np.log(1 - 1 / size)
        return Ratios(logs, ks, ks).powers(0.5).reshape(-1, size).mean(axis=1)

    found = np.array(list(imap(overlaps, clouds, "Samples")))
    return (1 - (found + found.T) / 2) * (1 - np.eye(len(clouds)))


def cluster_samples(distances: Any, n_clusters: int | None = None) -> pd.Series:
    """Cluster `sample_distances` by average linkage; by default at the widest gap between merges.

    Samples that are no further apart than their noise are one cluster.

    Examples
    --------
    >>> sample = np.arange(1200) % 4
    >>> X = np.random.default_rng(0).normal(0, 1 + 3 * (sample == 2))
    >>> cluster_samples(sample_distances(X, sample)).tolist()
    [0, 0, 1, 0]
    """
    check_integer("n_clusters", n_clusters, also=[None])
    matrix = as_square(distances, "distances")
    if (n := matrix.shape[0]) < max(2, n_clusters or 0):
        raise ValueError(f"There are {n} samples, too few to cluster so.")
    values = dense(matrix)
    tree = hierarchy.linkage(squareform(values + values.T, checks=False) / 2, "average")
    noise = getattr(distances, "attrs", {}).get("noise", 0)
    gaps = np.diff(np.maximum(tree[:, 2], noise)) if n > 2 else np.zeros(1)
    n_clusters = n_clusters or (max(2, n - 1 - int(gaps.argmax())) if tree[-1, 2] > noise else 1)
    return pd.Series(
        number_by_size(hierarchy.cut_tree(tree, n_clusters)[:, 0]), matrix.row_names, name="cluster"
    )
