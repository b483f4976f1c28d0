import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import sheet
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import isotherm as iso
from isotherm.graph import nearest_neighbors


def recall(X, found, metric="euclidean"):
    search = NearestNeighbors(n_neighbors=found.shape[1] + 1, metric=metric, algorithm="brute")
    truth = search.fit(X).kneighbors(X[:500], return_distance=False)[:, 1:]
    return (found[:500, :, None] == truth[:, None]).any(axis=1).mean()


@pytest.mark.parametrize(
    "metric",
    ["euclidean", "cosine", "correlation", "cityblock", "chebyshev", "seuclidean", "mahalanobis"],
)
def test_small_searches_are_exact(metric):
    X = sheet(700, 8)
    options = {"seuclidean": {"V": X.var(axis=0, ddof=1)}, "mahalanobis": {}}.get(metric, {})
    if metric == "mahalanobis":
        options = {"VI": np.linalg.inv(np.cov(X.T))}
    everything = cdist(X, X, metric, **options) + np.diag(np.full(len(X), np.inf))
    indices, distances = nearest_neighbors(X, 9, metric=metric)
    assert_allclose(distances, np.sort(everything, axis=1)[:, :9], rtol=1e-6)
    assert_allclose(distances, np.take_along_axis(everything, indices, axis=1), rtol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_any_small_shape_with_ties_and_copies(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(3, size=(rng.integers(2, 150), rng.integers(1, 6))).astype(float)
    k = int(rng.integers(1, len(X)))
    indices, distances = nearest_neighbors(X, k)
    assert_allclose(distances, np.sort(cdist(X, X), axis=1)[:, 1 : k + 1])
    assert (indices != np.arange(len(X))[:, None]).all()
    assert all(len(set(row)) == k for row in indices)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: sheet(12_000),
        lambda rng: rng.normal(size=(12_000, 40)),
        lambda rng: rng.lognormal(size=(12_000, 13)),
        lambda rng: sheet(12_000) + 1e5 * rng.integers(3, size=(12_000, 1)),
    ],
    ids=["sheet", "noise", "heavy tails", "far clusters"],
)
def test_large_searches_reach_and_report_their_recall(make):
    X = make(np.random.default_rng(0))
    neighbors = iso.Neighbors.from_data(X, n_neighbors=15)
    measured = recall(X, np.argsort(neighbors.nodes)[neighbors.indices[neighbors.nodes]])
    assert measured >= 0.9
    assert neighbors.recall == pytest.approx(measured, abs=0.04)


@pytest.mark.parametrize(
    "shift",
    [
        lambda rng: 1e4 * rng.normal(size=(500, 10))[rng.integers(500, size=10_000)],
        lambda rng: 1e4 * rng.integers(1000, size=(10_000, 1)) * np.eye(1, 10),
        lambda rng: 1e8 * rng.integers(2, size=(10_000, 1)),
        lambda rng: 1e20 * (np.arange(10_000) == 777)[:, None],
    ],
    ids=["tight clumps", "one wide column", "two far clusters", "one absurd row"],
)
def test_the_search_copes_with_scales_that_single_precision_cannot_hold(shift):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 10)) + shift(rng)
    index = iso.graph.Index(X, "euclidean", 5, None, 0)
    truth = np.argsort(cdist(X[:500], X), axis=1)[:, 1:6]
    measured = (index.neighbors(5)[0][:500, :, None] == truth[:, None]).any(axis=1).mean()
    assert measured >= 0.9
    assert index.recall == pytest.approx(measured, abs=0.04)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_angular_searches_reach_their_recall(metric):
    X = sheet(10_000)
    assert recall(X, nearest_neighbors(X, 10, metric=metric)[0], metric) >= 0.9


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.eye(4), {"k": 4}, "k=4 needs at least 5 rows"),
        (np.eye(4), {"k": 1, "metric": "euclid"}, "Unknown metric 'euclid'"),
        (np.eye(4, 3), {"k": 1, "metric": "cosine"}, "undefined for 1 rows, which are all zero"),
    ],
)
def test_impossible_searches_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        nearest_neighbors(X, **options)


@pytest.mark.parametrize("metric", ["jaccard", "hamming", "braycurtis"])
def test_metrics_on_presence_see_the_features_and_not_components(metric):
    X = sheet(150, 200) > 0.3
    neighbors = iso.Neighbors.from_data(X, n_neighbors=5, knn_dist=metric)
    expected = np.sort(cdist(X, X, metric), axis=1)[:, 1:6]
    assert_allclose(neighbors.distances[neighbors.nodes], expected, rtol=1e-6)
