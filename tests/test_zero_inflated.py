import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from scipy.optimize import minimize
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import isotherm as iso
from isotherm.core import as_matrix
from isotherm.datasets import dropout
from isotherm.factor._dropout import Observed, shrinkage, zero_terms
from isotherm.factor._zifa import Factors

SMALL = dropout(120, 8).X.toarray().astype(float)


def by_conditioning(y, A, mean, noise, decay):
    """One cell's posterior and log-likelihood, from the dense joint Gaussian."""
    is_zero = y == 0
    covariance = A @ A.T + np.diag(noise + is_zero / (2 * decay))
    gain = np.linalg.solve(covariance, A).T
    likelihood = stats.multivariate_normal(mean, covariance).logpdf(y)
    likelihood += is_zero.sum() * np.log(np.pi / decay) / 2
    likelihood += np.log1p(-np.exp(-decay * y[~is_zero] ** 2)).sum()
    return gain @ (y - mean), np.eye(A.shape[1]) - gain @ A, likelihood


def parameters(model):
    return model.components_.T, model.mean_, model.noise_variance_, model.decay_


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1, 3])
def test_zifa_equals_dense_conditioning(container, size):
    X = container(SMALL)
    model = iso.ZIFA(size).fit(X)
    means, covariances, likelihoods = zip(
        *(by_conditioning(y, *parameters(model)) for y in SMALL), strict=True
    )
    assert_allclose(model.embedding_, means, atol=1e-10)
    assert_allclose(model.covariances(X), covariances, atol=1e-10)
    assert_allclose(model.score_samples(X), likelihoods, atol=1e-9)
    assert model.loglike_[-1] == pytest.approx(sum(likelihoods), abs=1e-5)
    assert_array_equal(model.transform(X), model.embedding_)


def test_no_optimiser_improves_on_zifa():
    X = dropout(80, 5, n_factors=1).X.toarray().astype(float)
    model = iso.ZIFA(1, tol=1e-12).fit(X)

    def loss(x):
        settings = x[:5, None], x[5:10], np.exp(x[10:15]), np.exp(x[15])
        return -sum(by_conditioning(y, *settings)[2] for y in X)

    A, mean, noise, decay = parameters(model)
    start = np.concatenate([A[:, 0], mean, np.log([*noise, decay])])
    assert loss(start) - minimize(loss, start, options={"maxiter": 3}).fun < 1e-4


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "model", [iso.ZIFA(3), iso.ZIFA(3, shared_noise=True), iso.ZIMM(3)], ids=str
)
def test_the_likelihood_never_falls(model, seed):
    decay = [0.005, 0.02, 0.1, 0.3, 1, 0.05][seed]
    cells = dropout(100, 25, n_clusters=3, decay=decay, random_state=seed)
    trace = model.set_params(tol=1e-8, max_iter=5000).fit(cells).loglike_
    assert len(trace) > 1
    assert np.diff(trace).min() > -1e-7


def test_zifa_recovers_distances_and_the_dropout_rate():
    scores = []
    for seed in range(4):
        cells = dropout(150, 50, n_factors=10, random_state=seed)
        model, truth = iso.ZIFA(10).fit(cells), pdist(cells.obsm["latent"])
        found = model.embedding_, PCA(10).fit_transform(cells.X.toarray())
        scores.append([stats.spearmanr(truth, pdist(x)).statistic for x in found])
        assert model.decay_ == pytest.approx(0.1, abs=0.005)
    assert np.min(scores, axis=0)[0] >= 0.88
    assert np.max(scores, axis=0)[1] < 0.72


def test_factors_are_ordered_and_signed():
    model = iso.ZIFA(4).fit(dropout(300, 30, n_factors=4))
    A = model.components_
    information = A / model.noise_variance_ @ A.T
    assert_allclose(information, np.diag(np.sort(information.diagonal())[::-1]), atol=1e-9)
    assert (A.max(axis=1) > -A.min(axis=1)).all()


