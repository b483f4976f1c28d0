import tracemalloc
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import named
from scipy import sparse, stats

from isotherm.core import Shuffles, as_matrix
from isotherm.inference import permutation_test
from isotherm.inference._linear_model import linear_model
from isotherm.inference._max_statistic import Null, Plan

RNG = np.random.default_rng(0)
Y, Z, GROUP = RNG.normal(size=(40, 60)), RNG.normal(size=(40, 2)), np.arange(40) % 2
Y[:, 0] += 2 * GROUP
LEVELS, PAIRS = np.array(list("abcd"))[np.arange(40) % 4], np.arange(40) // 2
ONES, DUMMIES = np.ones((40, 1)), np.eye(4)[np.arange(40) % 4, 1:]


def refit(Y, tested, nuisance):
    """t or F by ordinary least squares."""
    tested, full = np.reshape(tested, (len(Y), -1)), np.column_stack([tested, nuisance])
    weights, df = np.linalg.lstsq(full, Y)[0], len(Y) - full.shape[1]
    left = np.sum((Y - full @ weights) ** 2, axis=0)
    f = (np.sum(residuals(Y, nuisance) ** 2, axis=0) - left) / tested.shape[1] / (left / df)
    return f if tested.shape[1] > 1 else np.sign(weights[0]) * np.sqrt(f)


def residuals(Y, nuisance):
    return Y - nuisance @ np.linalg.lstsq(nuisance, Y)[0]


DESIGNS = {
    "one sample": ({}, ONES, ONES[:, :0]),
    "one sample, adjusted": ({"covariates": Z}, ONES, Z - Z.mean(axis=0)),
    "two samples": ({"x": GROUP}, GROUP, ONES),
    "adjusted": ({"x": GROUP, "covariates": Z}, GROUP, np.c_[ONES, Z]),
    "flipped": ({"x": Z[:, 0], "scheme": "flip"}, Z[:, 0], ONES),
    "both": ({"x": GROUP, "scheme": "both"}, GROUP, ONES),
    "F": ({"x": LEVELS, "covariates": Z}, DUMMIES, np.c_[ONES, Z]),
    "paired": ({"x": GROUP, "blocks": PAIRS, "covariates": Z}, GROUP, np.c_[np.eye(20)[PAIRS], Z]),
    "whole": ({"x": PAIRS % 2, "blocks": PAIRS, "exchange": "whole"}, PAIRS % 2, ONES),
    "within and whole": ({"x": Z[:, 0], "blocks": PAIRS, "exchange": "both"}, Z[:, 0], ONES),
}


def test_few_shuffles_are_all_listed():
    assert permutation_test(np.arange(1, 11)).pvalue == [2 / 1024]
    found = permutation_test(np.arange(1, 11), np.arange(10) > 4)
    assert (found.pvalue, found.is_exhaustive) == ([2 / 252], True)
    assert "all 252 shuffles" in repr(found)
    assert "too few" in repr(permutation_test(Y[:4], GROUP[:4]))


@pytest.mark.parametrize("name", DESIGNS)
def test_every_shuffle_equals_a_refit(name):
    options, tested, nuisance = DESIGNS[name]
    found = permutation_test(Y, n_permutations=31, **options)
    assert_allclose(found.statistic, refit(Y, tested, nuisance), rtol=1e-8, atol=1e-10)
    given = {"x": None, "covariates": None, "blocks": None, "scheme": "auto", "exchange": "auto"}
    model = linear_model(as_matrix(Y), control=None, equal_var=True, **given | options)[1]
    plan = Plan.of(model, 31, 0, may_walsh=True)
    assert (plan.slots is not None) == (name.startswith("one") or name == "flipped")
    orders, signs = model.shuffles.draw(
        np.random.default_rng([0, 0]), 32 if plan.slots is None else 2
    )
    orders[0], signs[0] = np.arange(40), 1
    if plan.slots is not None:
        patterns = [[(-1) ** (b & a).bit_count() for a in plan.slots.tolist()] for b in range(16)]
        orders, signs = orders.repeat(16, 0), (np.array(patterns)[:, None] * signs).reshape(32, 40)
    rest, expected = residuals(Y, nuisance), []
    for order, sign in zip(orders[1:], signs[1:], strict=True):
        moved = (rest * sign[:, None])[np.argsort(order)]
        expected.append(np.abs(refit(moved, tested, nuisance)).max())
    assert_allclose(found.null, expected, rtol=1e-4)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_family_wise_error_is_held(name):
    def least(seed):
        rng = np.random.default_rng(seed)
        noise = rng.normal(size=(40, 10)) + rng.normal(size=(40, 1))
        noise += Z[:, 1:] * ("covariates" in DESIGNS[name][0]) - Z[:, 1].mean() * (
            name[-8:] == "adjusted"
        )
        noise += rng.normal(size=(20, 10))[PAIRS] * ("blocks" in DESIGNS[name][0])
        options = DESIGNS[name][0] | {"random_state": seed, "n_jobs": 1}
        return permutation_test(noise, n_permutations=79, **options).pvalue.min()

    pvalues = np.array([least(seed) for seed in range(200)])
    assert 0.01 <= np.mean(pvalues <= 0.05) <= 0.1
    assert pvalues.mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize(("n", "width"), [(7, 1), (18, 64), (37, 150)])
