"""The speed, error rates and quality of the study statistics, beside their peers."""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from nilearn.mass_univariate import permuted_ols
from sklearn.covariance import MinCovDet
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, LassoCV
from sklearn.metrics import roc_auc_score
from tables import listed, row, run_cases
from timing import best_times, timed

import isotherm as iso
from isotherm.inference import find_core, harmonize, permutation_test, select_design


def nilearn(Y, x, covariates=None):
    tested = np.ones((len(Y), 1)) if x is None else np.c_[x].astype(float)
    options = {"n_perm": 10_000, "n_jobs": -1, "random_state": 0, "output_type": "dict"}
    found = permuted_ols(tested, Y, covariates, model_intercept=x is not None, verbose=0, **options)
    return found["t"][0], np.quantile(found["h0_max_t"], 0.95)


def shuffles(options):
    rng = np.random.default_rng(0)
    Y, x, Z = rng.normal(size=(100, 100_000)), np.arange(100) % 2, rng.normal(size=(100, 3))
    for name, own, covariates in (
        ("two groups", x, None),
        ("one group", None, None),
        ("three covariates", x, Z),
    ):
        ours = partial(permutation_test, Y, own, covariates=covariates)
        tracemalloc.start()
        found, peak = ours(), tracemalloc.get_traced_memory()[1] / Y.nbytes
        tracemalloc.stop()
        (time,), ((_, threshold), theirs) = (
            best_times(ours),
            timed(partial(nilearn, Y, own, covariates)),
        )
        case = f"10,000 shuffles, 100 x 100,000, {name}: time; threshold; memory"
        row(
            case,
            f"{time:.2f} s; {found.threshold:.2f}; {peak:.1f}",
            "nilearn",
            f"{theirs:.0f} s, **{theirs / time:.0f}x**; {threshold:.2f}",
        )


def routes(options):
    rng = np.random.default_rng(0)
    for n, width in ((100, 100_000), (1000, 20_000)):
        test = partial(permutation_test, rng.normal(size=(n, width)))
        walsh, plain = best_times(test, partial(test, n_permutations=10_000))
        row(
            f"Flips by Walsh-Hadamard transform, {n:,} x {width:,}",
            f"{walsh:.2f} s",
            "Products",
            f"{plain:.2f} s, {plain / walsh:.1f}x",
        )
    Y, x, Z = rng.normal(size=(100, 100_000)), np.arange(100) % 2, rng.normal(size=(100, 3))
    for name, covariates in (("two groups", None), ("three covariates", Z)):
        calls = [
            partial(permutation_test, Y, x, covariates=covariates, method=own)
            for own in ("rapidpt", "exact")
        ]
        rapid, exact = (
            f"{time:.2f} s; {call().threshold:.3f}"
            for call, time in zip(calls, best_times(*calls), strict=True)
        )
        row(f"RapidPT, 100 x 100,000, {name}: time; threshold", rapid, "The exact test", exact)


def errors(options):
    rng, rows = np.random.default_rng(1), np.arange(40)
    x, Z, pairs, donors = rows % 2, rng.normal(size=(40, 3)), rows // 2, rows // 4
    schemes = {
        "one group": {},
        "one group, covariates": {"covariates": Z},
        "two groups": {"x": x},
        "covariates": {"x": x + Z[:, 0], "covariates": Z},
        "F": {"x": (rows % 4).astype(str)},
        "paired": {"x": x, "blocks": pairs},
        "whole blocks": {"x": donors % 2, "blocks": donors, "exchange": "whole"},
        "block means": {"x": donors % 2, "blocks": donors},
        "Welch, 15 and 25, spreads 1.5 and 1": {"x": rows < 15, "equal_var": False},
        "15 and 25, spreads 1.5 and 1": {"x": rows < 15, "equal_var": True},
        "step-down": {"x": x, "step_down": True},
        "tail": {"x": x, "method": "tail"},
    }
    shares = {}
    for name, design in schemes.items():

        def alarms(seed, design=design):
            rng = np.random.default_rng(seed)
            Y = rng.normal(size=(40, 100)) + rng.normal(size=(40, 1))
            Y += (Z - Z.mean(axis=0)).sum(axis=1, keepdims=True) * ("covariates" in design)
            Y += rng.normal(size=(40, 100))[design["blocks"]] if "blocks" in design else 0
            Y *= 1 + 0.5 * (rows < 15)[:, None] * ("equal_var" in design)
            found = permutation_test(Y, n_permutations=399, random_state=seed, n_jobs=1, **design)
            return found.pvalue.min() <= 0.05

        shares[name] = np.mean([alarms(seed) for seed in range(2000)])
        row(f"Family-wise error, {name}", f"{shares[name]:.3f}")


