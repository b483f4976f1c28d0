import io
import tarfile
import zipfile

import anndata
import files
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import published
from scipy import sparse
from scipy.io import mmwrite

import isotherm as iso

TABLE = files.counts()


def assert_holds(adata, table):
    pd.testing.assert_frame_equal(
        adata.to_df(), table, check_dtype=False, check_index_type=False, check_column_type=False
    )


def cells_of(table):
    return anndata.AnnData(sparse.csr_matrix(table.to_numpy("f4")), table[[]], table.T[[]])


@pytest.mark.parametrize("version", [2, 3])
def test_a_cell_ranger_folder(tmp_path, version):
    folder = files.tenx_folder(tmp_path / "s", TABLE, version)
    for place in (folder, next(folder.glob("matrix*"))):
        assert_holds(adata := iso.read(place), TABLE)
        assert adata.var["gene_ids"].iloc[0] == "id-Gene0"


def test_the_filtered_matrix_is_found_in_cell_rangers_output(tmp_path):
    outs = tmp_path / "mouse1" / "outs"
    files.tenx_folder(outs / "raw_feature_bc_matrix", files.counts(90))
    files.tenx_h5(outs / "raw_feature_bc_matrix.h5", matrix=files.counts(90))
    h5py.File(outs / "molecule_info.h5", "w").close()
    assert iso.read(outs.parent).n_obs == 90
    files.tenx_folder(outs / "filtered_feature_bc_matrix", TABLE)
    assert_holds(iso.read(outs.parent), TABLE)
    assert iso.read(outs / "raw_feature_bc_matrix").n_obs == 90


def test_cell_rangers_hdf5_with_antibodies(tmp_path):
    table = TABLE.rename(columns={"Gene7": "CD3"})
    assert_holds(adata := iso.read(files.tenx_h5(tmp_path / "a.h5", matrix=table)), table)
    assert iso.counts.gene_features(adata.var).tolist() == [True] * 7 + [False]


def test_two_genomes_are_both_kept(tmp_path):
    human, mouse = TABLE.iloc[:20, :5], TABLE.iloc[10:, 5:]
    for name, table in (("hg19", human), ("mm10", mouse)):
        files.tenx_folder(tmp_path / "s" / "filtered_gene_bc_matrices" / name, table, 2)
    for place in (tmp_path / "s", files.tenx_h5(tmp_path / "a.h5", hg19=human, mm10=mouse)):
        assert_holds(iso.read(place), pd.concat([human, mouse], axis=1).fillna(0))
        assert_holds(iso.read(place, genome="mm10")[mouse.index], mouse)
        with pytest.raises(ValueError, match="no genome 'mm9'"):
            iso.read(place, genome="mm9")


def test_a_bare_matrix_market_file_needs_its_orientation(tmp_path):
    mmwrite(path := tmp_path / "x.mtx", sparse.coo_matrix(TABLE.to_numpy()))
    with pytest.raises(ValueError, match="--genes-in"):
        iso.read(path)
    assert_array_equal(iso.read(path, genes_in="rows").X, TABLE.T)
    (tmp_path / "x.barcodes.txt").write_text("\n".join(TABLE.index))
    (tmp_path / "x.genes.txt").write_text("\n".join(TABLE.columns))
    assert_holds(iso.read(path), TABLE)
    (tmp_path / "x.genes.txt").write_text("one\ntwo")
    with pytest.raises(ValueError, match="30 x 8, but the lists beside it have 30 barcodes and 2"):
        iso.read(path)


def loom(path, matrix):
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", data=matrix, chunks=(3, 4))
        file["layers/spliced"] = matrix // 2
        file["row_attrs/Gene"] = np.array(TABLE.columns, "S")
        file["col_attrs/CellID"] = TABLE.index.tolist()
        file["col_attrs/Clusters"], file["col_attrs/tSNE"] = np.arange(30) % 2, np.ones((30, 2))
    return path


