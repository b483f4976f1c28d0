"""Samples that are not exchangeable."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData
from numpy.testing import assert_allclose
from scipy import linalg, signal, spatial, stats
from sklearn.model_selection import cross_val_score

import isotherm as iso
from isotherm.multiview import (
    CCA,
    CooperativeRegressor,
    SparseCCA,
    Structure,
    StructuredRegression,
    _modes,
)

N = 120
POINTS = np.random.default_rng(0).random((N, 2))
KERNEL = np.exp(-spatial.distance.cdist(POINTS, POINTS) / 0.3)
FIELD = linalg.cholesky(KERNEL + 0.1 * np.eye(N), lower=True)
SUBJECTS = np.arange(N) // 6
KINDS = {
    "time": (lambda noise: signal.lfilter([1], [1, -0.8], noise, axis=0), {"time": range(N)}),
    "space": (lambda noise: FIELD @ noise, {"coordinates": POINTS}),
    "subjects": (lambda noise: noise + 2 * noise[SUBJECTS], {"subjects": SUBJECTS}),
    "batches": (lambda noise: noise + 2 * noise[SUBJECTS // 4], {"batches": SUBJECTS // 4}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_tests_keep_their_level(kind):
    color, parts = KINDS[kind]
    rng, structure, found = np.random.default_rng(0), Structure(**parts), []
    for seed in range(120):
        x, y = np.hsplit(color(rng.normal(size=(N, 2))), 2)
        model = CCA(cv=None, n_permutations=9, random_state=seed, n_jobs=1)
        found.append(
            [
                model.fit([x, y]).pvalues_[0],
                model.fit([x, y], structure=structure).pvalues_[0],
                StructuredRegression().fit(x, y, structure).summary_["pvalue"][0],
            ]
        )
    free, *aware = (np.array(found) <= 0.1).mean(axis=0)
    assert free > 0.3
    assert_allclose(aware, 0.1, atol=0.075)


@pytest.mark.parametrize("model", [CCA(1), SparseCCA(1, bound=0.8)], ids=str)
def test_a_real_link_is_still_found(model):
    color, parts = KINDS["time"]
    X, Y = np.hsplit(color(np.random.default_rng(0).normal(size=(N, 8))), 2)
    model.set_params(n_permutations=39).fit([X, X + Y], structure=Structure(**parts))
    assert model.pvalues_[0] < 0.05 < 0.4 < model.held_out_correlations_[0]


def test_covariates_give_partial_cca():
    rng = np.random.default_rng(0)
    nuisance, X, Y = rng.normal(size=(3, 80, 3))
    views = [X + nuisance, Y + X / 2 + 3 * nuisance]
    design = np.column_stack([np.ones(80), nuisance])
    residuals = [own - design @ linalg.lstsq(design, own)[0] for own in views]
    structure = Structure(covariates=nuisance)
    model = CCA(3).fit(views, structure=structure)
    assert_allclose(model.correlations_, CCA(3).fit(residuals).correlations_)
    whitened = structure.whiten(views)[0]
    assert whitened.shape == (76, 3)
    assert_allclose(whitened.T @ whitened, residuals[0].T @ residuals[0])


@pytest.mark.parametrize("kind", ["time", "subjects"])
def test_noise_is_generalised_least_squares(kind):
    rng, structure = np.random.default_rng(0), Structure(**KINDS[kind][1])
    X, y = rng.normal(size=(N, 2)), rng.normal(size=N)
    links = (
        (SUBJECTS[:, None] == SUBJECTS) / 5 if kind == "subjects" else structure.links().toarray()
    )
    precision = np.eye(N) + 3 * (np.diag(links.sum(axis=1)) - links)
    design = np.column_stack([X, np.ones(N)])
    expected = linalg.solve(design.T @ precision @ design, design.T @ precision @ y)
    model = StructuredRegression(gamma=3).fit(X, y, structure)
    assert_allclose([*model.coef_, model.intercept_], expected)


def test_gamma_recovers_the_autocorrelation():
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    y = x + signal.lfilter([1], [1, -0.8], noise)
    gamma = StructuredRegression().fit(x, y, Structure(time=range(1500))).gamma_
    assert gamma / 2 == pytest.approx(0.8 / 0.2**2, rel=0.4)


def test_cohesion_solves_its_problem_and_predicts_neighbours():
    rng, names = np.random.default_rng(0), pd.Index([f"s{i}" for i in range(N)])
    X = pd.DataFrame(rng.normal(size=(N, 2)), names)
    y = X[0] + 3 * np.sin(np.arange(N) / 8) + 0.2 * rng.normal(size=N)
    structure = Structure(time=pd.Series(range(N), names))
    model = StructuredRegression("signal", gamma=2).fit(X, y, structure)
    rough = 2 * _modes.laplacian(structure.links()).toarray()
    design = np.hstack([X, np.eye(N)])
    expected = linalg.solve(
        design.T @ design + linalg.block_diag(np.zeros((2, 2)), rough), design.T @ y
    )
    assert_allclose(model.coef_, expected[:2])
    assert_allclose(model.predict(X, structure), design @ expected, atol=1e-6)
    model = StructuredRegression("signal").fit(X[::2], y, structure)
    assert (model.predict(X[1::2], structure) - y[1::2]).std() < 0.4


def test_smoothing_starts_from_maxvar_and_finds_the_smooth_component():
    rng, time = np.random.default_rng(0), np.arange(N)
    both = np.column_stack([np.sin(time / 10), 3 * rng.normal(size=N)])
    views = [both @ rng.normal(size=(2, 5)) + 0.4 * rng.normal(size=(N, 5)) for _ in "abc"]
    structure, plain = Structure(time=time), CCA(1, method="maxvar").fit(views)
    faint, strong, tuned = (
        CCA(1, dependence="signal", gamma=gamma).fit(views, structure=structure)
        for gamma in (1e-9, 10, "auto")
    )
    assert_allclose(faint.weights_[0], plain.weights_[0], atol=1e-5)
    assert abs(np.corrcoef(strong.transform(views)[0].T, both.T)[0, 1]) > 0.8
    assert tuned.gamma_ == tuned.tuning_["gamma"][tuned.tuning_["held_out"].idxmax()]


def test_noise_in_space_is_a_brownian_field():
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(N, 3)), [2])
    distances, design = spatial.distance.cdist(POINTS, POINTS), np.column_stack([X, np.ones(N)])
    precision = linalg.inv(np.eye(N) + 2 * (distances.max() - distances) / distances.mean())
    expected = linalg.solve(design.T @ precision @ design, design.T @ precision @ y)
    model = StructuredRegression(gamma=6).fit(X, y, Structure(coordinates=POINTS))
    assert_allclose(model.coef_, expected[:2, 0])


@pytest.mark.parametrize("on_graph", [True, False])
def test_many_samples_are_rotated_in_two_levels(monkeypatch, on_graph):
    monkeypatch.setattr(_modes, "_MOST_EXACT", 30)
    monkeypatch.setattr(_modes, "_PATCH", 20)
    (basis,), spectrum = Structure(coordinates=POINTS).modes([np.eye(N)], on_graph=on_graph)
    assert_allclose(basis @ basis.T, np.eye(N), atol=1e-10)
    assert_allclose(np.abs(basis[spectrum.precisions(1).argmin()]), N**-0.5)


def test_folds_keep_related_samples_together():
    for train, test in Structure(subjects=SUBJECTS, time=np.arange(N) % 6).split():
        assert not set(SUBJECTS[train]) & set(SUBJECTS[test])
    splits = list(Structure(graph=iso.Graph.from_data(POINTS), buffer=1).split())
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(N))
    for train, test in splits:
        assert np.median(spatial.distance.cdist(POINTS[test], POINTS[train]).min(axis=1)) > 0.15


def test_it_serves_scikit_learn_and_is_matched_by_name():
    rng, names = np.random.default_rng(0), pd.Index([f"s{i}" for i in range(N)])
    X = pd.DataFrame(rng.normal(size=(N, 2)), names)
    dates = pd.Series(pd.date_range("2020-01-01", periods=N), names)
    y, structure = X[0] + 0.1 * rng.normal(size=N).cumsum(), Structure(time=dates)
    mixed = Structure(time=dates.sample(frac=1, random_state=0))
    assert_allclose(*(StructuredRegression().fit(X, y, own).coef_ for own in (structure, mixed)))
    scores = cross_val_score(
        StructuredRegression(), X, y, cv=structure, params={"structure": structure}
    )
    assert scores.mean() > 0.3
    with pytest.raises(ValueError, match="missing from the structure: 's0'"):
        StructuredRegression().fit(X, y, Structure(time=dates[1:]))


def slopes(rng, n_subjects, mean=0.0, spread=1.0):
    subjects = np.arange(N) % n_subjects
    x, noise = rng.normal(size=(2, N))
    return x, rng.normal(mean, spread, n_subjects)[subjects] * x + noise, {"subjects": subjects}


def arms(rng):
    subjects = np.arange(N) % 4
    return subjects % 2, rng.normal(size=4)[subjects] + rng.normal(size=N), {"subjects": subjects}


def seasons(rng):
    waves = np.sin(np.arange(N) * 2 * np.pi / 7 + rng.uniform(0, 2 * np.pi, (2, 1)))
    return *(waves + 0.3 * rng.normal(size=(2, N))), {"time": range(N)}


def rejections(study, n_runs):
    """The share of p ≤ 0.05, for regression and for CCA."""
    rng, found = np.random.default_rng(0), []
    for seed in range(n_runs):
        x, y, parts = study(rng)
        structure = Structure(**parts)
        model = CCA(cv=None, n_permutations=19, random_state=seed, n_jobs=1)
        line = StructuredRegression().fit(x, y, structure).summary_["pvalue"][0]
        found.append([line, model.fit([x, y], structure=structure).pvalues_[0]])
    return (np.array(found) <= 0.05).mean(axis=0)


@pytest.mark.parametrize(
    "study",
    [lambda rng: slopes(rng, 10), lambda rng: slopes(rng, 4), arms, seasons],
    ids=["slopes", "few slopes", "arms", "seasons"],
)
def test_subjects_and_cycles_are_no_evidence(study):
    assert rejections(study, 300).max() <= 0.09


@pytest.mark.parametrize("n_subjects", [4, 10])
def test_a_slope_that_subjects_share_is_found(n_subjects):
    assert rejections(lambda rng: slopes(rng, n_subjects, 1, 0.1), 20).min() > 0.7


def test_subjects_of_one_size_give_the_t_test_of_their_means():
    subjects, y = np.arange(N) % 6, np.random.default_rng(0).normal(size=N)
    means, structure = y.reshape(-1, 6).mean(axis=0), Structure(subjects=subjects)
    pvalue = StructuredRegression().fit(subjects % 2, y, structure).summary_["pvalue"][0]
    assert pvalue == pytest.approx(stats.ttest_ind(means[::2], means[1::2]).pvalue)
    alone = StructuredRegression().fit(1.0 * (subjects == 0), y, structure)
    assert alone.summary_[["se", "pvalue"]].isna().all(axis=None)


def test_folds_follow_the_names_of_the_samples():
    rng, names = np.random.default_rng(0), pd.Index([f"s{i}" for i in range(N)])
    views = [pd.DataFrame(own[SUBJECTS] + 0.1 * own, names) for own in rng.normal(size=(2, N, 8))]
    views = [view.add_prefix("f") for view in views]
    subjects, y = pd.Series(SUBJECTS, names), rng.normal(size=N)[SUBJECTS]
    mixed = Structure(subjects=subjects.sample(frac=1, random_state=0))
    for X in (views[0], AnnData(views[0]), MuData({"a": AnnData(views[0])})):
        for train, test in mixed.split(X):
            assert not set(SUBJECTS[train]) & set(SUBJECTS[test])
    for model, result in [
        (CooperativeRegressor(agreement=0, n_alphas=5), "cv_results_"),
        (CCA(), "held_out_correlations_"),
        (SparseCCA(bound=0.8), "held_out_correlations_"),
    ]:
        both = mixed, list(Structure(subjects=SUBJECTS).split())
        assert_allclose(*(getattr(model.set_params(cv=cv).fit(views, y), result) for cv in both))


def test_held_out_correlations_are_of_new_subjects():
    rng, subjects = np.random.default_rng(0), np.arange(20).repeat(30)
    # Each subject links the views in its own way, which says nothing about the next subject.
    z, loadings = rng.normal(size=(600, 1)), rng.normal(size=(2, 20, 60))
    views = list(z * loadings[:, subjects] + 0.3 * rng.normal(size=(2, 600, 60)))
    model = CCA(1).fit(views, structure=Structure(subjects=subjects))
    assert abs(model.held_out_correlations_[0]) < 0.4
