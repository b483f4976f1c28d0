"""Several inputs, and the tables that are joined to them."""

import shutil

import files
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import published

import isotherm as iso
from isotherm.cli import main

NAMES = ["KO_1", "KO_2", "WT_1", "WT_2"]
TABLES = {name: files.counts(10) + place for place, name in enumerate(NAMES)}  # barcodes repeat
SHEET = pd.DataFrame({"sample": NAMES, "genotype": ["KO", "KO", "WT", "WT"], "age": [1.5, 2, 3, 4]})


@pytest.fixture(autouse=True)
def _in_a_folder_of_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in TABLES.items():
        files.tenx_folder(tmp_path / "runs" / name / "outs" / "filtered_feature_bc_matrix", table)


def saved(content, name="sheet.csv"):
    with open(name, "w", encoding="utf-8") as file:  # noqa: PTH123
        file.write(content)
    return name


def test_samples_are_stacked_under_their_names_in_any_layout(tmp_path):
    for name, table in TABLES.items():
        files.tenx_folder(tmp_path / "geo", table, prefix=f"{name}_")
        (tmp_path / "tables" / name).mkdir(parents=True)
        table.iloc[:, :: 1 if name == "KO_1" else -1].T.to_csv(f"tables/{name}/counts.csv")
    for inputs in ("runs", "geo", "tables", [f"runs/{name}/outs" for name in NAMES[::-1]]):
        adata = iso.read(inputs)
        assert_array_equal(adata.to_df(), np.vstack(list(TABLES.values())))
        assert adata.obs["sample"].tolist() == np.repeat(NAMES, 10).tolist()
        assert adata.obs_names[10] == f"KO_2_{TABLES['KO_2'].index[0]}"


def test_inputs_that_do_not_belong_together():
    table = TABLES["KO_1"]
    table.iloc[:, 1:].to_csv("fewer.csv")
    adata = iso.read(["runs/KO_2", "fewer.csv"])
    assert adata.var_names.tolist() == table.columns[1:].tolist()
    assert "only some inputs have: 'Gene0'" in adata.uns["read_notes"][-1]
    np.log1p(table).to_csv("log.csv")
    table.rename(columns=str.upper).to_csv("human.csv")
    for other, message in (
        ("log.csv", "different kinds of values"),
        ("human.csv", "share only 0 features"),
        ("runs/KO_2/outs", "would both be the sample 'KO_2'"),
    ):
        with pytest.raises(ValueError, match=message):
            iso.read(["runs/KO_2", other])


@pytest.mark.parametrize(
    "text",
    [
        SHEET.to_csv(index=False),
        SHEET[::-1].to_csv(index=False, sep=";", decimal=","),
        "\ufeffMy mice\n\n" + SHEET.to_csv(index=False).replace("\nW", "\n,,\n W") + "\n\n",
        "Mice, spring\n" + SHEET.to_csv(index=False),
        "# updated,in,March\n" + SHEET.to_csv(index=False),
        "#" + SHEET.to_csv(),
        SHEET.assign(color="#FF0000")[["color", *SHEET]].to_csv(index=False),
        "#" + SHEET.to_csv(index=False, sep="\t"),
        SHEET.set_index("sample").to_csv(index_label=False),
        SHEET.assign(sample=["ko-1", "KO 2", "wt.1", "WT_2"]).to_csv(),
        SHEET.assign(genotype=["KO", "KO", "WT", "wt"]).to_csv(index=False),
        SHEET.drop(columns="sample").assign(path=[f"D:\\runs\\{x}\\outs" for x in NAMES]).to_csv(),
    ],
)
def test_a_sample_sheet_as_people_save_it(text):
    obs = iso.read("runs", samples=saved(text)).obs
    assert obs["genotype"].tolist() == ["KO"] * 20 + ["WT"] * 20
    assert obs["genotype"].cat.categories[0] == "WT"
    assert obs["age"].tolist()[::10] == [1.5, 2, 3, 4]
    assert obs["sample"].nunique() == 4


def test_labels_keep_their_meaning():
    sheet = SHEET.assign(
        drug=["None", "None", "x", "x"],
        allele=["Aa", "AA", "Ob/ob", "ob/ob"],
        cage=["01", "1", "2", "2"],
    )
    sheet.to_excel("sheet.xlsx", index=False, startrow=2, engine="xlsxwriter")
    obs = iso.read("runs", samples="sheet.xlsx").obs[::10]
    for name in ("drug", "allele", "cage", "age"):
        assert obs[name].tolist() == sheet[name].tolist()


