import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from isotherm import core


def planted(n, width, seed=0):
    """Sparse, non-negative data with 12 strong components."""
    rng = np.random.default_rng(seed)
    rates = np.exp(rng.normal(size=(n, 12)) @ rng.normal(size=(12, width)) * 0.3 - 2.5)
    return np.sqrt(rng.poisson(rates))


@pytest.mark.parametrize("shape", [(400, 60), (50, 300), (300, 3500), (5000, 500)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pca_matches_the_svd_of_centred_data(shape, container):
    X = planted(*shape)
    matrix = core.as_matrix(container(X))
    fitted = core.pca(matrix, 20)
    exact = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:20] ** 2 / (len(X) - 1)
    assert_allclose(fitted.variances[:10], exact[:10], rtol=2e-3)
    assert_allclose(fitted.variances, exact, rtol=0.03)
    assert_allclose(fitted.loadings.T @ fitted.loadings, np.eye(20), atol=1e-4)
    assert_allclose(fitted.transform(matrix), (X - X.mean(axis=0)) @ fitted.loadings, atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pca_survives_an_offset_that_dwarfs_the_spread(container):
    X = planted(5000, 500)
    near, far = (core.as_matrix(container(X + shift)) for shift in (0, 1e7))
    assert_allclose(core.pca(far, 5).transform(far), core.pca(near, 5).transform(near), atol=5e-3)


def test_pca_keeps_small_components_beside_a_huge_one():
    X = planted(5000, 500)
    X[:, 0] = np.random.default_rng(0).normal(0, 2e4, len(X))
    exact = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:8] ** 2 / (len(X) - 1)
    assert_allclose(core.pca(core.as_matrix(X), 8).variances, exact, rtol=1e-4)


def test_pca_stops_at_the_rank():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 40))
    assert core.pca(core.as_matrix(X), 10).loadings.shape == (40, 3)


@pytest.mark.parametrize("seed", range(12))
def test_sparse_product_equals_scipy(seed):
    rng = np.random.default_rng(seed)
    n, m, width = rng.integers(1, 400), rng.integers(1, 300), rng.integers(1, 20)
    matrix = sparse.random_array((n, m), density=rng.random() / 5, format="csr", rng=rng)
    dense, out = rng.normal(size=(m, width)), rng.normal(size=(n, width))
    expected = matrix @ dense - out
    assert_allclose(core.sparse_product(matrix, dense, out, keep=-1.0), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_summary_is_the_same_for_every_container(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 4, size=rng.integers(2, 40, 2)) * (rng.random() < 0.9)
    X[rng.integers(len(X))] = 0
    forms = [X, X.astype(np.float64), sparse.coo_matrix(X), sparse.csc_array(X), pd.DataFrame(X)]
    for matrix in map(core.as_matrix, forms):
        summary = matrix.summary
        assert matrix.fingerprint == core.as_matrix(X).fingerprint
        assert_allclose(summary.variances, X.var(axis=0), atol=1e-12)
        assert_array_equal([summary.lows, summary.highs], [X.min(axis=0), X.max(axis=0)])
        assert_array_equal(matrix.row_sums(), X.sum(axis=1))
        first, copy_of = matrix.distinct_rows()
        assert len(first) == len(np.unique(X, axis=0))
        assert_array_equal(X[first[copy_of]], X)


def test_repeated_sparse_entries_add_up_without_changing_the_input():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [1, 1, 0], [0, 2, 3]), (2, 2))
    assert core.as_matrix(X).to_array().tolist() == [[0, 3], [4, 0]]
    assert X.data.tolist() == [1, 2, 4]


def test_top_eigenpairs_match_lapack():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(300, 300)) * 0.9 ** np.arange(300)
    A = factor @ factor.T
    values, vectors = core.top_eigenpairs(A.__matmul__, rng.normal(size=(300, 8)), 5, 1e-12)
    assert_allclose(values, np.linalg.eigvalsh(A)[::-1][:5])
    assert_allclose(A @ vectors, vectors * values, atol=1e-4)


def test_kmeans_labels_each_point_with_its_nearest_centre():
    points = np.random.default_rng(0).normal(size=(3000, 5))
    centers, labels = core.kmeans(points, 40, 0, outlying=0.25)
    assert_array_equal(labels, np.linalg.norm(points[:, None] - centers, axis=2).argmin(axis=1))
    assert np.bincount(labels).all()


@pytest.mark.parametrize(("n", "size"), [(0, 5), (1, 1), (7, 1), (10, 3), (1000, 999), (5, 0)])
def test_blocks_cover_the_range_once(n, size):
    parts = core.blocks(n, size)
    assert [i for part in parts for i in range(n)[part]] == list(range(n))
    assert all(part.stop - part.start <= max(1, size) for part in parts)


def test_threads_keep_order_pass_on_errors_and_restore_blas(threaded):
    threadpool_limits(3)  # unlike any limit below; the fixture undoes it
    before = threadpool_info()
    with core.working(n_jobs=2):
        assert list(core.imap(lambda i: i * i, range(50))) == [i * i for i in range(50)]
        with pytest.raises(ZeroDivisionError):
            core.each(lambda i: 1 / (i - 7), range(50))
    assert threadpool_info() == before


def test_one_job_stays_on_the_calling_thread():
    with core.working(n_jobs=1):
        assert set(core.imap(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_genes_are_found_by_name_position_or_mask():
    names = pd.Index(["a", "b", "c"])
    assert core.positions_of(["c", "a"], names, 3).tolist() == [2, 0]
    assert core.positions_of(1, names, 3).tolist() == [1]
    mask = pd.Series([True, False, False], ["c", "b", "a"])
    assert core.positions_of(mask, names, 3).tolist() == [2]
    with pytest.raises(ValueError, match=r"No gene is named 'B'\. Did you mean 'b'"):
        core.positions_of(["B"], names, 3)
    with pytest.raises(ValueError, match="Several genes are named 'a'"):
        core.positions_of("a", pd.Index(["a", "a"]), 2)
