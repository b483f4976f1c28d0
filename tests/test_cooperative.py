"""Cooperative learning, against explicit augmented problems."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.special import expit
from sklearn.linear_model import ElasticNet, Lasso
from sklearn.model_selection import KFold

import isotherm as iso
from isotherm.multiview import CooperativeClassifier, CooperativeRegressor, Structure

EXACT = {"tol": 1e-13, "max_iter": 100_000}


def sample(n=60, width=20, count=3, seed=0):
    views, truth = iso.datasets.assays(
        n, width, n_factors=4, strengths=(1,) * count, noise=8, random_state=seed
    )
    return [standard(own.to_numpy()) for own in views.values()], truth["outcome"].to_numpy()


def standard(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def flat(model):
    return np.concatenate(list(model.coef_.values()))


def augmented(views, y, rho):
    rows = [np.hstack(views)]
    for a, b in combinations(range(len(views)), 2):
        signs = np.sqrt(rho) * (np.eye(len(views))[b] - np.eye(len(views))[a])
        rows.append(np.hstack([sign * view for sign, view in zip(signs, views, strict=True)]))
    return np.vstack(rows), np.pad(y - y.mean(), (0, len(y) * (len(rows) - 1)))


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("rho", [0, 0.4, 3])
@pytest.mark.parametrize(("n", "width"), [(40, 25), (200, 10), (30, 700)])
def test_it_equals_the_lasso_on_the_augmented_matrix(n, width, rho, l1_ratio):
    views, y = sample(n, width)
    model = CooperativeRegressor(agreement=rho, alpha=1.0, l1_ratio=l1_ratio).fit(views, y)
    slow = ElasticNet(1 / 4, l1_ratio=l1_ratio, fit_intercept=False, **EXACT).fit(
        *augmented(views, y, rho)
    )
    assert_allclose(flat(model), slow.coef_, atol=1e-5)


def test_full_agreement_averages_separate_lassos():
    views, y = sample()
    views = [5 * view + 3 for view in views]
    model = CooperativeRegressor(agreement=1, alpha=0.5).fit(views, y)
    apart = [Lasso(2.5, **EXACT).fit(view, y).predict(view) for view in views]
    assert_allclose(model.predict(views), np.mean(apart, axis=0), atol=1e-6)
    assert_allclose(np.hstack(views) @ flat(model) + model.intercept_, model.predict(views))
    assert_allclose(model.predict_views(views).sum(axis=1), model.predict(views) - y.mean())


def test_ridge_has_its_closed_form():
    views, y = sample()
    X, target = augmented(views, y, 0.7)
    model = CooperativeRegressor(agreement=0.7, alpha=0.3, l1_ratio=0).fit(views, y)
    assert_allclose(
        flat(model), linalg.solve(X.T @ X / 60 + 0.3 * np.eye(60), X.T @ target / 60), atol=1e-6
    )


@pytest.mark.parametrize("rho", [0, 5])
@pytest.mark.parametrize("width", [20, 900])
def test_the_path_starts_where_the_first_feature_enters_and_is_exact(rho, width):
    views, y = sample(width=width, count=2)
    views[0][:, 1] = views[0][:, 0]
    model = CooperativeRegressor(agreement=rho, cv=2).fit(views, y)
    path, (X, target) = model.path_[0].toarray(), augmented(views, y, rho)
    assert not path[0].any()
    assert path[1].any()
    pulls = (target - path @ X.T) @ X / 60 / model.alphas_[:, None]
    assert np.abs(pulls).max() < 1.001
    assert_allclose(pulls[path != 0], np.sign(path[path != 0]), atol=1e-3)


@pytest.mark.parametrize(("n", "width"), [(40, 25), (200, 10), (30, 700)])
def test_each_fold_is_scaled_by_its_own_rows(n, width):
    views, y = sample(n, width)
    views[0][n // 4 :, 3] = 0
    model = CooperativeRegressor(agreement=0.4, alpha=[2, 1], cv=KFold(4)).fit(views, y)
    guesses = []
    for train, test in KFold(4).split(y):
        own = CooperativeRegressor(agreement=0.4, alpha=1).fit([v[train] for v in views], y[train])
        guesses += own.predict([view[test] for view in views]).tolist()
    assert model.cv_results_["error"].iloc[1] == pytest.approx(((guesses - y) ** 2).mean(), 1e-4)


@pytest.mark.parametrize("rho", [0, 0.3, 2])
@pytest.mark.parametrize("alpha", [0.05, 0.002])
def test_the_logistic_fit_is_optimal(rho, alpha):
    views, y = sample(80, 60)
    model = CooperativeClassifier(agreement=rho, alpha=alpha).fit(views, y > 3)
    residuals, weights = (y > 3) - expit(model.decision_function(views)), flat(model)
    apart = augmented(views, y, rho)[0][80:]
    pulls = (residuals @ np.hstack(views) - apart.T @ apart @ weights) / 80
    assert abs(residuals.mean()) < 1e-7
    assert np.abs(pulls).max() < alpha + 1e-7
    assert_allclose(pulls[weights != 0], alpha * np.sign(weights[weights != 0]), atol=1e-7)


def test_several_classes():
    views, y = sample(300)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-8, 8])]
    model = CooperativeClassifier(agreement=[0, 0.1], n_alphas=12, cv=3)
    model.fit([view[:200] for view in views], labels[:200])
    assert model.score([view[200:] for view in views], labels[200:]) > 0.55
    assert_allclose(model.predict_proba(views).sum(axis=1), 1)
    assert list(model.coef_[0]) == ["high", "low", "middle"]


def test_agreement_beats_fusion_and_each_view():
    errors = []
    for seed in range(3):
        views, truth = iso.datasets.assays(1200, random_state=seed)
        (X, Z), y = (own.to_numpy() for own in views.values()), truth.to_numpy()
        tries = [([X, Z], [0, 1, 3]), ([X, Z], 0), ([X], 0), ([Z], 0)]
        fits = [
            CooperativeRegressor(agreement=rho, n_alphas=30, cv=5)
            .fit([view[:200] for view in own], y[:200, 0])
            .predict([view[200:] for view in own])
            for own, rho in tries
        ]
        errors.append(((fits - y[200:, 1]) ** 2).mean(axis=1))
    assert np.mean(errors, axis=0).argmin() == 0


def test_the_adaptive_fit_shuts_out_a_useless_view():
    views, truth = iso.datasets.assays(120, 60, n_factors=8, strengths=(2, 0), noise=8)
    plain, adaptive = (
        CooperativeRegressor(agreement=[0, 0.4], adaptive=choice, cv=4).fit(views, truth["outcome"])
        for choice in (False, True)
    )
    assert adaptive.coef_["protein"].abs().sum() < 0.3 * plain.coef_["protein"].abs().sum()
    gains = plain.contributions(views, truth["outcome"])
    assert gains["rna"] > 100 > gains["protein"]


def test_free_features_and_the_sparsest_choice():
    views, y = sample()
    model = CooperativeRegressor(agreement=0, alpha=1e6, penalty_factors={0: 0}).fit(views, y)
    assert_allclose(flat(model), np.pad(linalg.lstsq(views[0], y)[0], (0, 40)), atol=1e-6)
    best, sparsest = (
        CooperativeRegressor(agreement=0, choice=k).fit(views, y) for k in ("best", "sparsest")
    )
    assert sparsest.alpha_ > best.alpha_


@pytest.mark.parametrize("n", [40, 200])
def test_a_batch_effect_is_not_learned(n):
    rng, batch = np.random.default_rng(0), np.arange(n) % 2
    views = list(rng.normal(size=(2, n, 30)) + 3 * batch[:, None])
    y = 5 * batch + 0.1 * rng.normal(size=n)
    model = CooperativeRegressor(agreement=0, alpha=0.1)
    assert np.abs(flat(model.fit(views, y))).sum() > 1
    assert not flat(model.fit(views, y, structure=Structure(batches=batch))).any()
    assert_allclose(model.predict(views), y.mean())


def test_repeated_subjects_do_not_flatter_the_error():
    rng, subjects = np.random.default_rng(0), np.arange(90) // 3
    views, y = list(rng.normal(size=(2, 30, 40))[:, subjects]), rng.normal(size=30)[subjects]
    model = CooperativeRegressor(agreement=0, cv=5)
    assert model.fit(views, y).cv_results_["error"].min() < 0.4 * y.var()
    model.fit(views, y, structure=Structure(subjects=subjects))
    assert model.cv_results_["error"].min() > 0.7 * y.var()


def test_wide_sparse_views():
    rng = np.random.default_rng(0)
    views = [sparse.random_array((100, 1000), density=0.2, format="csr", rng=rng) for _ in "ab"]
    y = views[0][:, [3]].toarray()[:, 0] + 0.05 * rng.normal(size=100)
    model = CooperativeRegressor(agreement=[0, 0.5], n_alphas=20, cv=3)
    assert_allclose(
        flat(model.fit(views, y)), flat(model.fit([v.toarray() for v in views], y)), atol=1e-7
    )
    assert flat(model).argmax() == 3
