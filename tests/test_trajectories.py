"""Diffusion maps, pseudotime, branches and velocity."""

import graphs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import blobs, disparity, published
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

import isotherm as iso
from isotherm import signals


def prepared(cells):
    iso.pp.normalize(cells)
    iso.pp.variable_genes(cells)
    iso.pp.neighbors(cells)
    return cells


@pytest.mark.parametrize("anisotropy", [0, 1])
def test_a_full_diffusion_map_keeps_diffusion_distances(anisotropy):
    W = graphs.pieces()[:19, :19]
    model = iso.DiffusionMap(18, t=2, anisotropy=anisotropy).fit(iso.Graph(W))
    W = W / np.outer(W.sum(axis=1), W.sum(axis=1)) ** anisotropy
    walk, rest = W / W.sum(axis=1, keepdims=True), W.sum(axis=1) / W.sum()
    assert_allclose(pdist(model.embedding_), pdist(walk @ walk / np.sqrt(rest)), atol=1e-9)
    assert_allclose(model.eigenvalues_, np.sort(np.linalg.eigvals(walk).real)[-2::-1], atol=1e-9)


def test_the_first_coordinates_tell_large_pieces_apart():
    points, labels = blobs([0, 50, 3000])
    embedding = iso.DiffusionMap(2).fit_transform(points).round(9)
    assert (
        adjusted_rand_score(labels, np.unique(embedding, axis=0, return_inverse=True)[1].ravel())
        == 1
    )


