"""Operators, solves and cuts."""

import graphs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, named
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import isotherm as iso
from isotherm import signals

W = graphs.pieces()
F = np.random.default_rng(0).normal(size=(20, 3))


@pytest.fixture(scope="module")
def cloud():
    return graphs.cloud(2500)


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "random_walk"])
def test_laplacians(kind):
    assert_allclose(
        signals.laplacian(W + 3 * np.eye(20), kind).toarray(), graphs.laplacian(W, kind)
    )


def test_gradient_and_variation():
    L, gradient = graphs.laplacian(W), signals.gradient(W, np.eye(20))
    assert_allclose(gradient.T @ gradient, L, atol=1e-12)
    assert len(gradient) == len(signals.edges(W)) == np.count_nonzero(W) / 2
    expected = np.einsum("ij,ijk->ik", W, (F[:, None] - F) ** 2)
    assert_allclose(signals.local_variation(W, F + 1e6), expected, rtol=1e-7)
    assert_allclose(signals.global_variation(W, F), np.diag(F.T @ L @ F))
    assert signals.global_variation(W, F[:, 0]) == pytest.approx(expected[:, 0].sum() / 2)


def test_smoothness_ranks_planted_genes_first():
    rng, x = np.random.default_rng(0), np.linspace(0, 9, 400)[:, None]
    counts = rng.poisson(
        np.hstack([np.full((400, 70), 2), 2 + 2 * np.sin(x + np.arange(5)), 0 * x])
    )
    scores = signals.smoothness(graphs.path(400), sparse.csr_array(counts))
    assert set(scores.index[:5]) == set(range(70, 75))
    assert abs(scores[range(70)].mean()) < 0.03
    assert np.isnan(scores[75])


