from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import published
from scipy import ndimage, signal
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

import isotherm as iso
from isotherm.applications.brain import (
    LesionSegmenter,
    Scan,
    _anatomy,
    _burden,
    _classifiers,
    _features,
    dice,
    find_anatomy,
    lesion_burden,
    read_scan,
    split_lesions,
    texton_matrix,
)


def phantom(seed, n_lesions=6, spacing=(2, 2, 2)):
    return iso.datasets.brain_phantom(n_lesions, length=90, spacing=spacing, random_state=seed)


def scan_of(brain, *inputs):
    given = {key: getattr(brain, key) for key in inputs}
    return Scan(brain.flair, brain.spacing, brain.lesions, **given)


BRAINS = [phantom(seed) for seed in range(3)]
SCANS = [scan_of(brain) for brain in BRAINS]


@pytest.fixture(scope="module")
def model():
    return LesionSegmenter(n_estimators=10).fit(iter(SCANS[:2]))


def slow_textons(patch):
    def squares(w):
        return np.reshape([np.dot(p, p) for p in product(np.arange(w) - w // 2, repeat=3)], [w] * 3)

    def g(w, s):
        return np.exp(-squares(w) / (2 * (s * w**0.5) ** 2))

    def log(w, s):
        k = (squares(w) - 3 * (s * w**0.5) ** 2) / (s * w**0.5) ** 4 * g(w, s)
        return (2 * k + abs(k.min()) - abs(k.max())) / (abs(k.min()) + abs(k.max()))

    def run(kernel):
        return signal.convolve(patch, kernel, "same", "direct") / kernel.size

    parts = [patch, run(g(3, 2.5)), run(log(5, 1.095))]
    for w, (a, b) in product((3, 5), pairwise([0.5, 1.1, 1.75, 2.5])):
        parts.append(run(g(w, b) - g(w, a)) + patch)
    for w, (a, b) in product((3, 5), pairwise([0.75, 0.95, 1.2, 1.4])):
        parts.append(run(log(w, b) - log(w, a)) - patch)
    dot = np.pad([[[1.0]]], 1)
    sobel = np.sqrt(sum(ndimage.sobel(dot, k, mode="constant") ** 2 for k in range(3)))
    return np.ravel([*parts, run(sobel) / 3])


def test_textons_are_convolutions_of_the_patch():
    anatomy = find_anatomy(scan_of(BRAINS[0], "tissues"))
    assert texton_matrix().shape == (125, 2000)
    assert np.linalg.matrix_rank(texton_matrix()) == 125
    voxels = np.flatnonzero(anatomy.candidates)[[0, 100, -1]]
    for voxel, row in zip(voxels, _features.patches(anatomy, voxels), strict=True):
        box = tuple(slice(i - 2, i + 3) for i in np.unravel_index(voxel, anatomy.image.shape))
        expected = slow_textons(np.where(anatomy.region, anatomy.image, 0)[box])
        assert_allclose(row @ texton_matrix(), expected, rtol=1e-5, atol=1e-9)


def test_derivatives_are_per_mm_on_thick_slices():
    anatomy = find_anatomy(scan_of(phantom(0, spacing=(1.5, 2, 4))))
    center = np.array(anatomy.image.shape) // 2
    x, y, z = (np.indices(anatomy.image.shape).T - center).T * np.reshape([1.5, 2, 4], (3, 1, 1, 1))
    bowl = replace(anatomy, image=np.float32(x**2 + 2 * z**2 + 3 * y + 4 * z))
    row = _features.compact_features(bowl, np.ravel_multi_index(center[:, None], x.shape))[0]
    assert_allclose(row[:12].reshape(4, 3)[:, 1:], [[6, 5]] * 4, 1e-4)


def test_distances_are_scipys():
    mask = np.random.default_rng(0).random((9, 8, 7)) < 0.02
    expected = ndimage.distance_transform_edt(~mask, (1, 0.7, 3))
    assert_allclose(_anatomy.distance_to(mask, (1, 0.7, 3)), expected, 1e-6)


def test_the_saved_classifiers_are_scikit_learns():
    rng = np.random.default_rng(0)
    rows, basis = rng.normal(1, 1, (200, 6)).astype("f"), rng.normal(size=(6, 400)).astype("f")
    y = (rows[:, 0] + rng.normal(size=200) > 1).astype(int)
    forest = RandomForestClassifier(5, min_samples_leaf=5, random_state=0).fit(rows @ basis, y)
    ours = _classifiers.Forest.fit(rows, y, basis, 5, 0)
    assert ours.basis.shape[1] < 100
    assert_allclose(ours(rows), forest.predict_proba(rows @ basis)[:, 1], atol=1e-6)
    wide = scale(rows @ basis.astype(float))
    margins = LinearSVC(dual=False).fit(wide, y).decision_function(wide)[:, None]
    expected = LogisticRegression().fit(margins, y).predict_proba(margins)[:, 1]
    assert_allclose(_classifiers.Linear.fit(rows, y, basis)(rows), expected, atol=1e-3)


@pytest.mark.parametrize("share", [0.02, 0.25, 0.7])
def test_probabilities_move_to_the_scans_own_share(share):
    rng = np.random.default_rng(0)
    ratio = np.exp(3 * rng.normal(3 * (rng.random(50_000) < share)) - 4.5)
    moved = _classifiers.at_own_prior(ratio / (ratio + 3), 0.25, np.ones(50_000))
    assert_allclose(moved, share * ratio / (share * ratio + 1 - share), atol=0.02)


def test_effective_volume_of_a_cube():
    labels = np.pad(np.ones((10, 10, 10), int), 2)
    probability = np.where(labels, 0.8, 0.3)
    burden = lesion_burden(probability, labels, (1, 1, 2), 1500)
    keys = ["effective_ml", "effective_normalized", "mask_ml", "n_lesions"]
    assert_allclose(burden[keys], [1.6, 1.0667e-3, 2, 1], 1e-4)
    assert_allclose(lesion_burden(probability, labels, (1, 1, 2), 1500, 2)["effective_ml"], 1.28)


@pytest.mark.parametrize("seed", range(3))
def test_the_parts_add_up_under_both_rules(seed):
    probability, chance = np.random.default_rng(seed).random((2, 12, 12, 12))
    mask, zone = probability > 0.92, chance < 0.2
    cut, connected = (
        lesion_burden(probability, split_lesions(mask, zone, rule), (10, 10, 10), 1)
        for rule in ("cut", "connected")
    )
    for own in cut, connected:
        assert_allclose(own["periventricular_ml"] + own["deep_ml"], probability[mask].sum())
    assert_allclose(cut["periventricular_ml"], probability[mask & zone].sum())
    assert cut["periventricular_ml"] < connected["periventricular_ml"] < connected["effective_ml"]


def test_only_small_bodies_at_the_edge_are_dropped():
    mask = np.zeros((20, 20, 20), bool)
    mask[:2, :4, :4] = mask[10:12, :2, :2] = True  # 64 cubic mm at the edge, and 16 within
    kept = mask.copy()
    mask[:2, 10:13, :4] = True
    assert_array_equal(_burden.without_specks(mask, np.indices(mask.shape)[0], (1, 1, 2)), kept)


@pytest.mark.parametrize("inputs", [(), ("tissues",)])
def test_anatomy_is_found_under_a_heavy_load(inputs):
    brain = phantom(4, n_lesions=60)
    anatomy = find_anatomy(scan_of(brain, *inputs))
    assert dice(anatomy.restore(anatomy.to_ventricles == 0), brain.ventricles) > 0.95
    assert_allclose(anatomy.level, np.median(brain.flair[brain.tissues[1] > 0]), 0.01)
    assert_allclose(anatomy.volume, 4 / 3 * np.pi * 0.4 * 0.5 * 0.375 * 9**3, 0.01)
    assert anatomy.restore(anatomy.candidates)[brain.lesions].mean() > 0.95


def test_ventricles_do_not_leak_along_a_channel_to_the_surface():
    brain = phantom(0, spacing=(1, 1, 1))
    x, y, z = np.argwhere(brain.ventricles)[0] + (3, 0, 0)
    brain.flair[x : x + 2, y : y + 2, :z] *= 0.1
    anatomy = find_anatomy(scan_of(brain))
    assert dice(anatomy.restore(anatomy.to_ventricles == 0), brain.ventricles) > 0.9


def test_held_out_phantoms(model):
    found = model.segment(SCANS[2])
    assert dice(found.mask, BRAINS[2].lesions) >= 0.9
    assert (model.scores_["held_out_dice"] >= 0.9).all()
    assert_allclose(found.burden["effective_ml"], BRAINS[2].lesions.sum() * 0.008, 0.15)
    assert model.segment(scan_of(phantom(5, n_lesions=0))).burden["effective_ml"] < 0.05
    near = ndimage.distance_transform_edt(~BRAINS[2].ventricles, 2) <= 10
    labels = model.segment(SCANS[2], zone=10, split="cut").labels
    assert_array_equal(labels, found.mask * np.where(near, 1, 2))


@pytest.mark.parametrize(
    ("settings", "inputs"),
    [
        ({"classifier": "svm"}, ()),
        ({"classifier": GaussianNB()}, ("tissues",)),
        ({}, ("t1", "tissues", "ventricles")),
        ({"features": "texton", "classifier": "svm"}, ("tissues",)),
        ({"features": "texton"}, ("tissues",)),
    ],
)
def test_other_features_and_classifiers(settings, inputs):
    model = LesionSegmenter(n_estimators=10, **settings).fit(scan_of(BRAINS[0], *inputs))
    assert dice(model.segment(scan_of(BRAINS[2], *inputs)).mask, BRAINS[2].lesions) >= 0.9


def test_gain_background_and_a_skull_change_nothing(model):
    flair = np.where(
        BRAINS[2].flair > 0, BRAINS[2].flair.clip(40), 0
    )  # so that none passes for dust
    expected = model.segment(replace(SCANS[2], flair=flair))
    for changes in (
        {"flair": flair * 1234.5},
        {"flair": np.where(flair > 0, flair, np.nan)},
        {"flair": np.where(flair > 0, flair, 900), "brain": flair > 0},
    ):
        found = model.segment(replace(SCANS[2], **changes))
        assert_allclose(found.probability, expected.probability, atol=1e-4)
        assert_array_equal(found.labels, expected.labels)


def test_an_offset_or_the_ringing_of_a_spline_changes_little(model):
    flair, expected = BRAINS[2].flair, model.segment(SCANS[2]).burden
    raised = model.segment(replace(SCANS[2], flair=np.where(flair > 0, flair + 400, 0))).burden
    assert raised["mask_ml"] == pytest.approx(expected["mask_ml"], rel=0.1)
    ringing = 0.02 * np.median(flair[flair > 0]) * ndimage.binary_dilation(flair > 0, iterations=3)
    found = find_anatomy(replace(SCANS[2], flair=np.where(flair > 0, flair, ringing)))
    assert found.volume == pytest.approx(expected["icv_ml"], rel=0.01)


def test_a_scalp_is_refused():
    flair = np.pad(BRAINS[2].flair, 8)
    away = ndimage.distance_transform_edt(flair == 0, 2)
    with pytest.raises(ValueError, match="scalp and skull"):
        find_anatomy(Scan(np.where((away > 5) & (away < 11), flair.max(), flair), (2, 2, 2)))


def test_the_zone_reaches_the_next_thick_slice():
    anatomy = find_anatomy(scan_of(phantom(0, spacing=(2, 2, 5))))
    top = np.flatnonzero((anatomy.to_ventricles == 0).any(axis=(0, 1))).max()
    assert anatomy.near_ventricles(3)[:, :, top + 1].any()
    assert not anatomy.near_ventricles(3)[:, :, top + 2].any()


def test_one_bright_artefact_hides_nothing(model):
    flair = BRAINS[2].flair.copy()
    flair[20, 10, 18] = 50 * flair.max()
    assert model.segment(replace(SCANS[2], flair=flair)).mask[BRAINS[2].lesions].mean() > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda b: {"flair": b.flair + 50}, "would fill 100%"),
        (lambda b: {"flair": 0 * b.flair}, "is empty"),
        (lambda b: {"flair": b.flair[0]}, "must be a volume"),
        (lambda b: {"flair": (b.flair - np.median(b.flair[b.flair > 0])) * (b.flair > 0)}, "negat"),
        (lambda b: {"flair": np.where(b.ventricles, b.flair.max(), b.flair)}, "No ventricles"),
        (lambda b: {"spacing": (0.002,) * 3}, "voxel sizes are in mm"),
        (lambda b: {"t1": b.t1[1:]}, "t1 is on a different grid"),
        (lambda b: {"tissues": [255 * own for own in b.tissues]}, "must be probabilities"),
        (lambda b: {"tissues": [b.tissues[k] for k in (1, 0, 2)]}, "in that order"),
        (lambda b: {"tissues": [b.tissues[k] for k in (2, 0, 1)]}, "in that order"),
        (lambda b: {"lesions": None}, "needs a mask"),
        (lambda b: {"lesions": 0 * b.lesions}, "No scan has a lesion"),
        (lambda b: {"lesions": b.ventricles}, "Only 0% of the voxels marked"),
    ],
)
def test_bad_scans_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        LesionSegmenter().fit(replace(SCANS[0], **change(BRAINS[0])))


def test_new_scans_need_the_inputs_of_the_training(model):
    with pytest.raises(ValueError, match="trained without tissue maps"):
        model.segment(scan_of(BRAINS[2], "tissues"))
    with pytest.raises(ValueError, match="one size of voxel"):
        LesionSegmenter("texton").fit([SCANS[0], replace(SCANS[1], spacing=(2, 2, 4))])


def test_one_real_patient_teaches_another():
    folder = published("neuroimaging/ms_lesions")
    light, heavy = (
        read_scan(
            folder / f"patient{k}_flair.nii.gz", lesions=folder / f"masks/patient{k}_lesions.nii.gz"
        )
        for k in (26, 19)
    )
    found = LesionSegmenter(n_estimators=10).fit(light).segment(heavy)
    assert dice(found.mask, heavy.lesions) > 0.7