def test_loom(tmp_path):
    assert_holds(adata := iso.read(loom(tmp_path / "a.loom", TABLE.to_numpy().T)), TABLE)
    assert_array_equal(adata.layers["spliced"].toarray(), TABLE // 2)
    assert (adata.obs["Clusters"].sum(), adata.obsm["tSNE"].shape) == (15, (30, 2))


@pytest.mark.filterwarnings("ignore")
def test_zarr(tmp_path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells_of(TABLE).write_zarr(tmp_path / "a.zarr")
    assert_holds(iso.read(tmp_path / "a.zarr"), TABLE)


def test_npy(tmp_path):
    np.save(path := tmp_path / "a.npy", TABLE.to_numpy())
    assert_array_equal(iso.read(path).X, TABLE)
    assert_array_equal(iso.read(path, genes_in="rows").X, TABLE.T)
    np.save(path, np.array([[{}]]), allow_pickle=True)
    with pytest.raises(ValueError, match="is not a NumPy array"):
        iso.read(path)


def tarball(path, folder, *extra):
    with tarfile.open(path, "w:gz") as tar:
        tar.add(folder, folder.name)
        for member in extra:
            tar.addfile(member, io.BytesIO(b"x" * member.size))
    return path


def member(name, **fields):
    info = tarfile.TarInfo(name)
    for field, value in ({"size": 1} | fields).items():
        setattr(info, field, value)
    return info


def test_archives(tmp_path):
    folder = files.tenx_folder(tmp_path / "filtered_feature_bc_matrix", TABLE)
    clutter = member(f"{folder.name}/._matrix.mtx.gz")
    assert_holds(iso.read(tarball(tmp_path / "a.tar.gz", folder, clutter)), TABLE)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"outs/{file.name}")
    assert_holds(iso.read(tmp_path / "a.zip"), TABLE)


def test_an_archive_cannot_write_outside_its_folder(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    folder, path = files.tenx_folder(tmp_path / "s", TABLE), tmp_path / "a.tar.gz"
    for name in ("../../../escaped", str(tmp_path / "escaped"), "..\\..\\..\\escaped"):
        with pytest.raises(ValueError, match="would lie outside"):
            iso.read(tarball(path, folder, member(name)))
    link = member("link", type=tarfile.SYMTYPE, linkname=str(tmp_path), size=0)
    assert_holds(iso.read(tarball(path, folder, link, member("link/escaped"))), TABLE)
    assert not list(tmp_path.rglob("escaped"))
    assert not list(scratch.iterdir())


def absurd_mtx(header):
    def write(folder):
        (path := folder / "a.mtx").write_text(f"%%MatrixMarket matrix {header}\n1 1 1\n")
        return path

    return write


def absurd_npy(folder):
    with (path := folder / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
        np.lib.format.write_array_header_1_0(file, header)
    return path


def absurd_hdf5(make, name, shape):
    def write(folder):
        with h5py.File(path := make(folder / "a.h5"), "a") as file:
            if isinstance(file[name], h5py.Group):
                file[name].attrs["shape"] = shape
            else:
                del file[name]
                file.create_dataset(name, shape, "f4", chunks=True)
        return path

    return write


def h5ad(path):
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells_of(TABLE).write_h5ad(path)
    return path


def absurd_tar(folder):
    (path := folder / "a.tar").write_bytes(
        member("matrix.mtx", size=10**17).tobuf(tarfile.GNU_FORMAT)
    )
    return path


@pytest.mark.parametrize(
    "write",
    [
        absurd_mtx("coordinate integer general\n9 9 900000000000"),
        absurd_mtx("coordinate integer general\n2000000000 2000000000 1"),
        absurd_mtx("array real general\n9000000 9000000"),
        absurd_npy,
        absurd_hdf5(h5ad, "X", (10**12, 10**12)),
        absurd_hdf5(h5ad, "X/data", (10**13,)),
        absurd_hdf5(lambda path: files.tenx_h5(path, matrix=TABLE), "matrix/indices", (10**13,)),
        absurd_hdf5(lambda path: loom(path, TABLE.to_numpy().T), "matrix", (10**7, 10**7)),
        absurd_hdf5(lambda path: loom(path, TABLE.to_numpy().T), "layers/spliced", (10**7, 10**7)),
        lambda folder: files.fcs(folder / "a.fcs", TABLE, keywords={"$TOT": 10**12}),
        lambda folder: files.fcs(folder / "a.fcs", TABLE, keywords={"$PAR": 10**12}),
        absurd_tar,
    ],
)
def test_an_absurd_size_is_refused_from_the_header(tmp_path, write):
    with pytest.raises((ValueError, MemoryError), match=r"claims|header|greater than file|entries"):
        iso.read(write(tmp_path))


@pytest.mark.parametrize(
    "ending",
    ["h5", "loom", "mtx", "npy", "parquet", "xlsx", "fcs", "tar.gz", "csv.gz", "zip", "rds"],
)
def test_a_foreign_file_is_named(tmp_path, ending):
    (path := tmp_path / f"a.{ending}").write_bytes(bytes(range(200)))
    with pytest.raises(ValueError, match=f"a.{ending} is (damaged|none of)"):
        iso.read(path)


def test_indices_that_point_outside_the_matrix_are_refused(tmp_path):
    tenx, own = files.tenx_h5(tmp_path / "a.h5", matrix=TABLE), h5ad(tmp_path / "a.h5ad")
    for path, key in ((tenx, "matrix/indices"), (own, "X/indices")):
        with h5py.File(path, "a") as file:
            file[key][3] = 2_000_000_000
        with pytest.raises(ValueError, match="indices point outside"):
            iso.pipeline.run(iso.read(path))


SHAPES = {
    "formats/10x/cellranger_1.2.0/filtered_gene_bc_matrices": (12, 343),
    "formats/10x/cellranger_1.2.0/filtered_gene_bc_matrices_h5.h5": (12, 343),
    "formats/10x/cellranger_1.2.0/multiple_genomes.h5": (12, 2 * 343),
    "formats/10x/cellranger_2": (80, 240),
    "formats/10x/cellranger_3.0.0/filtered_feature_bc_matrix": (1107, 507),
    "formats/10x/cellranger_3.0.0/filtered_feature_bc_matrix.h5": (1107, 507),
    "formats/10x/pbmc_10k_protein_v3/filtered_feature_bc_matrix.tar.gz": (1024, 117),
    "formats/h5ad/10x_pbmc68k_reduced.h5ad": (700, 765),
    "formats/h5ad/pancreas_100obs_preprocessed.h5ad": (100, 200),
    "formats/loom/L1_DRG_20_example.loom": (20, 20),
    "formats/text/pbmc_raw.txt": (80, 230),
    "cytometry/raw_cytof.fcs": (6450, 55),
    "cytometry/finck2013_beads/20120222_cells_found_beads.fcs": (1749, 7),
    "cytometry/finck2013_beads/20120302_cells_found_beads.fcs": (4732, 7),
    "cytometry/finck2013_beads/20120222_cells_found_normalized_removedEvents.fcs": (4503, 25),
    "cytometry/wishbone_thymus_masscyt.fcs": (25_000, 13),
    "cytometry/peacoqc_111.fcs": (10_000, 22),
    "cytometry/instruments/FACSCalibur_Sample_Well_A02.fcs": (37_395, 8),
    "cytometry/instruments/FCS_3.0_Fortessa_PBS_Specimen_001_A1_A01.fcs": (11_585, 11),
    "cytometry/instruments/MACSQuant_SG_2014-09-26_Duplicate_Names.fcs": (8129, 9),
    "cytometry/instruments/Cytek_xP5.fcs": (23_126, 8),
    "cytometry/instruments/cyflow_cube_8.fcs": (725, 10),
    "batches/mixology/sc_celseq2.count.csv.gz": (274, 28_204),
    "batches/mixology/sc_dropseq.count.csv.gz": (225, 15_127),
    "batches/mixology/RNAmix_celseq2.count.csv.gz": (340, 14_804),
    "batches/pancreas/wang2016.h5ad": (501, 219),
    "batches/pancreas/xin2016.h5ad": (674, 980),
    "batches/jurkat_293t_pcs.csv.gz": (2370, 20),
    "batches/pbmc_3500/pbmc_3500_pcs.tsv.gz": (3500, 30),
    "trajectory/guo2010_qpcr.csv": (428, 48),
    "trajectory/magic_hmle_emt_test_data.csv": (500, 197),
    "trajectory/paul2015.h5ad": (2660, 3004),
    "trajectory/packer2019_worm_embryo.h5ad": (1805, 10_000),
}


@pytest.mark.parametrize("name", SHAPES)
def test_published_files(name, tmp_path):
    adata = iso.read(published(name))
    assert adata.shape == SHAPES[name]
    assert np.isfinite(adata.X.sum())
