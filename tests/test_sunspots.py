import heapq
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal
from samples import published
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

import isotherm as iso
from isotherm.applications import solar
from isotherm.cli import main
from isotherm.information import _dimension

KINDS = ["simple", "bipolar"]


def save(folder, name, kind="simple", seed=0, **cards):
    header = fits.Header({"CRPIX1": 24.5, "CDELT1": 0.03, "T_REC": "2011.02.15_02:00:00_TAI"})
    light, field = iso.datasets.active_region(kind, 48, random_state=seed)
    fits.writeto(folder / f"{name}.continuum.fits", 6e4 * light, header)
    header.update(cards)
    fits.CompImageHDU(field.astype("f4"), header).writeto(folder / f"{name}.Magnetogram.FITS")


def test_patches_of_waves_and_noise_have_known_dimensions():
    rows, columns = np.indices((40, 40))
    one, other = np.sin(0.7 * rows + 0.3 * columns), np.sin(0.2 * rows - 1.1 * columns)
    inner = np.pad(np.ones((38, 38), bool), 1)
    for image, rank in [(one, 2), (one + other, 4)]:
        assert np.linalg.matrix_rank(solar.patches(image, where=inner).values) == rank
    noise = np.random.default_rng(0).normal(size=(40, 40))
    table = solar.class_dimensions(noise, 1 * (rows + columns < 5))
    assert table["patches"].tolist() == [1585, 15]
    assert_allclose(table["linear"], [9, np.nan])


def test_patches_skip_gaps_and_know_their_pixels():
    image = np.random.default_rng(0).random((6, 7, 2), np.float32)
    image[2, 3, 1] = np.nan
    found = solar.patches(image)
    assert len(found.values) == 42 - 9
    centers = found.image(found.values[:, 13])
    assert np.isnan(centers[1:4, 2:5]).all()
    assert_array_equal(centers[4:], image[4:, :, 1])


def test_the_map_tells_a_wave_from_noise_also_from_a_sample(monkeypatch):
    rows, columns = np.indices((60, 60))
    image = np.where(
        rows < 30,
        8 + np.sin(0.71 * rows + 0.313 * columns),
        np.random.default_rng(0).normal(size=(60, 60)),
    )
    whole = solar.dimension_map(image)
    monkeypatch.setattr(_dimension, "MOST_QUERIES", 1000)
    for found in (whole, solar.dimension_map(image)):
        assert np.median(found[2:28]) == pytest.approx(1, abs=0.3)
        assert np.median(found[32:]) > 6
    assert solar.dimension_map(image, level=1).shape == (30, 30)


def test_white_images_have_their_correlation_in_every_direction():
    x, e = np.random.default_rng(0).normal(size=(2, 150, 150))
    links = solar.channel_links(np.dstack([x, 0.6 * x + 0.8 * e]))
    assert_allclose(links.correlations, 0.6, atol=0.03)
    assert_allclose(links.partial, np.kron([[1, 0.6], [0.6, 1]], np.eye(9)), atol=0.03)
    assert np.corrcoef(links.variates.reshape(2, -1))[0, 1] == pytest.approx(links.correlations[0])
    with pytest.raises(ValueError, match="near 1 by chance"):
        solar.channel_links(np.dstack([x, e])[:8, :8])


def test_grassmann_distances_have_their_closed_forms():
    rng, axes = np.random.default_rng(0), np.eye(6)
    atoms = {"a": axes[:, :3], "mixed": axes[:, :3] @ rng.normal(size=(3, 3)), "b": axes[:, 3:]}
    assert_allclose(solar.grassmann_distances(atoms).loc["a"], [0, 0, 6**0.5], atol=1e-9)
    lines = {0: [[1], [0]], 1: [[np.cos(0.4)], [np.sin(0.4)]]}
    assert solar.grassmann_distances(lines).loc[0, 1] == pytest.approx(2**0.5 * np.sin(0.4))
    assert solar.grassmann_distances(lines, "geodesic").loc[0, 1] == pytest.approx(0.4)


@pytest.mark.parametrize("method", ["svd", "nmf"])
def test_a_dictionary_spans_planted_atoms(method):
    rng = np.random.default_rng(0)
    atoms = np.kron(np.eye(3), rng.random((3, 1)))
    values = rng.exponential(size=(300, 3)) @ atoms.T + 0.001 * rng.random((300, 9))
    found = solar.dictionary(values, 3, method)
    assert solar.grassmann_distances({0: atoms, 1: found.atoms}).loc[0, 1] < 0.01
    assert_allclose(found.coefficients(values) @ found.atoms.T, values, atol=0.02)
    assert found.gap > 1000


def test_hellinger_distances_of_gaussians():
    rng = np.random.default_rng(0)
    clouds = {
        d: np.pad(rng.normal(size=(1000, 3)) + np.array([d, 0, 0]), [(0, 0), (0, 2)])
        for d in (0, 1, 2)
    }
    found = solar.hellinger_distances(clouds).loc[0] ** 2
    assert_allclose(found, 1 - np.exp(-(np.arange(3) ** 2) / 8), atol=0.05)


def grown(distances, roots):
    """The two Prim trees, edge by edge, until one would take the other's node."""
    owners = {root: root for root in roots}
    edges = [(distances[root, j], root, j) for root in roots for j in range(len(distances))]
    heapq.heapify(edges)
    while owners.get((edge := heapq.heappop(edges))[2], edge[1]) == edge[1]:
        if edge[2] not in owners:
            owners[edge[2]] = edge[1]
            for j in range(len(distances)):
                heapq.heappush(edges, (distances[edge[2], j], edge[1], j))
    return np.array([owners.get(j, np.nan) for j in range(len(distances))])


