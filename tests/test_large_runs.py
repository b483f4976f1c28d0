"""The main job from disk, within a budget, and resumed."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from stores import assert_same_run, write

import isotherm as iso
from isotherm import cli
from isotherm.pipeline import Budget, Settings

DESIGN = {"condition": "condition", "sample": "sample", "n_denoised": 20}
OPTIONS = "--condition", "condition", "--sample", "sample", "--n-denoised", "20"
STEPS = {"denoising", "neighbours", "map", "likelihoods", "abundance", "expression"}


def as_logs(cells):
    cells.X = cells.X.log1p()


def as_channels(cells):
    cells.X = 30 * cells.X.toarray()


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (None, OPTIONS),
        (as_logs, ("--batch", "sample", "--use-rep", "latent", "--n-denoised", "20")),
        (as_channels, ("--cofactor", "5", "--n-denoised", "5")),
    ],
    ids=["counts", "batches", "cytometry"],
)
def test_a_file_beyond_the_budget_is_streamed(
    cells, tmp_path, monkeypatch, never_whole, change, options
):
    cells.X = cells.X.multiply(np.arange(600)[:, None] % 50 > 0).tocsr()
    cells.var_names = ["MT-1", "CD3_TotalSeqB", *cells.var_names[2:]]
    if change:
        change(cells)
    monkeypatch.chdir(tmp_path)
    write(cells, tmp_path / "in.h5ad", compression="gzip")
    assert cli.main(["run", "in.h5ad", "-o", "memory", *options]) == 0
    monkeypatch.setattr(Budget, "room", 1000)
    monkeypatch.setattr(anndata, "read_h5ad", None)
    assert cli.main(["run", "in.h5ad", "-o", "disk", *options]) == 0
    monkeypatch.undo()
    assert_same_run(*(iso.read(tmp_path / x / "result.h5ad") for x in ("disk", "memory")))
    assert len(list(tmp_path.rglob("*"))) == 1 + 2 * len(list((tmp_path / "disk").iterdir())) + 2


def test_a_small_backed_input_gives_a_result_in_memory(cells, tmp_path):
    backed = anndata.read_h5ad(write(cells, tmp_path / "in.h5ad"), backed="r")
    result = iso.pipeline.run(backed, **DESIGN)
    backed.file.close()
    assert_same_run(result, iso.pipeline.run(cells, **DESIGN))


def test_a_tight_budget_saves_copies_of_values_in_memory(cells, monkeypatch, never_whole):
    expected = iso.pipeline.run(cells, **DESIGN)
    monkeypatch.setattr(Budget, "plan", lambda *_: (1, True))
    assert_same_run(iso.pipeline.run(cells, **DESIGN), expected)


def test_the_budget_sets_threads_and_copies():
    cells = anndata.AnnData(np.zeros((200_000, 50), np.float32))
    with iso.core.working(n_jobs=64):
        plans = [Budget(size).plan(cells, Settings()) for size in ("1TB", "2 GB", "1270MB")]
    assert plans[0] == (64, False)
    assert 1 < plans[1][0] < 16
    assert plans[2][1]


@pytest.mark.parametrize(
    ("memory", "message"),
    [("200MB", "600 cells needs about 1.0 GB, but --memory allows 0.2 GB"), ("4", "with a unit")],
)
def test_an_impossible_budget_is_refused(cells, tmp_path, capsys, memory, message):
    path = write(cells, tmp_path / "in.h5ad")
    assert cli.main(["run", str(path), "-o", str(tmp_path / "out"), "--memory", memory]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/docker/x", "memory/memory.limit_in_bytes")],
)
def test_the_default_budget_keeps_within_a_jobs_limit(tmp_path, monkeypatch, line, file):
    files = {"own": f"8:pids:/\n{line}\n", "job/step/memory.max": "max\n", file: "300000000\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("isotherm.pipeline._budget._OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("isotherm.pipeline._budget._GROUPS", tmp_path)
    with pytest.raises(MemoryError, match=r"free is 0\.3 GB"):
        iso.pipeline.run(anndata.AnnData(np.ones((400_000, 2), np.float32)))


def test_a_tiny_run_needs_little_free_memory(cells, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=250e6))
    assert iso.pipeline.run(cells, n_denoised=0).n_obs == 600


def test_a_result_is_normalised_as_before_once_its_genes_are_cut(cells):
    result = iso.pipeline.run(cells, n_denoised=0)[:300, :20].copy()
    iso.pp.magic(result, t=0)
    assert_allclose(
        result.layers["magic"], iso.counts.normalize(cells.X)[:300, :20].toarray(), 1e-6
    )


def one_more_molecule(cells):
    cells.X.data[1234] += 1


def swap_two_samples(cells):
    names = {"control 1": "treated 1", "treated 1": "control 1"}
    cells.obs["sample"] = cells.obs["sample"].astype(str).replace(names)
    cells.obs["condition"] = cells.obs["sample"].str[:7]


def reverse_the_levels(cells):
    cells.obs["condition"] = cells.obs["condition"].cat.reorder_categories(["treated", "control"])


def rename_genes(cells):
    cells.var["symbol"] = cells.var_names.str.upper()


def rename_cells(cells):
    cells.obs_names = "new " + cells.obs_names


COMPARISONS = {"likelihoods", "abundance", "expression"}
CHANGES = {
    "nothing": (None, {"n_jobs": 1}, set()),
    "cell names": (rename_cells, {}, set()),
    "fdr": (None, {"fdr": 0.3}, {"abundance", "expression"}),
    "t": (None, {"t": 3}, {"map", "expression"}),
    "genes": (None, {"genes": ["gene1", "gene2"]}, {"denoising"}),
    "knn": (None, {"knn": 9}, STEPS - {"denoising"}),
    "seed": (None, {"random_state": 1}, STEPS),
    "filter": (None, {"min_genes": 125}, STEPS),
    "one count": (one_more_molecule, {}, STEPS),
    "gene symbols": (rename_genes, {}, STEPS),
    "labels": (swap_two_samples, {}, COMPARISONS),
    "baseline": (reverse_the_levels, {}, COMPARISONS),
}


@pytest.mark.parametrize(("change", "options", "redone"), CHANGES.values(), ids=CHANGES)
def test_a_rerun_redoes_only_what_changed(cells, tmp_path, change, options, redone, threaded):
    iso.pipeline.run(cells, stages=tmp_path, **DESIGN)
    if change:
        change(cells)
    result = iso.pipeline.run(cells, stages=tmp_path, **DESIGN | options)
    assert set(result.uns["run"]["reused"]) == STEPS - redone
    assert_same_run(result, iso.pipeline.run(cells, **DESIGN | options))
    assert len(list(tmp_path.iterdir())) == len(STEPS)


def test_a_changed_embedding_is_searched_again(cells, tmp_path):
    iso.pipeline.run(cells, stages=tmp_path, use_rep="latent")
    cells.obsm["latent"][5, 5] += 1
    result = iso.pipeline.run(cells, stages=tmp_path, use_rep="latent")
    assert list(result.uns["run"]["reused"]) == ["denoising"]


def test_damaged_stages_are_redone_and_other_files_stay(cells, tmp_path, small_blocks):
    cells = iso.read(write(cells, tmp_path / "map-of-cells.h5ad"), backed=True)
    expected = iso.pipeline.run(cells, stages=tmp_path, **DESIGN)
    for name, spoil in (
        ("map", lambda x: x[:-50]),
        ("neighbours", lambda x: x[:9000] + b"?" + x[9001:]),
    ):
        (path,) = tmp_path.glob(f"{name}-*.stage")
        path.write_bytes(spoil(path.read_bytes()))
    result = iso.pipeline.run(cells, stages=tmp_path, **DESIGN)
    assert set(result.uns["run"]["reused"]) == STEPS - {"map", "neighbours"}
    assert iso.io.is_mapped(result.obsm["denoised"])
    assert_same_run(result, expected)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX")
def test_a_killed_run_resumes(cells, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(cells, tmp_path / "in.h5ad")
    arguments = ["run", "in.h5ad", "-o", "out", *OPTIONS]
    code = (
        "import signal; from isotherm import cli, tl; cli._cells._LONG_RUN = 600; "
        "tl.meld = lambda *_, **__: signal.raise_signal(signal.SIGKILL); cli.main()"
    )
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == -signal.SIGKILL
    monkeypatch.setattr(cli._cells, "_LONG_RUN", 600)
    assert cli.main(arguments) == 0
    assert "Reused from an earlier run: denoising, neighbours, map." in capsys.readouterr().out
    assert cli.main([*arguments[:3], "fresh", *OPTIONS]) == 0
    for name in ("cells.csv", "abundance.csv", "markers.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"out/{name}"), pd.read_csv(f"fresh/{name}"))
