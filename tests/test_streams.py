"""Values on disk or in Dask give what the same values give in memory."""

import pickle
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from files import counts, tenx_folder, tenx_h5
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from stores import dense, write

import isotherm as iso
from isotherm import core

pytestmark = pytest.mark.usefixtures("small_blocks")

LAYOUTS = {
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_matrix,
    "dense": dense,
    "integers": lambda X: X.astype(np.int32),
}
STORES = ["backed", "gzip", "zarr", "dask"]


@pytest.fixture
def store(tmp_path):
    """Save cells, and open them without reading X."""
    opened = []

    def store(cells, kind):
        if kind == "zarr":
            return iso.read(write(cells, tmp_path / "cells.zarr"), backed=True)
        path = write(cells, tmp_path / "cells.h5ad", compression="gzip" if kind == "gzip" else None)
        opened.append(h5py.File(path))
        if kind != "dask":
            opened.append((backed := anndata.read_h5ad(path, backed="r")).file)
            return backed
        pytest.importorskip("dask.array")
        is_csc, (n, width) = getattr(cells.X, "format", "") == "csc", cells.shape
        chunks = (n, 40) if is_csc else (170, width if sparse.issparse(cells.X) else 90)
        X = anndata.experimental.read_elem_lazy(opened[0]["X"], chunks=chunks)
        return anndata.AnnData(X, obs=cells.obs, var=cells.var)

    yield store
    for file in opened:
        file.close()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", STORES)
def test_components_and_denoised_genes_are_those_of_memory(cells, store, kind, layout, never_whole):
    cells.X = LAYOUTS[layout](cells.X)
    stored = store(cells, kind)
    for adata in (cells, stored):
        iso.pp.normalize(adata)
        iso.pp.neighbors(adata, n_pca=20)
        iso.pp.magic(adata, t=2, genes=np.arange(40)[::-1])
    assert_allclose(stored.obsm["X_isotherm_pca"], cells.obsm["X_isotherm_pca"], atol=1e-9)
    pd.testing.assert_frame_equal(stored.obsm["magic"], cells.obsm["magic"])


@pytest.mark.parametrize(
    "model",
    [iso.CountDenoiser(), iso.MAGIC(), iso.MAGIC(t=0), iso.MAGIC(solver="approximate", n_pca=9)],
    ids=["counts", "magic", "unsmoothed", "approximate"],
)
def test_a_large_result_is_mapped_from_a_file(cells, store, model, never_whole):
    expected = model.fit_transform(cells)
    found = model.fit_transform(store(cells, "backed"))
    assert core.is_on_disk(found.to_numpy())
    assert not core.is_on_disk(expected.to_numpy())
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-5)


