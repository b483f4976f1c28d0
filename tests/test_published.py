"""Known biology in published data. CONTRIBUTING.md says where the files go."""

import numpy as np
import pytest
from samples import published

import isotherm as iso
from isotherm.embed import purity, trustworthiness


@pytest.mark.parametrize(
    ("file", "label", "least"),
    [
        ("trajectory/paul2015.h5ad", "cluster", 0.49),
        ("trajectory/packer2019_worm_embryo.h5ad", "cell.type", 0.76),
        ("celltypes/pbmc3k.h5ad", "cell_type", 0.78),
    ],
)
def test_cell_types_stay_together_on_the_map(file, label, least):
    result = iso.pipeline.run(iso.read(published(file)), n_denoised=0)
    labelled = result[result.obs[label].notna()]
    assert purity(labelled.obsm["X_phate"], labelled.obs[label]) >= least


def test_interferon_marks_the_stimulated_cells():
    cells = iso.read(published("conditions/kang2018_2000cells.h5ad"))
    result = iso.pipeline.run(cells, condition="condition", genes=["ISG15"])
    likelihood = result.obsm["meld_likelihood"].iloc[:, 1]
    assert likelihood.corr(result.obsm["magic"]["ISG15"], method="spearman") > 0.8


def test_frey_faces_keep_their_neighbours():
    faces = np.load(published("images/frey_faces.npz"))["faces"].reshape(1965, -1)
    assert trustworthiness(iso.PHATE().fit_transform(faces), faces) > 0.9


def test_an_old_file_of_scaled_values_runs():
    result = iso.pipeline.run(iso.read(published("formats/h5ad/10x_pbmc68k_reduced.h5ad")))
    assert result.n_obs == 700
    assert purity(result.obsm["X_phate"], result.obs["bulk_labels"]) > 0.65
