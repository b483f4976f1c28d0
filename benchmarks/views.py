"""Time and score ZIFA, ZIMM, RF-PHATE, DIG and MMF beside their peers or baselines."""

import argparse
import contextlib
import io
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from measure import resident_bytes
from run import WORK, run_once, store
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from tables import listed, row, run_cases
from timing import best_times, timed

import isotherm as iso
from isotherm.core import as_matrix
from isotherm.factor._dropout import Observed
from isotherm.factor._zifa import Factors


def zifa(options):
    X = iso.datasets.dropout(1000, 1000, n_factors=5).X.toarray().astype(float)
    model = iso.ZIFA(5).fit(X)
    (seconds,), theirs = best_times(partial(model.fit, X)), "not run"
    if options.zifa:
        sys.path.insert(0, str(options.zifa))
        from ZIFA import ZIFA

        with contextlib.redirect_stdout(io.StringIO()):
            (_, found), slow = timed(partial(ZIFA.fitModel, X, 5))
        effects, data = np.column_stack([found["A"], found["mus"]]), Observed(as_matrix(X))
        peer = Factors(
            effects, found["sigmas"].ravel() ** 2, float(np.squeeze(found["decay_coef"])), False
        )
        likelihood = peer.step(data)[0] + data.log_survival(peer.decay)
        theirs = f"{slow:.0f} s, **{slow / seconds:.0f}x**; {likelihood:,.0f}"
    ours = f"{seconds:.2f} s; {model.loglike_[-1]:,.0f}"
    row("ZIFA, 1,000 x 1,000, 5 factors: time; log-likelihood", ours, "Authors' code", theirs)
    scores = []
    for seed in range(20):
        cells = iso.datasets.dropout(150, 50, n_factors=10, random_state=seed)
        maps = (x.fit_transform(cells.X.toarray()) for x in (iso.ZIFA(10), PCA(10)))
        scores.append([spearmanr(pdist(x), pdist(cells.obsm["latent"]))[0] for x in maps])
    ours, theirs = (
        f"{x.mean():.3f} ({x.min():.3f} to {x.max():.3f})" for x in np.transpose(scores)
    )
    row("ZIFA, 150 x 50, 10 factors, 20 draws: distance correlation", ours, "PCA", theirs)


def zifa_large(options):
    iso.ZIFA().fit(iso.datasets.dropout())
    for name, make in (
        ("the tree", lambda: iso.counts.log_normalize(iso.datasets.tree(100_000, 2000).X)),
        ("simulated dropout", lambda: iso.datasets.dropout(100_000, 2000, n_factors=10).X),
    ):
        X = make()
        (model, seconds), density = timed(partial(iso.ZIFA(10).fit, X)), X.nnz / np.prod(X.shape)
        case = f"ZIFA, 100,000 x 2,000, 10 factors, {name}, {density:.0%} non-zero"
        store({"X": X}, WORK / "input")
        theirs = f"{run_once('phate', WORK / 'input')['seconds']:.0f} s"
        row(case, f"{seconds:.1f} s, {model.n_iter_} steps", "phate 2.0", theirs)


def zimm(options):
    peers = GaussianMixture(3, n_init=5), GaussianMixture(3, covariance_type="diag", n_init=5)
    models = [x.set_params(random_state=0) for x in (iso.ZIMM(3), *peers, KMeans(3, n_init=10))]
    for decay in (0.01, 0.03, 0.1, 0.3, 0.6, 1):
        scores = []
        for seed in range(25):
            cells = iso.datasets.dropout(200, 20, n_clusters=3, decay=decay, random_state=seed)
            X = cells.X.toarray().astype(float)
            found = (adjusted_rand_score(cells.obs["cluster"], x.fit_predict(X)) for x in models)
            scores.append([np.mean(X == 0), *found])
        zeros, ours, *theirs = np.mean(scores, axis=0)
        case = f"ZIMM, {zeros:.0%} zeros, 25 draws: adjusted Rand index"
        row(case, listed(ours), "Mixture, full; diagonal; k-means", listed(theirs))


def rfphate(options):
    iso.RFPHATE(n_landmark=50).fit(*make_classification(200, random_state=0))
    for name, separation in (("overlapping", 1), ("well apart", 5)):
        X, y = make_classification(
            50_000,
            50,
            n_informative=10,
            n_classes=4,
            class_sep=separation,
            flip_y=0,
            random_state=0,
        )
        forest = RandomForestClassifier(n_jobs=-1, random_state=0)
        ours, theirs = best_times(partial(iso.RFPHATE().fit, X, y), partial(forest.fit, X, y))
        case = f"RF-PHATE, 50,000 x 50, classes {name}"
        row(
            case,
            f"{ours:.1f} s, {ours / theirs:.2f} of the peer's",
            "The forest alone",
            f"{theirs:.1f} s",
        )