def test_a_streamed_denoiser_takes_new_cells_and_can_be_saved(cells, store, tmp_path):
    old, new = cells[:500].copy(), cells[500:]
    model, expected = iso.CountDenoiser().fit(store(old, "zarr")), iso.CountDenoiser().fit(old)
    iso.save(model, tmp_path / "model")
    for twin in (model, iso.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(twin.transform(new), expected.transform(new), rtol=1e-4)


@pytest.mark.parametrize("shape", [(18_000, 300), (600, 3400)], ids=["tall", "wide"])
def test_single_precision_components_are_equal_to_the_bit(store, shape, threaded):
    X = sparse.random(*shape, 0.05, "csr", np.float32, 0, np.ones)
    matrices = core.as_matrix(X), core.as_matrix(store(anndata.AnnData(X), "backed"))
    expected, found = (core.pca(matrix, 5).transform(matrix) for matrix in matrices)
    assert found.dtype == np.float32
    assert_array_equal(found, expected)


def test_memory_does_not_follow_the_size_of_the_file(store):
    X = np.random.default_rng(0).poisson(1, (4000, 1000)).astype(np.float32)
    stored = store(anndata.AnnData(sparse.csr_matrix(X)), "gzip")

    def work():
        iso.pp.quality_control(stored)
        iso.pp.normalize(stored)
        iso.pp.variable_genes(stored, n_genes=50)

    work()  # compiles
    tracemalloc.start()
    with core.working(n_jobs=2):
        work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("seed", range(12))
def test_any_chain_of_subsets_matches_numpy(seed):
    rng = np.random.default_rng(seed)
    parts = [rng.poisson(0.4, (rng.integers(1, 300), 70)).astype("f4") for _ in range(3)]
    held = [sparse.csr_array(part) if rng.random() < 0.6 else part for part in parts]
    stream = core.Stream.stack([core.Stream.over(core.Matrix(part)) for part in held])
    expected = np.vstack(parts)
    for _ in range(3):
        rows = np.flatnonzero(rng.random(len(expected)) < rng.uniform(0.3, 1))
        columns = rng.choice(expected.shape[1], 50, replace=seed % 2 == 1)
        stream, expected = stream.rows(rows).columns(columns), expected[rows][:, columns]
        stream = stream.kept() if rng.random() < 0.5 else stream
    assert_array_equal(dense(stream.to_memory()), expected)
    assert_array_equal(dense(stream.transposed(7).to_memory()), expected.T)
    assert_array_equal(dense(stream[rows := rng.integers(len(expected), size=9)]), expected[rows])
    assert stream[:0].shape == (0, 50)


def test_a_dask_array_is_normalised_lazily(cells, store):
    stored = store(cells, "dask")
    expected = iso.counts.normalize(cells.X).toarray()
    iso.pp.normalize(stored)
    for lazy in (stored.layers["normalized"], iso.counts.normalize(stored.X)):
        assert_array_equal(lazy.compute().toarray(), expected)


def test_what_read_lazy_gives_is_taken(cells, tmp_path):
    pytest.importorskip("xarray")
    with h5py.File(write(cells, tmp_path / "cells.h5ad")) as file:
        lazy = anndata.experimental.read_lazy(file)
        result = iso.pipeline.run(lazy, condition="condition", n_denoised=5)
        iso.pipeline.write(result, tmp_path / "out")
    saved, expected = iso.read(tmp_path / "out/result.h5ad"), iso.pipeline.run(cells, n_denoised=0)
    assert_array_equal(saved.X.toarray(), cells.X.toarray())
    assert_allclose(saved.obsm["X_phate"], expected.obsm["X_phate"], atol=1e-4)


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_every_part_of_a_file_is_copied_as_it_is(cells, tmp_path, name):
    cells.raw = cells
    cells = cells[:, 10:].copy()
    cells.layers["wide"] = cells.X.tocsc().astype(np.int64) * 2**40
    cells.layers["gaps"] = np.where(cells.X.toarray() > 0, 1, np.nan)
    cells.layers["mask"], cells.layers["none"] = (
        cells.X.toarray() > 1,
        sparse.csr_matrix(cells.shape),
    )
    cells.obsp["links"] = sparse.random(600, 600, 0.02, "csr", random_state=0)
    cells.obsm["table"], cells.uns["note"] = cells.obs[["step"]], {"a": 1}
    kept = np.arange(600) % 7 > 0
    part = iso.io.subset(iso.read(write(cells, tmp_path / name), backed=True), kept)
    assert isinstance(part.raw.X, core.Stream)
    iso.io.write_h5ad(part, tmp_path / "copy.h5ad")
    found, expected = anndata.read_h5ad(tmp_path / "copy.h5ad"), cells[kept]
    assert_array_equal(dense(found.raw.X), dense(expected.raw.X))
    assert_array_equal(dense(found.X), dense(expected.X))
    for attribute in ("layers", "obsm", "obsp", "varm"):
        for key, values in getattr(expected, attribute).items():
            assert_array_equal(dense(getattr(found, attribute)[key]), dense(values), strict=True)
    assert found.uns["note"] == {"a": 1}


@pytest.mark.parametrize("backed", [True, 3000])
def test_samples_in_any_format_are_stacked_out_of_memory(tmp_path, backed):
    tables = [counts(40, 30, seed) for seed in range(4)]
    tables[1].to_csv(tmp_path / "b.csv")
    paths = [
        tenx_h5(tmp_path / "a.h5", matrix=tables[0]),
        tmp_path / "b.csv",
        tenx_folder(tmp_path / "c", tables[2].iloc[:, ::-1]),
        write(anndata.AnnData(tables[3].iloc[:, 2:].astype(float)), tmp_path / "d.h5ad"),
    ]
    found, expected = iso.read(paths, backed=backed), iso.read(paths)
    assert isinstance(found.X, core.Stream)
    assert_array_equal(found.X.to_memory().toarray(), expected.X.toarray())
    pd.testing.assert_frame_equal(found.obs, expected.obs)


def test_whole_numbers_beyond_single_precision_are_kept(store):
    X = np.arange(12).reshape(4, 3) + 2**24
    assert_array_equal(core.as_matrix(store(anndata.AnnData(X), "backed")).values, X)


def test_a_missing_value_is_named(cells, store):
    cells.X[431, cells.X[431].indices[0]] = np.nan
    with pytest.raises(ValueError, match=r"1 NaN or infinite value, the first at cell 'cell431'"):
        iso.PHATE().fit(store(cells, "backed"))


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("array", "value"), [("indices", 10**6), ("indices", -1), ("indptr", 10**8)]
)
def test_a_damaged_file_is_named(cells, tmp_path, layout, array, value):
    cells.X = LAYOUTS[layout](cells.X)
    with h5py.File(path := write(cells, tmp_path / "cells.h5ad"), "r+") as file:
        file[f"X/{array}"][77] = value
    with pytest.raises(ValueError, match=r"Cannot read /X/data in .*cells.h5ad: .* outside"):
        iso.PHATE().fit(iso.read(path, backed=True))


