"""Alignment, batch correction, boundaries, and the AnnData functions and plots of signals."""

import graphs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import published
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import isotherm as iso
from isotherm import signals
from isotherm.embed import mixing, purity


@pytest.fixture(scope="module")
def batches():
    """Four types, the last in one batch alone. Each type's batch effect is partly its own."""
    rng = np.random.default_rng(0)
    batch = np.arange(1200) % 2
    kind = rng.integers(3 + batch)
    clean = 3 * rng.normal(size=(4, 20))[kind] + rng.normal(size=(1200, 20))
    effects = rng.normal(size=20) + 0.5 * rng.normal(size=(4, 20))
    return clean + batch[:, None] * effects[kind], clean, batch, kind


def test_alignment_quality_tells_unmixed_and_wrongly_mixed_from_well_mixed(batches):
    X, clean, batch, kind = batches
    scrambled = clean.copy()
    scrambled[batch == 1] = np.random.default_rng(0).permutation(clean[batch == 1])
    apart, good, wrong = (
        signals.alignment_quality(iso.Graph.from_data(Z), batch, X) for Z in (X, clean, scrambled)
    )
    assert apart.mixing.mean() < 0.2
    assert good.mixing[kind < 3].mean() == pytest.approx(1, abs=0.1)
    assert good.mixing[kind == 3].mean() < 0.01
    assert good.distortion.median() < 1.3 < 3 < wrong.distortion.median()
    assert good.gene_distortion.max() < 2 < wrong.gene_distortion.median()


@pytest.mark.parametrize("n_empty", [0, 80])
def test_correction_mixes_batches_and_keeps_each_cells_own_detail(batches, n_empty):
    X, _, batch, kind = batches
    X = np.pad(X, ((0, 0), (0, n_empty)))
    found = signals.correct_batches(None, X, batch)
    assert mixing(X, batch, kind) < 0.3
    assert mixing(found.values, batch, kind) > 0.85
    assert purity(found.values, kind) > 0.995
    own = (batch == 1) & (kind == 0)
    assert np.corrcoef(pdist(found.values[own]), pdist(X[own]))[0, 1] > 0.99
    with pytest.raises(ValueError, match="no edge from the batches 0, 1"):
        signals.correct_batches(iso.Graph.from_data(X + 99 * batch[:, None]), X, batch)


def test_without_a_batch_effect_little_moves(batches):
    _, clean, batch, _ = batches
    found = signals.correct_batches(None, clean, batch)
    assert np.abs(found.values - clean).mean() < 0.06


def test_published_batches_are_mixed_and_labels_cross_them():
    lines = iso.read(published("batches/jurkat_293t_pcs.csv.gz"))
    islets = iso.read([published(f"batches/pancreas/{name}2016.h5ad") for name in ("wang", "xin")])
    for cells, batch, least in ((lines, "dataset", 0.99), (islets, "input", 0.95)):
        iso.pp.correct_batches(cells, batch)
        corrected, types = cells.obsm["X_corrected"], cells.obs["cell_type"]
        assert mixing(corrected, cells.obs[batch], types) > 0.85
        assert purity(corrected, types) > least
        is_known = cells.obs[batch] == cells.obs[batch].iloc[0]
        cells.obs["known"] = types.where(is_known)
        iso.tl.transfer_labels(cells, "known", batch=batch)
        assert (cells.obs["known_transferred"].astype(str) == types.astype(str))[
            ~is_known
        ].mean() > 0.93
        iso.tl.alignment_quality(cells, batch, neighbors_key="isotherm")
        assert cells.obs["alignment_distortion"].median() < 1.2


def test_the_boundary_score_peaks_where_one_type_turns_into_another():
    rng = np.random.default_rng(0)
    place, programs = rng.random((2000, 2)), rng.normal(0, 0.5, (3, 200))
    kind = 1 / (1 + np.exp((0.5 - place[:, :1]) / 0.03))
    X = iso.counts.normalize(rng.poisson(3 * np.exp(np.hstack([kind, 0.4 * place]) @ programs)))
    scores = signals.boundary_score(iso.Graph.from_data(X), X)
    assert roc_auc_score(np.abs(place[:, 0] - 0.5) < 0.05, scores) > 0.85


