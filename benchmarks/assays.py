"""Models of several views and of time courses, beside their peers."""

import argparse
import pickle
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg, signal, spatial, stats
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold
from tables import listed, row, run_cases
from timing import best_times

import isotherm as iso
from isotherm import dynamics, multiview
from isotherm.multiview import CCA, CooperativeRegressor, MosaicFactors, SparseCCA, Structure


def peer(options, name, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "call")).write_bytes(pickle.dumps(arguments))
        script = Path(__file__).with_name("assay_peers.py")
        subprocess.run([options.peers, script, name, file], check=True)
        return pickle.loads(file.read_bytes())


def ours(call):
    return call(), best_times(call, enough=5)[0]


def faced(case, seconds, quality, name, theirs, their_quality):
    ratio = f"{theirs:.3g} s, **{theirs / seconds:.1f}x**"
    row(case, f"{seconds:.3g} s; {quality}", name, f"{ratio}; {their_quality}")


def linked(n, width):
    rng = np.random.default_rng(0)
    z, views = rng.normal(size=(n, 2)), rng.normal(size=(2, n, width))
    views[:, :, : width // 25] += z[:, :1]
    views[:, :, width // 25 : 2 * width // 25] += 0.6 * z[:, 1:]
    return [stats.zscore(view, ddof=1) for view in views]


def objective(views, weights, shrinkage):
    scores = [view @ np.asarray(own) for view, own in zip(views, weights, strict=True)]
    first, second = (
        own / np.sqrt((1 - shrinkage) * own.var(axis=0, ddof=1) + shrinkage * (w**2).sum(axis=0))
        for own, w in zip(scores, map(np.asarray, weights), strict=True)
    )
    return listed((first * second).sum(axis=0) / (len(first) - 1), 4)


def canonical(options):
    for n, width in [(200, 5000), (50_000, 500)]:
        views = linked(n, width)
        for name, model, call, shrinkage in [
            ("CCA", CCA(shrinkage=0.5, cv=None), ("cca", views, 0.5), 0.5),
            ("Sparse CCA", SparseCCA(bound=0.15, cv=None), ("pmd", views, 0.15), 1),
        ]:
            (model, seconds), (found, theirs) = (
                ours(partial(model.fit, views)),
                peer(options, *call),
            )
            scores = (objective(views, w, shrinkage) for w in (model.weights_.values(), found))
            case = f"{name}, {n:,} x {width:,} a view: time; two objectives"
            faced(case, seconds, next(scores), "cca-zoo", theirs, next(scores))
            row(
                f"{name}, the same with all defaults",
                f"{ours(partial(type(model)().fit, views))[1]:.3g} s",
            )


def cooperative_path(options):
    views, truth = iso.datasets.assays()
    (X, Z), y = (view.to_numpy() for view in views.values()), truth["outcome"].to_numpy()
    folds = list(KFold(10).split(X))
    model, seconds = ours(partial(CooperativeRegressor(cv=folds).fit, [X, Z], y))
    agreements, both = model.cv_results_["agreement"].unique(), np.hstack([X, Z])
    path, case = model.path_[0].toarray() * both.std(axis=0), "Cooperative path, 200 x 500 x 2"
    for name in ("sklearn", "skglm", "adelie"):
        (rho, found), theirs = peer(
            options, "cooperative", name, X, Z, y, agreements, model.alphas_, folds
        )
        gap = np.abs(found - path).max() / np.abs(path).max()
        chosen = f"ρ = {model.agreement_:g}"
        faced(case, seconds, chosen, name, theirs, f"ρ = {rho:g}, coefficients within {gap:.1%}")


def cooperative_error(options):
    errors, lasso = [], partial(CooperativeRegressor, agreement=0)
    for seed in range(10):
        views, truth = iso.datasets.assays(10_000, random_state=seed)
        views, y = [view.to_numpy() for view in views.values()], truth["outcome"].to_numpy()

        def fitted(model, used, n=200, y=y):
            return model.fit([view[:n] for view in used], y[:n]).predict(used)

        apart = np.column_stack([fitted(lasso(), [view], 140) for view in views] + [y * 0 + 1])
        fits = [
            fitted(CooperativeRegressor(), views),
            fitted(lasso(), views),
            apart @ np.linalg.lstsq(apart[140:200], y[140:200])[0],
            *(fitted(lasso(), [view]) for view in views),
        ]
        errors.append(((fits - truth["signal"].to_numpy())[:, 200:] ** 2).mean(axis=1))
    own, *others = np.mean(errors, axis=0)
    names = "Early fusion; late; each view"
    row("Cooperative learning, 10 draws: test error", f"{own:.0f}", names, listed(others, 0))


def imputation(options, case, whole):
    third = np.random.default_rng(1).permutation(len(whole[0])) % 3
    hidden = [third == 0, third < 0, third == 1]
    views = [np.where(out[:, None], np.nan, own) for out, own in zip(hidden, whole, strict=True)]

    def score(filled):
        parts = list(zip(whole, map(np.asarray, filled), views, hidden, strict=True))[::2]
        left = [((a - b)[out] ** 2).sum() for a, b, _, out in parts]
        total = [((a - np.nanmean(seen, axis=0))[out] ** 2).sum() for a, _, seen, out in parts]
        return listed(1 - np.divide(left, total), 3)

    model, seconds = ours(partial(MosaicFactors().fit, views))
    filled, theirs = peer(options, "mofa", views, model.n_components)
    own = score(model.impute(views).values.values())
    faced(f"Mosaic, {case}: time; hidden views' R²", seconds, own, "mofapy2", theirs, score(filled))


def mosaic(options):
    rng, widths = np.random.default_rng(0), (1000, 500, 200)
    z = rng.normal(size=(2000, 10))
    weights = [rng.normal(size=(10, p)) * (rng.random((10, 1)) < 0.7) for p in widths]
    whole = [z @ own + 2 * rng.normal(size=(2000, own.shape[1])) for own in weights]
    imputation(options, "2,000 x 1,700", whole)


def tumours(options):
    files = (next(options.data.rglob(f"train_{k}.csv")) for k in ("protein", "mrna", "mirna"))
    imputation(options, "breast tumours", [pd.read_csv(k, index_col=0).to_numpy() for k in files])


def dependent_nulls(options, n=200, n_runs=1000):
    rng = np.random.default_rng(0)
    points, subjects = rng.random((n, 2)), np.arange(n) // 5
    kernel = np.exp(-spatial.distance.cdist(points, points) / 0.3) + 0.1 * np.eye(n)
    for name, color, structure in [
        ("AR(1) at 0.8", signal.lfilter([1], [1, -0.8], np.eye(n), axis=0), {"time": range(n)}),
        ("a field in space", linalg.cholesky(kernel, lower=True), {"coordinates": points}),
        ("40 subjects", np.eye(n) + (subjects[:, None] == subjects), {"subjects": subjects}),
    ]:
        found, structure = [], Structure(**structure)
        for seed in range(n_runs):
            x, y = np.hsplit(color @ rng.normal(size=(n, 2)), 2)
            model = CCA(cv=None, n_permutations=19, random_state=seed, n_jobs=1)
            line = multiview.StructuredRegression().fit(x, y, structure).summary_["pvalue"][0]
            tests = (model.fit([x, y], structure=own).pvalues_[0] for own in (structure, None))
            found.append([line, *tests])
        *aware, free = (np.array(found) <= 0.05).mean(axis=0)
        case = f"No link, {name}: share with p ≤ 0.05 in regression; CCA"
        row(case, listed(aware, 3), "A free permutation", f"{free:.3f}")


def before_and_after(counts, samples):
    """Paired t-tests of the first sample of the diet against the mean of those before it."""
    values = np.arcsinh(iso.inference.MedianOfRatios().fit_transform(counts))
    steps = samples.groupby("subject")["diet"].cumsum()
    before, after = (
        values[rows].groupby(samples["subject"]).mean()
        for rows in (steps == 0, (steps == 1) & (samples["diet"] == 1))
    )
    return stats.ttest_rel(after, before).pvalue


def selection(options, n_runs=30):
    for share, strength in [(0.1, 0.25), (0.1, 1), (0.2, 0.5), (0.4, 0.25), (0.4, 1), (0, 0)]:
        chosen, pvalues = [], []
        for seed in range(n_runs):
            counts, samples, truth = iso.datasets.microbiome(
                share=share, strength=strength, random_state=seed
            )
            courses = dynamics.TimeCourses.from_counts(
                counts, samples["subject"], samples["time"], samples[["diet"]], min_prevalence=0
            )
            chosen.append(dynamics.select_features(courses, horizon=1).table["selected"])
            pvalues.append(before_and_after(counts, samples))
        if not share:
            row("Selection, no effect: runs with a discovery", listed(np.any(chosen, 1).mean()))
            continue

        def rates(chosen, is_true=truth.loc[1].to_numpy() != 0):  # noqa: B008
            false = chosen[:, ~is_true].sum(axis=1) / chosen.sum(axis=1).clip(1)
            return false.mean(), chosen[:, is_true].mean()

        own, qvalues = rates(np.array(chosen)), stats.false_discovery_control(pvalues, axis=1)
        tries = [rates(qvalues <= cut) for cut in np.geomspace(1e-6, 0.9, 400)]
        matched = max((each for each in tries if each[0] <= own[0]), key=lambda each: each[::-1])
        case = f"Selection, {share:.0%} moved by {strength}: false discovery rate; power"
        row(case, listed(own), "Before-and-after t-test", listed(matched))


def mice(options):
    folder = next(options.data.rglob("gibson_mice"))
    files = (folder / f"{name}.tsv" for name in ("counts", "metadata", "perturbations"))
    courses = dynamics.TimeCourses.from_counts(**iso.io.read_study(*files)[0])
    courses = courses[courses.subjects.isin(list("2345"))]
    errors = dynamics.held_out_errors(courses)[["model", "last_value"]].mean()
    row(
        "Held-out mice, 5 steps: error",
        listed(errors.iloc[0]),
        "Last value",
        listed(errors.iloc[1]),
    )
    model = dynamics.TransferFunction().fit(courses)
    model.set_params(alpha=model.alpha_)
    windows, Y, _ = model.grid.training(courses)
    X, Y = (np.nan_to_num(stats.zscore(own)) for own in (windows.inputs(model.memory), Y))
    for name, gram in [("`ElasticNet` a taxon", False), ("The same, sharing X'X", X.T @ X)]:
        net = ElasticNet(model.alpha_, l1_ratio=0.5, fit_intercept=False, precompute=gram)
        seconds, theirs = best_times(
            partial(model.fit, courses), lambda net=net: [net.fit(X, y) for y in Y.T]
        )
        ratio = f"{theirs:.3g} s, **{theirs / seconds:.1f}x**"
        row(f"Mice, the linear fit of {Y.shape[1]} taxa", f"{seconds:.3g} s", name, ratio)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has the peers")
    simulated = [canonical, cooperative_path, cooperative_error, mosaic, dependent_nulls, selection]
    run_cases(parser, simulated, [tumours, mice])
