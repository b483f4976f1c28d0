"""GRAE and SAUCIE."""

from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, curve, named, published
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score

import isotherm as iso
from isotherm.neural import GRAE, SAUCIE
from isotherm.neural._code_layer import information_dimension, joined, penalty
from isotherm.neural._mixing import discrepancy, matched_contrasts, squared_distances

SMALL = {"hidden_layer_sizes": (16,), "max_iter": 20}
QUICK = {"hidden_layer_sizes": (64, 32), "max_iter": 400, "batch_size": 128}


def error(model, X):
    return np.mean((model.inverse_transform(model.transform(X)) - X) ** 2)


class TestGRAE:
    @pytest.mark.parametrize("geometry", [0, 0.1, 10])
    def test_without_hidden_layers_it_is_pca(self, geometry):
        X = np.random.default_rng(0).normal(size=(1000, 6)) * [5, 3, 1, 1, 0.5, 0.5]
        pca = PCA(2).fit(X)
        model = GRAE(geometry=geometry, hidden_layer_sizes=(), learning_rate=0.02, batch_size=900)
        model.fit(X, embedding=pca.transform(X))
        assert 1 - 1e-6 < error(model, X) / error(pca, X) < 1.02
        assert not geometry or np.abs(model.embedding_ - pca.transform(X)).mean() < 0.05

    def test_it_unrolls_the_swiss_roll_where_a_plain_autoencoder_does_not(self):
        X, angle = make_swiss_roll(8500, random_state=0)
        X = (X - X.mean(axis=0)) / X.std(axis=0) * [1, 6, 1]
        truth, old, new = np.c_[angle, X[:, 1]][8000:], X[:8000], X[8000:]
        ours, plain = (GRAE(geometry=own, max_iter=800).fit(old) for own in (0.1, 0))
        fits = [
            LinearRegression().fit(codes, truth).score(codes, truth)
            for codes in (ours.transform(new), plain.transform(new))
        ]
        assert fits[0] > max(0.9, fits[1] + 0.2)
        assert error(ours, new) < error(plain, new)

    def test_500_rows_need_no_tuning_and_a_path_on_the_map_gives_its_genes(self):
        X, clean = named(curve(500, 30, noise=0.5)), curve(500, 30, noise=0)
        model = GRAE().fit(X)
        assert model.n_iter_ < model.max_iter
        assert np.abs(model.embedding_ - model.target_).mean() < 0.1 * model.target_.std()
        path = np.vstack([model.target_[::25], 9 * model.target_.max(axis=0)])
        genes, distances = model.inverse_transform(path, genes=["g9", "g2"], return_distance=True)
        assert list(genes) == ["g9", "g2"]
        assert np.abs(genes[:-1] - clean[::25, [9, 2]]).to_numpy().mean() < 0.4
        assert genes.to_numpy().min() >= 0
        assert distances[-1] > 20 * distances[:-1].max()

    def test_an_embedding_is_matched_by_name(self):
        X = named(curve())
        given = X.iloc[:, :3] * 100 + 7
        model = GRAE(**SMALL).fit(X, embedding=given[::-1])
        assert_array_equal(model.target_, given)
        assert list(model.get_feature_names_out()) == ["grae0", "grae1", "grae2"]

    def test_bad_input_is_named(self):
        X = curve()
        with pytest.raises(ValueError, match="embedding has 199 rows, and X has 200"):
            GRAE().fit(X, embedding=X[1:, :2])
        with pytest.raises(ValueError, match="n_components=4, but embedding has 3"):
            GRAE(4).fit(X, embedding=X[:, :3])
        with pytest.raises(ValueError, match="All rows are the same"):
            GRAE().fit(0 * X)
        with pytest.raises(ValueError, match="Feature 'g4' has the value 99999"):
            GRAE().fit(named(np.where(X[7, 4] == X, 99999, X)))
        with pytest.raises(ValueError, match="3 columns, and the map has 2"):
            GRAE(**SMALL).fit(X).inverse_transform(X[:, :3])