def test_co_association_is_that_of_all_pairs_of_roots():
    points = np.random.default_rng(0).normal(size=(14, 2))
    distances = cdist(points, points)
    groups = [grown(distances, pair) for pair in combinations(range(14), 2)]
    expected = np.mean([own == own[:, None] for own in groups], axis=0)
    np.fill_diagonal(expected, 1)
    assert_allclose(solar.co_association(distances), expected)


@pytest.mark.parametrize(
    ("points", "truth"),
    [
        make_moons(300, noise=0.06, random_state=0),
        make_circles(300, noise=0.04, factor=0.5, random_state=0),
        make_blobs(
            300, centers=[[0, 0], [0, 9], [10, 0], [9, 10]], cluster_std=0.7, random_state=0
        ),
    ],
)
def test_curved_clusters_are_found_among_outliers(points, truth):
    strays = np.random.default_rng(1).uniform(points.min(axis=0), points.max(axis=0), (10, 2))
    distances = cdist(*[np.vstack([points, strays])] * 2)
    assert adjusted_rand_score(solar.cluster_regions(distances, len(set(truth)))[:300], truth) == 1


@pytest.mark.parametrize("method", ["svd", "nmf"])
@pytest.mark.parametrize("distance", ["grassmann", "hellinger"])
def test_simple_and_bipolar_regions_form_two_clusters(method, distance):
    made = [iso.datasets.active_region(KINDS[k // 20], 40, random_state=k) for k in range(40)]
    files = {str(k): solar.RegionFile(solar.Region.of(*own), {}) for k, own in enumerate(made)}
    study = iso.pipeline.SunspotStudy.of(files, method=method, distance=distance, maps=False)
    assert adjusted_rand_score(study.tables["regions"]["cluster"], np.arange(40) // 20) == 1


def test_limb_darkening_and_polarity_change_nothing():
    light, field = iso.datasets.active_region("bipolar")
    plain, dimmed = (
        solar.Region.of(light, field),
        solar.Region.of(light * np.linspace(500, 900, 64), -field),
    )
    assert_allclose(dimmed.image(), plain.image(), atol=0.05)
    assert (light[plain.classes == 3] < 0.61).all()
    assert plain.neutral_line()[31:33, 31:33].all()


def test_the_command_clusters_a_folder(tmp_path, capsys):
    for k in range(8):
        save(tmp_path, f"ar{k}", KINDS[k // 4], k)
    assert main(["sunspots", str(tmp_path), "-o", str(tmp_path / "out"), "--no-maps"]) == 0
    assert "Clusters of 4, 4 regions" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "out/regions.csv", index_col=0)
    assert table.loc[["ar0", "ar1", "ar2", "ar3"], "cluster"].nunique() == 1
    command = ["sunspots", *map(str, tmp_path.glob("ar0*")), "-o", str(tmp_path / "out")]
    assert main([*command, "--overwrite"]) == 0
    assert not (tmp_path / "out/distances.csv").exists()
    dimensions, header = fits.getdata(tmp_path / "out/ar0.maps.fits", "dimension", header=True)
    assert header["CRPIX1"] == 24.5
    assert dimensions[20:28, 20:28].mean() < 0.7 * dimensions[:8].mean()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda home: save(home, "b", CRPIX1=30), "not on the grid of .* CRPIX1 is 30, not 24.5"),
        (
            lambda home: fits.writeto(home / "a_mask.fits", np.ones((48, 9))),
            "48 x 9 pixels, not 48 x 48",
        ),
        (lambda home: save(home, "b", T_REC="2012.02.15_02:00:00_TAI"), "does not belong with"),
        (lambda home: (home / "a.continuum.fits").unlink(), "has no continuum"),
        (lambda home: (home / "a.continuum.fits").write_text("text"), "is not a FITS image"),
        (lambda home: (home / "a.Magnetogram.FITS").copy(home / "a.continuum.fits"), "swapped"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, spoil, message):
    save(tmp_path, "a")
    spoil(tmp_path)
    with pytest.raises(ValueError, match=message):
        solar.read_regions([tmp_path])


def test_a_whole_download_is_read_in_gauss(tmp_path):
    light, field = iso.datasets.active_region()
    fits.writeto(tmp_path / "hmi.Ic_noLimbDark_720s.1.continuum.fits", light)
    fits.writeto(
        tmp_path / "hmi.M_720s.1.magnetogram.fits", field / 10, fits.Header({"BUNIT": "mT"})
    )
    for segment in ("Br", "Br_err", "Dopplergram"):
        fits.writeto(tmp_path / f"hmi.M_720s.1.{segment}.fits", light)
    (file,) = solar.read_regions([tmp_path]).values()
    assert_allclose(file.region.magnetogram, field, rtol=1e-5)


def test_the_published_region_has_fewer_dimensions_in_its_spots():
    (file,) = solar.read_regions([published("solar")]).values()
    part = np.s_[200:320, 280:460]
    found = solar.dimension_map(file.region.image()[part])
    means = [found[file.region.classes[part] == code].mean() for code in (0, 2, 3)]
    assert means[0] > means[1] > means[2]
