"""Whom to measure, and who is typical."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import named
from scipy import stats
from sklearn.datasets import load_diabetes

from isotherm.inference import CoreDetector, find_core, select_design, visit_trends
from isotherm.inference._criteria import Criterion, Information

METHODS = ["d-optimal", "ed-s", "ed-i"]
X = np.random.default_rng(0).normal(size=(200, 4))
# From Rosner (1983).
ROSNER = """-0.25 0.68 0.94 1.15 1.20 1.26 1.26 1.34 1.38 1.43 1.49 1.49 1.55 1.56 1.58 1.65 1.69
1.70 1.76 1.77 1.81 1.91 1.94 1.96 1.99 2.06 2.09 2.10 2.14 2.15 2.23 2.24 2.26 2.35 2.37 2.40 2.47
2.54 2.62 2.64 2.90 2.92 2.92 2.93 3.21 3.26 3.30 3.59 3.68 4.30 4.64 5.34 5.42 6.01"""


def test_known_optimal_designs():
    rows = np.linspace(-1, 1, 21)[:, None] ** np.arange(3)
    options = {"method": "d-optimal", "standardize": False}
    assert select_design(rows, 3, ridge=1e-6, **options).indices.tolist() == [0, 10, 20]
    axes = np.eye(4)[np.arange(4).repeat([3, 5, 9, 4])]
    found = select_design(axes, 12, **options)
    assert axes[found.mask].sum(axis=0).tolist() == [3] * 4
    assert found.log_det == pytest.approx(4 * np.log(4))


@pytest.mark.parametrize("method", METHODS)
def test_gradients_and_updates_match_their_definitions(method):
    weights = np.random.default_rng(1).random(30)
    at = Information.of(X[:30] / 4, weights, 0.5)
    assert at.leverages.sum() == pytest.approx(4 - 0.5 * np.trace(at.inverse))
    criterion = Criterion.of(method, 2, at).turned(at)
    moved = [Information.of(at.rows, weights + step, 0.5) for step in 1e-7 * np.eye(30)]
    slopes = [(criterion.turned(x).value(x) - criterion.value(at)) / 1e-7 for x in moved]
    assert_allclose(criterion.gradient(at), slopes, atol=1e-5)
    updated = at.with_weights({2: 0, 5: 1})
    assert criterion.value(updated) == pytest.approx(
        criterion.value(Information.of(at.rows, updated.weights, 0.5))
    )


def test_no_subset_beats_the_bound():
    rows = X[:12] / np.linalg.norm(X[:12], axis=1).max()
    best = max(
        np.linalg.slogdet(np.eye(4) + rows[[*x]].T @ rows[[*x]])[1]
        for x in combinations(range(12), 4)
    )
    found = select_design(rows, 4, method="d-optimal", standardize=False)
    assert found.log_det == pytest.approx(best)
    assert best <= found.log_det - 4 * np.log(found.efficiency) + 1e-12


@pytest.mark.parametrize("method", METHODS)
def test_the_diabetes_design(method):
    data = load_diabetes().data
    assert select_design(data, 100, method=method).log_det >= 12.14
    assert select_design(data, 100, method=method, alpha=0).overlap >= 0.98
    assert select_design(data, 100, method="random").log_det < 10


def test_the_penalties_act():
    plain, even = (select_design(X**3, 20, alpha=x) for x in (0, 100))
    assert even.leverages[even.mask].max() < 0.9 * plain.leverages[plain.mask].max()


@pytest.mark.parametrize("method", [*METHODS, "leverage", "random"])
@pytest.mark.parametrize("width", [4, 90])
def test_the_budget_always_holds(method, width):
    rng = np.random.default_rng(width)
    table = named(rng.normal(size=(60, width))).assign(sex=["f", "m"] * 30)
    cost = pd.Series(rng.uniform(1, 5, 60), table.index)
    budgets = [6, 40.5, 1000]
    designs = select_design(table, budgets, method=method, cost=cost[::-1], measured=["c3"])
    for budget, found in zip(budgets, designs, strict=True):
        assert found.cost == pytest.approx(cost[found.chosen.drop("c3")].sum())
        assert 0 <= budget - found.cost < min(cost[~found.mask], default=np.inf)
    with pytest.raises(ValueError, match="buys nobody"):
        select_design(table, 0.5)


def test_random_rounding_keeps_the_weights():
    draws = [
        select_design(X[:15], 4, ridge=0.01, rounding="random", random_state=s) for s in range(60)
    ]
    assert ((draws[0].weights > 0.2) & (draws[0].weights < 0.8)).any()
    assert_allclose(np.mean([own.mask for own in draws], axis=0), draws[0].weights, atol=0.18)


def test_rosners_outliers():
    found = find_core(np.array(ROSNER.split(), float), max_fraction=10.5 / 54)
    n = 54 - np.arange(4)
    shares = 1 - np.exp(-found.path["likelihood_ratio"][:4] / n)
    assert_allclose((n - 1) * np.sqrt(shares / n), [3.1189, 2.9430, 3.1794, 2.8102], atol=1e-4)
    assert_allclose(found.path["pvalue"][:4], [0.0590, 0.1152, 0.0430, 0.1790], atol=1e-4)
    assert (found.n_outliers, len(found.path)) == (3, 10)


@pytest.mark.parametrize(("n", "q"), [(60, 0), (60, 2), (2400, 1)])
def test_updates_equal_refits(n, q):
    rng = np.random.default_rng(0)
    values, design = rng.standard_t(8, (n, 3)), np.c_[np.ones(n), rng.normal(size=(n, q))]
    values[5] *= 1e4
    path, left = (
        find_core(values, covariates=design[:, 1:] if q else None, max_fraction=0.5).path,
        np.arange(n),
    )

    def fit(rows):
        axes = np.linalg.qr(design[rows])[0]
        return values[rows] - axes @ (axes.T @ values[rows]), np.sum(axes**2, axis=1)

    for row, ratio in path["likelihood_ratio"].items():
        rest, leverages = fit(left)
        shares = np.sum(np.linalg.qr(rest)[0] ** 2, axis=1) / (1 - leverages)
        assert q or shares.sum() == pytest.approx(len(left) * 3 / (len(left) - 1))
        assert row == left[shares.argmax()]
        after = fit(left := left[left != row])[0]
        change = np.linalg.slogdet(rest.T @ rest)[1] - np.linalg.slogdet(after.T @ after)[1]
        assert ratio == pytest.approx(len(rest) * change, rel=1e-5)


def test_an_affine_map_and_idle_columns_change_nothing():
    mixed = np.c_[X @ np.triu(np.ones((4, 4))) * [1e-6, 1, 1e6, 1] + 5, np.ones(200), X[:, 0]]
    pd.testing.assert_frame_equal(find_core(mixed).path, find_core(X).path)


@pytest.mark.parametrize("shape", [(100, 5), (40, 8), (40, 200)], ids=str)
def test_false_alarms_come_at_the_stated_rate(shape):
    rng = np.random.default_rng(0)
    draws = (rng.normal(size=shape) + rng.normal(size=(shape[0], 1)) for _ in range(400))
    assert 0.02 <= np.mean([find_core(own, n_jobs=1).n_outliers > 0 for own in draws]) <= 0.08


def test_outliers_are_explained_and_new_rows_judged():
    table = named(X.copy())
    table.loc[["c7", "c9"], "g2"] = 9, -8
    found = find_core(table)
    assert found.contributions.idxmax(axis=1).to_dict() == {"c7": "g2", "c9": "g2"}
    assert_allclose(found.contributions.sum(axis=1), found.distances(table.loc[["c7", "c9"]]))
    assert_allclose(found.covariance, table[found.mask].cov())
    assert "c7" in repr(found)
    assert (
        stats.kstest(found.pvalues(np.random.default_rng(1).normal(size=(200, 4))), "uniform")[1]
        > 0.01
    )
    assert find_core(table, direction={"g2": -1}).contributions.index.tolist() == ["c9"]
    assert find_core(table, core_size=120).mask.sum() == 120
    assert_array_equal(CoreDetector().fit_predict(table) == 1, found.mask)


def test_variants():
    hidden = np.vstack([X[:70], 8 + 0.01 * X[70:100]])
    assert find_core(hidden, max_fraction=0.4).mask[70:].any()
    assert (
        find_core(hidden, max_fraction=0.4, start="robust").mask.tolist()
        == [True] * 70 + [False] * 30
    )
    assert find_core(np.exp(X)).n_outliers > 10
    assert find_core(np.exp(X), power_transform=True).n_outliers <= 1
    with pytest.raises(ValueError, match="Most rows are equal in 4"):
        find_core(np.c_[X, np.arange(200) < 5])


def test_visits_become_levels_and_slopes():
    time, who = np.array([0, 1, 2, 1, 2, 3.0]), [*"aaabbb"]
    trends = visit_trends(pd.Series([5, 7, 9, 1, 0, -1], name="memory"), who, time)
    assert trends.to_dict("list") == {"memory level": [8, 0.5], "memory slope": [2, -1]}
    with pytest.warns(UserWarning, match="fewer visits"):
        visit_trends(time[1:], who[1:], time[1:])
