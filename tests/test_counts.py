import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import named
from scipy import sparse

from isotherm import counts, datasets


def transcriptome(depths, n_genes=6000, seed=0):
    rng = np.random.default_rng(seed)
    profile = rng.lognormal(0, 1.2, n_genes)
    rows = np.repeat(np.arange(len(depths)), depths)
    genes = rng.choice(n_genes, len(rows), p=profile / profile.sum())
    return sparse.csr_array((np.ones(len(rows)), (rows, genes)), (len(depths), n_genes))


def depths(n, median, seed=0):
    return np.random.default_rng(seed).lognormal(np.log(median), 0.4, n).astype(int)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_normalize_matches_its_formula(cells, container):
    X = cells.X.toarray()
    totals = X.sum(axis=1, keepdims=True)
    result = sparse.csr_array(counts.normalize(container(X))).toarray()
    assert_allclose(result, np.sqrt(X / totals * np.median(totals)), rtol=1e-6)


@pytest.mark.parametrize(
    ("X", "message"), [([[1, 2], [0, 0]], "all zero: 'c1'"), ([[1, -2], [1, 1]], "raw counts")]
)
def test_normalize_refuses_what_is_not_counts(X, message):
    with pytest.raises(ValueError, match=message):
        counts.normalize(named(np.array(X)))


def test_values_are_recognised(cells):
    X = cells.X.toarray()
    assert counts.describe_values(X) == "counts"
    assert counts.describe_values(X / X.sum(axis=1, keepdims=True) * 1e6) == "abundances"
    assert counts.describe_values(np.log1p(X)) == "transformed"
    assert counts.describe_values(X - 1) == "transformed"


def test_variable_genes_are_the_planted_ones():
    rng = np.random.default_rng(0)
    rates = np.tile(rng.lognormal(0.5, 0.7, 1000), (800, 1))
    rates[:400, :30] *= 4
    chosen = counts.variable_genes(counts.normalize(rng.poisson(rates)), 30)
    assert (chosen < 30).sum() >= 28


def test_empty_droplets_go_and_cells_stay():
    quality = counts.quality_control(transcriptome([*depths(300, 4000), *depths(6000, 40)]))
    assert_array_equal(np.flatnonzero(quality.cells), np.arange(300))
    assert quality.removed.iloc[0].tolist()[:2] == ["cells", 6000]
    assert "empty droplets" in quality.removed["reason"][0]


def test_a_small_cell_type_in_a_filtered_matrix_stays():
    X = transcriptome([*depths(100, 12_000), *depths(400, 1100)])
    assert counts.quality_control(X).cells.all()


def test_a_panel_is_not_held_to_200_genes():
    X = datasets.tree(500, 60, depth=80).X.toarray()
    X[0] = np.eye(60)[0]
    assert_array_equal(np.flatnonzero(~counts.quality_control(X).cells), [0])


@pytest.mark.parametrize("name", ["MT-CO1", "mt-Co1", "GRCh38_MT-CO1"])
@pytest.mark.parametrize("usual_share", [0.03, 0.35])
def test_dying_cells_go_whatever_the_tissue(name, usual_share):
    X = named(datasets.tree(300, 200).X.toarray())
    shares = np.random.default_rng(0).normal(usual_share, usual_share / 10, 300)
    shares[:5] = 0.8
    X[name] = (X.sum(axis=1) * shares / (1 - shares)).round()
    X["MTOR"] = 1000 * (np.arange(300) == 9)
    quality = counts.quality_control(X)
    assert_array_equal(np.flatnonzero(~quality.cells), np.arange(5))


def test_rare_genes_are_counted_among_passing_cells(cells):
    X = cells.X.toarray()
    X[:, :2] = 0
    X[:2, 0] = X[:3, 1] = 1
    assert counts.quality_control(X).genes[:2].tolist() == [False, True]


def test_antibodies_are_told_from_genes():
    var = pd.DataFrame(
        {"feature_types": ["Gene Expression", "Antibody Capture", *["Gene Expression"] * 3]},
        ["CD3E", "CD3", "CD4_TotalSeqB", "ADT-CD8", "ADTRP"],
    )
    assert counts.gene_features(var).tolist() == [True, False, False, False, True]


def test_simulated_fold_change_is_what_the_cells_show():
    cells = datasets.tree(40_000, 5)
    design = datasets.assign_samples(cells, 40, 4)
    shares = design.groupby("condition", observed=True)["region"].mean()
    planted = design["log2_fold_change"][design["region"]].mean()
    assert np.log2(shares["treated"] / shares["control"]) == pytest.approx(planted, abs=0.15)


def test_normalised_values_are_recognised_at_any_scale(cells):
    X = cells.X.toarray()
    assert counts.describe_values(counts.normalize(X, target_sum=1e6)) == "transformed"
    assert counts.describe_values(np.minimum(X, 9) * 0.98) == "abundances"


@pytest.mark.parametrize("is_soup", [True, False])
def test_a_thick_soup_goes_but_a_shallow_cell_type_stays(is_soup):
    small = transcriptome(depths(3000, 220))
    small = small if is_soup else small[:, ::-1]
    X = sparse.vstack([transcriptome(depths(400, 2500)), small])
    assert counts.quality_control(X, min_genes=1).cells.sum() == pytest.approx(
        400 if is_soup else 3400, rel=0.04
    )
