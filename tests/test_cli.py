import re

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import isotherm as iso
from isotherm.cli import main


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Save cells, run the command on them, and return its status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(cells, *options):
        if cells is not None:
            with anndata.settings.override(allow_write_nullable_strings=True):
                cells.write_h5ad("in.h5ad", convert_strings_to_categoricals=False)
        return main(["run", "in.h5ad", "-o", "out", *options]), *capsys.readouterr()

    return run


def result():
    return iso.read("out/result.h5ad")


def test_the_main_job(run, cells):
    cells.X = sparse.diags(1.0 * (np.arange(600) >= 4)) @ cells.X
    cells.layers["spliced"] = cells.X
    status, out, err = run(cells, "--condition", "condition", "--n-denoised", "10")
    assert (status, err) == (0, "")
    assert "4 cells removed: empty" in out
    saved = result()
    assert_array_equal(saved.X.toarray(), cells.X[4:].toarray())
    assert "spliced" in saved.layers
    assert iso.embed.purity(saved.obsm["X_phate"], saved.obs["branch"]) > 0.6
    assert saved.obs["phate_cluster"].nunique() > 1
    assert saved.obsm["denoised"].shape == (596, 10)
    assert_allclose(saved.obsm["meld_likelihood"].sum(axis=1), 1)
    assert saved.uns["run"]["params"]["n_denoised"] == 10
    assert imread("out/map.png").std() > 0.05


def test_without_a_condition_nothing_is_compared(run, cells):
    _, out, _ = run(cells, "--genes", "gene7,gene8", "--genes", "gene9", "--n-denoised", "0")
    assert "nothing was compared" in out
    assert "meld_likelihood" not in result().obsm
    assert result().obsm["denoised"].columns.tolist() == ["gene7", "gene8", "gene9"]


def test_layer_and_representation_choose_the_input(run, cells, threaded):
    run(cells)
    expected = result().obsm["X_phate"]
    cells.layers["counts"], cells.X = cells.X, cells.X[::-1].log1p()
    run(cells, "--layer", "counts", "--overwrite")
    assert_allclose(result().obsm["X_phate"], expected)
    run(cells, "--use-rep", "latent", "--overwrite")
    assert_allclose(result().obsm["X_phate"], iso.PHATE().fit_transform(cells.obsm["latent"]))


def test_antibodies_change_nothing(run, cells):
    run(cells)
    expected = result().obsm["X_phate"]
    tags = np.random.default_rng(0).poisson(5000 * np.random.default_rng(1).random((600, 5)))
    kinds = ["Gene Expression"] * cells.n_vars + ["Antibody Capture"] * 5
    var = pd.DataFrame({"feature_types": kinds}, [*cells.var_names, *"ABCDE"])
    both = anndata.AnnData(np.hstack([cells.X.toarray(), tags]), cells.obs, var)
    assert "5 features not used: antibodies" in run(both, "--overwrite")[1]
    assert_allclose(result().obsm["X_phate"], expected, atol=1e-3)


def test_log_values_are_not_normalised_again(run, cells):
    cells.X = cells.X.log1p()
    assert "not raw counts" in run(cells)[1]
    assert_allclose(result().obsm["X_phate"], iso.PHATE().fit_transform(cells.X), atol=1e-3)


def test_a_rerun_on_a_result_keeps_nothing_stale(run, cells):
    run(cells, "--condition", "condition")
    assert run(result(), "--overwrite", "--quiet") == (0, "", "")
    assert "meld_likelihood" not in result().obsm
    assert "condition" in result().obs


def with_nan(cells):
    cells.X.data[5] = np.nan
    return cells


def with_gap(cells):
    cells.obs.loc["cell3", "condition"] = np.nan
    return cells


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (with_nan, [], "1 NaN or infinite value, the first at cell 'cell0'"),
        (lambda cells: cells[:2].copy(), [], "at least 3 cells"),
        (with_gap, ["--condition", "condition"], "missing for 1 of 600 cells"),
        (None, ["--condition", "Condition"], "no 'Condition' in obs. Did you mean 'condition'"),
        (None, ["--sample", "sample"], "--sample has no effect without --condition"),
        (None, ["--condition", "condition", "--sample", "condition"], "no replicates"),
        (None, ["--condition", "condition", "--batch", "sample"], "confounded"),
        (None, ["--condition", "condition", "--control", "ctrl"], "Did you mean 'control'"),
        (None, ["--layer", "counts"], "no 'counts' in layers"),
        (None, ["--use-rep", "pca"], "no 'pca' in obsm"),
        (None, ["--genes", "gene7x"], "No gene is named 'gene7x'"),
        (None, ["--knn", "600"], "knn=600 needs at least 601"),
        (None, ["--min-genes", "999"], "No cell passes quality control"),
        (None, ["--max-mito", "20"], "max_mito must be"),
        (None, ["--knn", "many"], "--knn"),
        (None, ["--kn", "3"], "Unknown option"),
    ],
)
def test_bad_input_gives_one_line_and_writes_nothing(
    run, cells, tmp_path, change, options, message
):
    status, _, err = run(change(cells) if change else cells, *options)
    assert status != 0
    assert message in err
    assert err.count("\n") == 1
    assert [file.name for file in tmp_path.iterdir()] == ["in.h5ad"]


