import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, disparity, sheet
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score, homogeneity_score

import isotherm as iso
from isotherm import PHATE
from isotherm.embed import _mds, demap, purity, trustworthiness
from isotherm.embed._diffusion import entropy_knee, knee


def stress(distances, points):
    return ((squareform(distances, checks=False) - pdist(points)) ** 2).sum()


@pytest.mark.parametrize(("t", "gamma"), [(1, 1), (7, 1), (20, 0), (13, -1), (6, 0.5)])
def test_potential_matches_its_formula(t, gamma):
    X = sheet(150)
    model = PHATE(t=t, gamma=gamma, n_landmark=None, n_pca=None).fit(X)
    assert_allclose(model.potential(), slow.potential(X, t, gamma), atol=1e-7)


def test_classic_mds_is_the_pca_of_the_potential():
    X = sheet(150)
    U = slow.potential(X, 9)
    left, sizes, _ = np.linalg.svd(U - U.mean(axis=0))
    assert disparity(PHATE(3, t=9, mds="classic").fit_transform(X), left[:, :3] * sizes[:3]) < 1e-9


def test_the_published_knee():
    assert knee(np.exp(-np.arange(20) / 10)) == 8
    operator = np.eye(10)
    operator[0, 0], operator[3, 2] = 5, 4
    assert entropy_knee(operator) == 23
    X = sheet(150)
    assert PHATE(t="knee").fit(X).t_ == entropy_knee(slow.walk(slow.kernel(X)))


@pytest.mark.parametrize("seed", range(4))
def test_mds_recovers_planar_points(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(60 + 100 * seed, 2))
    distances, start = cdist(points, points), points + rng.normal(0, 0.3, points.shape)
    assert disparity(_mds.classical_mds(distances, 2), points) < 1e-12
    assert disparity(_mds.smacof(distances, start), points) < 1e-6
    assert disparity(_mds.sgd_mds(distances, start, seed), points) < 1e-6
    assert disparity(_mds.nonmetric_mds(distances**3, start), points) < 2e-3


