import numpy as np
import pandas as pd
import pytest
from rasters import geotiff, outlines

import isotherm as iso
from isotherm.applications import earth
from isotherm.cli import main

RATES, YEARS, NAMES = {"Imja": 1.08, "=still": 1.0, "Dig": 0.94}, range(8), ["green", "nir"]


def lake(area, seed=0):
    return iso.datasets.lake_scene(area, 48, random_state=seed)


def measured(tmp_path, bands, masks, **settings):
    """The rows of one image, beside a clear one of an earlier year."""
    inventory = earth.read_outlines(outlines(tmp_path / "old.gpkg", masks))
    images = [
        geotiff(tmp_path / f"{year}.tif", own, NAMES)
        for year, own in [(2001, lake(200)[0]), (2002, bands)]
    ]
    areas = earth.measure_lakes(inventory, images, **settings).areas
    return areas[areas["image"] == "2002.tif"]


@pytest.mark.parametrize("change", [0.3, 1, 2.5])
def test_a_lake_is_found_whether_it_grew_or_shrank(change):
    for seed in range(5):
        bands, shares = lake(200 * change, seed)
        shore = earth.outline_lake(*bands, lake(200, seed)[1] > 0.5)
        assert shore.pixels == pytest.approx(shares.sum(), rel=0.05)
        assert (shore.mask != (shares > 0.5)).sum() < 0.15 * shares.sum()


def test_the_command_finds_planted_trends(tmp_path, capsys):
    old = np.hstack([(k + 1) * (lake(250, k)[1] > 0.5) for k in range(3)])
    inventory = outlines(tmp_path / "old.gpkg", [old == k for k in (1, 2, 3)], Name=list(RATES))
    images = []
    for year in YEARS:
        bands = np.dstack([lake(250 * rate**year, k)[0] for k, rate in enumerate(RATES.values())])
        images.append(geotiff(tmp_path / f"T45_{2015 + year}1020.tif", (1e4 * bands).astype("u2")))
    command = [
        "lakes",
        str(inventory),
        *map(str, images),
        "-o",
        str(tmp_path / "out"),
        "--name",
        "name",
    ]
    assert main(command) == 1
    assert "no band 'green'" in capsys.readouterr().err
    assert main([*command, "--green", "1", "--nir", "2"]) == 0
    assert "1 grow and 1 shrink" in capsys.readouterr().out
    trends = pd.read_csv(tmp_path / "out/trends.csv", index_col=0)
    np.testing.assert_allclose(
        trends.loc[["Imja", "'=still", "Dig"], "growth"], [8, 0, -6], atol=0.4
    )
    assert trends.loc["'=still", "last_km2"] == pytest.approx(0.025, rel=0.03)
    found = earth.read_outlines(tmp_path / "out/outlines.gpkg")
    first = np.flatnonzero(found.table["lake"] == "Imja")[:1]
    assert found.in_metres(first)[0].area == pytest.approx(25_000, rel=0.05)


@pytest.mark.parametrize(
    ("place", "value", "status"),
    [
        (np.s_[:, :, :], 0.8, "cloud or ice"),
        (np.s_[:, :22, :], 0.8, "cloud or ice"),
        (np.s_[:, :22, :], 0.22, "cloud or ice"),
        (np.s_[:, :4, :4], 0.8, "clear"),
        (np.s_[:, :, :23], np.nan, "no data"),
        (np.s_[:, :, 21], np.nan, "clear"),
    ],
)
def test_hidden_lakes_get_no_area(tmp_path, place, value, status):
    bands, shares = lake(200)
    bands[place] = value
    found = measured(tmp_path, bands, [shares > 0.5]).iloc[0]
    assert found["status"] == status
    assert found["km2"] == pytest.approx(
        0.02 if status == "clear" else np.nan, rel=0.04, nan_ok=True
    )


def test_dry_and_cut_lakes_get_no_area(tmp_path):
    old = [lake(200)[1] > 0.5]
    assert measured(tmp_path, lake(0)[0], old)["status"].item() == "no water"
    assert measured(tmp_path, lake(200)[0][:, :27], old)["status"].item() == "cut off"


def test_a_pale_dry_bed_is_no_cloud(tmp_path):
    bands, shares = lake(100)
    old = lake(200)[1] > 0.5
    bands[:, old & (shares == 0)] = [[0.35], [0.46]]
    assert measured(tmp_path, bands, [old])["km2"].item() == pytest.approx(0.01, rel=0.15)