def rfphate_in_noise(options):
    from umap import UMAP

    for name, label in (("titanic", "Survived"), ("sonar", "Class"), ("auto-mpg", "mpg")):
        table = pd.read_csv(next(options.data.rglob(f"{name}.csv")))
        y, is_class = table.pop(label), label != "mpg"
        y = pd.factorize(y)[0] if is_class else y.to_numpy(float)
        noise = np.random.default_rng(0).normal(size=(len(y), 500))
        X = pd.get_dummies(table, drop_first=True).to_numpy(float)
        X, scores = np.hstack([(X - X.mean(axis=0)) / X.std(axis=0), noise]), []
        judge = (KNeighborsClassifier if is_class else KNeighborsRegressor)(10)
        models = (
            iso.RFPHATE(),
            iso.PHATE(),
            UMAP(target_metric="categorical" if is_class else "l2", random_state=0),
        )
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            for model in models:
                judge.fit(model.fit_transform(X[train], y[train]), y[train])
                scores.append(judge.score(model.transform(X[test]), y[test]))
        ours, *theirs = np.reshape(scores, (5, 3)).mean(axis=0)
        case = (
            f"RF-PHATE, {name} and 500 noise columns: held-out {'accuracy' if is_class else 'R²'}"
        )
        row(case, listed(ours), "PHATE; supervised UMAP", listed(theirs))


def dig_alone(n_samples, window, stride):
    iso.DIG().fit(iso.datasets.recording(5000).X.astype(np.float32))
    signal = iso.datasets.recording(n_samples, 5)
    X, truth = signal.X, signal.obsm["latent"]
    model, seconds = timed(partial(iso.DIG(window=window, stride=stride).fit, X))
    middles = model.windows_["start"][::20] + window // 2
    fidelity = spearmanr(pdist(model.embedding_[::20]), pdist(truth[middles]))[0]
    return f"{seconds:.1f} s; {resident_bytes('VmHWM') / 1e9:.2f} GB; {fidelity:.2f}"


def dig(options):
    for name, settings in (
        ("500 samples, 5 apart", (100_495, 500, 5)),
        ("50 samples, end to end", (10**6, 50, 50)),
    ):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            ours = fresh.submit(dig_alone, *settings).result()
        row(
            f"DIG, 20,000 windows of {name}: time; process's peak; distance correlation",
            ours,
            "",
            "",
        )


def dig_on_sleep(options):
    import edfio

    path = next(options.data.rglob("excerpt3.edf"))
    recording = edfio.read_edf(path)
    X = np.column_stack([recording.get_signal(x).data for x in ("FP1-A1", "C3-A1", "O1-A1")])
    stages = np.loadtxt(path.with_name("Hypnogram_excerpt3.txt"), skiprows=1)

    def purity(embedding):
        distances, times = cdist(embedding, embedding), np.arange(len(stages))
        distances[np.abs(times - times[:, None]) <= 20] = np.inf  # alike by construction
        return listed(np.mean(stages[distances.argsort()[:, :10]] == stages[:, None]))

    ours = purity(iso.DIG(window=250).fit_transform(X))
    theirs = purity(iso.PHATE().fit_transform(X.reshape(len(stages), -1)))
    row(
        "DIG, sleep EEG: share of 10 neighbours, over 100 s away, in the same stage",
        ours,
        "PHATE on raw windows",
        theirs,
    )


def mmf(options):
    nested = iso.datasets.nested().varp["covariance"]
    noises = np.random.default_rng(0).normal(0, 0.03, (200, 16, 16))
    for k in (2, 3):
        errors = np.array(
            [
                [
                    iso.MMF(k, search=x, random_state=seed)
                    .fit(nested + (N + N.T) / 2)
                    .errors_.sum()
                    for x in ("incremental", "greedy", "exhaustive")
                ]
                for seed, N in enumerate(noises)
            ]
        )
        ratios = np.median(errors[:, :2] / errors[:, 2:], axis=0)
        row(
            f"MMF, 16 x 16, k = {k}: median squared error, incremental; greedy",
            listed(ratios),
            "Exhaustive",
            "1",
        )
    C = np.corrcoef(iso.counts.normalize(iso.datasets.tree(5000, 1000).X).toarray().T)
    for search in ("incremental", "greedy"):
        model = iso.MMF(search=search)
        ours, theirs = best_times(partial(model.fit, C), partial(np.linalg.eigh, C))
        found = (
            f"{ours:.2f} s, {ours / theirs:.1f} of the peer's; error {model.relative_error_:.3f}"
        )
        row(f"MMF, {search}, correlation of 1,000 genes", found, "`eigh`", f"{theirs:.2f} s")


def mmf_for_regression(options):
    worm = iso.read(next(options.data.rglob("packer2019_worm_embryo.h5ad")))
    X, age = iso.counts.normalize(worm.X), worm.obs["embryo.time"]
    X = X[:, iso.counts.variable_genes(X, 500)].toarray().astype(float)
    X = (X - X.mean(axis=0)) / X.std(axis=0)

    def score(ranks):
        chosen, folds = X[:, np.argsort(-ranks)[:50]], KFold(shuffle=True, random_state=0)
        return cross_val_score(RidgeCV(np.geomspace(0.1, 1e4, 6)), chosen, age, cv=folds).mean()

    ours = np.mean(
        [
            score(iso.MMF(matrix="correlation", random_state=seed).fit(X).scores_)
            for seed in range(5)
        ]
    )
    leverage = score((PCA(10, random_state=0).fit(X).components_ ** 2).sum(axis=0))
    chance = np.mean([score(ranks) for ranks in np.random.default_rng(0).random((20, 500))])
    row(
        "MMF scores, 50 of 500 genes: R² for a worm embryo's age",
        listed(ours),
        "Leverage; at random",
        listed([leverage, chance]),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--zifa", type=Path, help="a folder that holds the authors' ZIFA package")
    published = rfphate_in_noise, dig_on_sleep, mmf_for_regression
    run_cases(parser, [zifa, zifa_large, zimm, rfphate, dig, mmf], published)


if __name__ == "__main__":
    main()
