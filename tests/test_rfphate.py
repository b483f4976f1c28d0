import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import disparity, published
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import isotherm as iso
from isotherm.embed import forest_proximities, purity
from isotherm.embed._teleport import forest_kernel, teleporting_walk

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(150, 6)), RNG.normal(size=(30, 6))
QUANTITY = X[:, 0] + X[:, 1] ** 2 + 0.3 * RNG.normal(size=150)
CLASS = np.digitize(QUANTITY, [0.5, 2.5])
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(150) + 999 * (CLASS == 1), "D")


def quick(**settings):
    return iso.RFPHATE(**{"n_estimators": 60} | settings)


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize(
    "settings", [{}, {"max_samples": 0.5, "min_samples_leaf": 4}, {"max_leaf_nodes": 9}]
)
def test_proximities_give_the_forests_own_predictions(kind, settings):
    forest = kind(40, bootstrap=True, oob_score=True, random_state=0, **settings).fit(X, QUANTITY)
    p = forest_proximities(forest, X, QUANTITY)
    assert_allclose(p @ QUANTITY, forest.oob_prediction_, atol=1e-12)
    assert_allclose(p.sum(axis=1), 1)
    assert not p.diagonal().any()
    assert_allclose(
        forest_proximities(forest, X, QUANTITY, NEW) @ QUANTITY, forest.predict(NEW), atol=1e-12
    )


@pytest.mark.parametrize(
    "class_weight", [None, "balanced", "balanced_subsample", {0: 3, 1: 1, 2: 0.5}]
)
def test_proximities_give_the_forests_own_votes(class_weight):
    forest = RandomForestClassifier(
        60, min_samples_leaf=3, oob_score=True, class_weight=class_weight, random_state=0
    )
    p = forest_proximities(forest.fit(X, CLASS), X, CLASS)
    assert_allclose(p @ np.eye(3)[CLASS], forest.oob_decision_function_, atol=1e-12)


def test_other_proximities_follow_their_definitions():
    forest = RandomForestClassifier(30, random_state=0).fit(X, CLASS)
    leaves = forest.apply(X)
    is_shared = leaves[:, None] == leaves
    is_out = np.array([~np.isin(np.arange(150), drawn) for drawn in forest.estimators_samples_]).T
    both = is_out[:, None] & is_out
    oob = (is_shared & both).sum(axis=2) / np.maximum(both.sum(axis=2), 1)
    assert_allclose(forest_proximities(forest, X, CLASS, kind="oob").toarray(), oob)
    assert_allclose(
        forest_proximities(forest, X, CLASS, kind="original").toarray(), is_shared.mean(axis=2)
    )


def test_an_unsuitable_forest_is_named():
    forest = RandomForestRegressor(30, random_state=0)
    with pytest.raises(ValueError, match="training rows, in order"):
        forest_proximities(forest.fit(X, QUANTITY), X[::-1], QUANTITY[::-1])
    with pytest.raises(ValueError, match="bootstrap=True"):
        forest_proximities(forest.set_params(bootstrap=False).fit(X, QUANTITY), X, QUANTITY)


def test_the_estimator_keeps_the_raw_proximities():
    model = quick().fit(X, QUANTITY)
    assert_allclose(model.proximities() @ QUANTITY, model.oob_prediction_)
    assert_allclose(model.proximities(NEW) @ QUANTITY, model.predict(NEW))
    assert model.oob_score_ == pytest.approx(
        1 - np.mean((model.oob_prediction_ - QUANTITY) ** 2) / QUANTITY.var()
    )
    assert model.oob_score_ > 0.6


def test_a_power_of_two_on_any_feature_changes_nothing():
    scaled = quick().fit(X * 2.0 ** np.array([-60, 3, 0, 90, -1, 7]), CLASS)
    assert (scaled.proximities() != quick().fit(X, CLASS).proximities()).nnz == 0


def test_small_steps_on_a_large_offset_or_in_the_target_are_seen():
    assert quick().fit(1.7e9 + X, 1e-12 * QUANTITY).oob_score_ > 0.6


def kernel_of(model, n_landmark=None):
    return forest_kernel(model._forest, np.arange(150), n_landmark, 0)


def test_the_kernel_follows_its_definition_and_landmarks_sum_it():
    model = quick().fit(X, CLASS)
    forest, p = model._forest, model.proximities().toarray()
    shares = np.ma.masked_equal(forest.weights / forest.masses[forest.leaves], 0)
    p /= shares.mean(axis=1).data[:, None]
    np.fill_diagonal(p, 1)
    assert_allclose(kernel_of(model)[0], (p + p.T) / 2)
    coarse, landmarks = kernel_of(model, 20)
    members = np.eye(len(coarse))[landmarks]
    assert_allclose(coarse, members.T @ (p + p.T) / 2 @ members)


