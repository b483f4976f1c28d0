import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import curve, named
from scipy import sparse, stats

import isotherm as iso
from isotherm import CountDenoiser
from isotherm.core import as_matrix
from isotherm.denoise import knn_smooth
from isotherm.denoise._blend import best_blend
from isotherm.denoise._molecules import HELD_OUT, Splitter


def typical_correlation(values):
    varying = values[:, values.std(axis=0) > 1e-6 * values.mean(axis=0)]
    return np.median(np.abs(np.corrcoef(varying.T)[np.triu_indices(varying.shape[1], 1)]))


def training(counts):
    matrix = as_matrix(counts)
    splitter = Splitter.for_genes(matrix, 0)
    genes = np.arange(matrix.shape[1])
    return splitter.training(matrix, genes, splitter.cell_keys(matrix, genes)).to_array()


@pytest.mark.parametrize("rate", [0.3, 5, 60, 3000])
def test_the_split_gives_independent_poisson_parts(rate):
    counts = np.random.default_rng(0).poisson(rate, (400, 250))
    kept = training(counts)
    held_out = counts - kept
    assert_array_equal(kept, training(sparse.csr_array(counts)))
    assert min(kept.min(), held_out.min()) >= 0
    assert held_out.mean() == pytest.approx(HELD_OUT * rate, rel=0.03)
    assert held_out.var() == pytest.approx(HELD_OUT * rate, rel=0.03)
    assert abs(stats.pearsonr(kept.ravel(), held_out.ravel()).statistic) < 0.012


def test_the_blend_recovers_a_planted_mixture():
    experts = np.random.default_rng(0).dirichlet(np.full(500, 0.3), 3).T
    counts = 1e6 * experts @ [0.7, 0.3, 0]
    weights = best_blend(np.zeros(500, np.intp), counts, experts, np.full((1, 3), 1 / 3))
    assert_allclose(weights[0], [0.7, 0.3, 0], atol=0.01)


def test_expected_counts_are_the_blend_of_diffused_counts(cells):
    counts = cells.X.toarray().astype(np.float64)
    model = CountDenoiser(decay=None, knn=8)
    expected, blend = model.fit_transform(counts), model.blend()
    walk, sizes = model.graph_.diff_op.toarray(), counts.sum(axis=1, keepdims=True)
    powers = [np.linalg.matrix_power(walk, t) for t in (0, 1, 2, 4, 8, 16)]
    same = model.graph_.components[:, None] == model.graph_.components
    shares = [power @ counts / (power @ sizes) for power in [*powers, 1.0 * same]]
    blended = sizes * np.einsum("sig,gs->ig", np.array(shares), blend)
    assert_allclose(expected, blended.clip(counts.min(axis=0), counts.max(axis=0)), rtol=1e-9)
    assert_allclose(blend.sum(axis=1), 1)
    assert_allclose(expected.sum(axis=1), sizes[:, 0], rtol=0.1)


def test_each_gene_is_smoothed_by_its_own_amount():
    rng = np.random.default_rng(0)
    rates = np.column_stack([1 + curve(1500, 60, 0), np.full(1500, 8), rng.gamma(1, 8, 1500)])
    rates /= rates.sum(axis=1, keepdims=True) / 200
    counts = rng.poisson(rates)
    model = CountDenoiser()
    errors = np.abs(model.fit_transform(counts) - rates).mean(axis=0)
    own = model.blend()["t=0"]
    assert own[61] > 0.4 > 0.15 > own[:61].max()
    assert (errors[:61] < 0.45 * np.abs(counts - rates).mean(axis=0)[:61]).all()


@pytest.mark.parametrize("seed", range(3))
def test_independent_genes_stay_uncorrelated(seed):
    counts = np.random.default_rng(seed).permuted(iso.datasets.tree(800, 300).X.toarray(), axis=0)
    model = CountDenoiser()
    expected = model.fit_transform(counts)
    assert not model.has_structure_
    for sizes in (counts.sum(axis=1), expected.sum(axis=1)):
        assert typical_correlation(expected / sizes[:, None]) < 0.05


def test_noise_genes_among_structured_ones_stay_uncorrelated():
    counts, rng = iso.datasets.tree(1500, 300).X.toarray(), np.random.default_rng(0)
    noise = rng.poisson(counts.sum(axis=1, keepdims=True) / 1500, (1500, 60))
    model = CountDenoiser()
    expected = model.fit_transform(np.hstack([counts, noise]), genes=range(300, 360))
    assert typical_correlation(expected / model.library_sizes_[:, None]) < 0.05


