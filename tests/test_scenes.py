import numpy as np
import pandas as pd
import pytest
import rasterio
from rasterio import Affine
from rasters import PLACE, UTM, geotiff, outlines
from samples import HAS_TORCH, published

import isotherm as iso
from isotherm.applications import earth
from isotherm.cli import main
from isotherm.neural import Crops
from isotherm.neural._tiles import blend

SCENE, LABELS = iso.datasets.glacier_scene(96)
COLORS = ["blue", "green", "red", "nir"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A scene's files, and a forest that was trained on them."""
    folder = tmp_path_factory.mktemp("scene")
    optical = geotiff(folder / "optical.tif", SCENE["optical"], COLORS)
    radar = geotiff(folder / "radar.tif", SCENE["radar"], ["VV", "VH"])
    shapes = outlines(folder / "ice.gpkg", [LABELS == 1, LABELS == 2], Kind=["ice", "=debris"])
    command = f"optical={optical} radar={radar} --labels {shapes} --field kind --model forest"
    assert main(["segment", "train", *command.split(), "-o", str(folder / "out"), "--quiet"]) == 0
    return folder


@pytest.fixture(scope="module")
def mapper(folder):
    return iso.load(folder / "out/model.isotherm")


@pytest.mark.parametrize("shape", [(1, 1), (5, 70), (16, 16), (17, 41), (64, 33)])
@pytest.mark.parametrize("overlap", [0, 5, 12])
def test_tiles_of_a_function_of_pixels_blend_to_it(shape, overlap):
    image = np.random.default_rng(0).random((2, *shape), np.float32)
    strips = list(blend(np.sqrt, lambda rows: image[:, rows], shape, 16, overlap))
    np.testing.assert_allclose(np.hstack([own for _, own in strips]), np.sqrt(image), 1e-5)
    assert [k for rows, _ in strips for k in range(shape[0])[rows]] == list(range(shape[0]))


def test_crops_match_their_labels_and_find_a_rare_class():
    labels = np.full((300, 200), 7)
    labels[100:103, 50:53], labels[200:] = 40, -1
    crops = Crops({"a": labels.astype(float)}, labels, np.random.default_rng(0))
    values, codes = crops.draw(400, 8)
    np.testing.assert_array_equal(values[:, 0], np.array([7, 40, -1])[codes])
    assert 0.18 < (codes == 1).any(axis=(1, 2)).mean() < 0.32
    assert (codes >= 0).any(axis=(1, 2)).all()


def test_dropout_leaves_each_crop_a_modality():
    crops = Crops([SCENE, {"radar": SCENE["radar"]}], [LABELS] * 2, np.random.default_rng(0))
    values = crops.draw(600, 2)[0]
    had_both = np.isfinite(values).all(axis=(1, 2, 3))
    crops.drop_modalities(values, 0.5)
    has = np.isfinite(values[:, [0, 4], 0, 0])
    assert has.any(axis=1).all()
    np.testing.assert_allclose(has[had_both].mean(axis=0), 0.75, atol=0.08)


def test_scores_pool_counts_and_skip_the_unlabelled():
    table = earth.scores([0, 0, 1, 1, -1, 3], [0, 1, 1, 1, 0, -1])
    assert table.index.tolist() == [0, 1]
    np.testing.assert_allclose(table, [[1 / 2, 1, 1 / 2, 2], [2 / 3, 2 / 3, 1, 2]])


def test_scenes_of_one_place_hold_out_the_same_ground():
    grid = earth.Grid(UTM, PLACE, (96, 96))
    scenes = [earth.Scene({}, grid), earth.Scene({}, grid.part(slice(7, 96), slice(21, 96)))]
    labels = [LABELS, LABELS[7:, 21:]]
    first, second = earth.without(labels, earth.held_out_blocks(scenes, labels, block=16))
    np.testing.assert_array_equal(first[7:, 21:], second)
    assert (first < 0).mean() == 0.25


def test_a_class_in_one_block_stays_in_training():
    labels = np.zeros((64, 64), int)
    labels[:4, :4] = 1
    scene = earth.Scene({}, earth.Grid(UTM, PLACE, labels.shape))
    for seed in range(10):
        held = earth.held_out_blocks([scene], [labels], 0.5, random_state=seed)
        assert (earth.without([labels], held)[0] == 1).sum() == 16


@pytest.mark.parametrize("crs", ["EPSG:32645", "EPSG:3857", "EPSG:4326"])
def test_pixel_areas_are_true_in_any_projection(crs):
    (x,), (y,) = rasterio.warp.transform("EPSG:4326", crs, [87], [28])
    size = 1e-4 if crs == "EPSG:4326" else 10
    grid = earth.Grid(rasterio.CRS.from_string(crs), Affine(size, 0, x, 0, -size, y), (1, 1))
    corners = grid.transform @ (np.array([0, 1, 0]), np.array([0, 0, 1]))
    points = np.array(rasterio.warp.transform(crs, "+proj=laea +lat_0=28 +lon_0=87", *corners))
    assert grid.pixel_area() == pytest.approx(abs(np.linalg.det(np.diff(points))), rel=1e-4)


def test_outlines_are_burned_by_pixel_centre(folder):
    grid = earth.Grid(UTM, PLACE, LABELS.shape)
    (found,), names = earth.read_classes([folder / "ice.gpkg"], [grid], field="KIND")
    assert names == {0: "background", 1: "=debris", 2: "ice"}
    np.testing.assert_array_equal(found, np.array([0, 2, 1])[LABELS])


def test_training_scores_every_subset(folder):
    table = pd.read_csv(folder / "out/scores.csv").set_index(["class", "modalities"])["iou"]
    assert set(table["ice"].index) == {"optical + radar", "optical", "radar"}
    assert table["ice", "optical"] > 0.95 > table["ice", "radar"] > 0.4
    assert table["'=debris", "optical + radar"] > table["'=debris", "radar"]


def test_prediction_keeps_the_place_and_the_gaps(folder, mapper, tmp_path):
    optical = SCENE["optical"].copy()
    optical[:, :9] = 0
    reordered = geotiff(tmp_path / "a+b.tif", optical[::-1], [own.upper() for own in COLORS[::-1]])
    command = ["segment", "predict", str(folder / "out"), f"Optical={reordered}"]
    assert main([*command, "-o", str(tmp_path / "out")]) == 0
    expected = mapper.segmenter.predict({"optical": SCENE["optical"]})
    with rasterio.open(tmp_path / "out/classes.tif") as file:
        assert (file.crs, file.transform) == (UTM, PLACE)
        found = file.read(1, masked=True)
    assert found.mask[:9].all()
    np.testing.assert_array_equal(found[9:].filled(), expected[9:])
    with rasterio.open(tmp_path / "out/probabilities.tif") as file:
        assert file.descriptions == ("background", "=debris", "ice")
        np.testing.assert_allclose(file.read()[:, 9:].sum(axis=0), 1, atol=0.002)
    areas = pd.read_csv(tmp_path / "out/areas.csv")
    np.testing.assert_allclose(areas["km2"], np.bincount(expected[9:].ravel()) * 1e-4, 0.002)


@pytest.mark.parametrize("fill", [0, -9999, -3.4e38])
def test_undeclared_fill_is_no_data_in_files_of_one_band(tmp_path, fill):
    bands = np.where(np.arange(96) < 9, np.float32(fill), SCENE["optical"][:2])
    files = [geotiff(tmp_path / f"T45_B0{k}_10m.tif", own) for k, own in enumerate(bands, 2)]
    raster = earth.read_scene({"optical": files})["optical"]
    assert raster.names.tolist() == ["B2", "B3"]
    np.testing.assert_array_equal(np.isnan(raster[:, :, :]), bands == np.float32(fill))


def test_linear_radar_becomes_decibels(tmp_path):
    linear = geotiff(tmp_path / "s1.tif", 10 ** (SCENE["radar"] / 10), ["VV", "VH"])
    np.testing.assert_allclose(
        earth.read_scene({"x": linear})["x"][:, :, :], SCENE["radar"], atol=1e-4
    )


def test_warping_goes_by_the_ground(folder, tmp_path):
    moved = geotiff(
        tmp_path / "a.tif", SCENE["radar"][:, 5:, 8:], transform=PLACE @ Affine.translation(8, 5)
    )
    found = earth.read_scene({"a": folder / "optical.tif", "b": moved}, warp=True)["b"][:, :, :]
    np.testing.assert_allclose(found[:, 5:, 8:], SCENE["radar"][:, 5:, 8:], atol=1e-4)
    assert np.isnan(found[:, :5]).all()
    coarse = earth.read_scene({"a": moved}, warp=True, pixel_size=20)
    assert coarse.grid.pixel_area() == pytest.approx(400, rel=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transform": PLACE @ Affine.translation(0.5, 0)}, "shifted by 0.50 pixels.*--warp"),
        ({"transform": PLACE @ Affine.scale(2)}, "pixels measure 20, not 10"),
        ({"bands": SCENE["radar"][:, 1:]}, "95 x 96 pixels, not 96 x 96"),
        ({"transform": PLACE @ Affine.translation(500, 0)}, "another place"),
        ({"crs": None}, "no coordinate system"),
    ],
)
def test_mismatched_grids_name_the_cause(folder, tmp_path, changes, message):
    other = geotiff(tmp_path / "other.tif", **{"bands": SCENE["radar"]} | changes)
    with pytest.raises(ValueError, match=f"other.tif: .*{message}"):
        earth.read_scene({"optical": folder / "optical.tif", "radar": other})


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        (
            "optical",
            {"bands": SCENE["optical"][:3], "names": COLORS[:3]},
            "missing from 'optical': 'NIR'",
        ),
        ("optical", {"bands": SCENE["optical"][:3]}, "3 bands, but the model learned from 4"),
        ("optical", {"bands": 1e4 * SCENE["optical"]}, "same units"),
        ("optical", {"bands": 0.7 + SCENE["optical"]}, "same offset"),
        ("optical", {"bands": np.nan * SCENE["optical"]}, "hold no data"),
        ("radar", {"bands": 10 ** (SCENE["radar"] / 20)}, "power or amplitude"),
        (
            "optical",
            {"transform": PLACE @ Affine.scale(3)},
            "measure 30 m, but the model's measure 10",
        ),
        ("thermal", {}, "but not 'thermal'"),
    ],
)
def test_scenes_unlike_training_are_refused(folder, tmp_path, capsys, name, changes, message):
    image = geotiff(tmp_path / "a.tif", **{"bands": SCENE["optical"]} | changes)
    assert main(
        ["segment", "predict", str(folder / "out"), f"{name}={image}", "-o", str(tmp_path / "out")]
    )
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [image]


