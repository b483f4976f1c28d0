"""The error, calibration and speed of the information measures, beside their peers."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import integrate, stats
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from tables import listed, row, run_cases
from timing import best_times, timed

import isotherm as iso
from isotherm import information as info
from isotherm.core import as_matrix, pca

NORMAL, WIDE = stats.norm(), stats.norm(0, 2**0.5)


def cube(center, sd=0.1**0.5):
    return stats.truncnorm(-center / sd, (1 - center) / sd, center, sd)


def shifted(d):
    return stats.norm((1.25 / d) ** 0.5)


def truth_of(kind, p, q, d):
    """For d independent columns, from one integral."""
    ends = p.ppf([1e-12, 1 - 1e-12])
    if kind == "entropy":
        return d * integrate.quad(lambda x: -p.pdf(x) * p.logpdf(x), *ends)[0]
    if kind == "kl":
        return d * integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), *ends)[0]
    return 1 - integrate.quad(lambda x: np.sqrt(p.pdf(x) * q.pdf(x)), *ends)[0] ** d


def estimate(kind, p, q, d, seed, **options):
    rng = np.random.default_rng(seed)
    X, Y = p.rvs((1000, d), rng), q.rvs((1000, d), rng)
    return (
        info.entropy(X, **options) if kind == "entropy" else info.divergence(X, Y, kind, **options)
    )


def rmse(values, truth):
    return np.sqrt(np.mean((np.asarray(values) - truth) ** 2, axis=0))


def accuracy(options):
    for kind, name, p, q in (
        ("kl", "shifted", NORMAL, None),
        ("kl", "to wider", NORMAL, WIDE),
        ("kl", "to narrower", WIDE, NORMAL),
        ("kl", "cube", cube(0.3), cube(0.7)),
        ("kl", "alike", NORMAL, NORMAL),
        ("kl", "gamma 3 to 4", stats.gamma(3), stats.gamma(4)),
        ("kl", "t with 5 degrees, shifted", stats.t(5), stats.t(5, 0.5)),
        ("hellinger", "to wider", NORMAL, WIDE),
        ("hellinger", "shifted", NORMAL, None),
        ("hellinger", "cube", cube(0.3), cube(0.7)),
        ("entropy", "Gaussian", NORMAL, NORMAL),
        ("entropy", "cube", cube(0.3), NORMAL),
    ):
        errors, truths = [], []
        for d in (2, 5, 10):
            case = kind, p, q or shifted(d), d
            found = [[estimate(*case, s, k=k).raw for k in (None, 5)] for s in range(50)]
            truths.append(truth_of(*case))
            errors.append(rmse(found, truths[-1]))
        ours, plain = np.transpose(errors)
        theirs = f"{listed(plain, 3)} (ratios {listed(ours / plain)})"
        row(f"{kind}, {name} ({listed(truths)}): RMSE", listed(ours, 3), "k = 5", theirs)


def intervals(options):
    for kind, name, p, q, d in (
        *(("kl", "shifted", NORMAL, shifted(d), d) for d in (1, 2, 5, 10)),
        ("hellinger", "shifted", NORMAL, shifted(5), 5),
        ("kl", "cube", cube(0.3), cube(0.7), 5),
        ("kl", "to narrower", WIDE, NORMAL, 5),
    ):
        found = [estimate(kind, p, q, d, seed) for seed in range(200)]
        (lows, highs), truth = np.transpose([x.interval for x in found]), truth_of(kind, p, q, d)
        reach = np.mean(highs - lows) / 2 / np.std([x.raw for x in found])
        covered = np.mean((lows <= truth) & (truth <= highs))
        row(f"{kind}, {name}, d = {d}: coverage; half-width in s.d.", f"{covered:.1%}; {reach:.1f}")


def nulls(options):
    groups = np.arange(200) // 20

    def patients(rng):
        return rng.normal(size=(200, 3)) + rng.normal(size=(10, 3))[groups]

    def pvalues(seed):
        rng = np.random.default_rng(seed)
        (X, Y), counts = rng.normal(size=(2, 200, 5)), rng.poisson(0.5, (2, 200, 3))
        test = partial(info.two_sample_test, n_permutations=199, random_state=seed)
        mutual = partial(info.mutual_information, random_state=seed)
        return {
            "divergence": info.divergence(X, Y[:50], random_state=seed).pvalue,
            "two samples of counts": test(*counts).pvalue,
            "two of 10 groups": test(
                patients(rng), patients(rng), groups=(groups, groups + 10)
            ).pvalue,
            "information": mutual(X[:, 0], Y[:, 0]).pvalue,
            "information of a label": mutual(X[:, 0] * counts[0, :, 0], groups % 3).pvalue,
            "anomalies": info.anomalies(X, Y[:1], random_state=seed)["pvalue"][0],
        }

    shares = (pd.DataFrame(map(pvalues, range(2000))) <= 0.05).mean()
    shares["network"] = np.mean(info.network(NORMAL.rvs((200, 64), 0))["pvalue"] <= 0.05)
    for name, share in shares.items():
        row(f"Null p-values under 0.05, {name}", f"{share:.1%}")


def bayes(options):
    y = np.arange(2000) % 2
    for gap, error, u in ((2.563, 0.1, 0.7089), (1.118, 0.2881, 0.2447)):
        draws = (NORMAL.rvs((2000, 5), seed) + gap / 5**0.5 * y[:, None] for seed in range(200))
        found = pd.DataFrame(vars(info.bayes_error(X, y)) for X in draws)
        covered = np.mean((found["lower"] <= error) & (error <= found["upper"]))
        width = np.mean(found["upper"] - found["lower"]) / ((u**0.5 - u) / 2)
        near = np.mean(np.abs(found["value"] - error) <= 0.02)
        typical = rmse(found["value"], error)
        ours = f"{covered:.1%}; {width:.2f}; {typical:.3f} ({near:.0%} within 0.02)"
        row(f"Bayes error {error:.2f}: coverage; width over the exact bounds'; RMSE", ours)


def label_truth(gap):
    def uncertainty(x):
        return NORMAL.pdf(x) * stats.bernoulli(expit(gap * (x - gap / 2))).entropy()

    return np.log(2) - integrate.quad(uncertainty, -8, 8)[0]


def race(case, ours, peers, score):
    """Beside the fastest of the peers."""
    calls = [ours, *peers.values()]
    ours()
    results, first = zip(*map(timed, calls), strict=True)
    # A call that takes long has no warm-up to speak of, and is not repeated.
    times = np.array(
        [x if x > 10 else best_times(call)[0] for call, x in zip(calls, first, strict=True)]
    )
    best = 1 + times[1:].argmin()
    theirs = f"{times[best]:.3g} s, **{times[best] / times[0]:.1f}x**; {score(results[best]):.3g}"
    row(case, f"{times[0]:.3g} s; {score(results[0]):.3g}", list(peers)[best - 1], theirs)


def genes(options):
    rng, y, gaps = np.random.default_rng(0), np.arange(10_000) % 2, np.linspace(0, 2, 20)
    values = rng.normal(size=(10_000, 2000)) + np.tile(gaps, 100) * y[:, None]
    truth = np.tile([label_truth(gap) for gap in gaps], 100)
    for share in (1, 0.2):
        X = values * (rng.random(values.shape) < share)
        peer = partial(mutual_info_classif, X, y, n_jobs=-1, random_state=0)
        case = f"2,000 genes and a label, 10,000 cells, {share:.0%} non-zero: time; RMSE"
        ours = partial(info.feature_information, X, y)
        race(case, ours, {"scikit-learn": peer}, partial(rmse, truth=share * truth))


def one_divergence(options):
    import divergence
    import infomeasure
    import universal_divergence

    X, Y = NORMAL.rvs((20_000, 10), 0), shifted(10).rvs((20_000, 10), 1)
    peers = {
        "divergence": partial(divergence.knn_kl_divergence, X, Y, k=5),
        "infomeasure": partial(infomeasure.kld, X, Y, approach="metric", k=5),
        "universal-divergence": partial(universal_divergence.estimate, X, Y, k=5, n_jobs=-1),
    }
    for k in (5, None):
        case = f"KL of 0.625, 20,000 x 10, {'k = 5' if k else 'the default'}: time; estimate"
        race(case, partial(info.divergence, X, Y, k=k), peers, float)


def plane(n, width, seed):
    return NORMAL.rvs((n, 5), seed) @ np.linalg.qr(NORMAL.rvs((width, 5), 1))[0].T


def dimension(options):
    from skdim.id import MLE

    for n, width in ((5000, 20), (20_000, 50)):
        X = plane(n, width, 0)
        peers = {"scikit-dimension": lambda X=X: MLE().fit(X, n_jobs=-1).dimension_}
        case = f"Dimension 5, {n:,} x {width}: time; estimate"
        race(case, partial(info.intrinsic_dimension, X), peers, float)
    draws = [plane(5000, 20, seed) for seed in range(30)]
    found = [[info.intrinsic_dimension(X).value, MLE().fit(X).dimension_] for X in draws]
    ours, theirs = rmse(found, 5)
    row(
        "Dimension 5, 5,000 x 20, 30 draws: RMSE",
        f"{ours:.3f}",
        "scikit-dimension",
        f"{theirs:.3f}",
    )


def two_samples(options):
    from hyppo.ksample import MMD

    X, Y = NORMAL.rvs((2500, 10), 0), stats.norm(0.1).rvs((2500, 10), 1)
    ours, peers = partial(info.two_sample_test, X, Y), {"hyppo's MMD": partial(MMD().test, X, Y)}
    race("Two samples, 5,000 x 10 in all: time; p-value", ours, peers, lambda x: x.pvalue)
    powers = []
    for other in (stats.norm(0.1), stats.norm(0, 1.1), stats.uniform(-(3**0.5), 12**0.5)):
        pairs = [(NORMAL.rvs((250, 10), s), other.rvs((250, 10), s + 999)) for s in range(100)]
        tests = info.two_sample_test, MMD().test
        powers.append([np.mean([test(*x).pvalue <= 0.05 for x in pairs]) for test in tests])
    ours, theirs = map(listed, np.transpose(powers))
    row("Two samples, 500 x 10: power for a shift; a spread; a shape", ours, "hyppo's MMD", theirs)


def classifiers(options):
    sonar = pd.read_csv(next(options.data.rglob("sonar.csv")))
    tumours = next(options.data.rglob("breast_tcga"))
    read = partial(pd.read_csv, index_col=0)
    cells = iso.read(next(options.data.rglob("pbmc3k.h5ad")))
    cells = cells[cells.obs["cell_type"].notna()]
    logs = as_matrix(iso.counts.log_normalize(cells.X))
    subtype = read(tumours / "train_subtype.csv").squeeze()
    for name, X, y in (
        ("sonar", sonar.drop(columns="Class"), sonar["Class"]),
        *(
            (f"breast tumours' {x}", read(tumours / f"train_{x}.csv"), subtype)
            for x in ("mrna", "mirna", "protein")
        ),
        (
            "PBMC, 10 components",
            pca(logs, 10).transform(logs),
            cells.obs["cell_type"].to_numpy(),
        ),
    ):
        found, folds = info.bayes_error(X, y), StratifiedKFold(10, shuffle=True, random_state=0)
        errors = [
            1 - cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=folds).mean()
            for model in (LogisticRegression(), SVC(C=10), RandomForestClassifier(random_state=0))
        ]
        ours = f"{found.value:.3f} ({found.lower:.3f} to {found.upper:.3f})"
        row(f"Bayes error, {name}", ours, "Logistic; SVM; forest", listed(errors, 3))


if __name__ == "__main__":
    cases = accuracy, intervals, nulls, bayes, genes, one_divergence, dimension, two_samples
    run_cases(argparse.ArgumentParser(description=__doc__), cases, [classifiers])
