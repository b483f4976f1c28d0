import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import blobs, named, sheet
from scipy import linalg, sparse

import isotherm as iso
from isotherm.compare import abundance_test, differential_expression, find_regions, markers
from isotherm.compare._neighborhoods import neighborhood_counts


@pytest.fixture(scope="module")
def tree():
    cells = iso.datasets.tree(6000, 20)
    jitter = np.random.default_rng(0).normal(0, 0.1, cells.obsm["latent"].shape)
    return cells, iso.Graph.from_data(cells.obsm["latent"] + jitter)


def deal(tree, replicates, fold, seed, **options):
    draw = iso.datasets.assign_samples(tree[0], replicates, fold, random_state=seed, **options)
    return draw, abundance_test(tree[1], draw["condition"], draw["sample"]).set_axis(draw.index)


def test_neighbourhood_counts_vary_as_counts_do(tree):
    samples = np.random.default_rng(0).integers(20, size=6000)
    counts, sizes = neighborhood_counts(tree[1], samples, 200, 0)
    assert np.median(sizes) == pytest.approx(200, rel=0.15)
    assert np.mean(counts.var(axis=1, ddof=1) / counts.mean(axis=1)) == pytest.approx(1, abs=0.12)


def test_a_clique_is_counted_exactly():
    graph = iso.Graph(linalg.block_diag(np.ones((60, 60)), np.ones((30, 30))))
    counts = graph.spread(neighborhood_counts(graph, np.arange(90) % 6 // 4, 500, 0)[0])
    assert_allclose(counts[[0, -1]], [[40, 20], [20, 10]], rtol=0.3)
    assert_allclose(counts[:, 0] / counts[:, 1], 2, rtol=0.01)


@pytest.mark.parametrize(
    ("replicates", "sizes"), [(2, None), (3, None), ((8, 2), None), (3, [10, 10, 10, 1, 1, 1])]
)
def test_nothing_is_called_where_nothing_changed(tree, replicates, sizes):
    tests = [deal(tree, replicates, 1, seed, sizes=sizes)[1] for seed in range(20)]
    assert np.mean([(test["qvalue"] < 0.1).any() for test in tests]) <= 0.15
    assert np.mean([(test["pvalue"] < 0.05).mean() for test in tests]) < 0.065
    assert abs(np.mean([test["log2_fold_change"].median() for test in tests])) < 0.05


def test_the_enriched_region_is_found(tree):
    scores = []
    for seed in range(10):
        draw, test = deal(tree, 3, 4, seed)
        called, region = test["qvalue"] < 0.1, draw["region"]
        false = (called & (tree[0].obs["branch"] != 9)).sum() / max(1, called.sum())
        scores.append((called[region].mean(), false, test["log2_fold_change"][region].median()))
    power, false_share, change = np.mean(scores, axis=0)
    assert power > 0.8
    assert false_share <= 0.1
    assert change == pytest.approx(draw["log2_fold_change"][region].mean(), abs=0.4)


def test_regions_hold_the_called_cells(tree):
    draw, test = deal(tree, 6, 6, 0)
    labels, table = find_regions(tree[1], test)
    assert test.attrs["null"] == "shuffles"
    assert table.index[0] == "up 1"
    assert (labels[draw["region"]] == "up 1").mean() > 0.9
    assert (test["qvalue"][labels.notna()] < 0.1).all()
    assert table["n_cells"].to_dict() == labels.value_counts().to_dict()
    assert find_regions(tree[1], test.assign(qvalue=1.0))[1].empty


@pytest.fixture
def growth():
    """Population A keeps its number of cells, while B grows fourfold."""
    X, population = blobs([0, 0, 100, 100, 100, 100, 100], 300)
    sample = np.where(np.arange(2100) < 1200, np.arange(2100) % 6, 3 + np.arange(2100) % 3)
    return named(X), np.where(sample < 3, "control", "treated"), sample, population < 2


def test_a_reference_population_undoes_the_composition(growth):
    X, condition, sample, is_a = growth
    for reference, expected in ((None, np.log2([0.4, 1.6])), (is_a, [0, 2])):
        changes = abundance_test(X, condition, sample, reference=reference)["log2_fold_change"]
        assert_allclose([changes[is_a].median(), changes[~is_a].median()], expected, atol=0.1)


def test_order_names_and_baseline(growth):
    X, condition, sample, _ = growth
    expected = abundance_test(X, condition, sample)
    labels = (
        pd.Series(values, X.index).sample(frac=1, random_state=0) for values in (condition, sample)
    )
    pd.testing.assert_frame_equal(abundance_test(X[::-1], *labels)[::-1], expected, rtol=1e-4)
    flipped = abundance_test(X, condition, sample, control="treated")
    assert flipped.attrs["contrast"] == "control vs treated"
    assert_allclose(flipped["log2_fold_change"], -expected["log2_fold_change"], atol=1e-4)
    assert_allclose(flipped["pvalue"], expected["pvalue"], atol=1e-4)


def test_identical_cells_get_identical_results():
    rows = np.append(np.arange(600), np.full(300, 7))
    test = abundance_test(sheet(600)[rows], np.arange(900) % 6 > 2, np.arange(900) % 6).to_numpy()
    assert np.isfinite(test).all()
    assert_allclose(test, test[rows])


def test_a_batch_effect_is_not_taken_for_the_treatment():
    """Most treated samples are in the second batch, which is richer in population B."""
    rng, batch = np.random.default_rng(0), np.array([0] * 5 + [1] + [0] + [1] * 5)
    sample = rng.integers(12, size=3000)
    is_b = rng.random(3000) < np.where(batch, 0.7, 0.1)[sample]
    X = rng.normal(size=(3000, 5)) + 50 * is_b[:, None]
    graph = iso.Graph.from_data(X)
    naive, adjusted = (
        abundance_test(graph, sample > 5, sample, batch=b) for b in (None, batch[sample])
    )
    assert naive["log2_fold_change"][is_b].median() > 1
    assert abs(adjusted["log2_fold_change"][is_b].median()) < 0.3
    assert adjusted["qvalue"].min() > 0.1


@pytest.fixture(scope="module")
def expression():
    """Genes 0 to 9 mark type B; in type A alone, treatment raises genes 10 to 29 fourfold."""
    rng = np.random.default_rng(0)
    sample, is_b = rng.integers(6, size=1200), rng.random(1200) < 0.5
    rates = (rng.lognormal(0, 1, 1500) * rng.lognormal(0, 0.15, (6, 1500)))[sample]
    rates[:, :30] += 1
    rates[is_b, :10] *= 6
    rates[~is_b & (sample > 2), 10:30] *= 4
    counts = rng.poisson(rates * np.array([1, 2, 0.5, 3, 1, 1])[sample, None])
    return sparse.csr_array(counts), np.where(is_b, "B", "A"), sample > 2, sample


def test_markers_are_the_planted_genes(expression):
    counts, types, *_ = expression
    table = markers(counts, types, n_genes=10).query("group == 'B'")
    assert sorted(table["gene"]) == list(range(10))
    assert table["log2_fold_change"].median() == pytest.approx(np.log2(6), abs=0.1)
    seen = counts[:, table["gene"]].toarray() > 0
    assert_allclose(table["share_out"], seen[types == "A"].mean(axis=0))
    alone = markers(counts.toarray(), np.where(types == "B", "B", None), n_genes=10)
    pd.testing.assert_frame_equal(alone, table.reset_index(drop=True), rtol=1e-4)


def test_pseudobulks_find_the_changed_genes_in_the_right_group(expression):
    table = differential_expression(*expression)
    is_planted = (table["group"] == "A") & table["gene"].between(10, 29)
    assert (table["qvalue"][is_planted] < 0.01).all()
    assert table["log2_fold_change"][is_planted].median() == pytest.approx(2, abs=0.1)
    assert (table["qvalue"][~is_planted] < 0.1).sum() <= 5
    assert 0.03 < (table["pvalue"][~is_planted] < 0.05).mean() < 0.065


def test_a_group_in_one_condition_is_reported_as_untested(expression):
    counts, _, condition, sample = expression
    table = differential_expression(counts, condition, condition, sample)
    assert table.empty
    assert table.attrs["untested"] == [False, True]


def test_single_cells_full_of_a_gene_are_no_effect():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-3, 1.5, 3000), (600, 3000))
    counts[rng.integers(600, size=300), np.arange(300)] += 40
    sample = np.arange(600) % 10
    assert (differential_expression(counts, None, sample > 7, sample)["qvalue"] > 0.1).all()


@pytest.mark.parametrize(("n_control", "n_samples"), [(8, 10), (4, 6), (6, 9)])
def test_a_population_of_one_sample_is_no_effect(n_control, n_samples):
    X, population = blobs([0] * 9 + [100], 300)
    sample = np.random.default_rng(0).integers(n_samples, size=3000)
    sample[population == 9] = n_samples - 1
    called = abundance_test(X, sample >= n_control, sample)["qvalue"] < 0.1
    assert called[population == 9].mean() < 0.02


def test_lanes_that_every_sample_shares_change_nothing(tree):
    draw, expected = deal(tree, 3, 4, 0)
    lanes = np.random.default_rng(0).integers(8, size=6000)
    test = abundance_test(tree[1], draw["condition"], draw["sample"], batch=lanes)
    assert_allclose(test, expected)
    nearly_condition = (draw["condition"] == "treated") ^ (np.arange(6000) == 0)
    with pytest.raises(ValueError, match="confounded"):
        abundance_test(tree[1], draw["condition"], draw["sample"], batch=nearly_condition)
