from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose

import isotherm as iso


@pytest.fixture(scope="module")
def result(_experiment):
    return iso.pipeline.run(_experiment, condition="condition", genes=["gene3"])


def drawn_values(ax, result):
    """The colour value of each cell, found again by its position."""
    points = ax.collections[0]
    by_x = np.argsort(np.asarray(points.get_offsets())[:, 0])
    return np.asarray(points.get_array())[by_x][result.obsm["X_phate"][:, 0].argsort().argsort()]


def test_each_cell_gets_its_own_colour(result):
    assert_allclose(drawn_values(iso.pl.phate(result, "step"), result), result.obs["step"])
    shuffled = result.obs["step"].sample(frac=1, random_state=0)
    assert_allclose(drawn_values(iso.pl.phate(result, shuffled), result), result.obs["step"])
    likelihood = result.obsm["meld_likelihood"]["treated"]
    assert_allclose(drawn_values(iso.pl.meld(result), result), likelihood)


def test_a_gene_is_denoised_unless_a_layer_is_named(result):
    assert iso.pl.phate(result, "gene3").get_title() == "gene3, denoised"
    measured = drawn_values(iso.pl.phate(result, "gene3", layer="X"), result)
    assert_allclose(measured, result[:, "gene3"].X.toarray()[:, 0])


def test_labels_stay_text(result):
    names = ["$\\nonsense$", "_hidden"]
    ax = iso.pl.phate(result, np.resize(names, result.n_obs))
    ax.figure.savefig(BytesIO())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names


def test_three_columns_are_drawn_in_3d(result):
    assert iso.pl.phate(iso.tl.phate(result, n_components=3, copy=True)).name == "3d"


def test_overview_shows_clusters_conditions_and_the_genes_asked_for(result):
    titles = [ax.get_title() for ax in iso.pl.overview(result, genes=["gene3"]).axes]
    assert titles[:2] == ["Clusters", "condition"]
    assert "gene3, denoised" in titles


def test_a_missing_step_or_gene_is_named(cells, result):
    with pytest.raises(KeyError, match=r"Run isotherm\.tl\.phate first"):
        iso.pl.phate(cells)
    with pytest.raises(KeyError, match="Did you mean 'gene3'"):
        iso.pl.phate(result, "GENE3")
