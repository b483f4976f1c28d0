from functools import reduce
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectFromModel

import isotherm as iso

SEARCHES = ["exhaustive", "greedy", "incremental"]
GENES = iso.datasets.nested(2000)
NESTED, PLACES = GENES.varp["covariance"], GENES.var["position"].to_numpy()


def noisy(seed):
    noise = np.random.default_rng(seed).normal(0, 0.03, (16, 16))
    return NESTED + (noise + noise.T) / 2


def random_symmetric(size, seed=0):
    values = np.random.default_rng(seed).normal(size=(size, size))
    return values + values.T


def dense_factors(model):
    size, steps = model.n_features_in_, []
    for members, rotation in zip(model.tuples_, model.rotations_, strict=True):
        steps.append(np.eye(size))
        steps[-1][np.ix_(members, members)] = rotation
    H = np.diag(model.diagonal_)
    H[np.ix_(model.core_indices_, model.core_indices_)] = model.core_
    return reduce(np.matmul, steps[::-1]), H


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("size", "k", "n_levels"), [(20, 2, None), (20, 3, 9), (13, 5, None), (80, 3, None)]
)
def test_the_factors_are_orthogonal_and_the_error_splits(search, size, k, n_levels):
    C = random_symmetric(size)
    model = iso.MMF(k, search=search, n_levels=n_levels).fit(C)
    Q, H = dense_factors(model)
    assert_allclose(Q @ Q.T, np.eye(size), atol=1e-10)
    assert np.trace(H) == pytest.approx(np.trace(C), abs=1e-10)
    residual = C - Q.T @ H @ Q
    assert_allclose(
        [model.errors_.sum(), np.sum(model.scores_**2)], np.sum(residual**2), rtol=1e-10
    )
    assert_allclose(model.scores_, np.linalg.norm(residual, axis=1))
    assert model.relative_error_ == pytest.approx(np.linalg.norm(residual) / np.linalg.norm(C))
    for level, wavelet in enumerate(model.wavelets_):
        assert wavelet not in model.tuples_[level + 1 :]


@pytest.mark.parametrize("search", SEARCHES)
def test_a_nested_matrix_factors_exactly(search):
    model = iso.MMF(2, search=search).fit(NESTED)
    assert model.errors_.sum() < 1e-12
    assert_allclose(np.sort(model.diagonal_), [0.5] * 8 + [1] * 4 + [1.5] * 2 + [2, 3])
    assert not model.scores_.any()


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("search", ["incremental", "greedy"])
def test_quick_searches_come_near_the_exhaustive_one(k, search):
    errors = np.array(
        [
            [
                iso.MMF(k, search=x, random_state=seed).fit(noisy(seed)).errors_.sum()
                for x in (search, "exhaustive")
            ]
            for seed in range(40)
        ]
    )
    assert np.median(errors[:, 0] / errors[:, 1]) <= 1.1


@pytest.mark.parametrize("search", SEARCHES)
def test_one_rotation_of_everything_has_no_error(search):
    model = iso.MMF(7, search=search).fit(random_symmetric(7))
    assert len(model.errors_) == 1
    assert model.errors_[0] < 1e-12


@pytest.mark.parametrize("seed", range(5))
def test_the_first_level_is_the_best_of_all_pairs_and_angles(seed):
    C, angles = random_symmetric(7, seed), np.linspace(0, np.pi, 2000)
    least = np.inf
    for pair in map(list, combinations(range(7), 2)):
        u = np.column_stack([np.cos(angles), np.sin(angles)])
        rows = u @ C[pair]
        least = min(least, 2 * ((rows**2).sum(axis=1) - np.vecdot(rows[:, pair], u) ** 2).min())
    assert iso.MMF(2, search="exhaustive").fit(C).errors_[0] == pytest.approx(least, rel=0.02)


def test_products_solves_and_the_determinant():
    model, x = iso.MMF(n_levels=10).fit(noisy(0)), np.random.default_rng(0).normal(size=(16, 300))
    Q, H = dense_factors(model)
    approximation = Q.T @ H @ Q
    assert_allclose(model.approximation(), approximation, atol=1e-12)
    assert_allclose(model.transform(x.T), (Q @ x).T, atol=1e-12)
    assert_allclose(model.inverse_transform(model.transform(x.T)), x.T, atol=1e-12)
    assert_allclose(model.dot(x[:, 0]), approximation @ x[:, 0], atol=1e-12)
    assert_allclose(model.solve(x), np.linalg.solve(approximation, x), atol=1e-10)
    assert_allclose(model.slogdet(), np.linalg.slogdet(approximation))
    with pytest.raises(ValueError, match="singular"):
        iso.MMF().fit(np.ones((5, 5))).solve(np.ones(5))


@pytest.mark.parametrize("search", SEARCHES)
def test_order_units_and_container_change_nothing(search):
    C, order, model = noisy(1), np.random.default_rng(0).permutation(16), iso.MMF(search=search)
    expected = model.fit(C).approximation()
    assert_allclose(
        model.fit(C[np.ix_(order, order)]).approximation(), expected[np.ix_(order, order)]
    )
    assert_allclose(model.fit(C * 2.0**-200).approximation(), expected * 2.0**-200)
    assert_allclose(model.fit(sparse.csr_array(C)).approximation(), expected)
    assert_allclose(model.fit(pd.DataFrame(C).iloc[:, order]).approximation(), expected)


