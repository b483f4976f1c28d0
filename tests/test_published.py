"""Known biology in published data. CONTRIBUTING.md says where the files go."""

import numpy as np
import pandas as pd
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
    assert (
        likelihood.corr(
            result.obsm["denoised"]["ISG15"] / result.obs["denoised_library_size"],
            method="spearman",
        )
        > 0.8
    )


def test_frey_faces_keep_their_neighbours():
    faces = np.load(published("images/frey_faces.npz"))["faces"].reshape(1965, -1)
    assert trustworthiness(iso.PHATE().fit_transform(faces), faces) > 0.9


def test_an_old_file_of_scaled_values_runs():
    result = iso.pipeline.run(iso.read(published("formats/h5ad/10x_pbmc68k_reduced.h5ad")))
    assert result.n_obs == 700
    assert purity(result.obsm["X_phate"], result.obs["bulk_labels"]) > 0.65


def test_tal1_knockout_cells_make_no_blood():
    cells = iso.read(published("conditions/tal1_chimera.h5ad"))
    options = {"condition": "tomato", "sample": "sample", "batch": "sample", "n_denoised": 0}
    obs = iso.pipeline.run(cells, **options).obs
    lost = (obs["abundance_qvalue"] < 0.1) & (obs["abundance_log2_fold_change"] < -2)
    shares = lost.groupby(obs["celltype.mapped"], observed=True).mean()
    assert shares["Blood progenitors 2"] > 0.95
    assert shares["Neural crest"] < 0.05


def test_interferon_raises_its_genes_in_every_cell_type():
    cells = iso.read(published("conditions/kang2018_replicates.h5ad"))
    cells.obs["donor"] = cells.obs["sample_id"].str[4:]
    iso.tl.differential_expression(
        cells, "group_id", "sample_id", groupby="cluster_id", pair="donor"
    )
    table = cells.uns["cluster_id_expression"]["table"].query("gene in ['ISG15', 'IFI6', 'MX1']")
    assert len(table) == 15
    assert (table["log2_fold_change"] > 2).all()
    assert (table["qvalue"] < 0.05).all()


def test_jurkat_and_293t_mix_across_batches_and_stay_apart():
    cells = pd.read_csv(published("batches/jurkat_293t_pcs.csv.gz"))
    graph = iso.Graph.from_data(cells.select_dtypes(float), batch=cells["dataset"])
    embedding = iso.PHATE().fit_transform(graph)
    assert purity(embedding, cells["cell_type"]) > 0.99
    assert purity(embedding, cells["dataset"]) < 0.7


def test_denoising_brings_rna_mixtures_nearer_their_recipe():
    counts = pd.read_csv(published("batches/mixology/RNAmix_celseq2.count.csv.gz")).T
    recipe = pd.read_csv(published("batches/mixology/RNAmix_celseq2.metadata.csv.gz"))
    design = recipe.loc[counts.index, ["H2228_prop", "H1975_prop", "HCC827_prop"]].to_numpy()
    genes = counts.columns[iso.counts.variable_genes(iso.counts.normalize(counts), 300)]

    def explained(values):
        shares = values[genes].div(counts.sum(axis=1), axis=0).to_numpy()
        residuals = shares - design @ np.linalg.lstsq(design, shares)[0]
        return np.median(1 - residuals.var(axis=0) / shares.var(axis=0))

    unexplained = 1 - explained(iso.CountDenoiser().fit_transform(counts, genes=genes))
    assert unexplained < 0.5 * (1 - explained(counts))


def test_aligning_samples_leaves_the_treatment_in_denoised_genes():
    cells = iso.read(published("conditions/kang2018_replicates.h5ad"))
    result = iso.pipeline.run(cells, batch="sample_id", genes=["ISG15"], n_denoised=0)
    means = result.obsm["denoised"]["ISG15"].groupby(result.obs["group_id"], observed=True).mean()
    assert means["stim"] > 50 * means["ctrl"]
