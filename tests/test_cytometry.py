import files
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import published

import isotherm as iso
from isotherm.cli import main

WHOLE = pd.DataFrame({"A": [0, 255, 7], "B": [65_535, 1, 300], "C": [2**18 - 1, 2, 70_000]})


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("bits", [None, [32] * 3, [24] * 3, [8, 16, 32]])
@pytest.mark.parametrize("end_slip", [-1, 0, 1])
def test_numbers_of_any_width_and_an_end_that_is_off_by_one(tmp_path, order, bits, end_slip):
    path = files.fcs(tmp_path / "a.fcs", WHOLE, bits, order, end_slip=end_slip)
    assert_array_equal(iso.read(path).X, WHOLE)


def test_log_amplifiers_gains_and_flag_bits(tmp_path):
    stored = pd.DataFrame({"FL1-H": [0, 256, 2**15 + 512], "FSC-H": [10, 20, 30]})
    keywords = {"$P1E": "4,0", "$P1R": 1024, "$P2G": 2}
    adata = iso.read(
        files.fcs(tmp_path / "a.fcs", stored, [16, 16], keywords=keywords, version="2.0")
    )
    assert_allclose(adata.X.T, [[1, 10, 100], [5, 10, 15]])


def test_a_file_cut_short_or_with_several_data_sets(tmp_path):
    path = files.fcs(tmp_path / "a.fcs", WHOLE)
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(ValueError, match="greater than file size"):
        iso.read(path)
    with pytest.raises(ValueError, match="several data sets"):
        iso.read(files.fcs(path, WHOLE, keywords={"$NEXTDATA": 900}))


def flow(path, spill, seed=0, n=400):
    """Two populations, with scatter and time that vary far more than the markers do."""
    rng = np.random.default_rng(seed)
    signal = np.where(np.arange(n)[:, None] % 2 == [0, 1, 0], 8000, 0) * rng.lognormal(
        0, 0.3, (n, 3)
    )
    signal += rng.normal(0, 60, (n, 3))
    spillover = np.array([[1, spill, 0], [0.1, 1, 0], [0, 0, 1]])
    table = pd.DataFrame(signal @ spillover, columns=["FITC-A|CD4", "PE-A|CD8", "APC-A|CD3"])
    for name in ("FSC-A", "SSC-H", "Time", "PE-W", "V450-A|Live Dead"):
        table[name] = 10 ** rng.uniform(0, 5, n)
    listing = "2,PE-A,FITC-A," + ",".join(map(str, spillover[1::-1, 1::-1].ravel()))
    return files.fcs(path, table, keywords={"$SPILLOVER": listing}), signal


def test_each_file_is_compensated_by_its_own_matrix_and_only_markers_shape_the_map(
    tmp_path, capsys
):
    (a, first), (b, second) = flow(tmp_path / "a.fcs", 0.1), flow(tmp_path / "b.fcs", 0.6, 1)
    assert main(["run", str(a), str(b), "-o", str(tmp_path / "out")]) == 0
    assert "compensated, then arcsinh with cofactor 150" in capsys.readouterr().out
    result, expected = (
        iso.read(tmp_path / "out" / "result.h5ad"),
        np.arcsinh(np.vstack([first, second]) / 150),
    )
    assert_allclose(result.layers["arcsinh"][:, :3], expected, atol=1e-4)
    assert_allclose(result.obsm["X_isotherm_pca"], expected, atol=1e-4)
    assert_array_equal(result.X[:400], iso.read(a).X)
    placed = iso.load(tmp_path / "out" / "model.isotherm").place(iso.read(b))
    assert_allclose(placed.obsm["X_phate"], result.obsm["X_phate"][400:], atol=1e-3)


def test_python_gives_what_the_command_does(tmp_path):
    cells = iso.read(flow(tmp_path / "a.fcs", 0.3)[0])
    result = iso.pipeline.run(cells)
    assert_allclose(iso.pipeline.run(result).obsm["X_phate"], result.obsm["X_phate"])
    with pytest.raises(ValueError, match="Use arcsinh"):
        iso.pp.normalize(cells)
    iso.pp.arcsinh(cells)
    iso.tl.phate(cells)
    assert_allclose(cells.obsm["X_phate"], result.obsm["X_phate"], atol=1e-4)


def test_chosen_channels_and_cofactor_and_a_table_of_channels(tmp_path):
    cells = iso.read(flow(tmp_path / "a.fcs", 0)[0])
    result = iso.pipeline.run(cells, channels=["CD3", "FSC-A", "FITC-A"], cofactor=500, layer="X")
    expected = np.arcsinh(cells[:, ["CD4", "CD3", "FSC-A"]].X / 500)
    assert_allclose(result.obsm["X_isotherm_pca"], expected, rtol=1e-5)
    cells.to_df().to_csv(tmp_path / "a.csv", index=False)
    result = iso.pipeline.run(iso.read(tmp_path / "a.csv"), cofactor=150)
    assert result.var_names[result.var["variable_gene"]].tolist() == ["CD4", "CD8", "CD3"]
    with pytest.raises(ValueError, match="Did you mean 'CD4'"):
        iso.pipeline.run(cells, channels=["CD44"])


def test_which_channels_are_markers():
    markers = ["DNAM-1", "CD3", "BCL6", "LDHA", "Bcl-2"]
    others = ["7-AAD", "FVS780", "195Pt_LD", "102Pd_BC", "MCB2", "160Gd_empty", "Pt194", "DNA1"]
    stains = markers + others
    var = iso.counts.describe_channels([f"Nd{140 + j}Di" for j in range(13)], stains, [1] * 13)
    assert var.index[var["feature_types"] == "Marker"].tolist() == markers
    var = iso.counts.describe_channels(["PE-A", "Comp-PE-A", "tSNE1"], [""] * 3, [1] * 3)
    assert var.index[var["feature_types"] == "Marker"].tolist() == ["Comp-PE-A"]


def test_a_stain_spelled_otherwise_and_events_beyond_the_count(tmp_path):
    for name, stain in (("a", "|CD4"), ("b", "|cd4"), ("c", "")):
        files.fcs(tmp_path / f"{name}.fcs", WHOLE.rename(columns={"A": f"A{stain}"}))
    assert iso.read(tmp_path).var_names.tolist() == ["CD4", "B", "C"]
    with pytest.raises(ValueError, match="but it holds 2 more"):
        iso.read(files.fcs(tmp_path / "a.fcs", WHOLE, keywords={"$TOT": 1}))


def test_transformed_events_are_not_transformed_again_when_placed(tmp_path):
    cells = iso.read(flow(tmp_path / "a.fcs", 0)[0])
    result, scaled = iso.pipeline.run(cells), cells.copy()
    scaled.X = scaled.layers["compensated"] = result.layers["arcsinh"]
    placed = iso.pipeline.Atlas.from_result(result).place(scaled)
    assert_allclose(placed.obsm["X_phate"], result.obsm["X_phate"], atol=1e-3)
    with pytest.raises(ValueError, match="on the linear scale"):
        iso.pipeline.Atlas.from_result(iso.pipeline.run(scaled)).place(cells)


def test_published_panels():
    var = iso.read(published("cytometry/raw_cytof.fcs")).var
    markers = var.index[var["feature_types"] == "Marker"]
    assert (len(markers), markers[0], set(var["cofactor"])) == (32, "CD45", {5})
    thymus = iso.read(published("cytometry/wishbone_thymus_masscyt.fcs"))
    assert_array_equal(iso.pp.arcsinh(thymus, copy=True).layers["arcsinh"], thymus.X)
