"""Active regions: planted clusters, and the dimensions of a published region."""

import argparse
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from tables import listed, row, run_cases

import isotherm as iso
from isotherm.applications import solar


def clusters(_):
    for n in (40, 400):
        kinds = np.arange(n) % 2
        made = [
            iso.datasets.active_region(["simple", "bipolar"][own], random_state=1000 + k)
            for k, own in enumerate(kinds)
        ]
        files = {str(k): solar.RegionFile(solar.Region.of(*own), {}) for k, own in enumerate(made)}
        for distance in ("grassmann", "hellinger"):
            start = time.perf_counter()
            study = iso.pipeline.SunspotStudy.of(files, distance=distance, maps=False)
            score = adjusted_rand_score(study.tables["regions"]["cluster"], kinds)
            row(
                f"{n} planted regions, {distance}: ARI; time",
                f"{score:.2f}; {time.perf_counter() - start:.1f} s",
            )


def published(options):
    (file,) = solar.read_regions([options.data / "solar"]).values()
    classes, start = file.region.classes, time.perf_counter()
    found = solar.dimension_map(file.region.image())
    row("NOAA 11158: the map of 280,000 pixels", f"{time.perf_counter() - start:.1f} s")
    row(
        "Dimension: quiet; magnetic; penumbra; umbra",
        listed([found[classes == k].mean() for k in range(4)], 1),
    )
    row(
        "AUC of low dimension for spots",
        f"{roc_auc_score((classes > 1).ravel(), -found.ravel()):.3f}",
    )


if __name__ == "__main__":
    run_cases(argparse.ArgumentParser(description=__doc__), [clusters], [published])
