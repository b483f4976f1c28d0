"""Time and peak memory from 100,000 cells to millions: in memory, from disk and on a cluster."""

import argparse
import multiprocessing
import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import anndata
import inputs
import numpy as np
import run as with_peers
from measure import resident_bytes
from scipy.spatial import procrustes
from sklearn.neighbors import NearestNeighbors

import isotherm as iso
from isotherm import cli

WORK = with_peers.WORK / "scale"
SIZES = (100_000, 1_000_000)
DESIGN = ("--condition", "condition", "--sample", "sample", "--quiet", "--overwrite")


@contextmanager
def measuring(row):
    """Fill in the seconds, the whole process's peak, and how far that is above the start."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident_bytes("VmRSS"), time.perf_counter()
    yield
    peak = resident_bytes("VmHWM")
    row.update(seconds=time.perf_counter() - start, peak=peak, extra=peak - before)


@contextmanager
def cluster(row):
    """A worker process a core. Their largest peak goes in the row."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as workers, Client(workers) as client:
        client.run(warm_up)
        yield workers.scheduler_address
        row["workers"] = max(client.run(resident_bytes, "VmHWM").values())


def warm_up():
    iso.PHATE().fit(iso.counts.normalize(iso.datasets.tree(9000, 200).X))


def counts_file(n_cells):
    if not (path := WORK / f"tree-{n_cells}.h5ad").exists():
        iso.io.write_h5ad(iso.datasets.experiment(n_cells, 2000), path)
    return path


def recall(neighbors):
    """Of 1,000 cells' true neighbours, by scikit-learn's exhaustive search."""
    rows = np.random.default_rng(12345).permutation(len(neighbors.points))[:1000]
    search = NearestNeighbors(n_neighbors=neighbors.indices.shape[1] + 1, algorithm="brute")
    truth = search.fit(neighbors.points).kneighbors(neighbors.points[rows], return_distance=False)
    return (neighbors.indices[rows, :, None] == truth[:, None]).any(axis=2).mean()


def against_memory(n_cells, scores, embedding):
    if not (path := WORK / f"memory-{n_cells}.npz").exists():
        return ""
    with np.load(path) as memory:
        error = np.abs(scores - memory["scores"]).max() / np.abs(scores).max()
        return f"components {error:.0e}, disparity {procrustes(embedding, memory['map'])[2]:.0e}"


def phate_in_memory(n_cells):
    cells = iso.read(counts_file(n_cells))
    cells.X = iso.counts.normalize(cells.X)
    with measuring(row := {}):
        model = iso.PHATE().fit(cells.X)
    neighbors, demap = (
        model.graph_.neighbors,
        iso.embed.demap(model.embedding_, cells.obsm["latent"]),
    )
    np.savez(WORK / f"memory-{n_cells}.npz", scores=neighbors.scores(), map=model.embedding_)
    return row | {"quality": f"DEMaP {demap:.3f}, recall {recall(neighbors):.3f}"}


def phate_from_disk(n_cells):
    with measuring(row := {}):
        cells = anndata.read_h5ad(counts_file(n_cells), backed="r")
        model = iso.PHATE().fit(iso.counts.normalize(cells.X))
    scores = model.graph_.neighbors.scores()
    return row | {"quality": against_memory(n_cells, scores, model.embedding_)}


def phate_on_a_cluster(n_cells):
    with cluster(row := {}):
        row |= phate_from_disk(n_cells)
    return row


def command(n_cells, *options, resume=False):
    if not resume:
        shutil.rmtree(WORK / "out", ignore_errors=True)
    with measuring(row := {}):
        status = cli.main(
            ["run", str(counts_file(n_cells)), "-o", str(WORK / "out"), *DESIGN, *options]
        )
    assert status == 0
    result = iso.read(WORK / "out/result.h5ad", backed=True)
    called, region = result.obs["abundance_qvalue"] < 0.1, result.obs["region"]
    maps = np.asarray(result.obsm["X_isotherm_pca"]), result.obsm["X_phate"]
    return row | {"quality": f"power {called[region].mean():.2f}; {against_memory(n_cells, *maps)}"}


def command_on_a_cluster(n_cells):
    with cluster(row := {}) as address:
        row |= command(n_cells, "--scheduler", address)
    return row


def command_again(n_cells):
    return command(n_cells, "--fdr", "0.05", resume=True)


def cytometry(n_events):
    data = inputs.cytometry(n_events)
    with measuring(row := {}):
        model = iso.PHATE().fit(data["X"])
    purity = iso.embed.purity(model.embedding_, data["label"])
    return row | {"quality": f"purity {purity:.3f}, recall {recall(model.graph_.neighbors):.3f}"}


def peer(n_cells):
    cells = iso.read(counts_file(n_cells))
    with_peers.store({"X": iso.counts.normalize(cells.X)}, folder := WORK / "input")
    done = with_peers.run_once("phate", folder)
    quality = f"DEMaP {iso.embed.demap(done['output'], cells.obsm['latent']):.3f}"
    return {"seconds": done["seconds"], "extra": done["extra_bytes"], "quality": quality}


JOBS = [
    ("phate 2.0", peer, SIZES[0]),
    *(("PHATE, in memory", phate_in_memory, n) for n in SIZES),
    *(("PHATE, from disk", phate_from_disk, n) for n in SIZES),
    ("PHATE, on a cluster", phate_on_a_cluster, SIZES[1]),
    ("`isotherm run`", command, SIZES[0]),
    ("`isotherm run --scheduler`", command_on_a_cluster, SIZES[0]),
    ("`isotherm run`", command, SIZES[1]),
    ("The same again, with `--fdr 0.05`", command_again, SIZES[1]),
    *(("PHATE, 35 markers", cytometry, n) for n in (500_000, 5_000_000)),
]


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern for 'job, cells'")
    only = parser.parse_args().only
    WORK.mkdir(parents=True, exist_ok=True)
    in_fresh_process(warm_up)
    print("| Job | Cells | Seconds | Peak MB | Beyond the input | A worker's | Quality |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    for name, job, n in JOBS:
        if re.search(only, f"{name}, {n}"):
            if job is not cytometry:
                in_fresh_process(counts_file, n)
            row = in_fresh_process(job, n)
            sizes = [
                f"{row[x] / 1e6:,.0f}" if x in row else "" for x in ("peak", "extra", "workers")
            ]
            cells = name, f"{n:,}", f"{row['seconds']:.1f}", *sizes, row["quality"]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
