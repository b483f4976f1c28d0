"""Deep CCA and the randomised networks."""

import mudata
import numpy as np
import pandas as pd
import pytest
import torch
from anndata import AnnData
from numpy.testing import assert_allclose, assert_array_equal
from samples import named
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, load_linnerud
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

import isotherm as iso
from isotherm.multiview import CCA
from isotherm.neural import DeepCCA, RandomizedNetworks, _members
from isotherm.neural._combination import least_variance
from isotherm.neural._deep_cca import total_correlation
from isotherm.neural._network import new_network

CPU = torch.device("cpu")
SMALL = {"hidden_layer_sizes": (8,), "max_iter": 20}


def linked(n, link, seed=0):
    rng = np.random.default_rng(seed)
    state = rng.normal(size=(n, 1))
    return [own * rng.normal(size=8) + rng.normal(0, 0.5, (n, 8)) for own in (state, link(state))]


def split(views, n):
    return [own[:n] for own in views], [own[n:] for own in views]


def cohort(n, width, effect, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, width)) + effect * y[:, None], y


class TestDeepCCA:
    def test_the_loss_of_identity_encoders_is_linear_cca(self):
        views = [*map(torch.tensor, load_linnerud(return_X_y=True))]
        assert total_correlation(views, 0) == pytest.approx(1.068734, abs=1e-6)

    def test_500_rows_show_a_link_that_linear_cca_misses(self):
        old, new = split(linked(1500, np.square), 500)
        model = DeepCCA(1).fit(old)
        assert CCA(1).fit(old).score(new) < 0.3
        assert model.score(new) > 0.85
        assert model.held_out_correlations_[0] == pytest.approx(model.score(new), abs=0.1)

    def test_the_autoencoder_form_keeps_the_sign_that_correlation_throws_away(self):
        views = linked(500, np.square)
        state = views[0] @ np.linalg.svd(views[0], full_matrices=False).Vh[0]
        plain, rebuilding = (
            DeepCCA(1, reconstruction=own, hidden_layer_sizes=(32,)).fit_transform(views)[0][:, 0]
            for own in (0, 0.9)
        )
        assert abs(np.corrcoef(plain, state)[0, 1]) < 0.4
        assert abs(np.corrcoef(rebuilding, state)[0, 1]) > 0.8

    def test_a_weak_linear_link_is_not_lost(self):
        rng = np.random.default_rng(0)
        state = rng.normal(size=(1500, 1))
        old, new = split([0.15 * state + rng.normal(size=(1500, 150)) for _ in "ab"], 500)
        assert DeepCCA(1).fit(old).score(new) > CCA(1).fit(old).score(new) - 0.03 > 0.5

    def test_unrelated_views_show_nothing_beyond_the_standard_error(self):
        model, scores = DeepCCA(1, hidden_layer_sizes=(8,), max_iter=60), []
        for seed in range(20):
            views = list(np.random.default_rng(seed).normal(size=(2, 150, 10)))
            table = model.fit(views).summary_
            scores.append(table["held_out"].item() / table["se"].item())
        assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.7

    def test_halves_of_digits_agree_more_than_linearly(self):
        images = np.random.default_rng(0).permutation(load_digits().images)
        old, new = split([own.reshape(-1, 32) for own in np.split(images, 2, axis=2)], 1300)
        model = DeepCCA(10, hidden_layer_sizes=(64, 64), max_iter=150).fit(old)
        assert model.score(new) > CCA(10, shrinkage="cv").fit(old).score(new) + 0.15

    def test_three_views_are_matched_by_name_and_one_is_enough_for_scores(self):
        views = dict(
            zip("abc", map(named, [*linked(200, abs), linked(200, abs, 1)[0]]), strict=True)
        )
        model = DeepCCA(**SMALL).fit(views)
        expected = model.transform(views)["b"]
        assert_allclose(np.corrcoef(expected.T), np.eye(2), atol=0.3)
        assert_allclose(model.transform({"b": views["b"].iloc[:5, ::-1]})["b"], expected[:5], 1e-4)
        model.fit(views | {"c": views["c"][::-1]})
        pd.testing.assert_frame_equal(model.transform(views)["b"], expected)
        assert len(iso.pl.correlations(model).patches) == 4
        assert len(iso.pl.paired_scores(model, views).collections[0].get_offsets()) == 200

    def test_too_few_samples_or_views_are_named(self):
        for views in (linked(149, abs), linked(200, abs)[:1]):
            with pytest.raises(ValueError, match="at least 2 views of 150 samples"):
                DeepCCA().fit(views)


