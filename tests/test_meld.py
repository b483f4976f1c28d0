import numpy as np
import pandas as pd
import pytest
import slow
from numpy.testing import assert_allclose
from samples import named, sheet
from sklearn.metrics import roc_auc_score

import isotherm as iso
from isotherm import MELD, Graph

LABELS = np.random.default_rng(0).choice(["a", "b", "c"], 200, p=[0.6, 0.3, 0.1])


@pytest.mark.parametrize("beta", [1, 60, 500])
@pytest.mark.parametrize(("solver", "margin"), [("exact", 1), ("chebyshev", 1.01)])
def test_matches_the_matrix_exponential(beta, solver, margin):
    X = sheet(200)
    densities = MELD(beta=beta, solver=solver).fit_transform(X, LABELS)
    assert densities.columns.tolist() == ["a", "b", "c"]
    assert_allclose(densities, slow.meld(X, LABELS, beta, margin), atol=1e-10)


@pytest.mark.parametrize(
    "settings",
    [{"filter": "laplacian"}, {"order": 2}, {"offset": 0.2}, {"lap_type": "normalized"}],
)
def test_other_filters_act_and_match_the_exact_solver(curve, settings):
    fast = MELD(beta=10, **settings).fit_transform(curve, LABELS).to_numpy()
    exact = MELD(beta=10, solver="exact", **settings).fit_transform(curve, LABELS).to_numpy()
    assert np.abs(fast - exact).max() < 0.05 * exact.max()
    assert np.abs(fast - MELD(beta=10).fit_transform(curve, LABELS)).max(axis=None) > 1e-4


def test_densities_and_likelihoods_sum_to_one(curve):
    model = MELD().fit(np.vstack([curve[:150], curve[:50]]), LABELS)
    assert_allclose(model.densities_.sum(), 1)
    assert_allclose(model.likelihoods_.sum(axis=1), 1)
    assert model.n_cells_.to_dict() == pd.Series(LABELS).value_counts().to_dict()
    assert_allclose(MELD(sample_normalize=False).fit_transform(curve, LABELS).sum(axis=1), 1)


def test_two_nodes():
    model = MELD(beta=1.5, solver="exact").fit(Graph([[0, 3], [3, 0]]), ["a", "b"])
    assert model.likelihoods_.iloc[0, 0] == pytest.approx((1 + np.exp(-1.5)) / 2)


def test_endless_smoothing_makes_every_label_equally_likely():
    assert_allclose(MELD(beta=1e4).fit(sheet(200), LABELS).likelihoods_, 1 / 3, atol=1e-6)


def test_the_scale_of_the_weights_changes_nothing():
    K = slow.kernel(sheet(200))
    small, large = (MELD().fit_transform(Graph(K * scale), LABELS) for scale in (1e-6, 1e6))
    assert_allclose(small, large)


def test_finds_the_enriched_region():
    cells = iso.datasets.experiment(4000, 500)
    model = MELD().fit(iso.counts.normalize(cells.X), cells.obs["condition"])
    assert roc_auc_score(cells.obs["region"], model.likelihoods_["treated"]) > 0.97


def test_unequal_sample_sizes_do_not_shift_the_likelihood():
    labels = np.random.default_rng(0).random(3000) < 0.1
    assert MELD().fit(sheet(3000), labels).likelihoods_[True].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        pd.Index,
        pd.Series,
        lambda labels: labels[:, None],
        lambda labels: pd.Categorical(labels, ["a", "unused", "b", "c"]),
        lambda labels: pd.Series(labels, [f"c{i}" for i in range(200)])[::-1],
    ],
)
def test_labels_in_any_form(curve, form):
    X = named(curve)
    assert_allclose(MELD().fit_transform(X, form(LABELS)), MELD().fit_transform(X, LABELS))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([None, np.nan, *LABELS[2:]], "missing for 2 of 200 cells"),
        (LABELS[1:], "one value for each of 200 cells"),
        (["a"] * 200, "2 labels or more"),
        (np.linspace(0, 1, 200), "bin a continuous value"),
        (pd.Series(LABELS, [f"x{i}" for i in range(200)]), "200 of 200 cells are missing"),
    ],
)
def test_bad_labels_are_named(curve, labels, message):
    with pytest.raises(ValueError, match=message):
        MELD().fit(named(curve), labels)


def test_a_sweep_equals_separate_fits(curve):
    for beta, likelihoods in MELD().fit(curve, LABELS).sweep([0, 5, 200]).items():
        assert_allclose(likelihoods, MELD(beta=beta).fit(curve, LABELS).likelihoods_, atol=1e-9)


def test_auto_beta_follows_the_scale_of_the_labels():
    X, rng = sheet(2000, depth=2), np.random.default_rng(0)
    fine, noise = np.sin(25 * X[:, 0]) > 0, rng.random(2000) < 0.5
    assert MELD(beta="auto").fit(X, fine).beta_ <= 8
    assert MELD(beta="auto").fit(X, noise).beta_ >= 128


def test_tuning_finds_a_middle_beta():
    table = iso.compare.tune_meld(sheet(600, depth=3), knn=[4, 15], beta=[0, 10, 5000])
    assert len(table) == 6
    assert table["mse"].is_monotonic_increasing
    assert table["beta"][:2].tolist() == [10, 10]
    # Unsmoothed, the error is that of a coin: the mean of p (1 - p).
    assert table.query("beta == 0")["mse"].between(0.2, 0.25).all()