def test_shared_noise_is_the_true_noise():
    variances = iso.ZIFA(shared_noise=True).fit(dropout(2000, 20, noise=0.5)).noise_variance_
    assert_allclose(variances, variances[0])
    assert variances[0] == pytest.approx(0.25, rel=0.05)


def test_a_dropped_value_has_its_closed_form():
    def moment(power):
        return integrate.quad(
            lambda x: x**power * stats.norm(2).pdf(x) * np.exp(-0.1 * x**2), -9, 14
        )[0]

    weight, constant = zero_terms(np.float64(1), 0.1)
    c = shrinkage(np.float64(1), 0.1)
    found = [np.exp(-(4 * weight + constant) / 2), 2 * c, c]
    assert_allclose(found, [0.654101, 1.666667, 0.833333], atol=1e-6)
    mean = moment(1) / moment(0)
    assert_allclose(found, [moment(0), mean, moment(2) / moment(0) - mean**2])


def test_the_density_of_one_gene_sums_to_one():
    for model in (iso.ZIFA(1), iso.ZIMM(2)):
        model.fit(SMALL[:, :1])
        grid = np.linspace(1e-3, 9, 3000)
        seen = np.trapezoid(np.exp(model.score_samples(grid[:, None])), grid)
        assert seen + np.exp(model.score([[0.0]])) == pytest.approx(1, abs=1e-4)


def test_one_cluster_is_zifa_without_factors():
    mixture, data = iso.ZIMM(1, tol=1e-13).fit(SMALL), Observed(as_matrix(SMALL))
    fit = iso.ZIFA(tol=1e-13)._climb(Factors.start(data, 0, 0, shared=False), data)
    assert mixture.loglike_[-1] == pytest.approx(fit.trace[-1], abs=1e-6)
    assert_allclose(mixture.means_[0], fit.model.effects[:, 0], atol=1e-5)
    settings = np.zeros((8, 1)), mixture.means_[0], mixture.variances_[0], mixture.decay_
    assert_allclose(mixture.score_samples(SMALL), [by_conditioning(y, *settings)[2] for y in SMALL])


def test_zimm_equals_a_sum_over_clusters():
    model = iso.ZIMM(3).fit(SMALL)
    parts = zip(model.weights_, model.means_, model.variances_, strict=True)
    joint = np.array(
        [
            [w * np.exp(by_conditioning(y, np.zeros((8, 1)), m, s, model.decay_)[2]) for y in SMALL]
            for w, m, s in parts
        ]
    ).T
    assert_allclose(model.score_samples(SMALL), np.log(joint.sum(axis=1)))
    assert_allclose(
        model.predict_proba(SMALL), joint / joint.sum(axis=1, keepdims=True), atol=1e-12
    )
    assert model.bic(SMALL) == pytest.approx(51 * np.log(120) - 2 * model.loglike_[-1])
    assert (np.diff(model.weights_) <= 0).all()


@pytest.mark.parametrize("decay", [0.02, 0.05, 0.1, 0.3])
def test_zimm_beats_a_plain_mixture_and_k_means(decay):
    scores = []
    for seed in range(5):
        cells = dropout(200, 20, n_clusters=3, decay=decay, random_state=seed)
        models = (
            iso.ZIMM(3),
            GaussianMixture(3, random_state=0),
            KMeans(3, n_init=5, random_state=0),
        )
        labels = (model.fit_predict(cells.X.toarray().astype(float)) for model in models)
        scores.append([adjusted_rand_score(cells.obs["cluster"], found) for found in labels])
    ours, *theirs = np.mean(scores, axis=0)
    assert ours > max(theirs)


@pytest.mark.parametrize("size", [1, 3, 7])
def test_the_number_of_factors_or_clusters_is_found(size):
    factors = iso.ZIFA("auto").fit(dropout(400, 60, n_factors=size))
    assert factors.n_components_ == factors.bic_search_.idxmin() == size
    assert (
        iso.ZIMM().fit(dropout(1000, 60, n_factors=6, n_clusters=size, noise=0.6)).n_clusters_
        == size
    )