class TestRandomizedNetworks:
    def test_the_least_variance_has_its_closed_forms(self):
        weights, variance = least_variance(np.diag([1.0, 4]))
        assert_allclose([*weights, variance], [0.8, 0.2, 0.8])
        weights, variance = least_variance(2 * (0.3 + 0.7 * np.eye(5)))
        assert_allclose([*weights, variance], [0.2] * 5 + [2 * (0.3 + 0.7 / 5)])

    @pytest.mark.parametrize("pretrains", [False, True])
    def test_a_stack_learns_what_its_networks_learn_one_by_one(self, pretrains):
        rng, (X, y) = np.random.default_rng(0), cohort(30, 10, 1)
        values = torch.tensor(X, dtype=torch.float32).view(30, 2, 5).swapaxes(0, 1)
        settings = {"learning_rate": 0.01, "pretrains": pretrains}
        allowed, start = rng.random((2, 30)) < 0.6, new_network([5, 4, 3, 1], rng, CPU, [4])
        lessons = _members.Lessons.draw(
            y, allowed, [5, 4, 3], [0.1, 0.5], (15, 8), rng, CPU, **settings
        )
        assert all(
            own[rows].all()
            for own, rows in zip(allowed, lessons.rows.numpy().swapaxes(0, 1), strict=True)
        )
        with torch.no_grad():
            stack = _members.fit_stack([own.clone() for own in start], values, lessons)
            together = _members.outputs(stack, values).view(2, 2, 2, 30)
            for block, rate, copy in np.ndindex(2, 2, 2):
                masks = [own[:, [rate]] for own in lessons.masks]
                own = _members.Lessons(
                    lessons.rows[:, [copy]], lessons.unlabeled, masks, lessons.targets, **settings
                )
                network = [part[[2 * block + rate]] for part in start]
                alone = _members.outputs(
                    _members.fit_stack(network, values[[block]], own), values[[block]]
                )
                assert_allclose(alone[0, 0], together[block, rate, copy], atol=1e-4)

    @pytest.mark.parametrize(("method", "combination"), [("rdr", "ridge"), ("rda", "min_variance")])
    def test_the_marker_finds_who_declines_and_shrinks_the_trial(self, method, combination):
        (X, y), (new, truth) = cohort(120, 600, 0.25), cohort(400, 600, 0.25, 1)
        model = RandomizedNetworks(method, combination=combination).fit(X, y)
        marker = model.marker(new)
        assert roc_auc_score(truth, marker) > 0.9
        assert model.auc_ == pytest.approx(roc_auc_score(truth, marker), abs=0.1)
        assert [marker[truth == kind].mean() for kind in (0, 1)] == pytest.approx([0, 1], abs=0.3)
        change = 0.2 + y + np.random.default_rng(2).normal(0, 0.5, 120)
        table = iso.inference.enrichment_table(model.marker_, change, shares=[0.5], n_bootstraps=0)
        assert table["reduction"].item() > 2

    def test_no_label_leaks_into_its_own_marker(self):
        """Many learners: folds that the combination shares with them give an AUC near 1 here."""
        model = RandomizedNetworks(block_size=4, rates=[0.1], **SMALL | {"max_iter": 40})
        found = [model.fit(*cohort(80, 1600, 0, seed)).auc_ for seed in range(6)]
        assert np.mean(found) == pytest.approx(0.5, abs=0.08)

    def test_a_rare_class_is_still_predicted(self):
        y = np.arange(1200) % 10 == 0
        X = np.random.default_rng(0).normal(size=(1200, 300)) + 0.25 * y[:, None]
        found = RandomizedNetworks().fit(X[:200], y[:200]).predict(X[200:])
        assert min(found[y[200:]].mean(), 1 - found[~y[200:]].mean()) > 0.6

    def test_a_subjects_rows_share_a_fold(self):
        (X, y), subjects = cohort(60, 200, 0), np.arange(240) % 60
        X, model = X[subjects] + 0.1 * cohort(240, 200, 0, 1)[0], RandomizedNetworks()
        assert model.fit(X, y[subjects]).auc_ > 0.95
        assert model.fit(X, y[subjects], groups=subjects).auc_ < 0.7

    def test_views_get_their_own_blocks_and_the_useful_one_gets_the_weight(self):
        (useful, y), noise = cohort(100, 21, 0.8), cohort(100, 30, 0, 1)[0]
        views = {"pet": named(np.insert(useful, 3, 7, axis=1)), "mri": named(noise)}
        model = RandomizedNetworks(block_size=10).fit(views, y)
        assert model.blocks_["pet"].value_counts().to_dict() == {0: 7, 1: 7, 2: 7, -1: 1}
        weights = model.learners_.groupby("view")["weight"].sum()
        assert weights["pet"] > 3 * abs(weights["mri"])
        assert model.marker_.index.equals(views["pet"].index)
        with pytest.raises(ValueError, match="lacks 'mri'"):
            model.marker({"pet": views["pet"]})

    def test_control_turns_the_marker_and_not_the_prediction(self):
        X, y = cohort(60, 20, 2)
        labels = np.where(y, "AD", "CN")
        for control, at_risk in (("CN", y), (None, 1 - y)):
            model = RandomizedNetworks(control=control).fit(X, labels)
            assert roc_auc_score(at_risk, model.marker(X)) == 1
            assert_array_equal(model.predict(X), labels)
            assert cross_val_score(model, X, labels, cv=2, scoring="roc_auc").min() == 1

    def test_containers_and_the_order_of_subjects_change_nothing(self):
        X, y = cohort(41, 30, 0.5)
        model, table = RandomizedNetworks(block_size=8, **SMALL), named(X)
        expected = model.fit(X, y).marker_
        containers = [sparse.csr_array(X), X.tolist(), [X], mudata.MuData({"a": AnnData(table)})]
        for own in containers:
            assert_allclose(model.fit(own, y).marker_, expected, atol=1e-5)
        model.fit(table[::-1], pd.Series(y, table.index))
        assert_allclose(model.marker_[::-1], expected, atol=1e-5)

    @pytest.mark.parametrize(
        ("y", "message"),
        [
            (np.arange(30) % 3, "2 classes, but has 3"),
            (np.arange(30) < 3, "one class has 3"),
            ([None, *np.arange(29) % 2], "y is missing for 1"),
        ],
    )
    def test_bad_labels_are_named(self, y, message):
        with pytest.raises(ValueError, match=message):
            RandomizedNetworks().fit(cohort(30, 5, 0)[0], y)


@pytest.mark.parametrize("model", [DeepCCA(), RandomizedNetworks()], ids=repr)
def test_every_setting_is_checked(model):
    for name in model.get_params().keys() - {"verbose"}:
        with pytest.raises(ValueError, match=name):
            clone(model).set_params(**{name: "nonsense"}).fit(linked(160, abs), np.arange(160) % 2)
