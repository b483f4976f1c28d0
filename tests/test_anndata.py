import inspect

import anndata
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import disparity
from sklearn.metrics import adjusted_rand_score

import isotherm as iso


@pytest.fixture
def normalized(cells):
    iso.pp.normalize(cells)
    return cells


@pytest.fixture
def searches(monkeypatch):
    """A list that grows by one for each neighbour search."""
    calls, search = [], iso.Neighbors.search
    monkeypatch.setattr(iso.Neighbors, "search", lambda *args: calls.append(1) or search(*args))
    return calls


def analyse(adata, **options):
    iso.tl.phate(adata, **options)
    iso.pp.magic(adata, t=3, **options)
    iso.tl.meld(adata, "condition", **options)


def test_functions_give_what_the_estimators_give(normalized):
    X = normalized.layers["normalized"]
    analyse(normalized)
    assert disparity(normalized.obsm["X_phate"], iso.PHATE().fit_transform(X)) < 1e-8
    assert_allclose(normalized.layers["magic"], iso.MAGIC(t=3).fit_transform(X), atol=1e-5)
    expected = iso.MELD().fit(X, normalized.obs["condition"]).likelihoods_
    assert_allclose(normalized.obsm["meld_likelihood"], expected, atol=1e-6)


@pytest.mark.parametrize("prepare", [iso.pp.neighbors, lambda adata: None])
def test_one_search_serves_every_method(normalized, searches, prepare):
    prepare(normalized)
    analyse(normalized)
    iso.tl.phate(normalized, decay=10, knn=8)
    assert len(searches) == 1


def test_changed_data_is_searched_again(normalized):
    iso.tl.phate(normalized)
    normalized.layers["normalized"] = normalized.layers["normalized"][::-1]
    iso.tl.phate(normalized)
    expected = iso.PHATE().fit_transform(normalized.layers["normalized"])
    assert disparity(normalized.obsm["X_phate"], expected) < 1e-8


def test_a_subset_gets_whole_neighbour_lists(normalized):
    iso.pp.neighbors(normalized)
    half = normalized[::2].copy()
    iso.tl.phate(half)
    expected = iso.PHATE().fit_transform(half.obsm["X_isotherm_pca"])
    assert disparity(half.obsm["X_phate"], expected) < 1e-8


def test_measured_data_is_left_alone_and_a_repeat_is_the_same(cells):
    cells.raw = cells
    counts = cells.X.copy()
    iso.pp.normalize(cells)
    iso.pp.magic(cells, genes=["gene9", "gene2"])
    first = cells.obsm["magic"].copy()
    iso.pp.normalize(cells)
    iso.pp.magic(cells, genes=["gene9", "gene2"])
    pd.testing.assert_frame_equal(cells.obsm["magic"], first)
    assert first.columns.tolist() == ["gene9", "gene2"]
    assert "magic" not in cells.layers
    assert (counts != cells.X).nnz == (counts != cells.raw.X).nnz == 0


def test_copy_leaves_the_input_alone(normalized):
    assert "X_phate" in iso.tl.phate(normalized, copy=True).obsm
    assert list(normalized.obsm) == ["latent"]


def test_the_graph_and_the_values_can_come_from_different_data(cells):
    cells.layers["roots"] = cells.X.sqrt()
    iso.pp.magic(cells, layer="roots", use_rep="latent", t=2)
    expected = iso.MAGIC(t=2).fit_transform(cells.layers["roots"], graph=cells.obsm["latent"])
    assert_allclose(cells.layers["magic"], expected, atol=1e-5)


def test_results_survive_a_file(normalized, tmp_path):
    normalized.obs["condition"] = normalized.obs["condition"].cat.rename_categories(["+/+", "-/-"])
    iso.pp.neighbors(normalized, knn=7)
    analyse(normalized, random_state=np.random.default_rng(0))
    with anndata.settings.override(allow_write_nullable_strings=True):
        normalized.write_h5ad(tmp_path / "cells.h5ad")
    again = iso.read(tmp_path / "cells.h5ad")
    assert_array_equal(again.obsm["meld_likelihood"], normalized.obsm["meld_likelihood"])
    iso.tl.phate(again)
    assert again.uns["phate"]["knn"] == 7
    assert disparity(again.obsm["X_phate"], normalized.obsm["X_phate"]) < 1e-6


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 30}, TypeError, "'k'"),
        ({"layer": "normalised"}, KeyError, "Did you mean 'normalized'"),
        ({"use_rep": "harmony"}, KeyError, "no 'harmony' in obsm"),
        ({"neighbors_key": "neighbors"}, KeyError, "Run pp.neighbors"),
        ({"use_rep": "latent", "layer": "normalized"}, ValueError, "use_rep defines the graph"),
    ],
)
def test_wrong_keys_are_named(normalized, options, error, message):
    with pytest.raises(error, match=message):
        iso.tl.phate(normalized, **options)