def test_the_size_is_chosen_on_a_sample_and_fitted_on_all(monkeypatch):
    monkeypatch.setattr("isotherm.factor._em._CHOICE_CELLS", 200)
    X = dropout(600, 30, n_factors=3).X
    model = iso.ZIFA("auto").fit(X)
    assert_allclose(model.embedding_, iso.ZIFA(3).fit_transform(X))
    assert_allclose(iso.ZIFA("auto").fit(X[::-1]).bic_search_, model.bic_search_)


@pytest.mark.parametrize("model", [iso.ZIFA(2), iso.ZIMM(4)], ids=str)
def test_imputed_values_are_near_those_that_were_lost(model):
    # With one seed, the values before dropout are the same.
    whole, seen = (dropout(500, 40, n_clusters=4, decay=x).to_df() for x in (1e9, 0.1))
    filled, lost = model.fit(seen).impute(seen), (seen == 0).to_numpy()
    assert_array_equal(filled.to_numpy()[~lost], seen.to_numpy()[~lost])
    errors = (filled - whole).to_numpy()[lost]
    assert abs(errors.mean()) < 0.02
    assert errors.std() < 0.35 < (seen[seen > 0].mean() - whole).to_numpy()[lost].std()
    pd.testing.assert_frame_equal(
        model.impute(seen, ["gene7", "gene2"]), filled[["gene7", "gene2"]]
    )


def test_without_zeros_it_is_factor_analysis():
    X = dropout(300, 12, decay=1e9).X.toarray().astype(float) + 1
    model = iso.ZIFA(tol=1e-10).fit(X)
    assert model.decay_ == model.dropout_curve_.decay == np.inf
    peer = FactorAnalysis(2, tol=1e-8, svd_method="lapack", max_iter=9999).fit(X)
    assert_allclose(model.score_samples(X), peer.score_samples(X), atol=0.01)
    assert np.isfinite(model.score(0 * X))
    peer = GaussianMixture(1, covariance_type="diag", reg_covar=0).fit(X)
    assert iso.ZIMM(1).fit(X).score(X) == pytest.approx(peer.score(X))


@pytest.mark.parametrize("model", [iso.ZIFA(2), iso.ZIMM(2)], ids=str)
def test_empty_genes_are_set_aside_and_specks_are_zeros(model):
    expected = model.fit(SMALL).score_samples(SMALL)
    table = pd.DataFrame(SMALL).add_prefix("g").assign(silent=0.0)
    table = table.where(table > 0, 1e-9)
    assert list(model.fit(table).empty_features_) == ["silent"]
    assert_allclose(model.score_samples(table.assign(silent=3.0)), expected)
    assert not model.impute(table)["silent"].any()


def test_rare_genes_do_not_rule_their_cells():
    cells, rng = dropout(300, 30), np.random.default_rng(0)
    rare = (rng.random((300, 200)) < 0.01) * rng.uniform(0.2, 1, (300, 200))
    found = iso.ZIFA().fit_transform(np.hstack([cells.X.toarray(), rare]))
    assert stats.spearmanr(pdist(found), pdist(cells.obsm["latent"])).statistic > 0.9


def test_the_dropout_curve_is_the_least_squares_one():
    means = np.linspace(1, 5, 9)
    X = (np.arange(10_000)[:, None] >= 10_000 * np.exp(-0.2 * means**2)) * means
    curve = iso.factor.dropout_curve(X)
    assert curve.decay == pytest.approx(0.2, abs=1e-3)
    assert curve.residual < 1e-3
    assert_allclose(curve.table["mean"], means)
    assert iso.factor.dropout_curve((X > 0)[:, ::-1] * means).residual > 0.2


