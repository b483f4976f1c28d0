"""Time and score `isotherm.signals` beside its peers, each given the same graph in its own form."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import anndata
import harmonypy
import networkx as nx
import numpy as np
import pygsp
import scanpy as sc
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.cluster import SpectralClustering
from sklearn.semi_supervised import LabelSpreading
from timing import best_times

import isotherm as iso
from isotherm import signals


def row(name, ours, theirs, score):
    results = {}
    calls = (lambda: results.update(ours=ours()), lambda: results.update(theirs=theirs()))
    calls[0]()  # compiles, and prepares the graph
    seconds = best_times(*calls)
    print(
        f"| {name} | {seconds[0]:.3f} | {seconds[1]:.3f} | {seconds[1] / seconds[0]:.1f}x | "
        f"{score(results['ours'])} | {score(results['theirs'])} |",
        flush=True,
    )


def heat_rows(graph, W):
    theirs = pygsp.graphs.Graph(W)
    theirs.estimate_lmax()
    time, peer = 60 / theirs.lmax, pygsp.filters.Heat(theirs, 60)
    table = np.random.default_rng(0).normal(size=(graph.n_cells, 64))
    for name, f in (("64 signals", table), ("one signal", table[:, 0].copy())):
        exact = signals.heat(graph, f, time, tol=1e-14)

        def error(found, f=f, exact=exact):
            return f"error {np.linalg.norm(found - exact) / np.linalg.norm(f):.0e}"

        ours = partial(signals.heat, graph, f, time, tol=2e-7)
        row(f"Heat, {name}; PyGSP", ours, partial(peer.filter, f), error)


def scanpy_pseudotime(W, root):
    neighbors = {"params": {"n_neighbors": 15, "method": "umap"}}
    links = {"connectivities": W, "distances": W}
    cells = anndata.AnnData(
        shape=(W.shape[0], 1), obsp=links, uns={"neighbors": neighbors, "iroot": root}
    )
    sc.tl.diffmap(cells)
    sc.tl.dpt(cells)
    return cells.obs["dpt_pseudotime"]


def on_the_tree():
    cells = iso.datasets.tree(100_000, 1000)
    graph = iso.Graph.from_data(iso.counts.normalize(cells.X), knn=15, decay=None, n_pca=50)
    W, obs, points = sparse.csr_matrix(graph.W), cells.obs, graph.neighbors.scores()
    W.indices, W.indptr = W.indices.astype(np.int32), W.indptr.astype(np.int32)
    heat_rows(graph, W)
    root = int(obs["time"].argmin())
    row(
        "Diffusion map and pseudotime; scanpy",
        lambda: (iso.DiffusionMap(14).fit(graph), signals.pseudotime(graph, root))[1],
        partial(scanpy_pseudotime, W, root),
        lambda times: f"Spearman {spearmanr(times, obs['time'])[0]:.3f}",
    )
    truth = obs["branch"].to_numpy(int)
    known = np.where(np.random.default_rng(0).random(len(truth)) < 0.1, truth, -1)
    row(
        "Label transfer from a tenth; LabelSpreading",
        lambda: signals.transfer_labels(graph, known).labels,
        lambda: LabelSpreading(lambda *_: W.copy()).fit(points, known).transduction_,
        lambda labels: f"accuracy {(labels == truth)[known < 0].mean():.3f}",
    )

    def cut(labels):
        inside = np.eye(10)[labels]
        return (
            f"normalised cut {(1 - (inside * (W @ inside)).sum(0) / (W @ inside).sum(0)).sum():.3f}"
        )

    peer = SpectralClustering(10, affinity="precomputed", eigen_solver="amg", random_state=0)
    ours = partial(signals.spectral_clustering, graph, 10)
    row("Spectral clustering; scikit-learn with amg", ours, partial(peer.fit_predict, W), cut)
    network, exact = nx.from_scipy_sparse_array(W), signals.pagerank(graph, tol=1e-14)
    row(
        "PageRank; networkx",
        partial(signals.pagerank, graph),
        lambda: list(nx.pagerank(network).values()),
        lambda ranks: f"error {np.abs(ranks - exact).sum():.0e}",
    )


def on_published_data(folder):
    worm = iso.read(next(folder.rglob("packer2019_worm_embryo.h5ad")))
    for step in (iso.pp.normalize, iso.pp.variable_genes, iso.pp.neighbors):
        step(worm)
    age, roots = (
        worm.obs["embryo.time"],
        np.argsort(worm.obs["embryo.time"].to_numpy(), kind="stable")[:8],
    )
    worm.obsm["X_pca"] = worm.obsm["X_isotherm_pca"][:, :50]
    sc.pp.neighbors(worm, use_rep="X_pca", transformer="sklearn")
    row(
        "Worm embryo, 8 roots, each tool's own graph; scanpy",
        lambda: [signals.pseudotime(worm, root) for root in roots],
        lambda: [scanpy_pseudotime(worm.obsp["connectivities"], root) for root in roots],
        lambda runs: f"Spearman {np.mean([spearmanr(times, age)[0] for times in runs]):.3f}",
    )
    lines = iso.read(next(folder.rglob("jurkat_293t_pcs.csv.gz")))
    islets = iso.read([next(folder.rglob(f"{name}2016.h5ad")) for name in ("wang", "xin")])
    for name, cells, batch in (
        ("Jurkat and 293T", lines, "dataset"),
        ("pancreas", islets, "input"),
    ):
        X, obs = iso.Neighbors.from_data(cells, n_pca=30).scores().astype(float), cells.obs

        def score(values, obs=obs, batch=batch):
            values = values if len(values) == len(obs) else values.T
            mixing = iso.embed.mixing(values, obs[batch], obs["cell_type"])
            return f"mixing {mixing:.2f}, purity {iso.embed.purity(values, obs['cell_type']):.3f}"

        row(
            f"Batch correction, {name}; harmonypy",
            lambda X=X, labels=obs[batch]: signals.correct_batches(None, X, labels).values,
            lambda X=X, obs=obs, batch=batch: (
                harmonypy.run_harmony(X, obs, batch, verbose=False).Z_corr
            ),
            score,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with the published data sets")
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    print("| Case; peer | isotherm, seconds | Peer, seconds | Faster by | isotherm | Peer |")
    print("| --- | ---: | ---: | ---: | --- | --- |")
    on_the_tree()
    if folder:
        on_published_data(folder)


if __name__ == "__main__":
    main()