def sites(options):
    def rejects(draw, seed):
        rng = np.random.default_rng(seed)
        source, target = getattr(rng, draw)(size=50), 2 * rng.exponential(size=50) + 3
        return harmonize(source, target, random_state=seed).pvalue <= 0.05

    shares = [np.mean([rejects(x, seed) for seed in range(400)]) for x in ("exponential", "normal")]
    row("Harmonisation, 50 rows a site, 400 runs: size; power", listed(shares, 3))


def budgets(options):
    def simulated(rng):
        X = rng.standard_t(5, (400, 50)) + rng.normal(size=(400, 1))
        return X, X[:, :8] @ rng.choice([-0.5, 0.5], 8) + 2 * rng.normal(size=400)

    def diabetes(rng):
        return np.c_[load_diabetes(return_X_y=True)][rng.permutation(442)[:400]]

    for name in ("simulated", "diabetes"):
        scores = {method: [] for method in ("ed-i", "ed-s", "d-optimal", "leverage", "random")}
        for seed in range(30):
            rng = np.random.default_rng(seed)
            both = np.c_[simulated(rng)] if name == "simulated" else diabetes(rng)
            X, y = both[:, :-1] / both[:, :-1].std(axis=0), both[:, -1]
            lasso = Lasso(2 * LassoCV(cv=5).fit(X, y).alpha_)
            support = lasso.fit(X, y).coef_ != 0
            for method, found in scores.items():
                designs = select_design(
                    X, [40, 80, 120, 160, 200], method=method, random_state=seed
                )
                own = [lasso.fit(X[x.mask], y[x.mask]).coef_ != 0 for x in designs]
                found.append([np.sum(x & support) / np.sum(x | support) for x in own])
        random = listed(np.mean(scores.pop("random"), axis=0))
        for method, found in scores.items():
            row(f"Support, {name}, {method}", listed(np.mean(found, axis=0)), "Random", random)


def cores(options):
    X = np.random.default_rng(0).normal(size=(10_000, 20))
    X[:200] += np.random.default_rng(1).normal(size=(200, 20)) * 1.5
    calls = partial(find_core, X), partial(MinCovDet(random_state=0).fit, X)
    areas = [
        roc_auc_score(np.arange(10_000) < 200, x)
        for x in (calls[0]().distances(X), calls[1]().dist_)
    ]
    ours, theirs = best_times(*calls)
    row(
        "Core, 10,000 x 20: time; AUC for planted outliers",
        f"{ours:.3f} s; {areas[0]:.3f}",
        "`MinCovDet`",
        f"{theirs:.2f} s, **{theirs / ours:.0f}x**; {areas[1]:.3f}",
    )


def alarms(options):
    rng, sizes = np.random.default_rng(0), [(20, 2), (40, 8), (100, 5), (60, 500), (10_000, 20)]
    shares = [
        np.mean([find_core(rng.normal(size=x)).n_outliers > 0 for _ in range(1000)]) for x in sizes
    ]
    row(
        f"Core, false alarms at 0.05: {'; '.join('{:,} x {}'.format(*x) for x in sizes)}",
        listed(shares, 3),
    )


def brains(options):
    volumes = iso.io.read_volumes([next(options.data.rglob("wager2008"))])
    result = iso.pipeline.VoxelTest.of(volumes, None, None)
    Y = volumes.values[:, result.mask].astype(float)
    thresholds = [permutation_test(Y, random_state=seed).threshold for seed in range(20)]
    t, threshold = nilearn(Y, None)
    gap = np.abs(t - result.test.statistic).max()
    ours = f"{np.mean(thresholds):.3f} ± {np.std(thresholds):.3f}; {gap:.0e}"
    row(
        "30 brain maps: threshold ± its s.d. over seeds; largest difference in t",
        ours,
        "nilearn",
        f"{threshold:.3f}",
    )
    rapid = permutation_test(Y, method="rapidpt").threshold
    row(
        "RapidPT, 30 brain maps: threshold",
        f"{rapid:.3f}",
        "The exact test",
        f"{result.test.threshold:.3f}",
    )


if __name__ == "__main__":
    cases = shuffles, routes, errors, sites, budgets, cores, alarms
    run_cases(argparse.ArgumentParser(description=__doc__), cases, [brains])
