import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import blobs, curve, named

import isotherm as iso
from isotherm import Graph


def crossing(graph, labels):
    """The share of the graph's weight that joins different labels."""
    links, labels = graph.W.tocoo(), np.asarray(labels)
    return np.average(labels[links.row] != labels[links.col], weights=links.data)


def distort(counts, batch):
    """Each batch captures each gene with its own efficiency."""
    rng = np.random.default_rng(0)
    efficiency = np.exp(-np.abs(rng.normal(size=(batch.max() + 1, counts.shape[1]))))
    return iso.counts.normalize(rng.binomial(counts.toarray().astype(int), efficiency[batch]))


def test_batches_mix_and_branches_stay():
    cells, batch = iso.datasets.tree(1500, 500), np.arange(1500) % 3
    X = distort(cells.X, batch)
    plain, aligned = Graph.from_data(X), Graph.from_data(X, batch=batch)
    assert crossing(plain, batch) < 0.05 < 0.55 < crossing(aligned, batch)
    assert crossing(aligned, cells.obs["branch"]) < crossing(plain, cells.obs["branch"]) + 0.02


def test_a_shift_far_beyond_the_biology_is_undone():
    X, batch = curve(400), np.arange(400) % 2
    shifted = Graph.from_data(X + 100 * batch[:, None], batch=batch).neighbors.scores()
    assert np.abs(shifted - X - (shifted - X).mean(axis=0)).max() < 0.5


def test_types_that_one_batch_has_alone_stay_apart():
    cells = iso.datasets.clusters(2000, 600, n_clusters=6)
    types = cells.obs["cluster"].to_numpy(int)
    batch = np.select([types == 2, types == 3], [0, 1], np.arange(2000) % 2)
    graph = Graph.from_data(distort(cells.X, batch), batch=batch)
    assert crossing(graph, types) < 0.01
    assert crossing(graph, batch) > 0.3


def test_two_pure_batches_join_their_parts_of_a_mixed_one():
    X, part = blobs([0, 15, 0, 15], 200)
    batch = np.array([0, 1, 2, 2])[part]
    graph = Graph.from_data(X + 4 * np.eye(3, 10, 1)[batch], batch=batch)
    assert crossing(graph, part % 2) == 0
    assert crossing(graph, batch) > 0.4


def test_order_names_and_a_single_batch_change_nothing():
    batch = np.arange(200) % 2
    X = named(curve() + batch[:, None])
    expected = Graph.from_data(X, batch=batch).kernel.toarray()
    again = Graph.from_data(X[::-1], batch=pd.Series(np.where(batch, "a", "z"), X.index))
    assert_allclose(again.kernel.toarray()[::-1, ::-1], expected, atol=1e-6)
    assert (Graph.from_data(X, batch=["one"] * 200).kernel != Graph.from_data(X).kernel).nnz == 0


def test_what_cannot_be_aligned_is_refused():
    X, batch = curve(), np.arange(200) % 2
    with pytest.raises(ValueError, match="200 batches for 200 cells"):
        Graph.from_data(X, batch=np.arange(200))
    with pytest.raises(ValueError, match="batch needs the data"):
        Graph.from_data(iso.Neighbors.from_data(X), batch=batch)
    with pytest.raises(ValueError, match="New cells cannot be placed"):
        iso.PHATE().fit(Graph.from_data(X, batch=batch)).transform(X[:5])