def test_a_lake_may_outgrow_its_window(tmp_path):
    bands, shares = iso.datasets.lake_scene(5000, 144)
    old = iso.datasets.lake_scene(100, 144)[1] > 0.5
    inventory = earth.read_outlines(outlines(tmp_path / "old.gpkg", [old]))
    files = [
        geotiff(tmp_path / f"2002_{name}.tif", own)
        for name, own in zip(["B03", "B08"], bands, strict=True)
    ]
    found = earth.measure_lakes(inventory, ["+".join(map(str, files))]).areas
    assert found["km2"].item() == pytest.approx(shares.sum() * 1e-4, rel=0.02)


def test_merged_lakes_share_their_water(tmp_path):
    bands, shares = lake(400)
    halves = [(shares > 0.5) & (side * (np.arange(48) - 23.5) > 2) for side in (1, -1)]
    assert measured(tmp_path, bands, halves)["km2"].sum() == pytest.approx(0.04, rel=0.03)


def test_a_model_with_the_inventory_outlines_lakes(tmp_path):
    bands, shares = lake(300)
    old = outlines(tmp_path / "prior.gpkg", [lake(200)[1] > 0.5])
    scene = earth.read_scene(
        {"optical": geotiff(tmp_path / "a.tif", bands, NAMES), "inventory": old}
    )
    assert scene["inventory"].sum() == pytest.approx(80, abs=12)
    forest = earth.PixelForest(5).fit(scene.in_memory(), shares > 0.5)
    model = earth.Mapper(forest, {}, ["land", "water"], 10)
    found = measured(tmp_path, lake(400)[0], [lake(200)[1] > 0.5], model=model)
    assert found["km2"].item() == pytest.approx(0.04, rel=0.06)


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("LC08_L2SP_140041_20191030_20200825_02_T1.TIF", "2019-10-30"),
        ("LE71400412000304SGS00_B4.tif", "2000-10-30"),
        ("imja_2021-03-04.tif", "2021-03-04"),
        ("imja 2021_03.tif", "2021-03-01"),
        ("imja_B4_1992.tif", "1992-01-01"),
        ("imja_2021_Oct_30.tif", "2021-10-30"),
        ("30Oct2021.tif", "2021-10-30"),
        ("Marmolada October 3, 2021.tif", "2021-10-03"),
        ("2021-3-5.tif", "2021-03-05"),
        ("20211030044919.tif", "2021-10-30"),
        ("HLS.S30.T45RVL.2021303T044919.v2.0.tif", "2021-10-30"),
    ],
)
def test_dates_are_read_from_names(name, date):
    assert earth.date_of(name) == pd.Timestamp(date)


@pytest.mark.parametrize(
    "name",
    ["imja.tif", "imja_03-04-2021.tif", "3-5-2021.tif", "imja_10_2021.tif", "imja_2021-13-45.tif"],
)
def test_unclear_dates_are_refused(name):
    with pytest.raises(ValueError, match="no date with the year first"):
        earth.date_of(name)


def test_a_drift_in_the_season_is_no_trend():
    dates = pd.to_datetime(
        [f"{2000 + k}-{month}-01" for k in range(12) for month in [10, 5][: 1 + (k > 5)]]
    )
    areas = pd.DataFrame({"lake": 1, "date": dates, "km2": np.where(dates.month == 5, 2.0, 1.0)})
    assert earth.area_trends(areas).loc[1, ["years", "growth", "pvalue"]].tolist() == [12, 0, 1]
    assert earth.area_trends(areas, [5]).loc[1, "years"] == 6


def test_a_season_may_run_over_new_year():
    dates = pd.to_datetime(["2000-12-30", "2002-01-02", "2002-12-30", "2004-01-02"])
    areas = pd.DataFrame({"lake": 1, "date": dates, "km2": 1.05 ** np.arange(4)})
    assert earth.area_trends(areas).loc[1, "growth"] == pytest.approx(5)


def test_trends_are_calibrated():
    dates, rng = pd.date_range("2000-10-01", periods=10, freq="12MS"), np.random.default_rng(0)
    areas = pd.DataFrame({"lake": np.arange(3000) // 10, "date": np.tile(dates, 300)})
    trends = earth.area_trends(areas.assign(km2=rng.lognormal(0, 0.1, 3000)))
    assert 0.02 < (trends["pvalue"] < 0.05).mean() < 0.08
    assert ((trends["lower"] <= 0) & (trends["upper"] >= 0)).mean() > 0.93
    assert trends["qvalue"].min() > 0.05