@pytest.mark.parametrize("model", [iso.ZIFA(2), iso.ZIMM(3)], ids=str)
def test_many_blocks_from_disk_give_the_same(model, tmp_path, never_whole, monkeypatch):
    cells = dropout(400, 120, n_clusters=3)
    expected = model.fit(cells).score_samples(cells)
    monkeypatch.setattr("isotherm.factor._em._BLOCK_CELLS", 64)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = iso.read(tmp_path / "cells.h5ad", backed=True)
    assert_allclose(model.fit(backed).score_samples(backed), expected)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (iso.ZIFA(), SMALL - 1, "Negative values.*log2"),
        (iso.ZIMM(), 0 * SMALL, "only zeros"),
        (iso.ZIFA(), 1e13 * SMALL, "limit is 1e12"),
        (iso.ZIFA(9), SMALL, "n_components=9, but X has 120 cells and 8 genes"),
        (iso.ZIMM(4), SMALL[[0, 1, 2, 2]], "3 different cells"),
    ],
)
def test_bad_input_is_named(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


def test_raw_counts_and_an_early_stop_are_pointed_out():
    with pytest.warns(UserWarning, match="raw counts"):
        iso.ZIFA().fit(np.rint(4**SMALL - 1))
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = iso.ZIFA(max_iter=2).fit(SMALL)
    assert model.loglike_[-1] == pytest.approx(model.score_samples(SMALL).sum())


def test_anndata_functions_log_the_counts(cells, tmp_path):
    logs = iso.counts.log_normalize(cells.X)
    totals = np.asarray(cells.X.sum(axis=1))
    assert_allclose(
        logs.toarray(), np.log2(1 + cells.X.toarray() * np.median(totals) / totals), atol=1e-5
    )
    iso.tl.zifa(cells, impute=["gene9", "gene3"])
    model = iso.ZIFA().fit(logs)
    assert_allclose(cells.obsm["X_zifa"], model.embedding_)
    assert_allclose(cells.obsm["zifa_imputed"], model.impute(logs, [9, 3]))
    iso.pp.normalize(cells)
    iso.pp.variable_genes(cells, n_genes=40)
    iso.tl.zifa(cells, n_components="auto")
    iso.tl.zimm(cells, n_clusters=3)
    chosen = cells.var["variable_gene"].to_numpy()
    assert "zifa_imputed" not in cells.obsm
    assert_array_equal(np.isnan(cells.varm["zifa_loadings"][:, 0]), ~chosen)
    assert_array_equal(
        cells.obs["zimm_cluster"].astype(int), iso.ZIMM(3).fit_predict(logs[:, chosen])
    )
    cells.write_h5ad(tmp_path / "cells.h5ad")
    ax = iso.pl.dropout_curve(iso.read(tmp_path / "cells.h5ad"))
    curve = iso.factor.dropout_curve(logs[:, chosen])
    assert_allclose(ax.collections[0].get_offsets(), curve.table[["mean", "zero_share"]])
    x, y = ax.lines[0].get_data()
    assert_allclose(y, np.exp(-curve.decay * x**2))


def test_logged_values_are_not_logged_again():
    cells = dropout()
    iso.tl.zifa(cells)
    assert_allclose(cells.obsm["X_zifa"], iso.ZIFA().fit_transform(cells))


@pytest.mark.parametrize("model", [iso.ZIFA(), iso.ZIMM(2)], ids=str)
def test_presence_and_absence_is_refused(model):
    counts = np.random.default_rng(0).poisson(0.1, (200, 300))
    for X in (counts > 0, np.log2(1 + counts), iso.counts.log_normalize(sparse.csr_array(counts))):
        with pytest.raises(ValueError, match="presence and absence"):
            model.fit(X)


@pytest.mark.parametrize("model", [iso.ZIFA(3), iso.ZIMM(3)], ids=str)
def test_sparse_and_dense_products_agree(model):
    X = dropout(200, 300, n_clusters=3, decay=0.02).X
    assert X.nnz < 0.2 * 200 * 300
    assert_allclose(
        model.fit(X).score_samples(X), model.fit(X.toarray()).score_samples(X.toarray())
    )
