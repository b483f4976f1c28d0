import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from isotherm.inference import Design, contrasts, count_test
from isotherm.inference._negative_binomial import regress

CONDITION, DONOR = list("aaabbb"), list("xyzxyz")


def design(condition=CONDITION, **terms):
    """Each value is a sample's, which gets four cells."""

    def per_cell(values):
        return pd.Series(values).repeat(4).array

    n = len(condition)
    for name in {"pair", "batch"} & terms.keys():
        terms[name] = per_cell(terms[name])
    terms["covariates"] = {k: per_cell(v) for k, v in terms.get("covariates", {}).items()}
    return Design.from_cells(4 * n, None, per_cell(condition), per_cell(range(n)), **terms)


def draw(rng, means, dispersion):
    return rng.poisson(means * rng.gamma(1 / dispersion, dispersion, np.shape(means)))


@pytest.mark.parametrize("seed", range(6))
def test_regression_finds_the_maximum_likelihood(seed):
    rng = np.random.default_rng(seed)
    X, sizes = np.column_stack([np.ones(12), rng.normal(size=(12, 2))]), rng.lognormal(0, 1, 12)
    phi = [1e-3, 0.3, 5][seed % 3]
    y = draw(rng, 20 * sizes * np.exp(X[:, 2]), phi) + 1

    def cost(means):
        return -stats.nbinom.logpmf(y, 1 / phi, 1 / (1 + phi * means)).sum()

    best = optimize.minimize(
        lambda b: cost(sizes * np.exp(X @ b)), [3, 0, 1], method="Powell", tol=1e-12
    )
    fits = regress(y[None], sizes, X, np.array([phi]))
    assert fits.coefficient[0] == pytest.approx(best.x[-1], abs=1e-4)
    assert fits.deviance[0] == pytest.approx(2 * (best.fun - cost(y)), rel=1e-5)


def test_two_poisson_groups_have_the_textbook_error():
    fits = regress(
        np.array([[30, 50, 200, 120]]),
        np.ones(4),
        np.array([[1, 0]] * 2 + [[1, 1]] * 2),
        np.array([1e-9]),
    )
    assert_allclose(
        [fits.coefficient[0], fits.variance[0]], [np.log(4), 1 / 80 + 1 / 320], rtol=2e-3
    )