def test_a_graph_that_crosses_an_effect_does_not_erase_it():
    rates = np.tile(1 + curve(400, 40, 0), (2, 1))
    graph = rates + np.random.default_rng(0).normal(0, 0.1, rates.shape)
    rates[:400, 0], rates[400:, 0] = 0.3, 30
    expected = CountDenoiser().fit_transform(np.random.default_rng(0).poisson(rates), graph=graph)
    assert expected[:400, 0].mean() < 1


def test_depth_alone_is_no_structure():
    rng = np.random.default_rng(0)
    rates = np.outer(rng.lognormal(0, 0.8, 800), rng.lognormal(0, 1, 300))
    model = CountDenoiser()
    assert np.abs(model.fit_transform(rng.poisson(rates)) / rates - 1).mean() < 0.12
    assert not model.has_structure_


def test_a_gene_never_crosses_into_another_component():
    rates = np.kron(np.eye(2), np.full((150, 30), 3))
    assert (
        not CountDenoiser().fit_transform(np.random.default_rng(0).poisson(rates))[rates == 0].any()
    )


def test_chosen_genes_equal_those_columns(cells):
    counts = named(cells.X.toarray())
    some = CountDenoiser().fit_transform(counts, genes=["g70", "g2"])
    assert_allclose(some, CountDenoiser().fit_transform(counts)[["g70", "g2"]], rtol=1e-5)


def test_new_cells_are_denoised_at_their_own_depth():
    rates = 0.5 + curve(900, 80, 0)
    rng = np.random.default_rng(0)
    model, deep = CountDenoiser().fit(rng.poisson(rates)), rng.poisson(20 * rates[::9])
    expected = model.transform(deep)
    assert_allclose(expected.sum(axis=1), deep.sum(axis=1), rtol=0.03)
    assert stats.pearsonr(expected.ravel(), rates[::9].ravel()).statistic > 0.97


def test_a_given_graph_does_the_smoothing(cells):
    counts = cells.X[:, :8].toarray() + 1
    split = iso.Graph(np.kron(np.eye(2), np.ones((300, 300))))
    counts[:300, 0] = 0
    assert not CountDenoiser().fit_transform(counts, graph=split)[:300, 0].any()


@pytest.mark.parametrize("denoise", [CountDenoiser().fit, lambda X: knn_smooth(X, 4)])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (np.log1p, "look log-transformed"),
        (lambda X: X / X.sum(axis=1, keepdims=True), "look normalised"),
        (lambda X: X - 1, "Negative values"),
        (lambda X: X * (np.arange(600) != 4)[:, None], "all zero: 'c4'"),
    ],
)
def test_what_is_not_counts_is_refused(cells, denoise, change, message):
    with pytest.raises(ValueError, match=message):
        denoise(named(change(cells.X.toarray())))


def test_one_stage_of_knn_smoothing_matches_the_obvious_version(cells):
    counts = cells.X[:150].toarray().astype(np.float64)
    scaled = counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1))
    stable = np.sqrt(scaled) + np.sqrt(scaled + 1)
    left, sizes, _ = np.linalg.svd(stable - stable.mean(axis=0), full_matrices=False)
    scores = left[:, :10] * sizes[:10]
    near = np.linalg.norm(scores[:, None] - scores, axis=2).argsort(axis=1)
    assert_array_equal(knn_smooth(counts, 2, dither=0), counts[near[:, :2]].sum(axis=1))
    assert_array_equal(knn_smooth(counts, 1), counts)


@pytest.mark.parametrize("k", [5, 16])
def test_knn_smoothing_sums_k_similar_cells(k):
    rates = 0.5 + curve(1000, 100, 0)
    counts = np.column_stack([np.random.default_rng(0).poisson(rates), np.ones(1000)])
    sums = knn_smooth(counts, k)
    assert (sums[:, -1] == k).all()
    assert (sums[:, :-1] / k - rates).var() < 2 / k * (counts[:, :-1] - rates).var()


def test_knn_smoothing_ignores_order_and_container(cells):
    counts, order = named(cells.X.toarray()), np.random.default_rng(0).permutation(600)
    expected = knn_smooth(counts, 8, genes=["g9", "g1"])
    assert_array_equal(knn_smooth(cells.X[order], 8, genes=[9, 1]), expected.iloc[order])
    assert expected.columns.tolist() == ["g9", "g1"]
