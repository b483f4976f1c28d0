"""White-matter lesions: python benchmarks/lesions.py [--data FOLDER] [CASE ...]."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from tables import listed, row, run_cases
from timing import timed

import isotherm as iso
from isotherm.applications.brain import LesionSegmenter, Scan, dice, read_scan

COMMAND = """
import resource, sys
from isotherm.cli import main
assert main(sys.argv[1:]) == 0
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
"""


def carried_threshold(old, new, sigma=0):
    """Dice of the old scan's best threshold on FLAIR over its median, smoothed by sigma mm."""

    def scaled(scan):
        smooth = ndimage.gaussian_filter(scan.flair, sigma / np.array(scan.spacing))
        return smooth / np.median(scan.flair[scan.flair != 0])

    image, cuts = scaled(old), np.arange(1, 2, 0.01)
    best = cuts[np.argmax([dice(image > cut, old.lesions) for cut in cuts])]
    return dice(scaled(new) > best, new.lesions)


def phantoms(_):
    brains = [iso.datasets.brain_phantom(random_state=seed) for seed in range(100, 106)]
    for features, classifier, has_maps in (
        ("compact", "forest", False),
        ("compact", "svm", False),
        ("compact", "forest", True),
        ("texton", "svm", False),
        ("texton", "svm", True),
        ("texton", "forest", False),
    ):
        old, *new = (
            Scan(own.flair, own.spacing, own.lesions, tissues=own.tissues if has_maps else None)
            for own in brains
        )
        n_trees = 20 if features == "texton" else 100  # 2,000 columns make a tree slow
        model = LesionSegmenter(features, classifier, n_estimators=n_trees).fit(old)
        scores = [dice(model.segment(own).mask, own.lesions) for own in new]
        case = f"Phantoms, {features} {classifier}" + ", tissue maps" * has_maps
        peer = ()
        if (features, classifier, has_maps) == ("compact", "forest", False):
            theirs = [carried_threshold(old, own, 1) for own in new]
            peer = "Threshold, smoothed", listed([np.mean(theirs), min(theirs)])
        row(f"{case}: mean Dice; worst", listed([np.mean(scores), min(scores)]), *peer)


def pair(options):
    folder = options.data / "neuroimaging/ms_lesions"
    return [
        read_scan(
            folder / f"patient{k}_flair.nii.gz", lesions=folder / f"masks/patient{k}_lesions.nii.gz"
        )
        for k in (19, 26)
    ]


def patients(options):
    scans = pair(options)
    ways, case = (scans, scans[::-1]), "Patient 19 to 26; 26 to 19"
    models = [LesionSegmenter().fit(old) for old in scans]
    found = [model.segment(new) for model, new in zip(models, scans[::-1], strict=True)]
    ours = listed(
        [dice(own.mask, new.lesions) for own, new in zip(found, scans[::-1], strict=True)]
    )
    for peer, sigma in ("Threshold", 0), ("Threshold, smoothed", 1):
        row(f"{case}: Dice", ours, peer, listed([carried_threshold(*w, sigma) for w in ways]))
    volumes = listed([own.burden["mask_ml"] for own in found], 1)
    row(f"{case}: mL", volumes, "Experts", listed([b.lesions.sum() / 1000 for _, b in ways], 1))
    for features in "compact", "texton":
        model = LesionSegmenter(features, "svm")
        scores = [dice(model.fit(old).segment(new).mask, new.lesions) for old, new in ways]
        row(f"{case}, {features} svm: Dice", listed(scores))


def resources(options):
    """The whole command, on a patient as published and with eight times the voxels."""
    old, new = pair(options)
    model, seconds = timed(lambda: LesionSegmenter().fit(old))
    row("Training on one 1 mm scan", f"{seconds:.0f} s")
    with tempfile.TemporaryDirectory() as folder:
        iso.save(model, saved := Path(folder, "model"))
        for zoom in 1, 2:
            affine = new.grid.affine @ np.diag([1 / zoom] * 3 + [1])
            flair = np.kron(new.flair, np.ones((zoom,) * 3, np.float32))
            nibabel.save(nibabel.Nifti1Image(flair, affine), path := Path(folder, "flair.nii.gz"))
            # Through a shell, since a child starts with its parent's record of memory.
            command = ["sh", "-c", '"$0" "$@"; :', sys.executable, "-c", COMMAND, "lesions"]
            command += ["segment", saved, path, "--quiet", "-o", Path(folder, str(zoom))]
            peak, seconds = timed(lambda command=command: float(subprocess.check_output(command)))
            case = f"Segmenting {' x '.join(map(str, flair.shape))}: time; memory"
            row(case, f"{seconds:.0f} s; {peak:.2f} GB")


if __name__ == "__main__":
    run_cases(argparse.ArgumentParser(description=__doc__), [phantoms], [patients, resources])
