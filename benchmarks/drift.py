"""Score and time the correction of drift in mass cytometry, beside beads and channel means."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import flowio
import numpy as np
from scipy.ndimage import gaussian_filter1d
from tables import listed, row, run_cases
from timing import best_times

import isotherm as iso
from isotherm.applications import cytometry
from isotherm.cli import main as command

PHATE_SECONDS = 126.58  # phate 2.0 on 100,000 x 2,000, from docs/benchmarks.md
SEEDS = range(1, 6)


def error(found, truth):
    return np.sqrt(np.var(found - truth, axis=0).mean())


def channel_means(X, n_bins=50):
    """Smoothed log means of rows that are in order of time."""
    means = np.log(X.reshape(n_bins, -1, X.shape[1]).mean(axis=1))
    return gaussian_filter1d(means, 1.5, axis=0, mode="nearest").repeat(len(X) // n_bins, axis=0)


def simulated(options):
    for name, size, turnover in (
        ("drift", 1, 0),
        ("drift and a changing mix", 1, 1.5),
        ("a changing mix alone", 0, 1.5),
        ("neither", 0, 0),
    ):
        errors = []
        for seed in SEEDS:
            run = iso.datasets.mass_cytometry(
                drift=size, turnover=turnover, n_beads=1000, random_state=seed
            )
            cells, time = (run.obs["population"] != "bead").to_numpy(), run.obs["time"]
            X, truth = run.X[cells, :30], run.layers["log_gain"][cells, :30]
            ours = cytometry.detrend(X, time[cells]).log_gains()
            beads = cytometry.bead_drift(run, time).log_gains()[cells, :30]
            errors.append([error(own, truth) for own in (ours, beads, channel_means(X), 0)])
        ours, *theirs = np.mean(errors, axis=0)
        case = f"Drift, 50,000 x 30, {name}: log-gain error"
        row(case, listed(ours, 3), "Beads; channel means; none", listed(theirs, 3))


def stripes(options):
    for size in 0.15, 0:
        errors = []
        for seed in SEEDS:
            image, truth = iso.datasets.mass_image(stripes=size, random_state=seed)
            rows = np.log(image[0].sum(axis=1))
            ours = np.log(cytometry.image_drift(image).stripes[0].to_numpy())
            errors.append([error(x, truth) for x in (ours, rows - gaussian_filter1d(rows, 8), 0)])
        ours, *theirs = np.mean(errors, axis=0)
        case = f"Stripes of {size:g}, 400 x 400: log-gain error"
        row(case, listed(ours, 3), "High-pass of row sums; none", listed(theirs, 3))


def speed(options):
    def correct(run):
        return cytometry.detrend(run, run.obs["time"]).correct(run)

    for n_cells in 100_000, 1_000_000:
        run = iso.datasets.mass_cytometry(n_cells, 40, turnover=1.5, random_state=1)
        with tempfile.TemporaryDirectory() as folder:
            path, events = Path(folder, "run.fcs"), np.c_[1e6 * run.obs["time"], run.X]
            with path.open("wb") as file:
                flowio.create_fcs(file, events.ravel(), ["Time", *run.var_names])
            arguments = ["drift", str(path), "-o", f"{folder}/out", "--overwrite", "--quiet"]
            alone, whole = best_times(partial(correct, run), partial(command, arguments), n_runs=2)
        peer = (
            "phate 2.0, 100,000 x 2,000",
            f"{PHATE_SECONDS:.0f} s, **{PHATE_SECONDS / whole:.0f}x**",
        )
        case = f"Drift, {n_cells:,} x 40: arrays; FCS to FCS"
        row(case, f"{alone:.1f} s; {whole:.1f} s", *peer if n_cells == 10**6 else ())


def thymus(options):
    cells = iso.read(next(options.data.rglob("wishbone_thymus_masscyt.fcs"))).to_df()
    maturity = cells["CD3"].rank(pct=True).to_numpy()
    for name, pull in ("in random order", 0), ("with CD3-high cells later", 0.3):
        errors = []
        for seed in SEEDS:
            planted = iso.datasets.mass_cytometry(*cells.shape, random_state=seed)
            order = np.argsort(pull * maturity + np.random.default_rng(seed).normal(0, 0.5, 25_000))
            truth = planted.layers["log_gain"]
            X = 5 * np.sinh(cells.to_numpy()[order]) * np.exp(truth)
            ours = cytometry.detrend(X, planted.obs["time"]).log_gains()
            errors.append([error(own, truth) for own in (ours, channel_means(X), 0)])
        ours, *theirs = np.mean(errors, axis=0)
        case = f"Drift planted in the thymus, {name}: log-gain error"
        row(case, listed(ours, 3), "Channel means; none", listed(theirs, 3))


def bead_series(options):
    """Every other bead sets the gains, and the rest are scored in thirds of each run."""
    runs = [cytometry.read_events(x) for x in sorted(options.data.rglob("*_found_beads.fcs"))]
    gates = [cytometry.find_beads(run.counts).mask for run in runs]
    halves = [
        cytometry.find_beads(run.counts, mask=gate & (np.arange(len(gate)) % 2 == 0))
        for run, gate in zip(runs, gates, strict=True)
    ]
    baseline, medians = cytometry.bead_baseline(halves), []
    for run, gate, half in zip(runs, gates, halves, strict=True):
        corrected = cytometry.bead_drift(run.counts, run.time, half, baseline).correct(run.counts)
        both = np.array([corrected, run.counts])[:, gate & ~half.mask]
        medians += [np.median(part, axis=1) for part in np.array_split(both, 3, axis=1)]
    after, before = (np.max(medians, axis=0) / np.min(medians, axis=0)).mean(axis=1)
    row("Four days of real beads, held out: fold range", listed(after), "None", listed(before))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    run_cases(parser, [simulated, stripes, speed], [thymus, bead_series])
