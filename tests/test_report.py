"""The report, in a real browser."""

import os
import re
import shutil
from contextlib import contextmanager
from io import BytesIO

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.stats import spearmanr

import isotherm as iso
from isotherm import report

SCRIPT = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if path is None:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@contextmanager
def opened(browser, folder):
    """The page, which must stay free of requests, errors and dialogs."""
    page, faults, address = browser.new_page(), [], (folder / "report.html").as_uri()
    page.on(
        "request", lambda x: x.url.startswith((address, "data:", "blob:")) or faults.append(x.url)
    )
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.goto(address)
    page.wait_for_selector("#legend > *")
    yield page
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.close()
    assert faults == []


def wait_for(page, title):
    page.locator("#legend-title").get_by_text(title, exact=True).wait_for()


def drawn(page, result):
    """The cells that have a colour, found again by their positions, and those colours."""
    x, y, colors = page.evaluate(
        "(({x, y, marker}) => [[...x], [...y], marker.color])(document.all.map.data[1])"
    )
    points = result.obsm["X_phate"] - result.obsm["X_phate"].min(axis=0)
    offsets = np.column_stack([x, y])[:, None] - points / points.max() * 65534
    return np.abs(offsets).sum(axis=2).argmin(axis=1), np.array(colors)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    cells = iso.datasets.experiment(3000, 120, fold=8)
    cells.obs["condition"] = cells.obs["condition"].cat.rename_categories(["=1+1", SCRIPT])
    cells.obs["<b>cell type"] = cells.obs["cell_type"] = np.resize(
        [SCRIPT, "{{ 7 * 7 }}\x02$x^$"], 3000
    )
    cells.var_names = [f"@{SCRIPT}", "__proto__", *cells.var_names[2:]]
    options = {
        "condition": "condition",
        "sample": "sample",
        "genes": ["gene7", *cells.var_names[:2]],
    }
    result, folder = (
        iso.pipeline.run(cells, n_denoised=5, **options),
        tmp_path_factory.mktemp("out"),
    )
    iso.pipeline.write(result, folder)
    return result, folder


def test_the_map_recolours_on_a_gene_search(browser, study):
    result, folder = study
    with opened(browser, folder) as page:
        called = (result.obs["abundance_qvalue"] < 0.1).to_numpy()
        cells, _ = drawn(page, result)
        assert len(cells) == called.sum() > 50
        assert called[cells].mean() > 0.95
        before = imread(BytesIO(page.locator("#map").screenshot()))
        page.fill("#search", "GENE7")
        wait_for(page, "gene7")
        assert "Denoised" in page.inner_text("#about")
        after = imread(BytesIO(page.locator("#map").screenshot()))
        assert (np.abs(after - before).max(axis=2) > 0.2).sum() > 1000
        cells, colors = drawn(page, result)
        values = result.obsm["denoised"]["gene7"] / result.obs["denoised_library_size"]
        assert spearmanr(mpl.colors.to_rgba_array(colors)[:, 1], values.iloc[cells])[0] > 0.98
        page.fill("#search", "nothing")
        assert "--genes nothing" in page.inner_text("#status")
        assert page.locator("#sampled").count() == 0


def test_every_colouring_and_link_works_and_labels_stay_text(browser, study):
    result, folder = study
    with opened(browser, folder) as page:
        names = page.locator("#coloring optgroup option").all_text_contents()
        assert {f"Likelihood of {SCRIPT}", f"q-value: {SCRIPT} vs =1+1", "step"} <= set(names)
        for name in [*names, "<b>cell type"]:
            page.select_option("#coloring", label=name)
            wait_for(page, name)
        assert page.locator("#legend span").first.inner_text() == SCRIPT
        assert page.inner_text("h1") == f"{SCRIPT} vs =1+1"
        page.fill("#search", f"@{SCRIPT}")
        wait_for(page, f"@{SCRIPT}")
        page.locator(".region .link").first.click()
        wait_for(page, f"Regions: {SCRIPT} vs =1+1")
        assert len(drawn(page, result)[0]) == (result.obs["abundance_region"] == "up 1").sum()
        marker = page.locator(".region .chip").first
        marker.click()
        wait_for(page, marker.inner_text())
        methods = page.inner_text("#methods-text")
        assert f"t = {result.uns['phate']['t']}," in methods
        assert "with the 6 samples as replicates." in methods
        assert page.locator("#checks img").count() == 3


def test_no_table_holds_a_formula(study):
    for path in study[1].glob("*.csv"):
        for field in pd.read_csv(path, header=None, dtype=str, na_filter=False).to_numpy().ravel():
            assert not re.match(r"[=@]|[+-](?!\d)", field), path


def test_a_large_result_is_sampled_and_says_so(browser, tmp_path):
    cells = iso.datasets.tree(60_000, 30)
    result = iso.pipeline.run(cells, n_denoised=2, t=4, n_clusters=2, use_rep="latent")
    # Noise is the hardest to compress.
    names = [f"noise{j}" for j in range(400)]
    noise = np.random.default_rng(0).random((result.n_obs, len(names)), np.float32)
    result.obs = result.obs.join(pd.DataFrame(noise, result.obs_names, names))
    report.write(result, iso.pipeline.tables(result), "", tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 15e6
    with opened(browser, tmp_path) as page:
        assert "random sample of 50,000 of the 60,000 cells" in page.inner_text("#sampled")


def test_a_trend_is_given_over_its_range_and_private_text_stays_out(tmp_path):
    cells = iso.datasets.experiment(6000, 120, fold=8)
    samples = cells.obs["sample"].cat
    cells.obs["dose"] = np.array([0, 10, 20, 980, 990, 1000])[samples.codes]
    cells.obs["file"] = samples.rename_categories("/home/Jane/{}.h5ad".format)
    cells.obs["celltype_score"], cells.obs["day"] = np.arange(6000) / 7, pd.Timestamp("2024-01-05")
    cells.obs["mixed"] = np.resize(np.array([1, "a"], object), 6000)
    cells.obs_names = ["=1", "'=1", *cells.obs_names[2:]]
    cells.uns["read_notes"] = ["Left out 1 of 6,001 cells that the metadata lacks: 'Jane_AAAC'."]
    iso.pipeline.write(iso.pipeline.run(cells, condition="dose", sample="sample"), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h1>dose from 0 to 1000</h1>" in page
    assert 2 < float(re.search(r"up 1</span> ([\d.]+) times more common", page)[1]) < 10
    assert "Left out 1 of 6,001" in page
    assert not re.search(r"Jane_|home/Jane", page)
    assert "Commonest label" not in page