def test_thousands_separators_matter_only_in_a_column_that_is_used():
    sheet = saved(SHEET.assign(cells=["5,234", "980", "1,200", "7"]).to_csv(index=False))
    assert iso.read("runs", samples=sheet, labels=["age"]).obs["cells"].iloc[0] == "5,234"
    with pytest.raises(ValueError, match="in the column 'cells' could be thousands"):
        iso.read("runs", samples=sheet, labels=["cells"])


def test_lanes_of_one_sample_and_samples_within_one_file():
    lanes = SHEET.rename(columns={"sample": "file"}).assign(Sample=["a", "a", "b", "b"])
    assert iso.read("runs", samples=lanes).obs["sample"].tolist() == ["a"] * 20 + ["b"] * 20
    TABLES["KO_1"].assign(mouse=["WT_2", "KO_1"] * 5).to_csv("all.csv")
    adata = iso.read("all.csv", samples=SHEET.rename(columns={"sample": "mouse"}))
    assert adata.obs["genotype"].tolist() == ["WT", "KO"] * 5
    assert "match no sample: 'KO_2', 'WT_1'" in adata.uns["read_notes"][-1]


def test_names_that_do_not_match_are_listed_with_the_nearest():
    sheet = SHEET.replace("WT_2", "WT_02")
    with pytest.raises(ValueError, match=r"no row for 1 of 4 samples: 'WT_2' \(nearest: 'WT_02'\)"):
        iso.read("runs", samples=sheet)
    assert iso.read("runs", samples=sheet, only_listed=True).n_obs == 30
    with pytest.raises(ValueError, match="several rows for 'KO_2'"):
        iso.read("runs", samples=SHEET.iloc[[0, 1, 1, 2, 3]].reset_index(drop=True))


CELLS = pd.DataFrame(
    {"library": np.repeat(NAMES, 10), "barcode": files.barcodes(10) * 4, "score": np.arange(40) / 2}
)


