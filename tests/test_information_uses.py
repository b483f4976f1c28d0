import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse, stats
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import adjusted_rand_score

import isotherm as iso
from isotherm import information
from isotherm.information import InformationSelector, feature_information


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def test_the_information_of_counts_is_their_exact_one():
    y, rates = np.arange(6000) % 3, np.array([[0.3, 0.3, 0.3], [0.1, 0.5, 2], [8, 10, 14]])
    counts = np.random.default_rng(0).poisson(rates.T[y])
    chances = stats.poisson.pmf(np.arange(60), rates[..., None])
    truth = stats.entropy(chances.mean(axis=1), axis=1) - stats.entropy(chances, axis=2).mean(
        axis=1
    )
    assert_allclose(feature_information(counts, y), truth, atol=0.015)
    assert_array_equal(
        feature_information(sparse.csr_array(counts), y), feature_information(counts, y)
    )


def test_features_are_ranked_for_a_quantity_in_scikit_learn():
    X = normal(0, 800, 6) * [1, 1, 1, 1, 1, 0]
    chooser = SelectKBest(feature_information, k=2).fit(X, np.cos(2 * X[:, 1]) + X[:, 4] ** 2 / 2)
    assert chooser.get_support(indices=True).tolist() == [1, 4]
    assert chooser.scores_[5] == 0


@pytest.mark.parametrize("criterion", ["mrmr", "joint", "bayes"])
def test_the_selector_passes_over_a_copy(criterion):
    table = pd.DataFrame(normal(0, 800, 6), columns=list("abcdef"))
    table = table.assign(b=table["a"] + 0.01 * table["b"], c=0.0)
    model = InformationSelector(2, criterion=criterion).fit(
        table, 1.5 * table["a"] + table["e"] > 0
    )
    assert list(model.get_feature_names_out()) in (["a", "e"], ["b", "e"])
    assert_array_equal(model.transform(table.iloc[:, ::-1]), table[model.get_feature_names_out()])


def test_the_joint_criterion_sees_an_interaction():
    X = normal(0, 1000, 8)
    y = (X[:, 2] > 0) ^ (X[:, 5] > 0.7)
    assert InformationSelector(2, criterion="joint").fit(X, y).chosen_.tolist() == [2, 5]


def test_assays_are_ranked_against_their_cost():
    y = np.arange(1000) % 2
    assays = {
        name: normal(seed, 1000, 2) + gap * y[:, None]
        for seed, (name, gap) in enumerate({"cheap": 0.7, "$dud$": 0, "best": 2}.items())
    }
    table = information.rank_assays(assays, y, cost={"cheap": 1, "$dud$": 5, "best": 9})
    assert table["is_efficient"].to_dict() == {"best": True, "cheap": True, "$dud$": False}
    assert list(table.index) == ["best", "cheap", "$dud$"]
    assert_allclose(iso.pl.assays(table).lines[-1].get_xdata().astype(float), [1, 9])
    assert (
        iso.pl.assays(information.rank_assays(assays, y)).get_yticklabels()[0].get_text() == "best"
    )


@pytest.mark.parametrize(
    ("prune", "expected"), [(None, "ab ac bc"), ("aracne", "ab bc"), ("tree", "ab bc")]
)
def test_a_chain_is_found_and_pruned(prune, expected):
    X = normal(0, 400, 6)
    X[:, :3] = (X[:, :3] * [1, 0.5, 0.5]).cumsum(axis=1)
    table = information.network(
        pd.DataFrame(np.maximum(X, -0.5), columns=list("abcdef")), prune=prune
    )
    edges = table[table["is_edge"]]
    assert sorted(edges["source"] + edges["target"]) == expected.split()


def test_a_network_of_noise_has_uniform_pvalues_and_no_edge():
    table = information.network(np.random.default_rng(0).poisson(1, (150, 70)))
    assert 0.03 < (table["pvalue"] < 0.05).mean() < 0.07
    assert not table["is_edge"].any()


