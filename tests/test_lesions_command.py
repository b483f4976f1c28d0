import contextlib
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import isotherm as iso
from isotherm.applications import brain
from isotherm.cli import main

AFFINE = np.array([[-2, 0, 0, 40], [0, 2, 0, -50], [0, 0, 2.5, -30], [0, 0, 0, 1]])


def run(line):
    return main(["lesions", *line.split()])


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("study")):
        for k in (1, 2, 3):
            own = iso.datasets.brain_phantom(6, length=90, spacing=(2, 2, 2.5), random_state=k)
            images = {"flair": own.flair, "mask": own.lesions * np.uint8(255)}
            images |= dict(zip(("gm", "wm", "csf"), own.tissues, strict=True))
            images["kinds"] = np.uint8(own.lesions + 2 * own.ventricles)
            images["series"] = np.stack([own.flair] * 2, axis=-1)
            (folder / f"s{k}").mkdir()
            for name, values in images.items():
                nibabel.save(nibabel.Nifti1Image(values, AFFINE), f"s{k}/{name}.nii")
        nibabel.save(nibabel.Nifti1Image(images["mask"], np.abs(AFFINE)), "moved.nii")
        iso.save(iso.inference.Arcsinh().fit(np.eye(3)), "other.isotherm")
        line = "s1/flair.nii s2/flair.nii --lesions s1/mask.nii s2/mask.nii --n-estimators 10"
        assert run(f"train {line} -o model") == 0
    return folder


@pytest.fixture(autouse=True)
def _in_study(study, monkeypatch):
    monkeypatch.chdir(study)


def test_a_cohort_is_segmented(study, capsys):
    line = "s2/flair.nii s3/flair.nii --lesions s2/kinds.nii s3/kinds.nii --lesion-value 1"
    assert run(f"segment model {line} --icv 1000 1500 -o out") == 0
    assert "s3/flair.nii: " in capsys.readouterr().out
    row = pd.read_csv("out/burden.csv", index_col="scan").loc["s3/flair.nii"]
    labels, probability = (
        nibabel.load(f"out/s3_flair_{k}.nii.gz") for k in ("lesions", "probability")
    )
    assert_allclose(labels.affine, AFFINE)
    assert labels.get_data_dtype() == np.uint8
    assert_allclose(
        row["dice"], brain.dice(labels.get_fdata(), nibabel.load("s3/mask.nii").get_fdata()), 1e-5
    )
    assert row["dice"] > 0.9
    deep = probability.get_fdata()[labels.get_fdata() == 2].sum() * 0.01
    assert_allclose(row[["deep_ml", "deep_normalized"]], [deep, deep / 1500], 1e-5)
    assert (study / "out/s3_flair.png").stat().st_size > 10_000


def test_tissue_maps_reach_the_scan():
    files = {"flair": "flair", "fluid": "csf", "white": "wm", "grey": "gm"}
    (scan,) = iso.pipeline.Cohort({k: [Path(f"s1/{v}.nii")] for k, v in files.items()})
    for own, name in zip(scan.tissues, ("gm", "wm", "csf"), strict=True):
        assert_array_equal(own, nibabel.load(f"s1/{name}.nii").get_fdata())


@pytest.mark.parametrize("features", ["compact", "texton"])
def test_the_order_of_a_files_axes_changes_nothing(features):
    nibabel.save(
        nibabel.load("s3/flair.nii").as_reoriented([[2, -1], [0, 1], [1, -1]]), "turned.nii"
    )
    model = brain.LesionSegmenter(features, "svm")
    model.fit(brain.read_scan("s1/flair.nii", lesions="s1/mask.nii"))
    plain, turned = map(brain.read_scan, ["s3/flair.nii", "turned.nii"])
    assert_array_equal(turned.upright(turned.flair), plain.flair[::-1])
    expected = plain.upright(model.segment(plain).probability)
    assert_allclose(turned.upright(model.segment(turned).probability), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train s1/flair.nii", "needs --lesions"),
        ("train s1/flair.nii s2/flair.nii --lesions s1/mask.nii", "has 1 for 2"),
        ("train s1/flair.nii s2/flair.nii --lesions s2/mask.nii s1/mask.nii", "numbers differ"),
        ("train s1/flair.nii --lesions moved.nii", "different grid"),
        ("train s1/flair.nii --lesions s1/kinds.nii", "values 1, 2"),
        ("segment model s1/series.nii", "holds 2 volumes"),
        ("segment model s1/flair.nii s1/flair.nii", "given twice"),
        ("segment model s1/flair.nii absent.nii", "absent.nii"),
        ("segment model s1/flair.nii --white s1/wm.nii", "all of --grey"),
        ("segment model s1/flair.nii --t1 s1/flair.nii", "trained without a T1"),
        ("segment model s1/flair.nii --icv 1500 1400", "2 for 1"),
        ("segment model s1/flair.nii --icv 1500000", "icv must be"),
        ("segment other.isotherm s1/flair.nii", "not a model of lesions"),
    ],
)
def test_faults_are_named_and_nothing_is_written(study, capsys, line, message):
    assert run(f"{line} -o nothing") == 1
    assert message in capsys.readouterr().err
    assert not (study / "nothing").exists()


def test_nothing_is_overwritten(capsys):
    assert run("segment model s1/flair.nii -o model") == 1
    assert "--overwrite" in capsys.readouterr().err
