"""The neural models beside their peers: make benchmark-neural ARGS='--data FOLDER'."""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tables import listed, row, run_cases
from timing import best_times, timed

import isotherm as iso
from isotherm.neural import GRAE, SAUCIE, DeepCCA, RandomizedNetworks, _members
from isotherm.neural._network import new_network

SEEDS = range(3)


def split(n, seed, share=0.85):
    return np.split(np.random.default_rng(seed).permutation(n), [int(share * n)])


def normalized(cells):
    iso.pp.normalize(cells)
    iso.pp.variable_genes(cells)
    return cells.layers["normalized"][:, cells.var["variable_gene"].to_numpy()].toarray()


def roll():
    X = StandardScaler().fit_transform(make_swiss_roll(10_000, random_state=0)[0])
    return X * [1, 6, 1]


def geometry(name, X):
    """Held-out rows' distances on the map, against geodesics in 20 components of all rows."""
    links = kneighbors_graph(PCA(min(20, X.shape[1])).fit_transform(X), 15, mode="distance")
    found = []
    for seed in SEEDS:
        old, new = split(len(X), seed)
        few = new[:500]
        geodesics = dijkstra(links, False, few)[:, few][np.triu_indices(len(few), 1)]
        for model in (GRAE(random_state=seed), GRAE(geometry=0, random_state=seed)):
            seconds, codes = timed(lambda: model.fit(X[old]))[1], model.transform(X[new])  # noqa: B023
            error = np.mean((model.inverse_transform(codes) - X[new]) ** 2) / X.var(axis=0).mean()
            found.append([spearmanr(geodesics, pdist(codes[:500])).statistic, error, seconds])
    ours, plain = np.reshape(found, (-1, 2, 3)).mean(axis=0)
    text = "{:.2f}; {:.2g}; {:.1f} s" if ours[1] < 0.1 else "{:.2f}; {:.3f}; {:.1f} s"
    row(
        f"GRAE, {name}: geometry; error; fit", text.format(*ours), "geometry=0", text.format(*plain)
    )


def inverse(name, X):
    from umap import UMAP

    old, new = (X[rows] for rows in split(len(X), 0))
    new, models = new[:300], [GRAE().fit(old), UMAP().fit(old)]
    codes = [model.transform(new) for model in models]
    calls = [lambda m=m, c=c: m.inverse_transform(c) for m, c in zip(models, codes, strict=True)]
    errors = [np.mean((call() - new) ** 2) / X.var(axis=0).mean() for call in calls]
    ours, theirs = best_times(*calls, n_runs=3)
    row(
        f"Inverse of {len(new)} points, {name}: error; time",
        f"{errors[0]:.3g}; {1e3 * ours:.1f} ms ({theirs / ours:,.0f}x)",
        "umap-learn",
        f"{errors[1]:.3g}; {theirs:.1f} s",
    )


def swiss_roll(_):
    geometry("Swiss roll", roll())
    inverse("Swiss roll", roll())


def faces_and_progenitors(options):
    faces = np.load(options.data / "images/frey_faces.npz")["faces"].reshape(1965, -1) / 255
    cells = normalized(iso.read(options.data / "trajectory/paul2015.h5ad"))
    for name, X in {"Frey faces": faces, "Paul 2015": cells}.items():
        geometry(name, X)
        inverse(name, X)


def integrate(name, X, batch, kinds):
    import harmonypy

    def scores(points):
        return [iso.embed.mixing(points, batch, kinds), iso.embed.purity(points, kinds)]

    fits = [timed(lambda s=s: SAUCIE(random_state=s).fit(X, batch=batch)) for s in SEEDS]
    batches = pd.DataFrame({"batch": batch}).astype(str)
    peer, seconds = timed(lambda: harmonypy.run_harmony(X, batches, "batch", verbose=False).Z_corr)
    ours = np.mean([[*scores(model.embedding_), own] for model, own in fits], axis=0)
    text = "{:.2f}; {:.3f}; {:.1f} s"
    theirs = text.format(*scores(np.asarray(peer)), seconds)
    row(f"SAUCIE, {name}: mixing; purity; time", text.format(*ours), "harmonypy", theirs)
    cluster(name, X, batch, kinds, np.asarray(peer))