@pytest.mark.parametrize("kind", ["correlation", "covariance"])
def test_a_table_is_factored_through_its_columns(kind):
    table = GENES.to_df()
    expected = iso.MMF().fit(table.corr() if kind == "correlation" else table.cov())
    assert_allclose(
        iso.MMF(matrix=kind).fit(GENES).approximation(), expected.approximation(), atol=1e-6
    )
    with_constant = iso.MMF(matrix=kind).fit(table.assign(flat=3.0))
    assert with_constant.scores_[-1] < 1e-9


def test_added_features_find_their_places(tmp_path):
    C = pd.DataFrame(noisy(0), GENES.var_names, GENES.var_names)
    old = C.index[[9, 2, 11, 4, 7, 14, 0, 5]]
    iso.save(iso.MMF(2).fit(C.loc[old, old]), tmp_path / "model")
    model = iso.load(tmp_path / "model").add_features(C)
    assert_array_equal(model.feature_names_in_, C.columns)
    assert model.errors_.sum() < 1.05 * iso.MMF(2).fit(C).errors_.sum()
    assert_allclose(model.errors_.sum(), np.sum((C.to_numpy() - model.approximation()) ** 2))
    with pytest.raises(ValueError, match="missing from X: 'gene3'"):
        model.add_features(C.drop(index="gene3", columns="gene3"))
    unnamed = iso.MMF(2).fit(noisy(0)[:6, :6]).add_features(noisy(0))
    assert unnamed.errors_.sum() == pytest.approx(model.errors_.sum(), rel=0.05)


def test_a_large_hierarchy_is_recovered():
    C = iso.datasets.nested(1, 7).varp["covariance"]
    assert iso.MMF(search="greedy").fit(C).relative_error_ < 1e-6
    assert iso.MMF(2, search="incremental").fit(C).relative_error_ < 1e-6


def test_the_graph_joins_twins_and_does_so_with_every_seed():
    model = iso.MMF(2, search="incremental", matrix="correlation").fit(GENES)
    edges = model.edges()
    ends = [GENES.var["position"][edges[end]].to_numpy() for end in ("feature", "wavelet")]
    assert np.sum(ends[0] ^ ends[1] == 1) == 8
    assert_allclose(edges["weight"], 0.5, atol=0.2)
    shares = model.stability(GENES, 5).to_numpy()
    assert (shares[PLACES ^ PLACES[:, None] == 1] == 1).all()
    assert shares.mean() < 0.25


def test_scores_choose_the_features_that_break_the_hierarchy():
    table = GENES.to_df()
    table = table.assign(
        bridge=table.iloc[:, np.argsort(PLACES)[[0, 5, 10, 15]]] @ [1, -1, 1, -1]
        + 0.1 * np.random.default_rng(0).normal(size=2000)
    )
    chooser = SelectFromModel(
        iso.MMF(matrix="correlation"),
        threshold=-np.inf,
        max_features=5,
        importance_getter="scores_",
    )
    involved = {"bridge", *GENES.var_names[np.isin(PLACES, [0, 5, 10, 15])]}
    assert len(involved & set(chooser.fit(table).get_feature_names_out())) >= 3


@pytest.mark.parametrize(
    ("settings", "C", "message"),
    [
        ({}, np.triu(NESTED), "must be symmetric, but between"),
        ({}, NESTED[:5], "matrix='correlation'"),
        ({}, NESTED * np.nan, "NaN"),
        ({"n_levels": 15}, NESTED, "only 14"),
        ({"search": "exhaustive", "k": 5}, np.eye(300), "too long"),
        ({"k": 40}, np.eye(50), "limit is 32"),
    ],
)
def test_bad_input_is_named(settings, C, message):
    with pytest.raises(ValueError, match=message):
        iso.MMF(**settings).fit(C)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("C", [np.zeros((6, 6)), np.eye(6), np.ones((2, 2)), 1 - np.eye(6)])
def test_degenerate_matrices_factor_exactly(search, C):
    assert_allclose(iso.MMF(search=search).fit(C).approximation(), C, atol=1e-7)


def test_the_anndata_function_and_its_plot(tmp_path):
    genes = GENES.copy()
    iso.tl.mmf(genes, k=2)
    genes.write_h5ad(tmp_path / "genes.h5ad")
    for source in (iso.read(tmp_path / "genes.h5ad"), iso.MMF(2, matrix="correlation").fit(genes)):
        names = [label.get_text() for label in iso.pl.hierarchy(source).get_yticklabels()]
        drawn = genes.var["position"][names].to_numpy()
        for size in (2, 4):
            assert not np.ptp(drawn.reshape(-1, size) // size, axis=1).any()


def test_groups_are_related_through_their_means():
    # Each gene's values become the mean of a class, over 2,000 units.
    labels = np.repeat(GENES.var_names, 3)
    cells = iso.datasets.tree(48, 5)
    cells.obs["kind"], cells.obsm["X_units"] = labels, GENES.X.T.repeat(3, axis=0)
    iso.tl.mmf(cells, groupby="kind", use_rep="units", k=2)
    edges = cells.uns["mmf"]["edges"]
    ends = [GENES.var["position"][edges[end]].to_numpy() for end in ("feature", "wavelet")]
    assert np.sum(ends[0] ^ ends[1] == 1) == 8


def test_one_loud_feature_does_not_hide_the_others_scores():
    C = np.cov(np.random.default_rng(0).normal(size=(8, 50)) * np.r_[1e4, [1] * 7][:, None])
    model = iso.MMF().fit(C)
    assert_allclose(model.scores_, np.linalg.norm(C - model.approximation(), axis=1), atol=1e-6)


def test_a_fit_smaller_than_k_grows_to_it():
    assert iso.MMF(3).fit(NESTED[:2, :2]).add_features(NESTED).tuples_.shape == (14, 3)
