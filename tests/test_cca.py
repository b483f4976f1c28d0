"""Classical, regularised and sparse canonical correlation analysis."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import published
from scipy import linalg, optimize, sparse
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.datasets import load_linnerud
from sklearn.model_selection import KFold

from isotherm.multiview import CCA, SparseCCA, _scaled
from isotherm.multiview._colar import convex_start
from isotherm.multiview._pmd import bounded


def linked(n, widths, seed=0, strength=1.0, n_used=5):
    rng = np.random.default_rng(seed)
    z, views = rng.normal(size=(n, 2)), [rng.normal(size=(n, width)) for width in widths]
    for view in views:
        view[:, :n_used] += strength * z[:, :1]
        view[:, n_used : 2 * n_used] += 0.6 * strength * z[:, 1:]
    return views


def standard(X):
    return (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)


def cosine(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


def test_linnerud_under_any_invertible_map():
    X, Y = load_linnerud(return_X_y=True)
    mix = np.random.default_rng(0).normal(size=(3, 3))
    for views in ([X, Y], [X @ mix + 1e6, Y], [np.column_stack([X, X.sum(axis=1)]), Y]):
        assert_allclose(CCA(3).fit(views).correlations_, [0.795608, 0.200556, 0.07257], atol=1e-6)


def test_nutrimouse():
    views = [
        pd.read_csv(published(f"multiview/nutrimouse/{k}.csv"), index_col=0)
        for k in ("gene", "lipid")
    ]
    ridge = CCA(3, shrinkage=[0.1 / 1.1, 0.2 / 1.2], scale=False).fit(views)
    assert_allclose(
        ridge.objective_ / np.sqrt(1.1 * 1.2), [0.831664, 0.699254, 0.610644], atol=1e-6
    )
    model = SparseCCA(1, bound=0.3).fit(views)
    assert [len(own) for own in model.selected_.values()] == [16, 2]
    assert_allclose(
        [39 * model.objective_[0], model.correlations_[0]], [104.1884, 0.88022], rtol=1e-5
    )


@pytest.mark.parametrize("method", ["sumcor", "maxvar"])
@pytest.mark.parametrize("widths", [(12, 15), (90, 12), (70, 80), (12, 70, 15)])
def test_it_solves_the_generalised_eigenproblem(widths, method):
    views = linked(50, widths)
    model = CCA(shrinkage=0.3, method=method).fit(views)
    whole = np.cov(np.hstack(list(map(standard, views))).T)
    own = linalg.block_diag(*(np.corrcoef(view.T) for view in views))
    vectors = linalg.eigh(whole - own * (method == "sumcor"), 0.7 * own + 0.3 * np.eye(len(own)))[1]
    for m, part in enumerate(np.split(vectors, np.cumsum(widths)[:-1])):
        assert cosine(part[:, -1], model.weights_[m][1]) == pytest.approx(1)
        assert cosine(part[:, -2], model.weights_[m][2]) == pytest.approx(1)


@pytest.mark.parametrize("width", [20, 90])
def test_the_default_shrinkage_is_ledoit_and_wolfs(width):
    views = linked(60, [width, width])
    expected = ledoit_wolf_shrinkage(standard(views[0]))
    assert CCA().fit(views).shrinkage_[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("scale", [True, False])
def test_held_out_correlations_and_loadings_are_the_obvious_ones(scale):
    views, splitter = list(map(standard, linked(80, [12, 100]))), KFold(4)
    views[0] *= 1 if scale else 3
    model, pairs = CCA(1, shrinkage=0.5, cv=splitter, scale=scale).fit(views), []
    for train, test in splitter.split(views[0]):
        own = CCA(1, shrinkage=0.5, scale=False).fit([view[train] for view in views])
        pairs.append(np.hstack(own.transform([view[test] for view in views])))
    assert model.held_out_correlations_[0] == pytest.approx(cosine(*np.vstack(pairs).T))
    scores = model.transform([views[0], None])[0]
    assert_allclose(model.loadings_[0][1], np.corrcoef(scores.T, views[0].T)[0, 1:])


@pytest.mark.parametrize("model", [CCA(), CCA(shrinkage="cv"), SparseCCA()], ids=str)
def test_noise_has_no_held_out_correlation(model):
    model.fit(linked(150, [400, 400], strength=0))
    assert np.abs(model.held_out_correlations_).max() < 0.25


def test_a_perfect_correlation_by_chance_is_refused():
    with pytest.raises(ValueError, match="correlate perfectly by chance"):
        CCA(shrinkage=0).fit(linked(40, [25, 25]))


def test_unrelated_wide_views_are_called_null():
    model = CCA(1, shrinkage=0, n_permutations=39).fit(linked(1000, [100, 100], strength=0))
    assert model.correlations_[0] == pytest.approx(0.6, abs=0.03)
    assert model.pvalues_[0] > 0.05


@pytest.mark.parametrize(("n", "widths", "strength"), [(100, [10, 12], 1.5), (40, [120, 20], 4)])
def test_the_test_counts_the_real_components(n, widths, strength):
    model = CCA(3, cv=None, n_permutations=19)
    found = np.array([model.fit(linked(n, widths, seed, strength)).pvalues_ for seed in range(100)])
    assert (found[:, :2] <= 0.05).mean() > 0.95
    assert (found[:, 2] <= 0.05).mean() < 0.08


def test_the_tightest_bound_selects_one_feature():
    for seed in range(10):
        model = SparseCCA(1, bound=0.01, cv=None).fit(linked(50, [30, 40], seed))
        assert [len(own) for own in model.selected_.values()] == [1, 1]


def test_single_precision_changes_a_large_fit_only_by_rounding(monkeypatch):
    views = [own + 1e6 for own in linked(300, [30, 40])]
    exact = SparseCCA().fit(views)
    monkeypatch.setattr(_scaled, "_LARGE", 0)
    rounded = SparseCCA().fit(views)
    assert 0 < np.abs(rounded.weights_[0] - exact.weights_[0]).max(axis=None) < 1e-5


@pytest.mark.parametrize("model", [CCA(1), SparseCCA(1, bound="permutation")], ids=str)
def test_null_pvalues_are_uniform(model):
    model.set_params(cv=None, n_permutations=9)
    found = [model.fit(linked(30, [10, 12, 10], seed, 0)).pvalues_[0] for seed in range(80)]
    assert np.mean(found) == pytest.approx(0.55, abs=0.09)


def project(pull, limit, positive=False):
    out = np.empty(len(pull))
    bounded(np.array(pull, float), limit, positive, out)
    return out


def test_the_projection():
    assert_allclose(project([3, 2, 1], 1.2), [0.974166, 0.225834, 0], atol=1e-6)
    assert_allclose(project([3, -2, 1], 1.0), [1, 0, 0])
    assert_allclose(project([2, -2, 2, 1], 1.2), [0.4, -0.4, 0.4, 0])
    assert_allclose(project([-3, 4], 2.0, True), [0, 1])
    assert not project([0, 0], 1.0).any()


@pytest.mark.parametrize("seed", range(30))
def test_the_projection_agrees_with_bisection(seed):
    rng = np.random.default_rng(seed)
    pull = rng.standard_t(2, 200)
    limit = rng.uniform(1.01, np.abs(pull).sum() / np.linalg.norm(pull))

    def cut(level):
        own = pull - pull.clip(-level, level)
        return own / np.linalg.norm(own)

    level = optimize.brentq(lambda x: np.abs(cut(x)).sum() - limit, 0, np.abs(pull).max() - 1e-9)
    assert_allclose(project(pull, limit), cut(level), atol=1e-8)


@pytest.mark.parametrize("widths", [(12, 15), (90, 70)])
def test_without_a_bound_it_is_the_svd(widths):
    X, Y = linked(50, widths)
    expected = np.linalg.svd(standard(X).T @ standard(Y) / 49, compute_uv=False)[:3]
    assert_allclose(SparseCCA(3, bound=1).fit([X, Y]).objective_, expected)


@pytest.mark.parametrize("widths", [(300, 400), (300, 400, 50)])
def test_every_component_keeps_its_bound_at_a_fixed_point(widths):
    views = linked(60, widths)
    model = SparseCCA(3, bound=0.2).fit(views)
    for weights, width in zip(model.weights_.values(), widths, strict=True):
        assert_allclose(weights.abs().sum(), 0.2 * np.sqrt(width))
        assert_allclose((weights**2).sum(), 1)
    others = sum(standard(views[m]) @ model.weights_[m][1] for m in range(1, len(views)))
    again = project(standard(views[0]).T @ others, 0.2 * np.sqrt(300))
    assert_allclose(again, model.weights_[0][1], atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"positive": True}, {"bound": "permutation"}, {"method": "colar"}], ids=str
)
def test_the_planted_features_are_selected(options):
    model = SparseCCA(1, **options).fit(linked(150, [300, 200]))
    for weights in model.weights_.values():
        assert set(weights[1].abs().nlargest(5).index) == set(range(5))
        assert weights[1].ne(0).sum() < 60
    assert model.held_out_correlations_[0] > 0.65


def test_gao_ma_and_zhou_see_through_correlated_features():
    def draw(rho):
        covariance, truth = linalg.toeplitz(rho ** np.arange(60)), np.zeros(60)
        truth[[0, 5, 10, 15, 20]] = [1, -1, 1, 1, -1]
        truth /= np.sqrt(truth @ covariance @ truth)
        cross = 0.9 * np.outer(covariance @ truth, covariance @ truth)
        joint = np.block([[covariance, cross], [cross, covariance]])
        rng = np.random.default_rng(0)
        return np.hsplit(
            rng.multivariate_normal(np.zeros(120), joint, 300, method="cholesky"), 2
        ), truth

    views, truth = draw(0.3)
    start = convex_start(lambda a, b, w: views[a].T @ views[b] @ w / 300, [60, 60], 300, 1)
    assert cosine(start[0], truth) > 0.96
    views, truth = draw(0.7)
    colar, pmd = (SparseCCA(1, method=k).fit(views).weights_[0] for k in ("colar", "pmd"))
    assert cosine(colar, truth) > 0.95 > cosine(pmd, truth)


@pytest.mark.parametrize("model", [CCA(1), SparseCCA(1, bound=0.05, cv=None)], ids=str)
def test_large_sparse_views_stay_sparse(model):
    rng = np.random.default_rng(0)
    noise = sparse.random_array((2100, 30_000), density=0.002, format="csr", rng=rng)
    small, large = linked(2100, [10, 40], n_used=5, strength=3)
    views = [
        small,
        sparse.hstack([sparse.csr_array(large[:, :5].repeat(30, axis=1)), noise], "csr"),
    ]
    tracemalloc.start()
    model.fit(views)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.correlations_[0] > 0.8
    assert peak < 0.7 * 8 * 2100 * 30_000