def cluster(name, X, batch, kinds, corrected=None):
    """By the adjusted Rand index. k-means is told the number of types."""
    k = len(set(kinds))

    def agreement(label):
        return np.mean([adjusted_rand_score(kinds, label(seed)) for seed in SEEDS])

    ours = [
        agreement(lambda s, n=n: SAUCIE(n_clusters=n, random_state=s).fit_predict(X, batch=batch))
        for n in ("auto", k)
    ]
    theirs = [
        agreement(lambda s, own=own: KMeans(k, n_init=10, random_state=s).fit_predict(own))
        for own in [X] + ([] if corrected is None else [corrected])
    ]
    peer = "k-means" + "; after harmonypy" * (corrected is not None)
    row(
        f"Clusters, {name}: by default; told there are {k}",
        listed(ours, 3),
        peer,
        listed(theirs, 3),
    )


def batches(options):
    table = pd.read_csv(options.data / "batches/jurkat_293t_pcs.csv.gz", index_col=0)
    labels = (table[key].to_numpy() for key in ("dataset", "cell_type"))
    integrate("Jurkat and 293T", table.select_dtypes("number").to_numpy(), *labels)

    def components(cells):
        return PCA(50, random_state=0).fit_transform(normalized(cells))

    cells, rng = iso.read(options.data / "celltypes/pbmc3k.h5ad"), np.random.default_rng(0)
    cells = cells[cells.obs["cell_type"].notna()].copy()
    kinds, batch = cells.obs["cell_type"].to_numpy(), rng.integers(2, size=cells.n_obs)
    cluster("PBMC 3k", components(cells.copy()), None, kinds)
    # It has one batch, so each random half gets its own chance of capturing each gene.
    chances = np.exp(-np.abs(rng.normal(0, 0.7, (2, cells.n_vars))))
    cells.X = sparse.csr_matrix(
        rng.binomial(cells.X.toarray().astype(int), chances[batch]), dtype="f"
    )
    integrate("PBMC 3k, planted batches", components(cells), batch, kinds)
    cells = iso.read(options.data / "conditions/kang2018_replicates.h5ad")
    labels = (cells.obs[key].to_numpy() for key in ("group_id", "cluster_id"))
    integrate("Kang 2018, interferon as a batch", components(cells), *labels)


ON_DISK = """
import resource, sys, time, anndata, isotherm as iso
from sklearn.metrics import adjusted_rand_score
from isotherm.neural import _saucie
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
model, events = iso.neural.SAUCIE(), anndata.read_h5ad(sys.argv[1], backed="r")
peaks, label, start = [peak()], _saucie.in_blocks, time.perf_counter()
_saucie.in_blocks = lambda *given: (peaks.append(peak()), label(*given))[1]
model.fit(events, batch=events.obs["batch"])
seconds, peaks = time.perf_counter() - start, [*peaks, peak()]
agreement = adjusted_rand_score(events.obs["kind"], model.labels_)
print(f"{seconds:.0f} s;", *(f"{own:.2f} GB;" for own in peaks), f"{agreement:.3f}")
"""


def events(_):
    """Twelve kinds of event in ten shifted batches, from disk, each size in its own process."""
    rng = np.random.default_rng(0)
    centers, shifts = rng.normal(0, 1.2, (12, 35)), rng.normal(0, 0.5, (10, 35))
    for n in (100_000, 1_000_000, 4_000_000):
        obs = pd.DataFrame({"kind": rng.integers(12, size=n), "batch": rng.integers(10, size=n)})
        X = rng.standard_normal((n, 35), "f")
        X += centers.astype("f")[obs["kind"]] + shifts.astype("f")[obs["batch"]]
        with tempfile.TemporaryDirectory() as folder:
            anndata.AnnData(X, obs.astype("category")).write_h5ad(path := Path(folder, "x.h5ad"))
            # Through a shell, since a child starts with its parent's record of memory.
            command = ["sh", "-c", '"$0" "$@"; :', sys.executable, "-c", ON_DISK, path]
            found = subprocess.check_output(command, text=True).strip()
        row(f"SAUCIE, {n:,} x 35: time; memory at start, once trained, once labelled; ARI", found)


