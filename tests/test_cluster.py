"""The heavy steps on a real cluster of worker processes."""

import os
import socket
import sys

import anndata
import h5py
import numpy as np
import pandas as pd
import psutil
import pytest
from files import counts
from numpy.testing import assert_allclose, assert_array_equal
from samples import sheet
from stores import assert_same_run, write

import isotherm as iso
from isotherm import cli

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.usefixtures("small_blocks")

OPTIONS = "--condition", "condition", "--sample", "sample", "--n-denoised", "20"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("workers")),
        silence_logs=50,
    ) as cluster:
        yield cluster


def forbid_reading_here(monkeypatch):
    def refuse(*_):
        raise AssertionError("The client read a block.")

    monkeypatch.setattr("isotherm.core._cluster._here", refuse_blocks(iso.core._cluster._here))
    monkeypatch.setattr("isotherm.core._containers._InFile.__getitem__", refuse)


def refuse_blocks(evaluate):
    def checked(function, arguments):
        assert not arguments.needs, "The client fetched a block."
        return evaluate(function, arguments)

    return checked


def test_the_command_on_a_cluster_gives_the_result_of_memory(
    cells, cluster, tmp_path, monkeypatch, never_whole, threaded
):
    monkeypatch.chdir(tmp_path)
    write(cells[:250].copy(), tmp_path / "a.h5ad", compression="gzip")
    write(cells[250:].copy(), tmp_path / "b.h5ad")
    assert cli.main(["run", "a.h5ad", "b.h5ad", "-o", "memory", *OPTIONS]) == 0
    with monkeypatch.context() as patch:
        forbid_reading_here(patch)
        address = "--scheduler", cluster.scheduler_address
        assert cli.main(["run", "a.h5ad", "b.h5ad", "-o", "cluster", *address, *OPTIONS]) == 0
    assert_same_run(iso.read("cluster/result.h5ad"), iso.read("memory/result.h5ad"))


def test_a_dask_array_runs_on_the_current_client(cells, cluster, tmp_path, monkeypatch):
    with h5py.File(write(cells, tmp_path / "cells.h5ad")) as file, distributed.Client(cluster):
        X = anndata.experimental.read_elem_lazy(file["X"], chunks=(170, 150))
        lazy = anndata.AnnData(X, obs=cells.obs, var=cells.var)
        forbid_reading_here(monkeypatch)
        for adata in (lazy, cells):
            iso.pp.normalize(adata)
            iso.pp.neighbors(adata, n_pca=20)
            iso.pp.magic(adata, t=2)
    assert_allclose(lazy.obsm["X_isotherm_pca"], cells.obsm["X_isotherm_pca"], atol=1e-9)
    assert_allclose(lazy.layers["magic"], cells.layers["magic"], rtol=1e-5)


def test_the_approximate_search_runs_on_the_workers(cluster, tmp_path, monkeypatch):
    X = sheet(9000).astype(np.float32)
    expected = iso.Neighbors.from_data(X, n_pca=10)
    stored = iso.read(write(anndata.AnnData(X), tmp_path / "points.zarr"), backed=True)
    with distributed.Client(cluster):
        monkeypatch.setattr("isotherm.core._cluster._here", None)
        found = iso.Neighbors.from_data(stored, n_pca=10)
        stored.X.kept()
        monkeypatch.undo()
    assert_array_equal(stored.X[:9], X[:9])  # the workers' copy is gone with the client
    assert found.recall < 1
    assert_array_equal(found.indices, expected.indices)


def test_a_worker_that_is_killed_in_mid_run_changes_nothing(cells, cluster, tmp_path, monkeypatch):
    expected, gather, killed = (
        iso.CountDenoiser().fit_transform(cells),
        iso.core._cluster._gather,
        [],
    )

    def gather_and_kill(tasks, client, label):
        for result in gather(tasks, client, label):
            # Both workers now hold sorted counts that the remaining panels need.
            if label == "Cross-validation" and not killed:
                killed.append(client.run(os.getpid).popitem()[1])
                psutil.Process(killed[0]).kill()
            yield result

    monkeypatch.setattr(iso.core._cluster, "_gather", gather_and_kill)
    stored = iso.read(write(cells, tmp_path / "cells.h5ad"), backed=True)
    with distributed.Client(cluster) as client:
        found = iso.CountDenoiser().fit_transform(stored)
        assert killed[0] not in client.run(os.getpid).values()
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4)


def test_a_cluster_that_cannot_serve_is_named(cells, cluster, tmp_path, monkeypatch, capsys):
    def error(path, address=cluster.scheduler_address):
        assert cli.main(["run", path, "-o", "out", "--scheduler", address]) == 1
        return capsys.readouterr().err

    monkeypatch.chdir(tmp_path)
    write(cells, tmp_path / "in.h5ad")
    counts().to_csv("in.csv")
    assert "workers cannot read in.csv" in error("in.csv")
    monkeypatch.setattr("isotherm.pipeline._cluster.__version__", "0.0")
    assert f"has isotherm {iso.__version__}, and not 0.0" in error("in.h5ad")
    monkeypatch.setattr("isotherm.pipeline._cluster._PATIENCE", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        assert "No Dask scheduler answers" in error(
            "in.h5ad", f"127.0.0.1:{silent.getsockname()[1]}"
        )
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install 'dask[distributed]'" in error("in.h5ad")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "in.h5ad"]


@pytest.mark.parametrize("x", [None, np.arange(40) % 2], ids=["flips", "permutations"])
def test_shuffles_on_a_cluster_give_the_same_answer(x, cluster, monkeypatch):
    Y = np.random.default_rng(0).normal(0.3, size=(40, 300))
    expected = iso.inference.permutation_test(Y, x, n_permutations=1999, step_down=True)
    monkeypatch.setattr("isotherm.core._cluster._here", None)
    with distributed.Client(cluster):
        found = iso.inference.permutation_test(Y, x, n_permutations=1999, step_down=True)
    assert found.null.tolist() == expected.null.tolist()
    assert found.pvalue.tolist() == expected.pvalue.tolist()