def test_tables_of_sums_give_the_null_of_products(n, width, alternative, monkeypatch):
    values = np.random.default_rng(n).exponential(size=(n, width))
    options = {"x": np.arange(n) < n // 3, "scheme": "permute", "alternative": alternative}
    products = permutation_test(values, n_permutations=2700, uncorrected=True, **options)
    monkeypatch.delattr(Null, "batch")
    tables = permutation_test(values, n_permutations=2700, **options)
    assert_allclose(tables.null, products.null, rtol=1e-4, atol=1e-5)
    assert_allclose(tables.pvalue, products.pvalue, atol=1e-3)


def test_the_named_tests_are_scipys():
    first, second = Y[GROUP == 1], Y[GROUP == 0]
    paired = permutation_test(Y, GROUP, blocks=PAIRS, n_permutations=9)
    assert_allclose(paired.statistic, stats.ttest_rel(first, second).statistic)
    welch = permutation_test(Y[:9], np.arange(9) > 2, equal_var=False, alternative="less")

    def t(a, b):
        return stats.ttest_ind(a, b, equal_var=False).statistic

    assert_allclose(welch.statistic, t(Y[3:9], Y[:3]))
    splits = (np.array(x) for x in product([False, True], repeat=9) if sum(x) == 6)
    least = np.array([t(Y[:9][x], Y[:9][~x]).min() for x in splits])
    assert_allclose(welch.pvalue, (least[:, None] <= welch.statistic + 1e-9).mean(axis=0))


def test_stepping_down_is_the_obvious_one():
    data = Y[:8, :6] + np.linspace(0, 3, 6)
    found = permutation_test(data, step_down=True, uncorrected=True)
    null = np.abs(
        [stats.ttest_1samp(data * np.c_[list(x)], 0)[0] for x in product([1, -1], repeat=8)]
    )
    order = np.argsort(null[0])
    reached = np.maximum.accumulate(null[:, order], axis=1) >= null[0, order] - 1e-9
    assert_allclose(found.pvalue[order], np.maximum.accumulate(reached.mean(axis=0)[::-1])[::-1])
    assert_allclose(found.uncorrected, (null >= null[0] - 1e-9).mean(axis=0))
    assert (found.pvalue < permutation_test(data).pvalue).any()


def test_the_threshold_is_sidaks_and_marks_the_significant():
    data = np.random.default_rng(1).normal(size=(60, 500)) + np.linspace(0, 0.4, 500) ** 4 * 30
    assert permutation_test(data - data.mean(axis=0)).threshold == pytest.approx(4.17, rel=0.02)
    found = permutation_test(data, n_permutations=999)
    assert_array_equal(np.abs(found.statistic) > found.threshold, found.pvalue <= 0.05)


@pytest.mark.parametrize("name", ["one sample", "one sample, adjusted", "adjusted", "paired"])
def test_containers_copies_units_and_threads_change_nothing(name, threaded):
    counts = np.random.default_rng(0).poisson(0.08, (40, 300)).astype(float)
    counts[:, 1], counts[:, 2] = 1e6 + Y[:, 0], 7
    options = DESIGNS[name][0] | {"n_permutations": 1999}
    expected = permutation_test(counts, **options)
    assert (np.isnan(expected.statistic[2]), expected.pvalue[2]) == (True, 1)
    for other in (sparse.csr_array(counts), np.c_[counts * 1e-7, counts]):
        found = permutation_test(other, n_jobs=1, **options)
        assert_allclose(found.pvalue[:300], expected.pvalue, atol=1e-3)


def test_tables_are_matched_by_name():
    table = named(Y)
    design = pd.DataFrame({"arm": np.where(GROUP, "drug", "placebo"), "age": Z[:, 0]}, table.index)[
        ::-1
    ]
    found = permutation_test(table, design["arm"], control="placebo", covariates=design[["age"]])
    assert_allclose(found.statistic, refit(Y, GROUP, np.c_[ONES, Z[:, 0]]))
    assert found.table().index[0] == "g0"
    assert "drug vs placebo" in repr(found)
    with pytest.raises(ValueError, match="subjects are missing from x: 'c39'"):
        permutation_test(table, design["arm"][1:])


def test_donors_of_any_size_are_the_units():
    donors = np.repeat(np.arange(8), np.arange(8) % 3 + 4)[:39]
    found = permutation_test(Y[:39], donors % 2, blocks=donors)
    means = pd.DataFrame(Y[:39]).groupby(donors).mean().to_numpy()
    assert_allclose(found.pvalue, permutation_test(means, GROUP[:8]).pvalue)
    assert (found.df, found.n_permutations) == (6, 69)


@pytest.mark.parametrize(
    ("ratio", "law", "equal_var"),
    [(2, "normal", True), (0.5, "normal", True), (2, "normal", False), (1, "lognormal", True)],
)
def test_unequal_groups_hold_their_error(ratio, law, equal_var):
    x, rng = np.arange(60) < 15, np.random.default_rng(0)
    spreads, options = np.where(x, ratio, 1)[:, None], {"n_permutations": 79, "n_jobs": 1}
    found = [
        permutation_test(
            getattr(rng, law)(size=(60, 100)) * spreads,
            x,
            equal_var=equal_var,
            random_state=seed,
            **options,
        )
        for seed in range(200)
    ]
    assert 0.015 <= np.mean([own.pvalue.min() <= 0.05 for own in found]) <= 0.09
    assert np.mean(["spread differs" in repr(own) for own in found]) == pytest.approx(
        float(ratio != 1), abs=0.03
    )


def test_flipped_welch_is_scipys():
    x, rest = np.arange(8) > 2, Y[:8] - Y[:8].mean(axis=0)
    found = permutation_test(Y[:8], x, equal_var=False, scheme="flip", alternative="less")
    flipped = (rest * np.c_[list(signs)] for signs in product([1, -1], repeat=8))
    t = np.array([stats.ttest_ind(own[x], own[~x], equal_var=False)[0] for own in flipped])
    assert_allclose(found.statistic, t[0])
    assert_allclose(np.sort(found.null), np.sort(-t[1:].min(axis=1)), rtol=1e-3)


def test_cells_of_a_donor_in_one_condition_are_averaged():
    donors, x = np.arange(39) % 6, np.arange(39) > 16
    means = pd.DataFrame(Y[:39]).groupby([x, donors]).mean().to_numpy()
    found = permutation_test(Y[:39], x, blocks=donors)
    assert_allclose(found.statistic, stats.ttest_rel(means[6:], means[:6]).statistic)
    assert (found.df, found.n_permutations) == (5, 63)
    assert permutation_test(Y[:39], x, blocks=donors, exchange="within").df == 32


def test_terms_are_matched_to_each_other_when_the_data_has_no_names():
    table = pd.DataFrame(
        {"x": np.where(GROUP, "-", "+"), "z": Z[:, 0], "pair": PAIRS}, named(Y).index
    )
    mixed = table.sample(frac=1, random_state=0)
    found = permutation_test(Y, table["x"], covariates=mixed["z"], blocks=mixed["pair"])
    assert_allclose(found.statistic, refit(Y, GROUP, np.c_[np.eye(20)[PAIRS], Z[:, 0]]))


def test_a_tail_reaches_below_its_shuffles():
    data = Y + np.linspace(0, 0.9, 60)
    exact, tail = (
        permutation_test(data, **x) for x in ({"n_permutations": 199_999}, {"method": "tail"})
    )
    assert tail.threshold == pytest.approx(exact.threshold, rel=0.04)
    assert 0 < tail.pvalue.min() < 1e-4
    assert tail.is_extrapolated[tail.pvalue < 0.002].all()
    is_known = exact.pvalue > 1e-3
    assert_allclose(np.log10(tail.pvalue[is_known]), np.log10(exact.pvalue[is_known]), atol=0.5)


@pytest.mark.parametrize("name", ["one sample", "adjusted"])
def test_rapidpt_recovers_the_threshold(name):
    data, options = np.random.default_rng(0).normal(size=(40, 8000)), DESIGNS[name][0]
    exact, rapid = (
        permutation_test(data, n_permutations=2000, method=x, **options)
        for x in ("exact", "rapidpt")
    )
    assert rapid.threshold == pytest.approx(exact.threshold, rel=0.02)


def test_memory_stays_under_twice_the_input():
    data = np.random.default_rng(0).normal(size=(40, 100_000)).astype(np.float32)
    permutation_test(data[:, :9], GROUP, n_permutations=9)
    tracemalloc.start()
    permutation_test(data, GROUP, n_permutations=99, n_jobs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.nbytes


@pytest.mark.parametrize("moves", [x for x in product([False, True], repeat=3) if any(x)], ids=str)
def test_shuffles_are_counted_as_by_brute_force(moves):
    blocks, kinds = np.array([0, 1, 2, 0, 1, 2]), np.array([0, 1, 2, 1, 0, 2])
    within, whole, flips = moves
    outcomes = set()
    for order in map(np.array, permutations(range(6))):
        homes = blocks[order]
        if (
            (homes[:3] == homes[3:]).all()
            and (whole or (homes == blocks).all())
            and (within or order[:3].max() < 3)
        ):
            for signs in product([1, -1][: 1 + flips], repeat=3):
                outcomes.add(tuple((kinds + 1)[order] * np.array(signs)[blocks]))
    shuffles = Shuffles(blocks, *moves)
    orders, signs = shuffles.every(kinds)
    assert shuffles.count(kinds) == len(orders) == len(outcomes)
    assert set(map(tuple, (kinds + 1)[orders] * signs)) == outcomes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": GROUP, "covariates": 3 * GROUP}, "confounded: x follows from the covariates"),
        ({"x": np.c_[GROUP, PAIRS], "blocks": PAIRS}, "follows from the blocks"),
        ({"x": np.c_[GROUP, GROUP]}, "its other columns"),
        ({"x": np.ones(40)}, "nothing to shuffle"),
        ({"x": PAIRS, "blocks": PAIRS, "exchange": "within"}, "nothing to shuffle"),
        ({"x": GROUP, "blocks": PAIRS, "exchange": "whole"}, "nothing to shuffle"),
        ({"scheme": "permute"}, "nothing to shuffle"),
        ({"x": GROUP, "blocks": np.arange(40) // 3, "exchange": "whole"}, "one size"),
        ({"x": [*LEVELS[1:], "a."]}, "one member: 'a.'"),
        ({"x": GROUP[1:]}, "39 rows"),
        ({"x": "arm"}, "not a name"),
        ({"x": [None, *GROUP[1:]]}, "missing or infinite for 0"),
        ({"x": GROUP, "covariates": RNG.normal(size=(40, 38))}, "no replicates"),
        ({"x": LEVELS, "alternative": "less"}, "no sides"),
        ({"x": LEVELS, "control": "e"}, "not a condition"),
        ({"x": GROUP, "covariates": Z, "equal_var": False}, "two groups"),
        ({"covariates": [*range(39), ">89"]}, "also text: '>89' at 39"),
        ({"covariates": {"age": ["?", *PAIRS[1:]]}}, r"'age' has no value in '\?' at 0"),
        ({"x": [*LEVELS[1:], "unknown"]}, "no value in 'unknown' at 39"),
        ({"x": GROUP, "blocks": [*PAIRS[1:], "-"]}, "no value in '-' at 39"),
        ({"covariates": [f"{i}y" for i in range(40)]}, "nearly all differ"),
    ],
)
def test_a_design_that_cannot_answer_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        permutation_test(Y, **options)