def correlations(_):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 2000))
    links = [np.c_[x, y], np.c_[x**2 - 1, 1.5 * np.cos(2 * y)]]
    cases = {
        "halves of digits": (
            [own.reshape(-1, 32) for own in np.split(load_digits().images, 2, 2)],
            10,
        ),
        "planted link": (
            [own @ rng.normal(size=(2, 20)) + rng.normal(0, 0.7, (2000, 20)) for own in links],
            2,
        ),
    }
    for name, (views, k) in cases.items():
        found = []
        for seed in SEEDS:
            old, new = ([own[rows] for own in views] for rows in split(len(views[0]), seed, 0.75))
            models = [DeepCCA(k, reconstruction=own, random_state=seed) for own in (0, 0.5)]
            models.append(iso.multiview.CCA(k, shrinkage="cv"))
            found.append([k * model.fit(old).score(new) for model in models])
        *ours, linear = np.mean(found, axis=0)
        row(
            f"Total of {k} correlations, {name}: deep; autoencoder",
            listed(ours),
            "CCA",
            listed(linear),
        )


def cohort(n, width=50_000):
    """A severity moves 2% of the features, under 20 factors of nuisance, and drives decline."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    severity, moved = y + rng.normal(0, 0.4, n), width // 50
    X = rng.standard_normal((n, width), "f")
    X += rng.standard_normal((n, 20), "f") @ (0.1 * rng.standard_normal((20, width), "f"))
    X[:, :moved] += 0.3 * np.outer(severity, rng.choice([-1, 1], moved))
    return X, y, severity + rng.normal(0, 0.7, n)


def one_by_one(X, y, model):
    """The seconds for one block's networks, each with the same steps and masks as in a stack."""
    rng, device, widths = np.random.default_rng(0), torch.device("cpu"), [256, 32, 16]
    values, allowed = torch.tensor(X[None, :, :256].copy()), rng.random((6, len(y))) < 0.5
    settings = {"learning_rate": model.learning_rate, "pretrains": model.method == "rda"}
    shape = model.max_iter, model.batch_size
    lessons = _members.Lessons.draw(y, allowed, widths, model.rates, shape, rng, device, **settings)

    def train():
        for rate in range(len(model.rates)):
            own = replace(lessons, masks=[masks[:, [rate]] for masks in lessons.masks])
            network = new_network([*widths, 1], rng, device, [1])
            if own.pretrains:
                _members.pretrain(network, values, own)
            for copy in range(len(allowed)):
                _members.fine_tune(network, values, replace(own, rows=own.rows[:, [copy]]))

    with torch.no_grad():
        return best_times(train)[0]


def markers(name, X, y, change=None, n=200):
    def scores(marker):
        found = f"{np.mean((marker > 0) == y[n:]):.2f}; {roc_auc_score(y[n:], marker):.3f}"
        if change is None:
            return found
        table = iso.inference.enrichment_table(marker, change[n:], shares=[1, 0.3], n_bootstraps=0)
        return found + "; {1:.0f} of {0:.0f}".format(*table["per_arm"])

    linear = make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(X[:n], y[:n])
    for model in (RandomizedNetworks("rdr"), RandomizedNetworks("rda")):
        seconds = timed(lambda: model.fit(X[:n], y[:n]))[1]  # noqa: B023
        case = f"{model.method}, {name}: accuracy; AUC" + "; arm" * (change is not None)
        found = f"{scores(model.decision_function(X[n:]))} (`auc_` {model.auc_:.2f})"
        row(case, found, "Linear SVM", scores(linear.decision_function(X[n:])))
        if change is not None:
            alone = one_by_one(X[:n], y[:n], model) * model.learners_["block"].nunique()
            ours = f"{seconds:.0f} s ({alone / seconds:.1f}x)"
            row(f"{model.method}, {name}: fit", ours, "One by one", f"{alone:.0f} s")


def trial(_):
    markers("200 x 50,000", *cohort(1200))


def t_cells(options):
    cells = iso.read(options.data / "celltypes/pbmc3k.h5ad")
    cells = cells[cells.obs["cell_type"].isin(["Naive CD4 T", "Memory CD4 T"])]
    cells = cells[np.random.default_rng(0).permutation(cells.n_obs)].copy()
    X, y = iso.counts.normalize(cells.X).toarray(), cells.obs["cell_type"] == "Memory CD4 T"
    markers("200 x 13,714, memory or naive T cells", X, y.to_numpy(int))


if __name__ == "__main__":
    run_cases(
        argparse.ArgumentParser(description=__doc__),
        [swiss_roll, events, correlations, trial],
        [faces_and_progenitors, batches, t_cells],
    )