def test_a_file_that_is_not_what_it_claims(run, cells, tmp_path):
    file = tmp_path / "in.h5ad"
    assert "does not exist" in run(None)[2]
    file.write_text("gene,a,b\n")
    assert "not an .h5ad file" in run(None)[2]
    h5py.File(file, "w").close()
    assert "no obs and var" in run(None)[2]
    run(cells, "--knn", "0")
    file.write_bytes(file.read_bytes()[:20_000])
    assert "is damaged" in run(None)[2]
    assert list(tmp_path.iterdir()) == [file]


def test_an_existing_folder_is_kept(run, cells, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "notes.txt").write_text("mine")
    status, _, err = run(cells)
    assert status == 1
    assert "already exists" in err
    assert run(cells, "--overwrite")[0] == 0
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("fault", "code"), [(OSError("Disk full"), 1), (KeyboardInterrupt, 130)])
def test_a_failure_while_writing_leaves_nothing(run, cells, tmp_path, monkeypatch, fault, code):
    def fail(*args, **options):
        raise fault

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fail)
    assert run(cells)[0] == code
    assert [file.name for file in tmp_path.iterdir()] == ["in.h5ad"]


def test_the_demo_recovers_its_truth(tmp_path, capsys):
    assert main(["demo", "-o", str(tmp_path / "demo")]) == 0
    lines = re.findall(r"(?m)^  (\d\.\d\d)  (.*)", capsys.readouterr().out)
    scores = {name: float(score) for score, name in lines}
    measured = scores.pop("Measured genes correlate with the truth")
    # Rounding differs between processors, and moves the border of the called region.
    assert scores.pop("Enriched cells that the test calls (q < 0.1)") > 0.7
    assert min(scores.values()) > 0.8
    assert scores["Denoised genes correlate with the truth"] > measured + 0.05


TESTED = "--condition", "condition", "--sample", "sample"


def test_a_test_writes_its_tables(run, tmp_path):
    cells = iso.datasets.experiment(6000, 150, fold=6)
    status, out, _ = run(cells, *TESTED, "--control", "control")
    assert status == 0
    assert re.search(r"treated vs control: \d+ cells changed\n    up 1:", out)
    saved, read = result(), lambda name: pd.read_csv(f"out/{name}.csv")
    assert (saved.obs["abundance_region"][saved.obs["region"]] == "up 1").mean() > 0.8
    assert_allclose(read("abundance")["qvalue"], saved.obs["abundance_qvalue"], rtol=1e-5)
    assert (
        read("cell_counts").iloc[:, 1:].sum().to_dict()
        == saved.obs["sample"].value_counts().to_dict()
    )
    top = read("regions")["markers"][0].split()[0]
    inside = saved.obs["region"].to_numpy()
    assert saved[inside, top].X.mean() > 1.5 * saved[~inside, top].X.mean()
    assert set(read("differential_expression")["grouping"]) == {
        "cluster",
        "region of treated vs control",
    }
    assert (
        "No test was run" in run(cells[:300].copy(), "--condition", "condition", "--overwrite")[1]
    )
    assert not (tmp_path / "out" / "abundance.csv").exists()


def test_pairs_covariates_batches_and_several_levels(run, cells):
    sample = np.arange(600) % 12
    columns = {
        "sample": sample,
        "donor": sample // 3,
        "age": sample**2,
        "lane": np.arange(600) // 300,
    }
    cells.obs = cells.obs.assign(**columns, condition=np.array(["=1+1", "wt", "-/-"])[sample % 3])
    cells.X = cells.X.toarray() + 30 * np.outer(cells.obs["lane"], np.arange(150) < 20)
    options = "--control", "wt", "--pair", "donor", "--covariates", "age", "--batch", "lane"
    status, out, err = run(cells, *TESTED, *options)
    assert (status, err) == (0, "")
    assert "-/- vs wt: 0 cells" in out
    assert iso.embed.purity(result().obsm["X_phate"], cells.obs["lane"]) < 0.6
    assert set(pd.read_csv("out/abundance.csv")["contrast"]) == {"'=1+1 vs wt", "'-/- vs wt"}


def test_a_continuous_condition_is_a_trend(run, cells):
    cells.obs["sample"] = np.arange(600) % 10
    cells.obs["condition"] = 20.5 + cells.obs["sample"] ** 2
    assert "per unit of the condition" in run(cells, *TESTED)[1]


def test_python_on_a_result_still_sees_normalised_values(run, cells):
    cells.layers["normalized"] = 1000 * cells.X
    run(cells, "--n-denoised", "0")
    saved = result()
    iso.tl.phate(saved, key_added="again")
    assert_allclose(saved.obsm["again"], saved.obsm["X_phate"], atol=1e-3)
    iso.pp.magic(saved, t=0)
    assert_allclose(saved.layers["magic"], iso.counts.normalize(cells.X).toarray(), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_the_users_keys_and_repeated_names_survive(run, cells):
    cells.obs["qc_passed"], cells.uns["run"] = np.arange(600) % 2 == 0, {"id": "NovaSeq"}
    cells.var["gene"] = ["twin", "twin", *cells.var_names[2:]]
    cells.var.index = pd.Index(cells.var["gene"])
    out = run(cells)[1]
    assert "obs['qc_passed'] is now obs['qc_passed_input']" in out
    assert "1 repeated gene names" in out
    assert result().obs["qc_passed_input"].sum() == 300
    assert result().uns["run_input"] == {"id": "NovaSeq"}


def test_a_condition_lost_to_quality_control_is_named(run, cells):
    cells.X = cells.X.multiply((cells.obs["condition"] == "control").to_numpy()[:, None]).tocsr()
    assert "No cell of the condition 'treated'" in run(cells, "--condition", "condition")[2]
