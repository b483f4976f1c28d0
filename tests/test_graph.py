import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, named, sheet
from scipy import linalg, sparse
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.neighbors import kneighbors_graph

from isotherm import Graph
from isotherm.graph import Landmarks, chebyshev_filter, find_landmarks, largest_eigenvalue
from isotherm.graph._chebyshev import chebyshev_series


@pytest.mark.parametrize(
    "settings",
    [{}, {"knn": 12, "decay": 3}, {"decay": 1}, {"decay": None}, {"decay": 1, "knn_max": 15}],
)
def test_kernel_matches_its_formula(settings):
    X = sheet(300)
    built = Graph.from_data(X, **settings)
    assert_allclose(built.kernel.toarray(), slow.kernel(X, **settings), atol=1e-10)
    assert_allclose(built.diff_op.sum(axis=1), 1)
    assert not built.W.diagonal().any()


def test_the_bandwidth_neighbour_has_affinity_one_over_e():
    W = Graph.from_data([[0.0], [1.0]]).W
    assert W[0, 1] == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_kernel_ignores_rotation_shift_and_units(scale, shift):
    X = sheet(300)
    moved = X @ ortho_group.rvs(X.shape[1], random_state=0) * scale + shift
    assert_allclose(Graph.from_data(moved).kernel.toarray(), slow.kernel(X), atol=1e-6)


@pytest.mark.parametrize("knn_dist", ["precomputed", "precomputed_distance"])
def test_precomputed_distances_give_the_same_kernel(knn_dist):
    X = sheet(200)
    built = Graph.from_data(cdist(X, X), knn_dist=knn_dist)
    assert_allclose(built.kernel.toarray(), slow.kernel(X), atol=1e-10)


def test_an_absent_distance_is_not_a_neighbour():
    X = sheet(200)
    built = Graph.from_data(kneighbors_graph(X, 14, mode="distance"), knn_dist="precomputed")
    assert_allclose(built.kernel.toarray(), slow.kernel(X, knn_max=14), atol=1e-10)


def test_a_given_affinity_is_kept_and_not_written_to():
    K = slow.kernel(sheet(100))
    K.flags.writeable = False
    assert_allclose(Graph.from_data(K, knn_dist="precomputed").kernel.toarray(), K)


def test_a_labelled_matrix_is_matched_by_name():
    K = named(slow.kernel(sheet(50)))
    K.columns = K.index
    assert_allclose(Graph(K.iloc[:, ::-1]).kernel.toarray(), K)


def test_an_adjacency_matrix_gets_a_unit_diagonal():
    assert Graph([[0, 1], [1, 0]]).kernel.toarray().tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("W", "message"), [(np.ones((2, 3)), "must be square"), (-np.ones((2, 2)), "Negative")]
)
def test_a_matrix_that_is_no_affinity_is_refused(W, message):
    with pytest.raises(ValueError, match=message):
        Graph(W)


def test_components_are_numbered_from_the_largest():
    X, labels = blobs([0, 100, 100])
    assert_array_equal(Graph.from_data(X).components, labels == 0)


def test_landmarks_sum_the_walk_over_their_parts():
    graph = Graph.from_data(sheet(400))
    found = find_landmarks(graph, 40, 0)
    links = graph.node_kernel.toarray() @ np.eye(found.labels.max() + 1)[found.labels]
    assert_allclose(found.transitions.toarray(), slow.walk(links), atol=1e-12)
    assert_allclose(slow.walk(found.kernel), slow.walk(links.T) @ slow.walk(links), atol=1e-12)


def test_one_landmark_a_cell_is_two_steps_of_the_walk():
    graph = Graph.from_data(sheet(100))
    step = graph.walk().toarray()
    found = Landmarks.from_labels(graph, np.arange(100))
    assert_allclose(slow.walk(found.kernel), step @ step, atol=1e-12)


def test_no_landmark_spans_two_components():
    graph = Graph.from_data(blobs([0, 50, 100], 300)[0])
    found = find_landmarks(graph, 60, 0)
    assert_array_equal(found.components[found.labels], graph.node_components)


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-10])
@pytest.mark.parametrize("time", [0.1, 3, 200])
def test_chebyshev_filter_meets_its_tolerance(time, tol):
    L = slow.laplacian(slow.kernel(sheet(250)))
    signals = np.linalg.qr(np.random.default_rng(0).normal(size=(250, 3)))[0]
    top = largest_eigenvalue(sparse.csr_array(L))
    assert top == pytest.approx(np.linalg.eigvalsh(L)[-1], rel=1e-4)
    filtered = chebyshev_filter(
        sparse.csr_array(L), signals, lambda x: np.exp(-time * x), 1.01 * top, tol=tol
    )
    assert np.linalg.norm(filtered - linalg.expm(-time * L) @ signals, axis=0).max() < tol


def test_chebyshev_order_is_no_higher_than_needed():
    assert len(chebyshev_series(lambda x: x**3, 2.0)) == 4
    assert len(chebyshev_series(lambda x: np.exp(-60 * x), 1.0, 1e-7)) <= 32
