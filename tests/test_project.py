import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import published
from sklearn.neighbors import KNeighborsClassifier

import isotherm as iso
from isotherm.cli import main
from isotherm.pipeline import Atlas


@pytest.fixture(scope="module")
def study():
    cells = iso.datasets.experiment(1500, 300)
    result = iso.pipeline.run(cells[:1100], condition="condition", n_denoised=0, n_variable=200)
    return result, Atlas.from_result(result), cells[1100:].copy()


def on_own_branch(result, placed):
    classifier = KNeighborsClassifier().fit(result.obsm["X_phate"], result.obs["branch"])
    return classifier.score(placed.obsm["X_phate"], placed.obs["branch"])


def test_the_maps_own_cells_land_on_themselves(study):
    result, atlas, _ = study
    placed = atlas.place(result)
    assert_allclose(placed.obsm["X_phate"], result.obsm["X_phate"], atol=1e-4)
    assert_allclose(placed.obsm["meld_likelihood"], result.obsm["meld_likelihood"], atol=1e-4)
    assert_array_equal(placed.obs["phate_cluster"], placed.obs["phate_cluster_input"])


def test_new_cells_land_on_their_branch_whatever_their_depth_order_or_company(study):
    result, atlas, new = study
    placed = atlas.place(new)
    assert on_own_branch(result, placed) > 0.75
    assert placed.obs["off_map"].mean() < 0.03
    deeper = new[:3, ::-1].copy()
    deeper.X *= 4
    assert_allclose(atlas.place(deeper).obsm["X_phate"], placed.obsm["X_phate"][:3], atol=1e-3)
    assert_allclose(atlas.place(new[:1]).obsm["X_phate"], placed.obsm["X_phate"][:1], atol=1e-3)


def test_absent_genes_and_other_values(study):
    result, atlas, new = study
    assert on_own_branch(result, placed := atlas.place(new[:, 15:])) > 0.7
    assert set(placed.uns["project"]["missing"]) == set(atlas.space.features) - set(
        placed.var_names
    )
    with pytest.raises(ValueError, match=r"lacks \d+ of the map's 200 features"):
        atlas.place(new[:, 150:])
    logs = new.copy()
    logs.X = logs.X.log1p()
    with pytest.raises(ValueError, match="look like transformed"):
        atlas.place(logs)


def test_a_new_batch_is_aligned_if_the_maps_were():
    cells = iso.datasets.tree(1500, 200)
    cells.obs["batch"] = np.arange(1500) % 3
    cells.X = cells.X.toarray() + 25 * (np.arange(200) // 15 == cells.obs[["batch"]].to_numpy())
    result = iso.pipeline.run(cells[cells.obs["batch"] < 2], batch="batch", n_denoised=0)
    placed = Atlas.from_result(result).place(cells[cells.obs["batch"] == 2])
    assert on_own_branch(result, placed) > 0.7
    assert placed.obs["off_map"].mean() < 0.1


def test_a_cell_type_that_the_map_lacks_is_flagged():
    cells = iso.read(published("celltypes/pbmc3k.h5ad"))
    is_new = (cells.obs["cell_type"] == "B") | (np.arange(cells.n_obs) % 4 == 0)
    atlas = Atlas.from_result(iso.pipeline.run(cells[~is_new], n_denoised=0))
    obs = atlas.place(cells[is_new]).obs
    shares = obs["off_map"].groupby(obs["cell_type"] == "B").mean()
    assert shares[True] > 0.9
    assert shares[False] < 0.03


def test_a_sorted_sample_of_such_a_type_is_not_taken_for_a_batch():
    cells = iso.read(published("celltypes/pbmc3k.h5ad"))
    cells.obs["batch"], is_new = np.arange(cells.n_obs) % 2, cells.obs["cell_type"] == "B"
    atlas = Atlas.from_result(iso.pipeline.run(cells[~is_new], n_denoised=0, batch="batch"))
    assert atlas.place(cells[is_new]).obs["off_map"].mean() > 0.9


def test_the_runs_settings_apply_to_new_cells(cells):
    cells.layers["seen"] = (cells.X > 2).astype(np.float32)
    options = {"layer": "seen", "values": "transformed", "n_denoised": 0}
    result = iso.pipeline.run(
        cells, min_genes=int(np.median(cells.layers["seen"].sum(1).A)), **options
    )
    assert result.n_obs < 400
    assert_allclose(
        Atlas.from_result(result).place(cells).obsm["X_phate"], result.obsm["X_phate"], atol=1e-3
    )
    assert not Atlas.fits(iso.pipeline.run(cells, use_rep="latent", n_denoised=0))


def test_the_command(study, tmp_path, monkeypatch, capsys):
    result, atlas, new = study
    monkeypatch.chdir(tmp_path)
    iso.pipeline.write(result, "map")
    new.to_df().to_csv("new.csv")
    reading = "--genes-in", "columns"
    assert main(["project", "map", "new.csv", *reading, "-o", "out"]) == 0
    table = pd.read_csv("out/cells.csv")
    assert_allclose(table[["phate_1", "phate_2"]], atlas.place(new).obsm["X_phate"], atol=1e-3)
    assert main(["project", "map", "new.csv", *reading, "-o", "map", "--overwrite"]) == 1
    assert "would replace map" in capsys.readouterr().err

    roots = iso.counts.normalize(pd.DataFrame(new.X.toarray(), new.obs_names, new.var_names))
    iso.save(model := iso.PHATE(3).fit(roots[:300]), "phate")
    assert main(["project", "phate", "new.csv", *reading]) == 1
    assert "The new values are raw counts" in capsys.readouterr().err
    roots[300:].to_csv("roots.csv")
    assert main(["project", "phate", "roots.csv", *reading]) == 0
    positions = iso.read("isotherm-projected/result.h5ad").obsm["X_phate"]
    assert_allclose(positions, model.transform(roots[300:]), atol=1e-4)
