"""Simulation from a pilot, and power."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import isotherm as iso
from isotherm.multiview import Plan, Simulator, power
from isotherm.multiview._marginals import Counts


def pilot(n=60, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, 1))
    scores = 0.7 * z * np.resize([1, -1], 40) + np.sqrt(0.51) * rng.normal(size=(n, 40))
    means = np.geomspace(1, 2000, 40) * rng.lognormal(0, 0.3, (n, 1))
    counts = stats.nbinom.ppf(stats.norm.cdf(scores), 4, 4 / (4 + means))
    return {"rna": counts, "protein": 5 + z + rng.normal(size=(n, 10))}


@pytest.fixture(scope="module")
def simulator():
    return Simulator().fit(pilot())


def test_the_t_test_has_its_known_power_and_level():
    source = Simulator().fit([np.random.default_rng(0).normal(size=(30, 1))])
    result = power(
        source, n_subjects=[100, 128, 160], effect=0.5, share=1, alpha=0.05, n_repeats=400
    )
    assert result.table["power"]["all", 128] == pytest.approx(0.8015, abs=3 * 0.02)
    assert 112 <= result.best["n_subjects"] <= 144
    null = power(source, n_subjects=128, effect=0, alpha=0.05, n_repeats=400)
    assert null.table["fdr"].item() == pytest.approx(0.05, abs=3 * 0.011)
    assert "No design" in repr(null)


def test_counts_are_the_negative_binomials_quantiles():
    rng, means = np.random.default_rng(0), np.array([0.1, 3, 150, 5000])
    scores = rng.normal(size=(500, 4))
    found = Counts(means, np.full(4, 0.5), np.ones(1)).draw(scores, 0 * scores, 1, rng)
    expected = stats.nbinom.ppf(stats.norm.cdf(scores), 2, 2 / (2 + means))
    assert_array_equal(found[:, :3], expected[:, :3])
    assert_allclose(found[:, 3], expected[:, 3], atol=3)


def test_the_simulation_resembles_a_mosaic_pilot():
    views = pilot(300)
    views["protein"][:100] = np.nan
    source = Simulator().fit(views)
    assert source.marginals_["rna"]["dispersion"].median() == pytest.approx(0.25, rel=0.2)
    both = source.compare(views)
    assert_allclose(both["simulated", "mean"], both["pilot", "mean"], rtol=0.25)
    assert_allclose(both["simulated", "zeros"], both["pilot", "zeros"], atol=0.1)
    assert (both["simulated"] - both["pilot"])["correlation"].abs().mean() < 0.1


def test_a_study_follows_its_plan(simulator, tmp_path):
    plan = Plan(assays={"rna": 1, "protein": 0.5}, depth=2, n_visits=2, repeatability=0.6)
    study = simulator.draw(1000, plan, effect=1)
    rna, protein = study.views.values()
    assert (len(rna), len(protein)) == (2000, 1000)
    means = rna.groupby(study.samples["arm"]).mean()
    assert_allclose(np.log2(means.loc[1] / means.loc[0]), study.effects["rna"], atol=0.3)
    assert (means.loc[0] / simulator.marginals_["rna"]["mean"]).median() == pytest.approx(2, 0.12)
    calm = protein.loc[:, study.effects["protein"] == 0].iloc[:, 0].to_numpy()
    assert np.corrcoef(calm.reshape(-1, 2).T)[0, 1] == pytest.approx(0.6, abs=0.1)
    iso.save(simulator, tmp_path / "model")
    pd.testing.assert_frame_equal(
        iso.load(tmp_path / "model").draw(1000, plan, effect=1).views["rna"], rna
    )


def test_the_cheapest_plan_wins(simulator):
    plans = {"both": Plan(), "twice": Plan(n_visits=2), "rna": Plan(assays={"rna": 1})}
    options = {"plans": plans, "n_subjects": [12, 40, 120], "n_repeats": 25, "target": 0.85}
    result = power(
        simulator, prices={"subject": 1, "rna": 50, "protein": lambda depth: depth}, **options
    )
    assert result.best.name == "both"
    assert result.best["cost"] == 52 * result.best["n_subjects"]
    assert np.isnan(result.needed["cost"]["rna"])
    assert result.needed["n_subjects"]["twice"] < result.best["n_subjects"]
    assert result.table["fdr"].mean() < 0.13
    line = iso.pl.power(result, ax=Figure().add_subplot()).lines[1]
    assert_allclose(line.get_ydata(), result.table["power"]["both"])


@pytest.mark.parametrize(
    ("analysis", "null", "plan"),
    [
        ("cca", {"link": 0}, Plan()),
        ("prediction", {"effect": 0}, Plan()),
        ("mirror", {"share": 0}, Plan(assays={"rna": 1, "protein": 1}, n_visits=6, n_before=3)),
    ],
)
def test_named_analyses_find_only_what_is_there(simulator, analysis, null, plan):
    options = {"n_subjects": 60, "plans": plan, "n_repeats": 12, "share": 0.3, "effect": 1.5}
    assert power(simulator, analysis, **options).table["power"].item() > 0.6
    found = power(simulator, analysis, **options | null).table
    assert found["fdr" if analysis == "mirror" else "power"].item() < 0.3


def test_any_function_is_an_analysis(simulator):
    result = power(
        simulator, lambda study: len(study.samples) > 10, n_subjects=[8, 20], n_repeats=5
    )
    assert result.table["power"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="returned a float"):
        power(simulator, lambda study: 0.03, n_subjects=8)