@pytest.mark.parametrize(
    ("scene", "labels", "message"),
    [
        (SCENE, LABELS * 0, "from 2 to 64 classes, but they hold 1"),
        (SCENE, LABELS / 3, "whole numbers"),
        (SCENE, LABELS[1:], "labels have the shape"),
        (SCENE | {"dem": LABELS[1:]}, LABELS, "on one grid"),
        (SCENE | {"dem": LABELS * np.nan}, LABELS, "no data for 'dem'"),
    ],
)
def test_bad_training_data(scene, labels, message):
    with pytest.raises(ValueError, match=message):
        earth.PixelForest().fit(scene, labels)


@pytest.mark.skipif(not HAS_TORCH, reason="needs the neural extra")
def test_a_network_learns_from_a_table_of_scenes(folder, tmp_path):
    geotiff(tmp_path / "y.tif", (255 * (LABELS > 0)).astype(np.uint8))
    rows = f"y.tif;{folder}/optical.tif;{folder}/radar.tif\n\ny.tif;;{folder}/radar.tif\n"
    (tmp_path / "scenes.csv").write_text("Labels;Optical;Radar\n" + rows)
    command = f"segment train --scenes {tmp_path}/scenes.csv --steps 2 --block 32 --compare"
    assert main([*command.split(), "-o", str(tmp_path / "out")]) == 0
    table = pd.read_csv(tmp_path / "out/scores.csv")
    assert set(table["model"]) == {"network", "forest", "optical alone", "radar alone"}
    pixels = table[table["model"] == "network"].groupby("modalities")["pixels"].sum()
    assert pixels["radar"] == 2 * pixels["optical"] == 2 * 2 * 32**2
    assert iso.load(tmp_path / "out/model.isotherm").segmenter.classes_.tolist() == [0, 255]


def test_published_outlines_cover_the_glaciers_of_everest():
    home = published("remote_sensing/everest")
    scene = earth.read_scene({"optical": sorted(home.glob("*.tif"))})
    (labels,), _ = earth.read_classes(list(home.glob("*.gpkg")), [scene.grid])
    assert scene["optical"].shape == (4, 655, 800)
    assert labels.mean() == pytest.approx(0.54, abs=0.005)