def test_smacof_never_raises_the_stress():
    distances = squareform(pdist(sheet(80)))
    start = _mds.classical_mds(distances, 2)
    history = [stress(distances, _mds.smacof(distances, start, n)) for n in range(25)]
    assert (np.diff(history) <= 1e-6 * history[0]).all()
    assert history[-1] < 0.8 * history[0]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_components": 3},
        {"n_components": 5},
        {"mds": "classic"},
        {"mds": "nonmetric"},
        {"mds_solver": "sgd"},
        {"mds_dist": "cityblock"},
        {"gamma": 0},
        {"n_landmark": 60},
        {"n_landmark": 60, "random_landmarking": True},
        {"knn_dist": "cosine"},
        {"n_pca": 5},
    ],
)
def test_a_path_is_drawn_in_order(curve, settings):
    embedding = PHATE(**settings).fit_transform(curve)
    assert embedding.shape == (200, settings.get("n_components", 2))
    assert spearmanr(pdist(embedding), pdist(np.arange(200.0)[:, None])).statistic > 0.9
    assert_allclose(embedding.mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("n_cells", [3000, 12_000])
def test_the_tree_is_faithful_at_any_size(n_cells):
    cells = iso.datasets.tree(n_cells)
    embedding = PHATE().fit_transform(iso.counts.normalize(cells.X))
    assert demap(embedding, cells.obsm["latent"]) >= 0.85
    assert purity(embedding, cells.obs["branch"]) >= 0.84


def test_precomputed_input_gives_the_same_map(curve):
    expected = PHATE().fit_transform(curve)
    for X in (cdist(curve, curve), slow.kernel(curve)):
        assert disparity(PHATE(knn_dist="precomputed").fit_transform(X), expected) < 1e-6


def test_components_keep_their_insides_and_their_order():
    X, labels = blobs([0, 30, 3000])
    model = PHATE().fit(X)
    assert adjusted_rand_score(model.component_labels_, labels) == 1
    parts = [model.embedding_[labels == label] for label in range(3)]
    centers = np.array([part.mean(axis=0) for part in parts])
    radii = np.array([np.linalg.norm(part - part.mean(axis=0), axis=1).max() for part in parts])
    gaps = squareform(pdist(centers))
    assert gaps[0, 1] < 0.5 * min(gaps[0, 2], gaps[1, 2])
    assert (gaps + np.diag([np.inf] * 3) > radii[:, None] + radii).all()
    assert min(part.std(axis=0).min() for part in parts) > 0.03 * gaps.max()


def test_many_separate_clusters_keep_their_gradients():
    cells = iso.datasets.clusters(2500, 600, n_clusters=15, separation=1)
    embedding = PHATE().fit_transform(iso.counts.normalize(cells.X))
    assert purity(embedding, cells.obs["cluster"]) > 0.98
    inside = cells.obs["cluster"] == 0
    gradient = cells.obs["gradient"][inside].to_numpy()[:, None]
    assert spearmanr(pdist(embedding[inside]), pdist(gradient)).statistic > 0.6


def test_new_cells_land_among_their_own(curve):
    model = PHATE().fit(curve[::2])
    placed = model.transform(curve[1:-1:2])
    between = (model.embedding_[:-1] + model.embedding_[1:]) / 2
    assert np.linalg.norm(placed - between, axis=1).max() < 0.1


@pytest.mark.parametrize("n_pca", [None, 5])
def test_remote_cells_can_be_recognised(curve, n_pca):
    model = PHATE(n_pca=n_pca).fit(curve[::2])
    _, near = model.transform(curve[1::2], return_distance=True)
    _, far = model.transform(curve[1::2] + 10 * (-1) ** np.arange(20), return_distance=True)
    assert far.min() > 10 * near.max()


def test_clusters_are_found_and_numbered_by_size():
    cells = iso.datasets.clusters(1200, 500, n_clusters=5)
    model = PHATE().fit(iso.counts.normalize(cells.X))
    for labels in (model.cluster(), model.cluster(5)):
        assert homogeneity_score(cells.obs["cluster"], labels) > 0.95
        assert labels.max() < 10
        assert (np.diff(np.bincount(labels)) <= 0).all()


def test_touching_blobs_are_one_cluster_each():
    X, labels = blobs([0, 7, 14], 300, width=30)
    assert adjusted_rand_score(PHATE().fit(X).cluster(), labels) > 0.95


def test_noise_is_one_cluster():
    assert not PHATE().fit(np.random.default_rng(0).normal(size=(600, 50))).cluster().any()


def test_changing_a_later_setting_reuses_the_search(curve, monkeypatch):
    model = PHATE(n_pca=8).fit(curve)
    expected = PHATE(n_pca=8, decay=10, gamma=0).fit_transform(curve)
    monkeypatch.delattr(iso.Neighbors, "search")
    assert_array_equal(model.set_params(decay=10, gamma=0).fit_transform(curve), expected)


def test_quality_scores_span_perfect_to_chance():
    rng = np.random.default_rng(0)
    truth, unrelated = rng.random((2, 800, 2))
    assert demap(truth, truth) > 0.99
    assert trustworthiness(truth, truth) == 1
    assert purity(truth, truth[:, 0] > 0.5) > 0.95
    assert demap(unrelated, truth) == pytest.approx(0, abs=0.05)
    assert trustworthiness(unrelated, truth) == pytest.approx(0.5, abs=0.05)
    assert purity(unrelated, truth[:, 0] > 0.5) == pytest.approx(0.5, abs=0.05)


def test_a_dense_walk_that_cannot_fit_fails_first():
    with pytest.raises(MemoryError, match=r"1,000,000 cells.*GB.*n_landmark=2000"):
        PHATE(n_landmark=None).fit(np.zeros((1_000_000, 2)))


def test_row_order_changes_little_in_large_data():
    X = iso.counts.normalize(iso.datasets.tree(9000, 300).X)
    order = np.random.default_rng(0).permutation(9000)
    assert disparity(PHATE().fit_transform(X[order]), PHATE().fit_transform(X)[order]) < 0.01