def test_every_kind_of_graph_and_signal_gives_the_same():
    X = named(np.random.default_rng(0).normal(size=(60, 4)))
    graph, f = iso.Graph.from_data(X), X["g0"]
    expected = signals.heat(graph.W.toarray(), f.to_numpy(), 1)
    cells = iso.datasets.tree(60, 5)
    cells.obs_names, cells.obsp["connectivities"] = X.index, sparse.csr_matrix(graph.W)
    table = pd.DataFrame(graph.W.toarray(), X.index, X.index)
    for given in (graph, graph.neighbors, cells, table.iloc[::-1], sparse.coo_matrix(graph.W)):
        assert_allclose(signals.heat(given, f, 1), expected, atol=2e-6)
    shuffled = signals.heat(graph, f.sample(frac=1, random_state=0), 1)
    assert (shuffled.name, shuffled.index[0] != "c0") == ("g0", True)
    assert_allclose(shuffled[X.index], expected, atol=2e-6)
    single = signals.heat(graph, sparse.csr_array(X.to_numpy(np.float32)), 1)
    assert single.dtype == np.float32
    assert_allclose(single[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("graph", "f", "message"),
    [
        (np.triu(W), F, "directed"),
        (-W, F, "Negative values"),
        (W[:5], F, "must be square"),
        (W, F[:5], "has 20 cells, but f has 5"),
        (W, np.where(F > 2, np.nan, F) * [1, 1, np.nan], "NaN"),
    ],
)
def test_bad_input_is_named(graph, f, message):
    with pytest.raises(ValueError, match=message):
        signals.heat(graph, f, 1)


def test_the_six_node_circuit():
    names = list("sabcdt")
    circuit = pd.DataFrame(0.0, names, names)
    for i, j in ("sa", "sd", "dt", "bt", "ab", "ac", "bc"):
        circuit.loc[i, j] = circuit.loc[j, i] = 1
    assert_allclose(signals.harmonic(circuit, ["s", "t"], [1, 0]), [1, 0.625, 0.375, 0.5, 0.5, 0])
    assert signals.effective_resistance(circuit, "s", "t") == pytest.approx(8 / 7)
    assert signals.commute_time(circuit, "s", "t") == pytest.approx(16)


def test_harmonic_extension_is_linear_on_a_long_path_and_missing_where_nothing_is_fixed():
    assert_allclose(
        signals.harmonic(graphs.path(50_001), [50_000, 0], [5, 0]),
        np.arange(50_001) / 1e4,
        atol=1e-7,
    )
    extended = signals.harmonic(W, [0, 19], [[2, 1], [7, 0]])
    assert_allclose(extended, [[2, 1]] * 12 + [[np.nan] * 2] * 7 + [[7, 0]])


def test_iterative_solves_match_dense_ones(cloud):
    L, values = graphs.laplacian(cloud), np.random.default_rng(0).normal(size=(4, 2))
    assert not iso.graph._solve.is_cheap_to_factor(signals.Domain.of(cloud).laplacian())
    expected = np.linalg.solve(L[4:, 4:], -L[4:, :4] @ values)
    assert_allclose(signals.harmonic(cloud, range(4), values)[4:], expected, atol=1e-8)
    inverse = np.linalg.inv(L + 1 / 2500)
    i, j = np.arange(40), np.arange(100, 140)
    exact = inverse[i, i] + inverse[j, j] - 2 * inverse[i, j]
    assert_allclose(signals.effective_resistance(cloud, i, j), exact, rtol=1e-8)
    errors = signals.effective_resistance(cloud, i, j, n_probes=200) / exact - 1
    assert 0.03 < errors.std() < 0.15
    assert abs(errors.mean()) < 0.05


def test_resistances_along_edges_sum_to_the_rank_and_are_infinite_across_components():
    edges = signals.edges(W)
    assert edges["weight"] @ signals.effective_resistance(
        W, edges["i"], edges["j"]
    ) == pytest.approx(17)
    assert_array_equal(signals.commute_time(W, [0, 0, 19], [15, 19, 19]), [np.inf, np.inf, 0])


def test_pagerank():
    degrees = W.sum(axis=1)
    assert_allclose(
        signals.pagerank(W, personalization=degrees), degrees / degrees.sum(), atol=1e-9
    )
    links, restart = np.triu(W) + np.diag(np.arange(20) == 3), np.arange(20) / 190
    out = links.sum(axis=1, keepdims=True)
    walk = np.where(out > 0, links / np.where(out > 0, out, 1), restart)
    expected = np.linalg.solve(np.eye(20) - 0.9 * walk.T, 0.1 * restart)
    assert_allclose(
        signals.pagerank(links, alpha=0.9, personalization=np.arange(20)), expected, atol=1e-9
    )
    assert_allclose(signals.pagerank(iso.Graph(W)), signals.pagerank(W), atol=1e-9)


def test_transferred_labels_are_the_harmonic_extension():
    labels = pd.Series([None] * 20, dtype=object)
    labels[[0, 5, 9]] = "a", "b", "b"
    found = signals.transfer_labels(W, labels)
    expected = signals.harmonic(W, [0, 5, 9], [[1, 0], [0, 1], [0, 1]])
    assert_allclose(found.probabilities, expected, atol=1e-6)
    assert_allclose(found.uncertainty, np.nan_to_num(1 - expected.max(axis=1), nan=1), atol=1e-6)
    assert found.labels.isna().tolist() == [False] * 12 + [True] * 8
    assert signals.transfer_labels(graphs.path(4), [3, -1, -1, 5]).labels.tolist() == [3, 3, 5, 5]


def test_labels_cross_a_bottleneck(cloud):
    joined = sparse.block_diag([cloud, cloud], format="lil")
    joined[0, 2500] = joined[2500, 0] = 1e-3
    labels = np.full(5000, -1)
    labels[:1000], labels[0] = 0, 1
    found = signals.transfer_labels(joined, labels)
    assert (found.labels[2500:] == 1).all()
    assert found.uncertainty[2500:].max() < 0.01


def test_spectral_clustering_follows_shapes_and_leaves_out_strays():
    rng = np.random.default_rng(0)
    angle, ring = rng.uniform(0, 2 * np.pi, 900), np.arange(900) % 3
    points = (1 + ring + rng.normal(0, 0.05, 900))[:, None] * np.column_stack(
        [np.cos(angle), np.sin(angle)]
    )
    rings = iso.Graph.from_data(points, knn=15).W.tolil()
    for bridges in (0, 1):
        rings[0, 1] = rings[1, 0] = 0.1 * bridges
        labels = signals.spectral_clustering(sparse.block_diag([rings, [[0]]]), 3)
        assert (adjusted_rand_score(ring, labels[:-1]), labels[-1]) == (1, -1)
    assert signals.spectral_clustering(W, 2).tolist() == [0] * 12 + [1] * 7 + [-1]


def test_a_balanced_cut_is_the_planted_one_and_obeys_cheeger():
    points, side = blobs([0, 4.5], 300, 3)
    weights = iso.Graph.from_data(points, knn=15).W.toarray()
    cut = signals.balanced_cut(weights)
    assert adjusted_rand_score(side, cut.side) > 0.9
    assert cut.weight == pytest.approx(weights[cut.side][:, ~cut.side].sum())
    assert cut.conductance == pytest.approx(cut.weight / weights[cut.side].sum())
    assert cut.lower_bound <= cut.conductance <= 2 * np.sqrt(cut.lower_bound)
    assert signals.balanced_cut(W).side.tolist() == [False] * 12 + [True] * 7 + [False]


def test_identical_cells_share_a_result():
    X = np.random.default_rng(0).normal(size=(80, 3))
    rows = np.append(np.arange(80), [7] * 30)
    graph = iso.Graph.from_data(X[rows])
    labels = np.where(rows < 4, rows % 2, -1)
    for result in (
        signals.pseudotime(graph, 0),
        signals.spectral_clustering(graph, 3),
        signals.transfer_labels(graph, labels).uncertainty,
    ):
        assert_array_equal(result, np.asarray(result)[rows])
    assert signals.heat(graph, rows, 2).sum() == pytest.approx(rows.sum())


@pytest.mark.parametrize("width", [*range(1, 10), 16, 31, 33, 70])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sparse_product_at_every_width(width, dtype):
    matrix = sparse.random_array((90, 90), density=0.05, format="csr", rng=0)
    dense, out = np.random.default_rng(0).normal(size=(2, 90, width)).astype(dtype)
    expected = 3 * (matrix @ dense) - 2 * dense + 0.5 * out
    assert_allclose(iso.core.sparse_product(matrix, dense, out, 0.5, 3, -2), expected, atol=1e-5)


def test_values_flows_and_positions_are_matched_by_name():
    names = list("abcde")
    line = pd.DataFrame(graphs.path(5).toarray(), names, names)
    assert_allclose(
        signals.harmonic(line, ["a", "e"], pd.Series({"e": 4, "a": 0})), range(5), atol=1e-9
    )
    flow = line * (np.arange(5) - np.arange(5)[:, None])
    assert_allclose(signals.potential(line, flow.iloc[::-1, ::-1]), np.arange(5) - 2, atol=1e-9)
    places, forward = pd.DataFrame({"x": range(5)}, names), line / 2 + flow / 4
    assert_allclose(signals.arrows(forward, places[::-1])[1:-1], 0.5)
    assert_allclose(
        signals.pagerank(line, personalization={"b": 1}),
        signals.pagerank(line, personalization=np.eye(5)[1]),
    )


@pytest.mark.parametrize("size", [100, 2500])
def test_a_weak_link_is_crossed_or_named(size):
    def joined(weight):
        weights = sparse.block_diag([graphs.cloud(size)] * 2, format="lil")
        weights[0, size] = weights[size, 0] = weight
        return weights

    assert_allclose(signals.harmonic(joined(1e-8), [0, 1], [1, 0])[size:], 1, atol=1e-3)
    for solve in (
        lambda W: signals.harmonic(W, [0, 1], [1, 0]),
        lambda W: signals.effective_resistance(W, 0, size),
    ):
        with pytest.raises(ValueError, match="too weak"):
            solve(joined(1e-14))
    assert signals.harmonic(joined(1e-14), [0, size], [1, 0])[1] == pytest.approx(1)