@pytest.mark.parametrize(
    "table",
    [
        CELLS,
        CELLS.assign(barcode=CELLS["barcode"] + "_" + (CELLS.index // 10 + 1).astype(str)),
        CELLS[["score"]].assign(cell=CELLS["library"] + "_" + CELLS["barcode"]),
        CELLS[["score"]].assign(cell=CELLS["barcode"] + "-" + CELLS["library"]),
        CELLS[["score"]].assign(cell=CELLS["library"] + "." + CELLS["barcode"].str[:-2]),
    ],
)
def test_metadata_is_joined_by_name(table):
    adata = iso.read("runs", metadata=saved(table.sample(frac=1, random_state=0).to_csv()))
    assert_array_equal(adata.obs["score"], CELLS["score"])


def test_no_sample_in_a_folder_is_lost_or_invented(tmp_path):
    outs, table = tmp_path / "runs" / "KO_1" / "outs", TABLES["KO_1"]
    for extra in ("raw_probe_bc_matrix.h5", "cellbender_feature_bc_matrix.h5", "../notes.h5"):
        files.tenx_h5(outs / extra, matrix=table)
    files.tenx_h5(tmp_path / "runs" / "GSM2_b.h5", matrix=table)
    pool = tmp_path / "runs" / "pool" / "outs"
    files.tenx_folder(pool / "raw_feature_bc_matrix", table)
    files.tenx_folder(pool / "per_sample_outs" / "A" / "sample_filtered_feature_bc_matrix", table)
    for kind in ("Gene/filtered", "SJ/raw"):
        files.tenx_folder(tmp_path / "runs" / "star" / "Solo.out" / kind, table)
    shutil.make_archive("runs/packed", "gztar", files.tenx_folder(tmp_path / "elsewhere", table))
    for name in ("result.h5ad", "map.png", "cells.csv", "sheet.csv"):
        (tmp_path / "runs" / name).touch()
    adata = iso.read("runs")
    assert set(adata.obs["input"]) == {*NAMES, "GSM2_b", "A", "star", "packed"}
    assert adata.uns["read_notes"][-1].endswith("not read: 'sheet.csv'.")


def test_geos_shared_list_of_genes_and_nested_replicates(tmp_path):
    for name in NAMES:
        files.tenx_folder(tmp_path / "geo", TABLES[name], prefix=f"{name}_")
        (tmp_path / "geo" / f"{name}_features.tsv.gz").replace("geo/GSE9_features.tsv.gz")
        files.tenx_folder(tmp_path / "nested" / name[:2] / name[3:], TABLES[name])
    for inputs in (sorted((tmp_path / "geo").iterdir()), "nested"):
        adata = iso.read(inputs)
        assert (adata.var_names[0], adata.obs["sample"].unique().tolist()) == ("Gene0", NAMES)
    (tmp_path / "geo" / "GSE9_features.tsv.gz").unlink()
    with pytest.raises(ValueError, match="none of features or genes"):
        iso.read("geo")


def test_numbers_never_join_the_wrong_rows():
    for number, name in enumerate(NAMES, 1):
        TABLES[name].to_csv(f"{number}.csv")
    inputs = [f"{number}.csv" for number in range(1, 5)]
    sheet = pd.DataFrame({"No.": [1, 2, 3, 4], "Library": [3, 4, 1, 2], "drug": list("aabb")})
    assert iso.read(inputs, samples=sheet).obs["drug"].tolist()[::10] == list("bbaa")
    with pytest.raises(ValueError, match="both name the samples, but differently"):
        iso.read(inputs, samples=sheet.assign(cage=[2, 1, 4, 3]))
    counts = TABLES["KO_1"].set_axis(range(1, 11))
    counts.to_csv("r.csv")
    counts.assign(event=np.arange(10) * 7).to_csv("events.csv", index=False)
    table = pd.DataFrame(
        {"cell": range(10, 0, -1), "event": np.arange(9, -1, -1) * 7, "x": range(10)}
    )
    assert iso.read("r.csv", metadata=table).obs["x"].iloc[0] == 9
    assert (
        iso.read("events.csv", metadata=table[["event", "x"]], labels=["event"]).obs["x"].iloc[0]
        == 9
    )


def test_a_column_called_sample_that_is_no_replicate():
    sheet = pd.DataFrame({"library": NAMES, "Sample": "PBMC", "condition": SHEET["genotype"]})
    design = iso.pipeline.design_from_sheet(
        iso.read("runs", samples=sheet), iso.pipeline.Settings()
    )
    assert (design.condition, design.sample) == ("condition", "input")


def test_metadata_that_cannot_tell_the_cells_apart_or_lacks_some():
    with pytest.raises(ValueError, match="no row for 40 of 40 cells"):
        iso.read("runs", metadata=CELLS[["barcode", "score"]][:10], only_listed=True)
    with pytest.raises(ValueError, match=r"no row for 2 of 40 cells.*--only-listed"):
        iso.read("runs", metadata=CELLS[2:])
    assert iso.read("runs", metadata=CELLS[2:], only_listed=True).obs["score"].min() == 1


def test_cells_without_names_take_the_metadata_in_order():
    np.save("x.npy", np.ones((40, 3)))
    assert_array_equal(iso.read("x.npy", metadata=CELLS).obs["score"], CELLS["score"])
    with pytest.raises(ValueError, match="needs a row for each"):
        iso.read("x.npy", metadata=CELLS[1:])


def test_folders_and_a_spreadsheet_give_the_whole_answer(tmp_path, capsys):
    cells = iso.datasets.experiment(4000, 150, fold=6)
    for name, rows in cells.obs.groupby("sample", observed=True).indices.items():
        files.tenx_folder(
            tmp_path / "study" / name / "outs" / "filtered_feature_bc_matrix", cells[rows].to_df()
        )
    sheet = cells.obs[["sample", "condition"]].drop_duplicates().astype(str)
    sheet["condition"] = sheet["condition"].map({"control": "vehicle", "treated": "drug"})
    sheet.rename(columns=str.title).to_excel("sheet.xlsx", index=False, engine="xlsxwriter")
    assert main(["run", "study", "--samples", "sheet.xlsx", "-o", "out"]) == 0
    assert "drug vs vehicle" in capsys.readouterr().out
    obs = iso.read("out/result.h5ad").obs.set_index("name_in_input")
    enriched = obs.loc[cells.obs_names[cells.obs["region"]]]
    assert (enriched["abundance_region"] == "up 1").mean() > 0.7
    assert (
        main(["run", "study/control 1", "study/treated 1", "--samples", "sheet.xlsx", "-o", "two"])
        == 0
    )
    assert "No test was run" in capsys.readouterr().out


def test_published_counts_meet_their_metadata():
    counts, table = (
        published(f"batches/mixology/sc_celseq2.{x}.csv.gz") for x in ("count", "metadata")
    )
    result = iso.pipeline.run(iso.read(counts, metadata=table), n_denoised=0)
    assert iso.embed.purity(result.obsm["X_phate"], result.obs["cell_line_demuxlet"]) > 0.95
