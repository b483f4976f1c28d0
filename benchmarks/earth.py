"""Segmentation and lakes: accuracy beside a forest and an active contour, and time."""

import argparse
import time

import numpy as np
from scipy import ndimage
from skimage import segmentation
from sklearn.ensemble import RandomForestClassifier
from tables import listed, row, run_cases

import isotherm as iso
from isotherm.applications import earth

EVEREST = "remote_sensing/everest/"
FLOOD = "remote_sensing/sen1floods11/Spain_7370579_{}Hand.tif"


def iou(truth, predicted):
    return earth.scores(truth, predicted)["iou"]


def read(sources, labels):
    scene = earth.read_scene(sources).in_memory()
    return scene, earth.read_classes([labels], [scene.grid])[0][0]


def quarters(shape):
    """Four folds of 128-pixel blocks, so that every pixel is held out once."""
    rows, columns = np.indices(shape) // 128
    return (2 * rows + columns) % 4


def forest(scene, labels, seed=0):
    pixels = np.vstack(list(scene.values())).reshape(-1, labels.size).T
    taught = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))[:50_000]
    model = RandomForestClassifier(100, min_samples_leaf=20, n_jobs=-1, random_state=seed)
    return model.fit(pixels[taught], labels.ravel()[taught]).predict(pixels).reshape(labels.shape)


def everest(options):
    folder = options.data / EVEREST
    files = [folder / f"LE71400412000304SGS00_{own}.tif" for own in ("RGB", "B4")]
    scene, labels = read({"optical": files}, folder / "15_rgi60_glacier_outlines.gpkg")
    folds, seconds = quarters(labels.shape), []
    ours, theirs = np.empty((2, *labels.shape), int)
    for fold in range(4):
        taught, start = np.where(folds == fold, -1, labels), time.perf_counter()
        model = iso.neural.FusionSegmenter().fit(scene, taught)
        seconds.append(time.perf_counter() - start)
        np.copyto(ours, model.predict(scene), where=folds == fold)
        np.copyto(theirs, forest(scene, taught), where=folds == fold)

    def described(found):
        each = [iou(labels[folds == k], found[folds == k])[1] for k in range(4)]
        return f"{iou(labels, found)[1]:.3f} ({listed(each)})"

    row("Everest: glacier IoU (each fold)", described(ours), "random forest", described(theirs))
    row("Everest: training", f"{np.median(seconds):.0f} s")


def flood(options):
    sources = {
        "optical": options.data / FLOOD.format("S2"),
        "radar": options.data / FLOOD.format("S1"),
    }
    scene, labels = read(sources, options.data / FLOOD.format("Label"))
    held = earth.held_out_blocks([scene], [labels])
    taught = earth.without([labels], held)[0]
    tested = np.where(taught < 0, labels, -1)
    subsets = [["optical", "radar"], ["optical"], ["radar"]]
    parts = [{name: scene[name] for name in own} for own in subsets]
    forests = listed([iou(tested, forest(own, taught))[1] for own in parts], 3)
    settings = {own: {"fusion": own} for own in ("early", "middle", "late")}
    for name, own in (settings | {"early, no dropout": {"modality_dropout": 0}}).items():
        model = iso.neural.FusionSegmenter(**own).fit(scene, taught)
        found = listed([iou(tested, model.predict(part))[1] for part in parts], 3)
        row(
            f"Flood, {name}: water IoU with both; optical; radar",
            found,
            "a forest for each",
            forests,
        )


def lost_modality(_):
    scene, labels = iso.datasets.glacier_scene(384)
    new, truth = iso.datasets.glacier_scene(384, random_state=1)
    both = iso.neural.FusionSegmenter().fit(scene, labels)
    for name in scene:
        alone = iso.neural.FusionSegmenter().fit({name: scene[name]}, labels)
        ours, theirs = (iou(truth, own.predict({name: new[name]})).mean() for own in (both, alone))
        row(
            f"Simulated, {name} only: mean IoU",
            f"{ours:.3f}",
            "trained on it alone",
            f"{theirs:.3f}",
        )
    for size in (1000, 3162):
        large = {name: np.tile(own, (9, 9))[:, :size, :size] for name, own in new.items()}
        start = time.perf_counter()
        both.predict(large)
        row(f"Prediction, {size:,} pixels square", f"{time.perf_counter() - start:.1f} s")


def contour(green, nir, old):
    """The active contour of Ortiz et al., on the water index."""
    depths = ndimage.distance_transform_edt(old)
    edges = segmentation.inverse_gaussian_gradient((green - nir) / (green + nir), 100, 2.25)
    start = depths >= np.median(depths[old])
    return segmentation.morphological_geodesic_active_contour(edges, 50, start, 2, balloon=1) > 0


def compare_outlines(case, lakes):
    """Each lake is its two bands, an old outline, and the true share of water in each pixel."""
    figures = []
    for method in (lambda *own: earth.outline_lake(*own).mask, contour):
        start = time.perf_counter()
        masks = [method(*bands, old) for bands, old, _ in lakes]
        seconds = (time.perf_counter() - start) / len(lakes)
        pairs = [(mask, own[2] > 0.5) for mask, own in zip(masks, lakes, strict=True)]
        overlap = np.median([(a & b).sum() / (a | b).sum() for a, b in pairs])
        error = np.median([abs(a.sum() / b.sum() - 1) for a, b in pairs])
        figures.append(f"{overlap:.2f}; {error:.1%}; {1000 * seconds:.0f} ms")
    row(f"{case}: median IoU; area error; time", figures[0], "active contour", figures[1])


def lakes(_):
    rng, found = np.random.default_rng(0), []
    for seed in range(60):
        area = np.exp(rng.uniform(np.log(50), np.log(1000)))
        old = iso.datasets.lake_scene(area, random_state=seed)[1] > 0.5
        bands, shares = iso.datasets.lake_scene(area * rng.uniform(0.5, 2), random_state=seed)
        found.append((bands, old, shares))
    compare_outlines("60 simulated lakes", found)


def flooded_fields(options):
    scene, labels = read(
        {"image": options.data / FLOOD.format("S2")}, options.data / FLOOD.format("Label")
    )
    bodies, found = ndimage.label(labels == 1, np.ones((3, 3)))[0], []
    for number, box in enumerate(ndimage.find_objects(bodies), 1):
        window = tuple(slice(max(0, own.start - 16), own.stop + 16) for own in box)
        body = bodies[window] == number
        if body.sum() >= 100 and (old := ndimage.binary_erosion(body)).any():
            found.append((scene["image"][[2, 7]][:, *window], old, body))
    compare_outlines(f"{len(found)} flooded fields", found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    run_cases(parser, [lakes, lost_modality], [flooded_fields, everest, flood])