def test_a_zarr_store_that_is_rewritten_while_in_use_is_refused(cells, tmp_path):
    stored = iso.read(path := write(cells, tmp_path / "cells.zarr"), backed=True)
    write(cells[::-1].copy(), path)
    with pytest.raises(ValueError, match="changed while it was in use"):
        stored.X[:5]


def test_saving_over_the_file_that_is_read_loses_nothing(cells, tmp_path):
    stored = iso.read(path := write(cells, tmp_path / "cells.h5ad"), backed=True)
    with pytest.raises(OSError, match="already open"):
        write(stored, path)
    iso.pp.quality_control(stored)
    iso.io.write_h5ad(stored, path)
    saved = anndata.read_h5ad(path)
    assert saved.obs["qc_passed"].all()
    assert_array_equal(saved.X.toarray(), cells.X.toarray())


@pytest.mark.parametrize("layout", ["csr", "dense"])
@pytest.mark.parametrize("most", [10, 10**9])
def test_a_backed_layer_can_be_cut_and_saved(cells, store, tmp_path, monkeypatch, layout, most):
    monkeypatch.setattr("isotherm._annotated._values._MOST_ENTRIES", most)
    cells.X = LAYOUTS[layout](cells.X)
    backed = store(cells, "backed")
    for adata in (backed, cells):
        iso.pp.normalize(adata)
        iso.pp.variable_genes(adata, n_genes=20)
    assert (core.as_stream(backed.layers["normalized"]) is None) == (most > 10)
    backed.write_h5ad(tmp_path / "copy.h5ad")
    chosen, saved = cells.var["variable_gene"], anndata.read_h5ad(tmp_path / "copy.h5ad")
    for found in (backed[:, chosen].to_memory(), saved[:, chosen]):
        assert_array_equal(*(dense(x.layers["normalized"]) for x in (found, cells[:, chosen])))


def test_a_mapped_table_with_an_added_column_is_saved(cells, store, tmp_path):
    stored = store(cells, "zarr")
    iso.pp.magic(stored, genes=np.arange(9), t=1)
    stored.obsm["magic"]["label"] = "x"
    iso.io.write_h5ad(stored, tmp_path / "out.h5ad")
    assert anndata.read_h5ad(tmp_path / "out.h5ad").obsm["magic"].shape == (600, 10)


def test_a_file_that_is_replaced_while_in_use_is_refused(cells, tmp_path):
    stored = iso.read(path := write(cells, tmp_path / "cells.h5ad"), backed=True)
    write(cells[::-1].copy(), tmp_path / "other.h5ad").replace(path)
    with pytest.raises(ValueError, match="changed while it was in use"):
        iso.PHATE().fit(stored)


def test_rows_beyond_two_billion_entries(tmp_path):
    n, width = 70_000, 32_000
    starts, last = np.arange(n + 1) * width, np.arange(width, dtype=np.float32)
    with h5py.File(tmp_path / "huge.h5", "w") as file:  # only the last row's chunks exist
        file["indptr"] = starts
        for name, dtype in (("data", "f4"), ("indices", "i4")):
            file.create_dataset(name, (n * width,), dtype, chunks=(width,))[-width:] = last
        found = core.stream_group(file, (n, width))[[n - 1]]
    assert starts[-2] > 2**31
    assert_array_equal(found.toarray()[0], last)
    data, columns = (np.broadcast_to(x, n * width) for x in (np.float32(3), np.int64(5)))
    block = core.Stream.over(core.Matrix(core.as_csr(data, columns, starts, width))).rows(
        np.array([n - 1])
    )
    assert block.row_sums().tolist() == [3 * width]


@pytest.mark.parametrize("seed", range(8))
def test_components_match_scipy(seed):
    links = sparse.random(300, 300, 0.001 * (1 + seed), "csr", random_state=seed)
    expected = pd.factorize(connected_components(links, directed=False)[1])[0]
    assert_array_equal(core.components(links + links.T), expected)