class TestPenalties:
    def test_the_discrepancy_has_its_known_values(self):
        scales = [*10.0 ** np.arange(-6, 1), 5, 10, 15, 20, 25, 30, 35, *10.0 ** np.arange(2, 7)]
        signs = torch.tensor([[1.0], [-1]], dtype=torch.float64)
        apart = squared_distances((signs > 0).double())
        assert discrepancy(apart, signs, scales) == pytest.approx(0.699389, abs=1e-6)
        assert discrepancy(0 * apart, signs, scales) == 0
        points = np.random.default_rng(0).normal(size=(20, 2))
        found = discrepancy(
            squared_distances(torch.tensor(points)), signs.repeat_interleave(10, 0) / 10, [4]
        )
        assert found == pytest.approx(iso.inference.mmd(points[:10], points[10:], 2))

    def test_types_in_one_batch_alone_take_no_part(self):
        points, kinds = blobs([0, 30, 42], size=40)
        batches = np.where(kinds, kinds - 1, np.arange(120) % 2)
        found = matched_contrasts(torch.tensor(points), torch.tensor(batches)).numpy()
        assert_allclose(found.sum(axis=0), 0, atol=1e-12)
        assert not found[kinds > 0].any()
        assert (found[(batches == 0) & (kinds == 0), 0] >= 0).all()
        assert found[batches == 1, 0].sum() < -0.5

    def test_the_information_dimension_has_its_known_values(self):
        activity = torch.tensor(np.random.default_rng(0).random((9, 512)))
        assert information_dimension(activity * torch.eye(512)[3]) == pytest.approx(0, abs=1e-6)
        assert information_dimension(0 * activity + 2) == pytest.approx(np.log(512), abs=1e-6)
        assert information_dimension(7 * activity) == pytest.approx(information_dimension(activity))

    @pytest.mark.parametrize("seed", range(5))
    def test_the_join_is_the_one_that_costs_least(self, seed):
        pairs = np.random.default_rng(seed).exponential(size=(6, 6)) ** 3
        pairs += pairs.T

        def cost(serves):
            return float(penalty(torch.tensor(serves.T @ pairs @ serves), 0.3))

        every = (np.where(np.arange(6) == b, a, np.arange(6)) for a, b in combinations(range(6), 2))
        least = min(cost(np.eye(6)[own]) for own in every)
        assert cost(joined(pairs, np.full(6, 50), 5, 0.3)) == pytest.approx(least, abs=1e-6)


