from io import BytesIO

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy import ndimage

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


def pixels(ax):
    ax.figure.savefig(image := BytesIO(), dpi=100)
    image.seek(0)
    return ndimage.uniform_filter(imread(image)[..., :3], (9, 9, 1))


@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("color", [None, "side", "height"])
def test_many_cells_look_as_they_would_as_markers(width, color):
    points = np.random.default_rng(0).random((60_000, width)) ** 2
    points = points[(points[:, 0] < 0.8) | (points[:, 1] < 0.1)]
    obs = pd.DataFrame({"side": points[:, 0] > 0.3, "height": points[:, 1]})
    cells = anndata.AnnData(obs=obs.rename(str), obsm={"X_phate": points})
    fast, slow = (iso.pl.phate(cells, color, s=9, **style) for style in ({}, {"marker": "o"}))
    assert (len(fast.collections), len(slow.collections)) == (0, 1)
    assert (np.abs(pixels(fast) - pixels(slow)).max(axis=2) > 0.3).mean() < 0.002
    for kind in ("pdf", "svg"):
        fast.figure.savefig(BytesIO(), format=kind)


def test_a_gene_trend_follows_the_truth_and_few_values_get_their_means():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"time": rng.random(4000), "day": np.arange(4000) % 4}).rename(str)
    truth = np.column_stack([np.sin(4 * obs["time"]), obs["day"]])
    cells = anndata.AnnData(truth + rng.normal(0, 0.5, truth.shape), obs)
    x, y = iso.pl.gene_trends(cells, "0", "time").lines[0].get_data()
    assert_allclose(y[20:-20], np.sin(4 * x[20:-20]), atol=0.08)
    ax = iso.pl.gene_trends(cells, "1", "day")
    groups = pd.Series(cells.X[:, 1]).groupby(obs["day"].to_numpy())
    assert_allclose(ax.lines[0].get_ydata(), groups.mean())
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(groups.mean()[3] + 2 * groups.sem()[3])
    assert len(iso.pl.gene_trends(cells, ["0", "1"], "time", groupby="day").lines) == 8


def test_proportions_are_each_samples_shares(result):
    ax = iso.pl.proportions(result, "branch", "sample", "condition")
    expected = pd.crosstab(result.obs["sample"], result.obs["branch"], normalize="index")
    assert_allclose(
        np.concatenate([x.get_offsets()[:, 0] for x in ax.collections]), expected.to_numpy().ravel()
    )
    with pytest.raises(ValueError, match="A sample has one condition"):
        iso.pl.proportions(result, "sample", "branch", "condition")


def test_fold_changes_by_group(result):
    tested = iso.tl.abundance_test(result, "condition", "sample", copy=True)
    x, y = np.vstack(
        [x.get_offsets() for x in iso.pl.abundance_by_group(tested, "branch").collections]
    ).T
    expected = tested.obs.groupby("branch", observed=True)["abundance_log2_fold_change"].mean()
    assert_allclose(pd.Series(x).groupby(np.rint(y)).mean(), expected)


def test_diagnostics_draw_on_the_given_axes(result):
    time, error, sizes = Figure().subplots(3)
    assert iso.pl.diffusion_time(result, ax=time) is time
    assert time.lines[1].get_xdata() == result.uns["phate"]["t"]
    assert iso.pl.denoising_error(result, ax=error) is error
    blend = error.lines[-1].get_ydata()[0]
    assert blend < min(0, error.lines[0].get_ydata()[0])
    assert iso.pl.cells_per_sample(result, "sample", "condition", ax=sizes) is sizes
    assert [bar.get_width() for bar in sizes.patches] == result.obs["sample"].value_counts(
        sort=False
    ).tolist()


def test_a_subset_keeps_its_colours(result):
    def colors(cells):
        legend = iso.pl.phate(cells, cells.obs["branch"].cat.set_categories(range(10))).get_legend()
        return {
            t.get_text(): tuple(x.get_color())
            for t, x in zip(legend.texts, legend.legend_handles, strict=True)
        }

    assert colors(result[result.obs["branch"] == 7]) == {"7": colors(result)["7"]}
