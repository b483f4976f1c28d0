"""Harmonisation, and pooling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.spatial.distance import cdist, pdist
from sklearn.linear_model import Lasso

from isotherm import inference
from isotherm.inference import SiteSummary, harmonize, mmd, pooling_test
from isotherm.inference._mmd import Clouds, Discrepancy

RNG = np.random.default_rng(0)
X, Y = RNG.gamma(2, size=(2, 80, 3))


def slow_mmd(x, y, bandwidth=1):
    def mean(a, b):
        return np.exp(-cdist(a, b, "sqeuclidean") / 2 / bandwidth**2).mean()

    return mean(x, x) + mean(y, y) - 2 * mean(x, y)


def test_the_mmd_has_its_closed_form():
    x = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    assert mmd(x, x + 1) == pytest.approx(2 / 3**0.5 * (1 - np.exp(-1 / 6)), abs=1e-3)
    assert mmd(X + 1e6, Y[:50] + 1e6, 2) == pytest.approx(slow_mmd(X, Y[:50], 2))


@pytest.mark.parametrize("n_rows", [80, 5000])
def test_the_gradient_is_that_of_the_mmd(n_rows):
    weights, step = np.full((1, 80), 1 / 80), 1e-3 * np.sign(Y[None] - 2)
    measure = Discrepancy(Clouds(Y[None] + 1, weights), n_rows)
    (value, slopes), up, down = (measure(Clouds(X + i * step, weights)) for i in (0, 1, -1))
    assert value == pytest.approx(slow_mmd(X, Y + 1), rel=0.15 if n_rows > 80 else 1e-9)
    assert np.sum(slopes * step) == pytest.approx((up[0] - down[0]) / 2, rel=0.01)


@pytest.mark.parametrize("options", [{}, {"joint": True}, {"family": "affine"}], ids=str)
@pytest.mark.parametrize("n", [60, 300])
def test_a_planted_map_is_recovered(options, n):
    x = np.random.default_rng(0).gamma(2, size=(n, 2))
    found = harmonize(x, 2 * x + 3, n_permutations=3, **options)
    assert_allclose(found.transform(x + 1), 2 * x + 5, atol=1e-4 if n < 100 else 1e-2)
    assert found.tests["after"].max() < 1e-8
    assert found.pvalue == 1


def test_the_fit_is_the_minimum_and_its_bound_is_under_it():
    x, y = X[:, :1] ** 2, Y[:, :1]
    found, bandwidth = harmonize(x, y, n_permutations=1), np.median(pdist(y))
    tests = found.tests.iloc[0]
    assert tests["before"] == pytest.approx(slow_mmd(x, y, bandwidth))
    assert tests["after"] == pytest.approx(slow_mmd(found.transform(x), y, bandwidth))
    grid = [
        slow_mmd(a * x + b, y, bandwidth)
        for a in np.geomspace(0.05, 2, 20)
        for b in np.linspace(-1, 2, 20)
    ]
    assert 0.9 * tests["after"] <= tests["lower_bound"] <= tests["after"] <= min(grid)


def test_the_test_holds_its_size_and_has_power():
    def rejects(draw, seed):
        rng = np.random.default_rng(seed)
        source, target = getattr(rng, draw)(size=50), 2 * rng.exponential(size=50) + 3
        return harmonize(source, target, n_permutations=39, random_state=seed).pvalue <= 0.05

    assert np.mean([rejects("exponential", seed) for seed in range(60)]) <= 0.12
    assert np.mean([rejects("normal", seed) for seed in range(30)]) >= 0.55


def test_the_feature_that_cannot_be_matched_is_named():
    rng = np.random.default_rng(0)
    source, target = (pd.DataFrame(x, columns=[*"abc"]) for x in rng.normal(size=(2, 400, 3)))
    target["b"] = np.exp(target["b"])
    found = harmonize(source, 5 * target[[*"cba"]] - 2, n_permutations=99)
    assert (found.tests["adjusted"] <= 0.05).tolist() == [False, True, False]
    assert "no map of this family" in repr(found)
    low, high = found.intervals(0.99)["scale"].loc["a"]
    assert 3.5 < low < 5 < high < 6.5
    assert harmonize(source, target, method="bound").pvalue > 0.05
    assert (
        harmonize(
            rng.normal(size=9000),
            rng.integers(2, size=9000) * 1.0 + rng.normal(0, 0.01, 9000),
            family="shift",
            method="bound",
        ).pvalue
        < 0.05
    )


def test_covariates_keep_the_biology():
    rng = np.random.default_rng(0)
    ill = rng.random((2, 600)) < [[0.2], [0.7]]
    truth = rng.normal(size=(2, 600)) + 3 * ill
    found = harmonize((truth[0] - 1) / 2, truth[1], covariates=tuple(ill), n_permutations=39)
    assert_allclose(found.parameters.iloc[0], [2, 1], atol=0.2)
    assert found.tests["after"].item() < found.tests["before"].item() / 20
    assert (
        abs(harmonize(truth[0], truth[1], family="shift", n_permutations=1).parameters.iloc[0, 0])
        > 1
    )


def test_a_quantity_confounds_nothing_within_its_bins():
    rng = np.random.default_rng(0)
    ages = rng.normal([[65], [75]], 8, (2, 300))
    values = ages / 8 + 0.02 * rng.normal(size=(2, 300))
    found = harmonize(*values, covariates=tuple(ages), n_permutations=39)
    assert_allclose(found.transform([8.0, 9.5]), [8, 9.5], atol=0.01)
    assert found.pvalue > 0.05


def test_too_few_permutations_give_no_verdict():
    assert "nothing is tested" in repr(harmonize(X[:, 0], X[:, 0] ** 4, n_permutations=18))
    assert "no map" in repr(harmonize(X[:, 0], X[:, 0] ** 4, n_permutations=19))


def test_logs_and_functions_of_ones_own():
    by_logs = harmonize(X[:, 0], 3 * X[:, 0] ** 2, log=True, n_permutations=1)
    assert_allclose(by_logs.transform([2.0]), 12, rtol=1e-4)
    own = harmonize(
        X[:, 0],
        1.3 * X[:, 0] ** 1.2,
        family=(lambda x, p: p[0] * x ** p[1], [1, 1]),
        n_permutations=9,
    )
    assert_allclose(own.parameters["value"], [1.3, 1.2], atol=1e-3)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (X[:, :2], {}, "3 features, and must have 2"),
        (X[:5], {}, "needs 10 rows"),
        (X * [1, 0, 1], {}, "constant at a site: 1"),
        (X - 1, {"log": True}, "positive"),
        (X, {"covariates": (np.zeros(80), np.ones(80))}, "covariates that both share"),
    ],
)
def test_sites_that_cannot_be_matched_are_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        harmonize(source, Y, **options)


def site(rng, n, weights, noise=1):
    x, age = rng.normal(size=(n, len(weights))), rng.normal(size=n)
    return x, x @ weights + rng.normal() * (1 + age) + noise * rng.normal(size=n), age


def test_pooling_two_estimates_has_its_closed_form():
    def pvalue(gap, width=1):
        sites = ([gap] + [0] * (width - 1), [0] * width)
        return pooling_test(
            [SiteSummary(pd.Series(x), 2 * np.eye(width), np.inf) for x in sites]
        ).pvalue

    assert pvalue(2) == pytest.approx(0.160005, abs=1e-6)
    assert [pvalue(7.0021**0.5), pvalue(10.2025**0.5, 3)] == pytest.approx([0.05] * 2, abs=1e-5)


def test_pooling_equals_its_long_form_and_weighted_least_squares():
    rng = np.random.default_rng(0)
    sites = [site(rng, n, [1, 2 + n / 100], n / 50) for n in (40, 60, 90)]
    found, summaries = pooling_test(sites), [inference.summarize_site(*own) for own in sites]
    first, *others = (np.linalg.inv(own.precision) for own in summaries)
    gaps = (found.coefficients.iloc[1:] - found.coefficients.iloc[0]).to_numpy().ravel()
    long = gaps @ np.linalg.solve(np.tile(first, (2, 2)) + linalg.block_diag(*others), gaps)
    assert found.statistic == pytest.approx(long, rel=1e-10)
    own = linalg.block_diag(*(np.c_[np.ones(len(y)), age] for _, y, age in sites))
    noise = [
        np.full(len(y), np.linalg.lstsq(np.c_[x, age, 0 * y + 1], y)[1][0] / (len(y) - 4))
        for x, y, age in sites
    ]
    stacked = np.c_[
        np.vstack([x for x, *_ in sites]), own, np.concatenate([y for _, y, _ in sites])
    ]
    stacked /= np.sqrt(np.concatenate(noise))[:, None]
    assert_allclose(found.pooled, np.linalg.lstsq(stacked[:, :-1], stacked[:, -1])[0][:2])
    assert pooling_test(summaries[::-1]).pvalue == pytest.approx(found.pvalue)


def test_small_sites_do_not_make_pooling_look_bad():
    rng = np.random.default_rng(0)
    pvalues = [pooling_test([site(rng, 12, [1, 1]) for _ in range(4)]).pvalue for _ in range(150)]
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.06
    assert "Do not pool; site 'c'" in repr(
        pooling_test({k: site(rng, 90, [1, 1 + (k == "c")]) for k in "abc"})
    )
    with pytest.raises(ValueError, match=r"At site 1: .* too few"):
        pooling_test([site(rng, 50, [1, 1]), site(rng, 4, [1, 1])])


def test_the_multisite_lasso_finds_a_shared_support():
    rng = np.random.default_rng(0)
    sites = [site(rng, 40, np.r_[rng.choice([-1, 1], 4), np.zeros(76)]) for _ in range(4)]
    found = inference.multisite_lasso(sites)
    assert set(found.coefficients.abs().min().nlargest(4).index) == {0, 1, 2, 3}
    assert found.l1_ratio <= 0.5
    alone = inference.multisite_lasso([own[:2] for own in sites], l1_ratio=1)
    spreads = np.vstack([x - x.mean(axis=0) for x, *_ in sites]).std(axis=0)
    expected = Lasso(alone.penalty / 40, tol=1e-10).fit(sites[0][0] / spreads, sites[0][1]).coef_
    assert_allclose(alone.coefficients.iloc[0], expected / spreads, atol=0.01)