def test_the_teleporting_walk():
    kernel = kernel_of(quick().fit(X, CLASS))[0]
    step = teleporting_walk(kernel, 1, 0.9, exact=True)[0]
    assert_allclose(step.sum(axis=1), 1)
    assert step.min() >= 0.1 / 150 - 1e-15
    plain = np.sort(np.linalg.eigvals(kernel / kernel.sum(axis=1, keepdims=True)).real)
    assert_allclose(np.sort(np.linalg.eigvals(step).real), [*0.9 * plain[:-1], 1], atol=1e-9)
    assert_allclose(
        teleporting_walk(kernel, 7, 0.9, exact=True)[0], np.linalg.matrix_power(step, 7)
    )


def test_without_jumps_it_is_phate_on_the_kernel():
    model = quick(beta=1).fit(X, CLASS)
    phate = iso.PHATE(knn_dist="precomputed_affinity").fit(kernel_of(model)[0])
    assert model.t_ == phate.t_
    assert disparity(model.embedding_, model.proximities() @ phate.embedding_) < 1e-4


@pytest.mark.parametrize("n_landmark", [2000, 100])
@pytest.mark.parametrize("n_copies", [1, 2])
def test_shuffled_labels_do_not_separate(n_landmark, n_copies):
    rng = np.random.default_rng(1)
    noise, labels = (
        rng.normal(size=(600 // n_copies, 50)).repeat(n_copies, 0),
        rng.random(600) < 0.4,
    )
    embedding = quick(n_landmark=n_landmark).fit_transform(noise, labels)
    assert abs(silhouette_score(embedding, labels)) < 0.03
    # A class ringed by the other has a silhouette of 0 too. Chance is 0.52.
    assert purity(embedding, labels) < 0.55


def test_a_label_of_whole_samples_is_not_read_from_their_quirks():
    rng, samples = np.random.default_rng(0), np.arange(600) // 10
    cells = rng.normal(size=(600, 20)) + 3 * rng.normal(size=(60, 20))[samples]
    assert quick().fit(cells, samples % 2).oob_score_ > 0.85
    assert quick().fit(cells, samples % 2, groups=samples).oob_score_ < 0.6


@pytest.mark.parametrize("n_groups", [4, 6, 10])
def test_a_few_groups_of_noise_do_not_separate(n_groups):
    groups, noise = np.arange(300) % n_groups, np.random.default_rng(0).normal(size=(300, 10))
    model = quick(n_estimators=100).fit(noise, groups % 2, groups)
    assert model.oob_score_ == pytest.approx(0.5, abs=0.1)
    assert abs(silhouette_score(model.embedding_, groups % 2)) < 0.05
    with pytest.raises(ValueError, match="each class needs at least 2"):
        model.fit(noise, groups == 0, groups)


@pytest.mark.parametrize("n_copies", [3, 6, 12])
def test_copied_rows_do_not_vouch_for_each_other(n_copies):
    labels = np.random.default_rng(0).integers(2, size=150)
    model = quick().fit(X.repeat(n_copies, axis=0), labels.repeat(n_copies))
    assert model.oob_score_ < 0.62


def test_a_level_is_known_in_any_type():
    table = pd.DataFrame(X[:, 3:5]).assign(
        k=pd.Categorical(CLASS), flag=pd.Categorical(X[:, 5] > 0)
    )
    y = (CLASS == 1) ^ (X[:, 5] > 0)
    model, new = quick().fit(table, y), table.assign(**{"k": CLASS, "flag": X[:, 5] > 0})
    for other in (new, new.astype(float), new.astype(str), new.to_numpy(float)):
        assert_array_equal(model.predict(other), y)


def test_dates_in_a_local_spelling_are_named():
    dates = pd.date_range("2024-01-01", periods=150).strftime("%d/%m/%Y")
    with pytest.raises(ValueError, match="'day' holds dates such as '01/01/2024'"):
        quick().fit(pd.DataFrame({"day": dates}), CLASS)


def test_a_forest_fitted_with_gaps_has_proximities():
    gappy = np.where(X > 1.5, np.nan, X)
    forest = RandomForestRegressor(40, oob_score=True, random_state=0).fit(gappy, QUANTITY)
    assert_allclose(forest_proximities(forest, gappy, QUANTITY) @ QUANTITY, forest.oob_prediction_)


def test_a_continuum_is_not_curled_up():
    points = np.random.default_rng(0).uniform(size=(600, 3))
    maps = (iso.RFPHATE(beta=beta).fit_transform(points, points[:, 2]) for beta in ("auto", 0.9))
    found, curled = (np.corrcoef(pdist(x), pdist(points[:, 2:]))[0, 1] for x in maps)
    assert found > 0.85 > curled


def test_the_map_is_no_better_for_training_rows_than_for_new_ones():
    table, outcomes = iso.datasets.table(1200, 20)
    y, model = outcomes["response"], quick(n_estimators=150)
    seen = model.fit_transform(table[:600], y[:600])
    on_map = (
        purity(seen, y[:600].to_numpy()),
        purity(model.transform(table[600:]), y[600:].to_numpy()),
    )
    assert 0.6 < on_map[0] < on_map[1] + 0.04


@pytest.mark.parametrize("outcome", ["score", "response"])
@pytest.mark.parametrize("n_landmark", [2000, 60])
def test_what_matters_is_found_in_a_mixed_table(outcome, n_landmark):
    table, outcomes = iso.datasets.table(500, 20)
    model = quick(n_landmark=n_landmark).fit(table[:400], outcomes[outcome][:400][::-1])
    importances = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert set(importances.nlargest(3).index) == {"dose", "age", "mutation"}
    assert importances.drop(["dose", "age", "mutation"]).abs().max() < 0.015
    judge = KNeighborsRegressor().fit(model.embedding_, outcomes["score"][:400])
    assert judge.score(model.transform(table[400:].iloc[:, ::-1]), outcomes["score"][400:]) > 0.7


def test_importance_is_the_loss_of_a_shuffle():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(2000, 3))
    # Shuffling a term doubles its variance, and shuffling the class leaves a coin's toss.
    importances = quick().fit(bits, bits @ [2.0, 1.0, 0.0]).feature_importances_
    assert_allclose(importances, [1.6, 0.4, 0], atol=0.05)
    every = {"max_features": None}
    assert_allclose(
        quick(tree_params=every).fit(bits, bits[:, 1]).feature_importances_,
        [0, 0.5, 0],
        atol=0.02,
    )


@pytest.mark.parametrize(
    "column",
    [
        np.where(CLASS == 1, "b", "a"),
        pd.Categorical(np.where(CLASS == 1, "low", "high"), ["low", "high"], ordered=True),
        np.where(CLASS == 1, np.nan, X[:, 5]),
        pd.array(np.where(CLASS == 1, None, True), "boolean"),
        pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(1 * (CLASS == 1), "s"),
        DAYS.date,
        DAYS.to_period("D"),
        DAYS.strftime("%Y-%m-%d"),
        [f"{x:,}" for x in 990 * np.arange(150) + 10**6 * (CLASS == 1)],
        np.where(CLASS == 1, "X", np.where(CLASS == 2, "Y", np.arange(150) % 22)),
        pd.to_timedelta(1 * (CLASS == 1), "ms"),
        ["?" if i % 50 == 0 else str(10 * (c == 1) + i / 99) for i, c in enumerate(CLASS)],
        [f"{c == 1}{i % 4}" for i, c in enumerate(CLASS)],
    ],
)
def test_every_type_of_column_can_carry_the_signal(column, tmp_path, monkeypatch):
    monkeypatch.setattr("isotherm.embed._columns._MOST_INDICATORS", 4)
    table = pd.DataFrame({"id": [f"row{i}" for i in range(150)], "x": column, "blank": np.nan})
    model = quick().fit(table, CLASS == 1)
    assert model.oob_score_ > 0.9
    assert model.feature_importances_.argmax() == 1
    iso.save(model, tmp_path / "model")
    assert np.mean(iso.load(tmp_path / "model").predict(table[:20]) == (CLASS[:20] == 1)) > 0.9


def test_new_rows_may_have_new_levels_and_gaps():
    table, outcomes = iso.datasets.table(200, 2)
    model = quick().fit(table, outcomes["response"])
    assert np.isfinite(model.transform(table[:5].assign(site="Z", dose=np.nan, assay0=1e60))).all()
    with pytest.raises(ValueError, match="'dose' held numbers"):
        model.transform(table.assign(dose="high"))


def test_rows_without_a_label_are_placed_as_new_ones():
    labels = pd.Series(np.append(CLASS, [-1] * 30)).map({0: "a", 1: "b", 2: "c"})
    model = quick().fit(np.vstack([X, np.clip(NEW, X.min(0), X.max(0))]), labels)
    alone = quick().fit(X, labels[:150])
    assert disparity(model.embedding_, alone.transform(np.vstack([X, NEW]))) < 1e-6
    assert model.oob_score_ == alone.oob_score_


def test_a_few_copies_share_a_place_and_many_are_placed_at_their_mean():
    rows = np.append(np.arange(140) % 100, [99] * 10)
    model = quick().fit(X[rows], CLASS)
    assert_array_equal(model.embedding_[:40], model.embedding_[100:140])
    assert_allclose(model.transform(X[99:100])[0], model.embedding_[rows == 99].mean(axis=0))


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (CLASS, "classification"),
        (CLASS / 2, "regression"),
        (np.arange(150), "regression"),
        (pd.Categorical(CLASS / 2), "classification"),
    ],
)
def test_the_kind_of_target_is_recognised(y, kind):
    assert quick().fit(X, y).prediction_type_ == kind


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, np.arange(150).astype(str), "150 classes among 150 rows"),
        ({}, np.append(QUANTITY[1:], np.inf), "finite numbers"),
        ({"prediction_type": "regression"}, CLASS.astype(str), "finite numbers"),
        ({"n_estimators": 3}, CLASS, "Raise n_estimators"),
        ({"tree_params": {"random_state": 1}}, CLASS, "to RFPHATE itself"),
        ({"tree_params": {"depth": 3}}, CLASS, "'depth'"),
        ({}, CLASS[1:], "one value for each of 150"),
    ],
)
def test_bad_input_is_named(settings, y, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(X, y)


def test_class_weights_go_by_name():
    names, settings = np.array(["x", "y", "z"])[CLASS], {"min_samples_leaf": 20}
    plain, weighted = (
        quick(tree_params=settings | more).fit(X, names)
        for more in ({}, {"class_weight": {"z": 6}})
    )
    assert (weighted.oob_prediction_ == "z").sum() > (plain.oob_prediction_ == "z").sum() + 10


def test_large_pure_leaves_need_nothing_rows_by_rows():
    points = np.random.default_rng(0).normal(size=(12_000, 1))
    tracemalloc.start()
    embedding = quick(n_estimators=40, n_landmark=200).fit_transform(points, points[:, 0] > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000**2 / 2
    assert purity(embedding, points[:, 0] > 0) > 0.99


def test_very_sparse_input_is_grown_sparse(monkeypatch):
    values = np.where(np.abs(X) > 1.3, X, 0)
    monkeypatch.setattr("isotherm.embed._columns._DENSE_IS_CHEAP", 0)
    model = quick().fit(sparse.csr_array(values), values[:, 2] > 0)
    assert model.oob_score_ > 0.97
    assert_array_equal(model.embedding_, quick().fit_transform(values, values[:, 2] > 0))


def test_the_anndata_function_and_its_plot(cells, tmp_path):
    iso.tl.rfphate(cells, "branch", n_estimators=40)
    model = quick(n_estimators=40).fit(cells.X, cells.obs["branch"].array)
    assert_allclose(cells.obsm["X_rfphate"], model.embedding_)
    assert (cells.obs["rfphate_prediction"] == cells.obs["branch"]).mean() == model.oob_score_
    iso.tl.rfphate(
        cells,
        "condition",
        covariates="sample",
        genes=["gene1"],
        n_estimators=40,
        tree_params={"max_depth": 5},
    )
    cells.write_h5ad(tmp_path / "cells.h5ad")
    ax = iso.pl.importances(iso.read(tmp_path / "cells.h5ad"))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sample", "gene1"]
    assert iso.pl.importances(model, 1).patches[0].get_width() == model.feature_importances_.max()


def test_a_table_alone_can_be_an_anndata():
    table, outcomes = iso.datasets.table(100, 1)
    patients = anndata.AnnData(obs=table.join(outcomes))
    iso.tl.rfphate(patients, "score", covariates=table.columns, n_estimators=60)
    assert_allclose(patients.obsm["X_rfphate"], quick().fit_transform(table, outcomes["score"]))


@pytest.mark.parametrize(("name", "label"), [("titanic", "Survived"), ("sonar", "Class")])
def test_published_tables_in_noise(name, label):
    table = pd.read_csv(published(f"tabular/{name}.csv"))
    y, noise = table.pop(label), np.random.default_rng(0).normal(size=(len(table), 500))
    table = table.join(pd.DataFrame(noise).add_prefix("noise"))
    model = iso.RFPHATE(n_estimators=200).fit(table[::2], y[::2])
    judge = KNeighborsClassifier(10).fit(model.embedding_, y[::2])
    assert judge.score(model.transform(table[1::2]), y[1::2]) > 0.68