def test_a_network_a_contact_matrix_and_genotypes_are_mapped():
    grid = sparse.kronsum(graphs.path(20), graphs.path(30))
    truth = np.column_stack(np.divmod(np.arange(600), 20)) / [30, 20]
    assert disparity(iso.embed.spectral_layout(grid), truth) < 0.03
    apart = iso.embed.spectral_layout(sparse.block_diag([grid, grid, [[0]]]))
    assert iso.embed.purity(apart[:-1], np.arange(1200) // 600) == 1
    chromosome, people = iso.datasets.contacts(), iso.datasets.genotypes()
    folded = iso.PHATE(3, knn_dist="precomputed_affinity").fit_transform(chromosome.X)
    assert spearmanr(pdist(folded), pdist(chromosome.obsm["latent"]))[0] > 0.85
    assert disparity(iso.PHATE(n_pca=10, knn=15).fit_transform(people), people.obsm["latent"]) < 0.1


def test_pseudotime_is_the_accumulated_diffusion_distance():
    W = graphs.pieces()[:12, :12]
    times = signals.pseudotime(W, 3, n_dcs=12)
    W = W / np.outer(W.sum(axis=1), W.sum(axis=1))
    walk, rest = W / W.sum(axis=1, keepdims=True), W.sum(axis=1) / W.sum()
    visits = (np.linalg.inv(np.eye(12) - walk + rest) - np.eye(12)) / np.sqrt(rest)
    expected = np.linalg.norm(visits - visits[3], axis=1)
    assert_allclose(times, expected / expected.max(), atol=1e-9)
    assert (times[3], times.max()) == (0, 1)


def test_a_long_fine_trajectory_keeps_its_order():
    assert spearmanr(signals.pseudotime(graphs.path(20_000), 0), np.arange(20_000))[0] > 0.9999


def test_each_component_needs_a_root():
    W = graphs.pieces()
    with pytest.raises(ValueError, match="needs a root"):
        signals.pseudotime(W, None)
    with pytest.raises(ValueError, match="8 of 20 cells cannot be reached"):
        signals.pseudotime(W, 0)
    assert np.isnan(signals.pseudotime(W, 0, unreachable="nan")).sum() == 8
    times = signals.pseudotime(W, [0, 12, 19])
    assert (times[[0, 12, 19]].max(), times[:12].max(), times[12:].max()) == (0, 1, 1)


def test_pseudotime_on_the_tree():
    cells = prepared(iso.datasets.tree(3000, 500))
    iso.tl.pseudotime(cells, cells.obs["time"].idxmin())
    assert spearmanr(cells.obs["pseudotime"], cells.obs["time"])[0] > 0.95


def test_branches_and_their_genes_are_the_planted_ones():
    rng = np.random.default_rng(0)
    arm, along = np.arange(2500) % 5, rng.random(2500)
    parents = np.array([-1, 0, 0, 2, 2])
    starts = np.array(
        [[0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 0, 0, 0, 0], [1, 0, 1, 0, 0], [1, 0, 1, 0, 0]]
    )
    X = starts[arm] + np.eye(5)[arm] * along[:, None] + rng.normal(0, 0.02, (2500, 5))
    graph, X = iso.Graph.from_data(X, knn=10), X * [1, 1, 1, -1, 1]
    found = signals.branches(graph, signals.pseudotime(graph, (arm == 0) & (along < 0.01)))
    assert adjusted_rand_score(arm, found.labels) > 0.75
    true_arm = pd.crosstab(found.labels, arm).to_numpy().argmax(axis=1)
    assert np.append(true_arm, -1)[found.table["parent"]].tolist() == parents[true_arm].tolist()
    forks = np.abs(X[found.table["last_cell"][found.table["is_fork"]]])
    assert_allclose(forks, starts[[1, 3]], atol=0.2)
    genes = signals.branch_genes(found, sparse.csr_array(X), n_genes=1)
    assert genes["gene"].tolist() == true_arm.tolist()
    assert_allclose(genes["correlation"], np.where(true_arm == 3, -1, 1), atol=0.05)


def test_a_line_has_no_fork_and_unreached_cells_no_branch():
    weights = sparse.block_diag([graphs.path(300), graphs.path(5)])
    found = signals.branches(weights, signals.pseudotime(weights, 0, unreachable="nan"))
    assert (len(found.table), found.labels.isna().sum()) == (1, 5)


def test_blood_progenitors_fork_toward_red_and_white_cells():
    cells = prepared(iso.read(published("trajectory/paul2015.h5ad")))
    iso.tl.pseudotime(cells, cells.obs["cell_type2"] == "Multipotent progenitors")
    iso.tl.branches(cells)
    found = cells.uns["pseudotime_branch"]
    assert found["table"]["parent"].tolist() == [-1, 0, 0]
    assert {"Hba-a2", "Elane"} <= set(
        found["genes"].query("branch > 0 and correlation > 0")["gene"]
    )


def test_pseudotime_follows_the_embryos_age():
    cells = prepared(iso.read(published("trajectory/packer2019_worm_embryo.h5ad")))
    iso.tl.pseudotime(cells, cells.obs["embryo.time"].idxmin())
    assert spearmanr(cells.obs["pseudotime"], cells.obs["embryo.time"])[0] > 0.79


def test_the_potential_of_a_gradient_is_its_source_and_of_a_loop_is_flat():
    W, levels = graphs.pieces(), np.random.default_rng(0).normal(size=20)
    offsets = signals.potential(W, levels - levels[:, None]) - levels
    assert_allclose([np.ptp(offsets[:12]), np.ptp(offsets[12:19])], 0, atol=1e-9)
    turn = np.roll(np.eye(9), 1, axis=1)
    assert_allclose(signals.potential(graphs.cycle(9), turn - turn.T), 0, atol=1e-12)


@pytest.fixture(scope="module")
def kinetics():
    cells = iso.datasets.splicing(1000, 150, depth=1500)
    return cells, iso.Graph.from_data(iso.counts.normalize(cells.X))


def test_velocity_finds_the_direction_of_time_without_a_root(kinetics):
    cells, graph = kinetics
    found = signals.velocity(graph, cells.to_df("spliced"), cells.to_df("unspliced").iloc[:, ::-1])
    assert spearmanr(found.pseudotime, cells.obs["time"])[0] > 0.98
    assert found.velocities.corrwith(cells.to_df("true_velocity")).median() > 0.7
    assert (signals.arrows(found.transitions, cells.obs[["time"]]) > 0).mean() > 0.95
    assert_allclose(found.transitions.sum(axis=1), 1)
    assert found.cycling < 0.3
    assert found.reliability > 0.6


def test_cells_at_rest_have_no_reliable_velocity(kinetics):
    cells, graph = kinetics
    rng = np.random.default_rng(0)
    rates = signals.knn_smooth(graph, cells.X, 8)
    spliced, unspliced = rng.poisson(rates), rng.poisson(rates / 4)
    graph = iso.Graph.from_data(iso.counts.normalize(spliced))
    assert signals.velocity(graph, spliced, unspliced).reliability < 0.12


def test_pancreatic_ducts_become_endocrine_cells():
    cells = iso.read(published("formats/h5ad/pancreas_100obs_preprocessed.h5ad"))
    iso.tl.velocity(cells, neighbors_key="neighbors")
    trends = cells.to_df().corrwith(cells.obs["velocity_pseudotime"], method="spearman")
    assert trends["Spp1"] < -0.5 < 0.5 < trends["Chga"]
    assert cells.uns["velocity"]["reliability"] > 0.2


def test_equivalent_cells_get_one_time_and_infinite_times_no_branch():
    children = np.arange(1, 157)
    tree = sparse.csr_array((np.ones(156), (children, (children - 1) // 12)), (157, 157))
    times = signals.pseudotime(tree + tree.T, 0)
    assert max(np.ptp(times[1:13]), np.ptp(times[13:])) < 1e-6
    found = signals.branches(graphs.path(100), np.append(np.arange(90), [np.inf] * 10))
    assert found.labels.isna().tolist() == [False] * 90 + [True] * 10