class TestSAUCIE:
    def test_the_authors_two_boxes_are_two_clusters(self):
        kinds = np.arange(2000) // 1000
        X = np.random.default_rng(0).random((2000, 40)) - 3 + 5 * kinds[:, None]
        assert adjusted_rand_score(SAUCIE(max_iter=100).fit_predict(X), kinds) == 1

    def test_500_rows_need_no_tuning(self):
        rng = np.random.default_rng(0)
        kinds = np.repeat(range(4), [250, 150, 70, 30])
        clean = 1.5 * rng.normal(size=(4, 30))[kinds]
        X = named(clean + rng.normal(size=clean.shape))
        model = SAUCIE().fit(X)
        assert_array_equal(model.labels_, kinds)
        assert_array_equal(model.predict(X[::-1]), kinds[::-1])
        assert iso.embed.purity(model.embedding_, kinds) > 0.99
        denoised = model.denoise(X)
        assert denoised.index.equals(X.index)
        assert np.mean((denoised - clean) ** 2) < 0.15

    def test_a_number_of_clusters_is_kept(self):
        X = curve(400, 20)
        assert SAUCIE(n_clusters=7, **QUICK).fit(X).n_clusters_ == 7
        with pytest.raises(ValueError, match="n_clusters=7, but only 3 rows"):
            SAUCIE(n_clusters=7, **SMALL).fit(X[np.arange(60) % 3 * 100])

    @pytest.mark.parametrize("size", [1, 10])
    def test_a_shift_is_removed_and_ranks_are_kept(self, size):
        rng = np.random.default_rng(0)
        reference = np.linspace(-2, 2, 400)[:, None] * np.ones(10) + rng.normal(0, 0.1, (400, 10))
        shift, batch = size * rng.normal(size=10), np.repeat(["R", "N"], 400)
        X = np.vstack([reference, reference + shift])
        model = SAUCIE(**QUICK | {"max_iter": 1000}).fit(X, batch=batch)
        first, second = np.split(model.denoise(X, batch=batch), 2)
        assert np.abs((second - first).mean(axis=0)).mean() < 0.1 * np.abs(shift).mean()
        assert min(spearmanr(second[:, j], reference[:, j])[0] for j in range(10)) > 0.95
        assert_allclose(model.shifts_.loc["N"] - model.shifts_.loc["R"], shift, atol=0.2 * size)

    def test_batches_mix_and_types_that_they_do_not_share_stay_apart(self):
        rng = np.random.default_rng(0)
        batch, kinds = np.repeat([0, 0, 1, 1], 200), np.repeat([0, 1, 1, 2], 200)
        X = 2 * rng.normal(size=(3, 20))[kinds] + rng.normal(size=(2, 20))[batch]
        X += rng.normal(size=X.shape)
        model = SAUCIE(**QUICK).fit(X, batch=batch)
        assert iso.embed.mixing(X, batch, kinds) < 0.2
        assert iso.embed.mixing(model.embedding_, batch, kinds) > 0.9
        assert adjusted_rand_score(model.labels_, kinds) > 0.99
        assert_allclose(model.transform(X[-9:], batch=[1] * 9), model.embedding_[-9:], atol=1e-5)

    def test_a_batch_that_is_a_type_of_its_own_stays_apart(self):
        rng, kinds = np.random.default_rng(0), np.arange(900) % 3
        X = 2 * rng.normal(size=(3, 20))[kinds] + rng.normal(size=(900, 20))
        for batch in (kinds == 2, np.where(kinds == 2, 2, np.arange(900) % 2)):
            model = SAUCIE(**QUICK | {"max_iter": 150}).fit(X, batch=batch)
            assert adjusted_rand_score(model.labels_, kinds) > 0.99
            assert np.abs(model.shifts_).max(axis=None) < 0.3

    @pytest.mark.parametrize(("width", "copies"), [(2, 1), (3, 1), (20, 20)])
    def test_few_dimensions_and_copies_do_not_shatter_clusters(self, width, copies):
        X, kinds = blobs([0, 15, 30], 500 // copies, width)
        found = SAUCIE(**QUICK | {"max_iter": 150}).fit_predict(X.repeat(copies, axis=0))
        assert adjusted_rand_score(found, kinds.repeat(copies)) > 0.99

    def test_a_sorted_batch_joins_its_own_type(self):
        rng, kinds = np.random.default_rng(0), np.repeat([0, 1, 2, 2], [700, 100, 100, 200])
        batch = np.where(np.arange(1100) < 900, np.arange(1100) % 2, 2)
        X = 2 * rng.normal(size=(3, 20))[kinds] + rng.normal(size=(3, 20))[batch]
        X += rng.normal(size=X.shape)
        found = SAUCIE(**QUICK | {"max_iter": 150}).fit_predict(X, batch=batch)
        assert adjusted_rand_score(found, kinds) > 0.99

    def test_new_cells_need_a_known_batch(self):
        X, batch = curve(), ["a", "b"] * 100
        model = SAUCIE(**SMALL).fit(X, batch=batch)
        with pytest.raises(ValueError, match="Pass batch"):
            model.transform(X)
        with pytest.raises(ValueError, match="no batch 'c'"):
            model.predict(X[:2], batch=["a", "c"])

    def test_jurkat_and_293t_mix_within_their_types(self):
        table = pd.read_csv(published("batches/jurkat_293t_pcs.csv.gz"), index_col=0)
        batch, kinds = table["dataset"], table["cell_type"]
        model = SAUCIE(**QUICK).fit(table.select_dtypes("number"), batch=batch)
        assert iso.embed.mixing(model.embedding_, batch, kinds) > 0.8
        assert adjusted_rand_score(model.labels_, kinds) > 0.98


def test_anndata_functions_write_what_survives_a_file(cells, tmp_path):
    iso.pp.normalize(cells)
    iso.tl.phate(cells)
    model, gene = iso.tl.grae(cells, basis="phate", **SMALL), cells.var_names[5]
    assert_array_equal(model.target_, cells.obsm["X_phate"])
    assert_allclose(model.transform(cells.to_df("normalized")), model.embedding_, atol=1e-6)
    with pytest.raises(ValueError, match="looks like raw counts"):
        model.transform(cells)
    del cells.layers["normalized"], cells.uns["normalized"]
    assert iso.tl.saucie(cells, "sample", genes=range(9, 60), impute=gene, **SMALL) is None
    cells.write_h5ad(tmp_path / "cells.h5ad")
    read = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert_array_equal(read.obsm["X_grae"], model.embedding_)
    X = iso.counts.normalize(cells.X)[:, np.r_[5, 9:60]]
    expected = SAUCIE(**SMALL).fit(X, batch=cells.obs["sample"])
    assert_allclose(read.obsm["X_saucie"], expected.embedding_, atol=1e-5)
    assert_array_equal(read.obs["saucie_cluster"].cat.codes, expected.labels_)
    denoised = expected.denoise(X, batch=cells.obs["sample"], genes=[0])
    assert_allclose(read.obsm["saucie_imputed"][[gene]], denoised, atol=1e-5)
    assert_array_equal(iso.pl.training(model).lines[1].get_ydata(), model.history_["held_out"])
    with pytest.raises(ValueError, match="cannot be imputed from use_rep"):
        iso.tl.saucie(cells, use_rep="phate", impute=gene)
