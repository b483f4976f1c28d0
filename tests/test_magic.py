import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, named
from samples import curve as make_curve
from scipy import sparse

import isotherm as iso
from isotherm import MAGIC


@pytest.mark.parametrize("t", [0, 1, 3, 8])
def test_matches_its_formula(t):
    X = make_curve(n_genes=150)
    assert_allclose(MAGIC(t=t, n_pca=None).fit_transform(X), slow.magic(X, t), atol=1e-10)


def test_keeps_constants_and_the_degree_weighted_sum(curve):
    X = np.column_stack([curve, np.full(200, 0.7)])
    model = MAGIC(t=3)
    smooth, degrees = model.fit_transform(X), model.graph_.kernel.sum(axis=1)
    assert (smooth[:, -1] == 0.7).all()
    assert_allclose(degrees @ smooth, degrees @ X)


def test_a_long_walk_ends_at_the_degree_weighted_mean():
    X = np.random.default_rng(0).normal(size=(80, 6))
    model = MAGIC(t=400)
    smooth, degrees = model.fit_transform(X), model.graph_.kernel.sum(axis=1)
    assert_allclose(smooth - degrees @ X / degrees.sum(), 0, atol=1e-9)


def test_chosen_genes_come_in_the_order_asked_for(curve):
    X = named(curve)
    some = MAGIC(t=3).fit_transform(X, genes=["g7", "g2"])
    assert some.columns.tolist() == ["g7", "g2"]
    assert_allclose(some, MAGIC(t=3).fit_transform(X, genes="all_genes")[["g7", "g2"]])


def test_the_solvers_agree_at_low_rank(curve):
    X = curve[:, :6] @ np.random.default_rng(0).random((6, 40))
    exact, approximate = (MAGIC(t=3, n_pca=10, solver=s) for s in ("exact", "approximate"))
    assert_allclose(approximate.fit_transform(X), exact.fit_transform(X), atol=1e-8)


@pytest.mark.parametrize("solver", ["exact", "approximate"])
def test_values_stay_within_each_genes_range(cells, solver):
    X = iso.counts.normalize(cells.X).toarray()
    model = MAGIC(t=1, n_pca=10, solver=solver).fit(X[:400])
    for smooth in (model.transform(), model.transform(X[400:])):
        assert (smooth >= X[:400].min(axis=0)).all()
        assert (smooth <= X[:400].max(axis=0)).all()


def test_pca_only_is_the_pca_of_the_smoothed_data(curve):
    scores = MAGIC(t=3).fit_transform(curve, genes="pca_only")
    smooth = slow.magic(curve, 3)
    left, sizes, _ = np.linalg.svd(smooth - smooth.mean(axis=0))
    assert_allclose(np.abs(scores[:, :3]), np.abs(left[:, :3] * sizes[:3]), atol=1e-6)


def test_smoothing_never_crosses_components():
    X, labels = blobs([0, 100])
    assert_allclose(MAGIC(t=50).fit_transform(labels[:, None] * 1.0, graph=X)[:, 0], labels)


def test_the_chosen_t_is_within_a_step_of_the_best_against_the_truth():
    truth = make_curve(600, 80, noise=0)
    X = truth + np.random.default_rng(0).normal(0, 2, truth.shape)
    errors = [np.mean((MAGIC(t=t).fit_transform(X) - truth) ** 2) for t in range(12)]
    assert abs(MAGIC().fit(X).t_ - np.argmin(errors)) <= 1


def test_independent_genes_are_not_smoothed_into_correlation(cells):
    X = np.random.default_rng(0).permuted(iso.counts.normalize(cells.X).toarray(), axis=0)
    model = MAGIC()
    assert_array_equal(model.fit_transform(X), X)
    assert model.t_ == 0
    assert (model.t_search_["error"] > 1).all()


def test_an_empty_cell_is_named(curve):
    X = named(curve)
    X.loc["c9"] = 0
    with pytest.raises(ValueError, match="1 of 200 cells are all zero: 'c9'"):
        MAGIC().fit(X)


def test_a_result_that_cannot_fit_fails_first():
    with pytest.raises(MemoryError, match=r"1,000,000 genes in 1,000,000 cells needs.*genes="):
        MAGIC().fit_transform(sparse.eye_array(1_000_000, format="csr"))