@pytest.mark.parametrize("kind", ["henze-penrose", "hellinger"])
def test_samples_cluster_by_shape_whatever_their_size(kind):
    sample = np.repeat(list("abcdef"), [200, 900, 250, 300, 200, 700])
    X, is_ring = normal(0, len(sample), 2), np.isin(sample, list("bcf"))
    X[is_ring] *= 2**0.5 / np.linalg.norm(X[is_ring], axis=1, keepdims=True) + 0.1 * X[is_ring] ** 2
    distances = information.sample_distances(X, sample, kind=kind)
    labels = information.cluster_samples(distances)
    assert adjusted_rand_score(labels, labels.index.isin(list("bcf"))) == 1


@pytest.mark.parametrize("method", ["knn", "kde"])
def test_the_density_of_a_gaussian(method):
    X, law = normal(0, 4000, 2) * [1, 50], stats.multivariate_normal([0, 0], [1, 2500])
    assert np.median(np.abs(information.log_density(X, method=method) - law.logpdf(X))) < 0.12
    assert information.log_density(X, [[1, 0]], method=method) == pytest.approx(
        law.logpdf([1, 0]), abs=0.3
    )


@pytest.mark.parametrize("width", [1, 2, 8])
@pytest.mark.parametrize("spoil", [np.asarray, lambda x: x.round(1)])
def test_modes_are_found_and_not_invented(width, spoil):
    wells, noise = np.arange(2400) % 3, normal(0, 2400, width)
    assert not information.mode_clusters(spoil(noise)).any()
    found = information.mode_clusters(spoil(noise + 5.5 * np.eye(width)[0] * wells[:, None]))
    assert adjusted_rand_score(wells, found) > 0.9


def test_anomalies_have_uniform_pvalues_and_are_found():
    new = np.vstack([normal(1, 2000, 4), normal(2, 100, 4) + 4]) * [1, 1, 1, 1e4]
    table = information.anomalies(normal(0, 4000, 4) * [1, 1, 1, 1e4], new)
    assert 0.03 < (table["pvalue"][:2000] < 0.05).mean() < 0.07
    called = np.flatnonzero(table["qvalue"] < 0.1)
    assert np.sum(called >= 2000) == 100 > 0.8 * len(called)


@pytest.mark.parametrize(("angle", "top", "left"), [(0, 30, 30), (17, 21, 41), (-25, 44, 27)])
def test_an_image_of_another_contrast_is_registered(angle, top, left):
    scene = ndimage.gaussian_filter(normal(0, 180, 180), 4)
    turned = np.abs(ndimage.rotate(scene, angle, reshape=False))
    fixed = scene[30:150, 30:150].copy()
    fixed[:9, :9] = np.nan
    found = information.register(fixed, turned[top : top + 120, left : left + 120])
    assert_allclose([*found.shift, found.angle], [30 - top, 30 - left, angle], atol=0.3)
    assert np.nanmean(np.abs(found.image - np.abs(fixed))) < 0.05 * scene.std()


def test_groups_of_cells_are_compared(cells, tmp_path):
    iso.pp.normalize(cells)
    cells.obs["coin"] = pd.Categorical(normal(0, 600) > 0)
    cells.obs["late"] = (cells.obs["time"] > cells.obs["time"].median()).map(
        {True: "late", False: "early"}
    )
    iso.tl.compare_groups(cells, "coin")
    iso.tl.compare_groups(cells, "late", reference="early", sample="sample")
    cells.write_h5ad(tmp_path / "cells.h5ad")
    saved = iso.read(tmp_path / "cells.h5ad").uns
    coin, late = (saved[f"{key}_divergence"]["table"].iloc[0] for key in ("coin", "late"))
    assert coin["divergence"] < 0.1 < 0.6 < late["low"] <= late["divergence"] <= late["high"]
    assert late["bayes_error"] < 0.15 < 0.4 < coin["bayes_error"]
    assert (late["first"], "pvalue" in coin, late["pvalue"] < 0.06) == ("late", False, True)


def test_genes_are_ranked(cells):
    marker = cells[:, "gene7"].X.toarray()[:, 0]
    cells.obs["kind"] = pd.Categorical(
        np.where(np.arange(600) < 50, None, marker > np.median(marker))
    )
    iso.tl.informative_genes(cells, "kind")
    best = cells.uns["kind_information"]["table"].iloc[0]
    assert best["gene"] == "gene7"
    assert best["information"] == pytest.approx(
        stats.entropy(cells.obs["kind"].value_counts()), abs=0.05
    )