@pytest.mark.filterwarnings("ignore")  # scanpy's own
class TestScanpy:
    @pytest.fixture
    def sc(self):
        return pytest.importorskip("scanpy")

    @pytest.fixture
    def lazy_umap(self, monkeypatch):
        """Importing umap compiles every loop that has a signature, which takes most of a minute."""

        def on_first_call(first=None, **options):
            return numba.jit(first if inspect.isfunction(first) else None, **options)

        with monkeypatch.context() as patch:
            patch.setattr(numba, "njit", on_first_call)
            pytest.importorskip("umap")

    @pytest.fixture
    def types(self):
        cells = iso.datasets.clusters(400, 300, n_clusters=3)
        iso.pp.normalize(cells)
        return cells

    def test_scanpy_works_on_our_graph_and_map(self, sc, types, lazy_umap):
        iso.pp.neighbors(types)
        iso.tl.phate(types)
        sc.tl.leiden(types, resolution=0.05, neighbors_key="isotherm", flavor="igraph")
        assert adjusted_rand_score(types.obs["leiden"], types.obs["cluster"]) > 0.95
        sc.tl.umap(types, neighbors_key="isotherm", maxiter=50)
        assert iso.embed.purity(types.obsm["X_umap"], types.obs["cluster"]) > 0.95
        ax = sc.pl.embedding(types, "phate", color="leiden", show=False)
        assert len(ax.collections[0].get_offsets()) == types.n_obs

    @pytest.mark.parametrize("options", [{}, {"knn": 8}])
    def test_we_work_on_scanpys_graph(self, sc, types, options):
        types.obsm["X_pca"] = iso.Neighbors.from_data(types.layers["normalized"], n_pca=20).scores()
        sc.pp.neighbors(types, use_rep="X_pca", method="gauss")
        iso.tl.phate(types, neighbors_key="neighbors", **options)
        assert iso.embed.purity(types.obsm["X_phate"], types.obs["cluster"]) > 0.95


def test_stored_neighbours_are_never_dropped_or_kept_in_silence(cells):
    iso.pp.neighbors(cells)
    iso.pp.normalize(cells)
    with pytest.raises(ValueError, match=r"before pp\.normalize"):
        iso.tl.phate(cells)
    iso.pp.neighbors(cells, use_rep="latent", n_pca=20)
    iso.tl.phate(cells, knn_dist="euclidean")
    assert (
        disparity(cells.obsm["X_phate"], iso.PHATE(n_pca=20).fit_transform(cells.obsm["latent"]))
        < 1e-8
    )
    with pytest.raises(ValueError, match="n_pca=100 cannot act"):
        iso.tl.phate(cells, n_pca=100)


def test_an_old_clustering_does_not_outlive_its_map(normalized):
    iso.tl.phate(normalized, n_clusters=3)
    iso.tl.phate(normalized, t=5)
    assert "phate_cluster" not in normalized.obs


def test_denoise_gives_what_the_estimator_gives(cells):
    cells.var["symbol"] = cells.var_names.str.upper()
    iso.pp.normalize(cells)
    iso.pp.denoise(cells)
    assert_allclose(cells.layers["denoised"], iso.CountDenoiser().fit_transform(cells.X))
    expected = cells.layers["denoised"][:, [7, 3]]
    iso.pp.denoise(cells, genes=["GENE7", "gene3"])
    assert_allclose(cells.obsm["denoised"][["gene7", "gene3"]], expected, rtol=1e-5)
    assert cells.uns["denoised"]["blend"].index.tolist() == ["gene7", "gene3"]


@pytest.mark.parametrize("name", ["magic", "denoise"])
def test_antibodies_do_not_change_how_genes_are_denoised(cells, name):
    tags = np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(1, 900, (600, 9)))
    names = [*cells.var_names, *(f"P{i}_TotalSeqB" for i in range(9))]
    both = anndata.AnnData(np.hstack([cells.X.toarray(), tags]), var=pd.DataFrame(index=names))
    for adata in (cells, both):
        iso.pp.normalize(adata)
        getattr(iso.pp, name)(adata, genes=["gene1", "gene2"], key_added="out")
    assert_allclose(both.obsm["out"], cells.obsm["out"], rtol=0.01, atol=0.02)


def test_an_empty_cell_is_not_given_a_profile(cells):
    cells.X = cells.X.multiply((np.arange(600) != 5)[:, None]).tocsr()
    for step in (iso.pp.normalize, iso.pp.magic, iso.pp.denoise):
        with pytest.raises(ValueError, match="all zero: 'cell5'"):
            step(cells)


def test_comparisons_give_what_the_functions_give(normalized):
    X, obs = normalized.layers["normalized"], normalized.obs
    expected = iso.compare.abundance_test(X, obs["condition"], obs["sample"], control="treated")
    iso.tl.abundance_test(normalized, "condition", "sample", control="treated")
    for name in ("log2_fold_change", "qvalue"):
        assert_allclose(normalized.obs[f"abundance_{name}"], expected[name], atol=1e-4)
    assert normalized.uns["abundance"]["contrasts"]["contrast"][0] == "control vs treated"
    assert normalized.uns["abundance"]["samples"]["n_cells"].sum() == 600
    iso.tl.vertex_frequency_cluster(normalized, "condition", n_clusters=3)
    clusters = iso.VertexFrequencyCluster(3).fit_predict(X, obs["condition"])
    assert adjusted_rand_score(normalized.obs["vertex_frequency_cluster"], clusters) > 0.99


def test_each_other_level_gets_a_contrast_and_no_old_one_stays(normalized):
    normalized.obs["arm"] = np.array(list("aabbcc"))[normalized.obs["sample"].cat.codes]
    iso.tl.abundance_test(normalized, "condition", "sample")
    iso.tl.abundance_test(normalized, "arm", "sample", control="b")
    assert normalized.obs.filter(like="qvalue").columns.tolist() == [
        "abundance_a_qvalue",
        "abundance_c_qvalue",
    ]