def test_the_boundary_score_finds_blood_cells_between_lineages():
    cells = iso.read(published("celltypes/pbmc3k.h5ad"))
    cells = cells[cells.obs["cell_type"].notna()].copy()
    for step in (iso.pp.normalize, iso.pp.variable_genes, iso.pp.neighbors, iso.tl.boundary_score):
        step(cells)
    lineage = pd.get_dummies(
        cells.obs["cell_type"].astype(str).replace(".* T$|NK", "T", regex=True)
    )
    own = (signals.knn_smooth(cells, lineage.astype(float)) * lineage).sum(axis=1)
    assert roc_auc_score(own < 0.9, cells.obs["boundary_score"]) > 0.85


@pytest.fixture(scope="module")
def analysed():
    cells = iso.datasets.splicing(500, 80)
    cells.obs["batch"] = np.arange(500) % 2
    cells.obs["stage"] = pd.cut(cells.obs["time"], 2, labels=["a/b", "c"]).where(
        cells.obs["batch"] == 0
    )
    iso.pp.normalize(cells)
    iso.tl.phate(cells)
    iso.tl.diffmap(cells, n_components=4)
    cells.uns["iroot"] = int(cells.obs["time"].argmin())
    for step in (
        iso.tl.pseudotime,
        iso.tl.branches,
        iso.tl.velocity,
        iso.tl.smoothness,
        iso.tl.boundary_score,
    ):
        step(cells)
    iso.tl.filter_signal(cells, "gene3", "heat", time=2)
    iso.tl.filter_signal(cells, "time", "spectral_filter", response=np.cos)
    iso.tl.transfer_labels(cells, "stage")
    iso.tl.spectral_cluster(cells, 3)
    iso.tl.alignment_quality(cells, "batch")
    iso.pp.correct_batches(cells, "batch")
    return cells


def test_anndata_functions_give_what_the_functions_do_and_survive_writing(analysed, tmp_path):
    iso.io.write_h5ad(analysed.copy(), tmp_path / "cells.h5ad")
    cells = iso.read(tmp_path / "cells.h5ad")
    X, obs = cells.layers["normalized"], cells.obs
    graph = iso.Graph.from_data(X)
    assert_allclose(cells.obsm["X_diffmap"][:, 1:], iso.DiffusionMap(4).fit_transform(X), atol=1e-3)
    assert_allclose(obs["pseudotime"], signals.pseudotime(graph, cells.uns["iroot"]), atol=1e-4)
    assert_allclose(obs["gene3_heat"], signals.heat(graph, X, 2)[:, 3], atol=1e-3)
    assert_allclose(cells.var["smoothness"], signals.smoothness(graph, X).sort_index(), atol=1e-4)
    assert_allclose(obs["boundary_score"], signals.boundary_score(graph, X), atol=1e-2)
    assert_array_equal(obs["spectral_cluster"].astype(int), signals.spectral_clustering(graph, 3))
    assert ((obs["stage_transferred"] == "c") == (obs["time"] > 10)).mean() > 0.97
    assert spearmanr(obs["velocity_pseudotime"], obs["time"])[0] > 0.98
    assert obs["alignment_mixing"].mean() == pytest.approx(1, abs=0.1)


def test_arrows_on_the_map_point_forward(analysed):
    analysed.obsm["line"] = np.column_stack([analysed.obs["time"], analysed.obs["batch"] / 10])
    assert (iso.pl.velocity(analysed, basis="line").collections[-1].U > 0).mean() > 0.9
    drawn = iso.pl.embedding(analysed, "diffmap").collections[0].get_offsets()
    assert_allclose(np.sort(drawn[:, 0]), np.sort(analysed.obsm["X_diffmap"][:, 1]))


def test_plots_of_signals_spectra_and_responses():
    ring, f = graphs.cycle(12), np.cos(np.arange(12) * np.pi / 2)
    edges, nodes = iso.pl.signal(ring, f).collections
    assert (len(edges.get_segments()), sorted(nodes.get_array())) == (12, sorted(f))
    x, y = iso.pl.spectrum({"wave": signals.fourier_transform(ring, f)}).lines[0].get_data()
    assert x[y.argmax()] == pytest.approx(2)
    x, y = iso.pl.filter_response({"cosine": np.cos, "one": lambda x: 1}, 4).lines[0].get_data()
    assert_allclose([x[-1], *y], [4, *np.cos(x)])