@pytest.mark.parametrize(
    ("terms", "null"),
    [
        ({"condition": list("aabb")}, "F"),
        ({"condition": list("aaaaaaaabb")}, "F"),
        ({"pair": DONOR}, "F"),
        ({"covariates": {"age": [30, 50, 41, 62, 35, 48]}}, "F"),
        ({"condition": list("ab") * 8}, "shuffles"),
        ({"condition": list("ab") * 9, "pair": np.arange(18) // 2}, "shuffles"),
        ({"condition": np.arange(7.0)}, "shuffles"),
    ],
)
@pytest.mark.parametrize("dispersion", [0.01, 0.3])
def test_p_values_and_intervals_are_calibrated(terms, null, dispersion):
    rng, model = np.random.default_rng(0), design(**terms)
    sizes = rng.permutation(np.geomspace(1, 10, len(model.effect)))
    nuisance = 0.3 * rng.normal(size=(4000, model.nuisance.shape[1])) @ model.nuisance.T
    spread = dispersion * rng.lognormal(0, 0.5, (4000, 1))
    table = count_test(draw(rng, 10 * sizes * np.exp(nuisance), spread), sizes, model)
    assert table.attrs["null"] == null
    assert 0.025 < (table["pvalue"] < 0.05).mean() < 0.07
    assert (table["pvalue"] < 0.005).mean() < 0.01
    assert 0.9 < (table["log2_fold_change"].abs() < 2.1 * table["se"]).mean() < 0.985


def test_pairing_removes_the_differences_between_donors():
    rng = np.random.default_rng(0)
    means = 100 * np.tile(rng.lognormal(0, 1, (1000, 3)), 2) * [1, 1, 1, 2, 2, 2]
    counts = draw(rng, means, 0.01)
    paired, unpaired = (count_test(counts, np.ones(6), design(**t)) for t in ({"pair": DONOR}, {}))
    assert (paired["pvalue"] < 0.05).mean() > 0.95 > 0.3 > (unpaired["pvalue"] < 0.05).mean()
    assert paired["log2_fold_change"].mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_a_trend_is_per_unit(unit):
    doses = np.array([0, 0, 1, 1, 3.0])
    counts = draw(np.random.default_rng(0), np.tile(100 * 2**doses, (300, 1)), 0.01)
    table = count_test(counts, np.ones(5), design(doses * unit))
    assert table["log2_fold_change"].mean() * unit == pytest.approx(1, abs=0.02)


def test_levels_and_baselines():
    assert design().contrast == "b vs a"
    assert design(control="b").effect.tolist() == [1, 1, 1, 0, 0, 0]
    assert design(list("aabbcc"), control="c", level="a").contrast == "a vs c"
    assert design([False, False, True, True], control="True").contrast == "False vs True"
    assert design([0.0, 0, 5, 5, 9, 9], control="5", level=9).contrast == "9.0 vs 5.0"
    ordered = pd.Categorical(["low", "mid", "high"] * 2, ["low", "mid", "high"], ordered=True)
    assert design(ordered).effect.tolist() == [0, 1, 2] * 2
    assert (contrasts(ordered), contrasts(ordered, "mid")) == ([None], ["low", "high"])


def test_shuffles_stay_within_pairs():
    model = design(pair=DONOR)
    assert model.n_arrangements() == 8
    effects = {tuple(model.shuffled(np.random.default_rng(seed)).effect) for seed in range(99)}
    assert len(effects) == 8
    assert all(np.add(effect[:3], effect[3:]).tolist() == [1, 1, 1] for effect in effects)


def test_terms_that_repeat_each_other_cost_nothing():
    assert design(pair=DONOR, batch=DONOR, covariates={"sex": list("fmffmf")}).residual_df == 2
    assert design(batch=range(6), covariates={"site": [1] * 6}).residual_df == 4


def test_covariates_by_sample_are_matched_by_name():
    sample, ages = np.repeat(list("pqrstu"), 4), pd.Series([1, 5, 2, 7, 3, 3], list("pqrstu"))
    models = [
        Design.from_cells(24, None, np.repeat(CONDITION, 4), sample, covariates=covariates)
        for covariates in (ages[::-1].to_frame(), ages[sample].to_numpy())
    ]
    assert_allclose(models[0].nuisance, models[1].nuisance)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"condition": list("ab")}, "no replicates"),
        (
            {"condition": list("aabb"), "pair": list("xyxy"), "covariates": {"n": [1, 2, 4, 9]}},
            "no replicates",
        ),
        ({"condition": list("aaaab")}, "no replicates on one side of b vs a"),
        ({"batch": [1, 1, 2, 3, 3, 3]}, "confounded: the condition follows from the batch"),
        ({"pair": range(6)}, "confounded: the condition follows from the pairs"),
        ({"covariates": {"dose": [0, 0, 0, 5, 5, 5]}}, "follows from 'dose'"),
        ({"covariates": {"age": [1, 2, np.nan, 4, 5, 6]}}, "'age' is missing for 4 of 24"),
        ({"condition": list("aaaaaa")}, "all cells are 'a'"),
        ({"control": "A"}, "Did you mean 'a'"),
        ({"condition": list("aabbcc")}, "Choose one of 'b', 'c' with level="),
    ],
)
def test_a_design_that_cannot_be_tested_says_why(terms, message):
    with pytest.raises(ValueError, match=message):
        design(**terms)


def test_a_sample_in_two_conditions_is_named():
    with pytest.raises(ValueError, match=r"varies in 'x', 'y', 'z'.*donors"):
        Design.from_cells(24, None, np.repeat(CONDITION, 4), np.repeat(DONOR, 4))
