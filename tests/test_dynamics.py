"""Transfer functions, counterfactuals and mirror statistics."""

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal
from samples import published
from scipy import signal
from sklearn.linear_model import ElasticNet, LinearRegression
from sklearn.model_selection import cross_val_score

import isotherm as iso
from isotherm.dynamics import (
    TimeCourses,
    TransferFunction,
    held_out_errors,
    select_features,
    select_mirrors,
)

A = np.array([[0.5, 0.2, 0], [-0.3, 0.4, 0], [0, 0.1, 0.2]])
B = np.array([[1.0, 0, -2], [0.5, 0, 0]])


def system(n=12, noise=0.0, seed=0, extra=lambda y, w, z: 0):
    rng = np.random.default_rng(seed)
    w, z = (rng.random((n, 30)) < 0.3) * 1.0, rng.normal(size=(n, 1))
    y = rng.normal(size=(n, 30, 3))
    for t in range(1, 30):
        y[:, t] = noise * y[:, t] + y[:, t - 1] @ A.T + w[:, [t, t - 1]] @ B + 0.3 * z
        y[:, t] += extra(y[:, t - 1], w[:, [t]], z)
    table = pd.DataFrame(y.reshape(-1, 3), columns=list("abc"))
    return table.assign(
        subject=np.arange(n).repeat(30), time=np.tile(range(30), n), w=w.ravel(), z=z.repeat(30)
    )


def courses_of(table):
    return TimeCourses(
        table[list("abc")], table["subject"], table["time"], table[["w"]], covariates=table[["z"]]
    )


def simulated(**options):
    counts, samples, truth = iso.datasets.microbiome(**options)
    return TimeCourses.from_counts(
        counts, samples["subject"], samples["time"], samples[["diet"]]
    ), truth


def test_a_system_without_noise_is_recovered_exactly():
    table = system()
    courses = courses_of(table)
    model = TransferFunction(lags=1, alpha=0).fit(courses)
    assert_allclose(model.coef_, np.vstack([A.T, B, [0.3] * 3]), atol=1e-6)
    assert model.spectral_radius_ == pytest.approx(np.abs(np.linalg.eigvals(A)).max())
    expected = table.set_index(["subject", "time"]).loc[(slice(None), slice(11, 15)), list("abc")]
    assert_allclose(model.forecast(courses, start=10), expected, atol=1e-5)
    assert model.score(courses) == pytest.approx(1, abs=1e-5)


def test_steps_pulses_and_equal_scenarios():
    courses = courses_of(system())
    model = TransferFunction(lags=1, alpha=0).fit(courses)
    step, pulse, same = (
        model.counterfactual(courses, *pair, horizon=3, n_bootstraps=0).effect
        for pair in ([{"w": 1}], [{"w": [1]}], [{"w": 1}, {"w": [1, 1, 1]}])
    )
    assert_allclose(pulse, [B[0], A @ B[0] + B[1], A @ (A @ B[0] + B[1])], atol=1e-6)
    assert_allclose(step, pulse.cumsum(), atol=1e-9)
    assert not same.any(axis=None)


def test_the_fit_is_an_elastic_net_beside_the_free_inputs():
    courses = simulated(n_subjects=6, n_taxa=80)[0]
    model = TransferFunction(alpha=0.11, l1_ratio=1 / 11).fit(courses)
    windows, Y, subjects = model.grid.training(courses)
    X, Y = (
        own - pd.DataFrame(own).groupby(subjects).transform("mean").to_numpy()
        for own in (windows.inputs(2), Y)
    )
    free = [7, 87, 160, 161]
    both = np.column_stack([np.delete(X, free, axis=1), Y[:, 7]])
    left = (both - LinearRegression().fit(X[:, free], both).predict(X[:, free])) / both.std(axis=0)
    slow = ElasticNet(0.11, l1_ratio=1 / 11, tol=1e-12).fit(left[:, :-1], left[:, -1]).coef_
    found = np.delete(model.coef_["taxon 7"].to_numpy() * X.std(axis=0), free) / Y[:, 7].std()
    assert_allclose(found, slow, atol=1e-5)


def test_order_units_and_the_form_of_time_change_nothing():
    table = system(noise=0.5)
    expected = TransferFunction().fit(courses_of(table)).coef_
    mixed = table.sample(frac=1, random_state=0)
    mixed = mixed.assign(time=pd.Timestamp("2021-03-01") + pd.to_timedelta(7 * mixed["time"], "D"))
    model = TransferFunction().fit(courses_of(mixed))
    assert_allclose(model.coef_, expected, atol=1e-6)
    assert model.forecast(courses_of(mixed), "2021-03-09", 1).index[0] == (
        0,
        pd.Timestamp("2021-03-15"),
    )
    periods = table[table["w"] > 0].assign(name="w", start=table["time"], end=table["time"])
    courses = TimeCourses(
        1e6 * table[list("abc")],
        table["subject"],
        table["time"],
        periods=periods,
        covariates=table[["z"]],
    )
    assert_allclose(
        TransferFunction().fit(courses).coef_.loc["w"], 1e6 * expected.loc["w"], rtol=1e-4
    )


def test_forecasts_never_see_later_samples():
    table = system(noise=0.5).sample(frac=0.7, random_state=0)
    model = TransferFunction().fit(courses_of(table))
    changed = table.assign(a=table["a"] + 9 * (table["time"] > 15))
    pd.testing.assert_frame_equal(
        *(model.forecast(courses_of(own), 15) for own in (table, changed))
    )


def test_a_long_gap_teaches_nothing_and_a_short_dose_counts():
    table = system()
    model = TransferFunction(lags=1, alpha=0).fit(courses_of(table[~table["time"].between(10, 19)]))
    assert_allclose(model.coef_[:3], A.T, atol=0.05)
    periods = pd.DataFrame({"name": ["dose"], "start": [10], "end": [10]})
    weekly = TimeCourses(np.arange(8.0), [0] * 8, 7 * np.arange(8), periods=periods)
    assert weekly.courses[0].doses(7.0 * np.arange(4), 7, 1).ravel().tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("options", [{"interactions": 2}, {"model": "boosted"}], ids=str)
def test_an_effect_that_depends_on_the_host(options, tmp_path):
    courses = courses_of(system(40, 0.3, extra=lambda y, w, z: 2 * w * z * [0, 1, 0]))
    model = TransferFunction(**options).fit(courses[:30])
    assert (
        model.score(courses[30:]) > TransferFunction().fit(courses[:30]).score(courses[30:]) + 0.02
    )
    found = model.counterfactual(courses, {"w": 1}, horizon=1, n_bootstraps=0)
    hosts = [own.covariates[0] for own in courses.courses]
    assert np.corrcoef((found.treated - found.untreated)["b"], hosts)[0, 1] > 0.85
    iso.save(model, tmp_path / "model")
    assert_array_equal(iso.load(tmp_path / "model").forecast(courses), model.forecast(courses))


def test_any_regressor_serves():
    courses = courses_of(system())
    ours, theirs = (
        TransferFunction(lags=1, alpha=0, model=own).fit(courses)
        for own in ("linear", LinearRegression())
    )
    assert_allclose(ours.forecast(courses), theirs.forecast(courses), atol=1e-5)
    assert cross_val_score(theirs, courses_of(system(noise=0.3)), cv=3).min() > 0.5


@pytest.mark.parametrize("n", [3, 12])
def test_bands_cover_the_effect(n):
    covered, truth = [], np.cumsum([B[0], A @ B[0] + B[1]], axis=0)
    for seed in range(25):
        courses = courses_of(system(n, 1.0, seed))
        model = TransferFunction(lags=1, n_jobs=1).fit(courses)
        found = model.counterfactual(courses, {"w": 1}, horizon=2, n_bootstraps=20)
        covered.append((found.lower < truth) & (truth < found.upper))
    assert 0.8 < np.mean(covered) < 0.97


def test_selection_finds_the_moved_taxa():
    counts = []
    for seed in range(8):
        courses, truth = simulated(n_subjects=30, n_taxa=60, share=0.2, random_state=seed)
        found = select_features(courses, n_splits=10, horizon=1).selected.loc["diet", 1]["effect"]
        is_true = truth.loc[1, found.index] != 0
        counts.append([is_true.sum(), is_true.mean()])
        assert (found * truth.loc[1, found.index])[is_true].min() > 0
    assert (np.mean(counts, axis=0) >= [9, 0.8]).all()


@pytest.mark.filterwarnings("ignore:Missing constructor")
def test_the_published_diet_study():
    table = rdata.read_rds(published("microbiome/mbtransfer/staxa-diet.rds"))["ms"]
    mirrors = [own.pivot_table("m", "taxon", "multisplit") for _, own in table.groupby("lag")]
    assert [select_mirrors(own, 0.2, 0)[1].sum() for own in mirrors] == [32, 48, 45, 23]
    assert [select_mirrors(own, 0.2)[1].sum() for own in mirrors] == [32, 47, 42, 20]


@pytest.mark.filterwarnings("ignore:Missing constructor")
def test_the_authors_simulation():
    series = rdata.read_rda(published("microbiome/mbtransfer/sim_ts.rda"))["sim_ts"].series.values()
    counts, time, dose = (
        np.concatenate([np.asarray(vars(own)[name]).T for own in series])
        for name in ("values", "time", "interventions")
    )
    courses = TimeCourses.from_counts(counts, np.arange(50).repeat(27), time, dose)
    found = select_features(courses, horizon=1, n_splits=10).selected.index.unique("feature")
    assert (found < 10).sum() >= 4
    assert (found >= 10).mean() <= 0.2


def test_without_an_effect_few_runs_discover_anything():
    model = TransferFunction(alpha=0.3)
    runs = (
        simulated(n_subjects=20, n_taxa=40, share=0, random_state=seed)[0] for seed in range(20)
    )
    assert sum(len(select_features(own, model, n_splits=10).selected) > 0 for own in runs) <= 4


def test_splits_that_select_nothing_spoil_nothing():
    mirrors = np.zeros((10, 4))
    mirrors[:6, :3] = 1
    assert select_mirrors(mirrors, 0.2)[1].tolist() == [True] * 6 + [False] * 4
    assert not select_mirrors(mirrors[:, 3:], 0.2)[1].any()


def test_the_gut_of_held_out_mice():
    folder = published("microbiome/gibson_mice")
    tables, _ = iso.io.read_study(
        *(folder / f"{k}.tsv" for k in ("counts", "metadata", "perturbations"))
    )
    courses = TimeCourses.from_counts(**tables)
    errors = held_out_errors(courses[courses.subjects.isin(list("2345"))])
    assert errors["model"].mean() < 0.85 * errors["last_value"].mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": np.arange(360)}, "'z' changes within the subject"),
        ({"time": "Monday"}, "numbers or dates"),
        ({"time": 0}, "No subject has samples at two times"),
        ({"w": ["on", "off"] * 180}, "which of 'on', 'off' is no intervention"),
        ({"w": 0}, "Fewer than 2 subjects had 'w'"),
        ({"subject": np.arange(360) % 2, "z": 0}, "at least 4 subjects"),
    ],
)
def test_impossible_studies_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        select_features(courses_of(system().assign(**change)), q=0.4)


def test_every_setting_is_checked():
    for name in TransferFunction().get_params().keys() - {"verbose", "random_state"}:
        with pytest.raises(ValueError, match=name):
            TransferFunction(**{name: "nonsense"}).fit(courses_of(system()))


def test_an_abundance_is_never_forecast_below_zero():
    y = [4, 4, 0, 4, 4, 0, 4, 4]
    drug = {"drug": [0, 0, 1, 0, 0, 1, 0, 0]}
    model = TransferFunction(lags=1, memory=2).fit(TimeCourses(y, [1] * 8, range(8), drug))
    larger = TimeCourses(y, [1] * 8, range(8), {"drug": np.multiply(drug["drug"], 3)})
    assert model.forecast(larger, 1, horizon=1).iloc[0, 0] == 0
    assert model.errors(larger, horizon=1)["model"].max() == 0


def with_levels(n, length, width, dose, spread=2.0, seed=0):
    """y_t = y_(t-1) / 2 + dose + noise, about each subject's own levels."""
    rng = np.random.default_rng(seed)
    dose = np.broadcast_to(dose, (n, length, width))
    y = signal.lfilter([1], [1, -0.5], dose + rng.normal(size=dose.shape), axis=1)
    y += spread * rng.normal(size=(n, 1, width))
    return y.reshape(-1, width), np.arange(n).repeat(length), np.tile(range(length), n)


@pytest.mark.parametrize("length", [10, 30])
def test_subjects_own_levels_do_not_pass_for_lasting_effects(length):
    dose = (np.arange(length) % 10 > 5) * 1.0
    courses = TimeCourses(*with_levels(60, length, 12, dose[:, None]), {"d": np.tile(dose, 60)})
    model = TransferFunction().fit(courses)
    found = model.counterfactual(courses, {"d": 1}, n_bootstraps=0).effect.mean(axis=1)
    assert_allclose(found, 2 - 0.5 ** np.arange(10), rtol=0.07)
    assert held_out_errors(courses)["model"].mean() < 1.15


def test_an_arm_that_is_always_treated_is_compared_with_the_other():
    arms = np.arange(60) % 2.0
    values, *rest = with_levels(60, 20, 6, arms[:, None, None], spread=0.3)
    courses = TimeCourses(values, *rest, {"d": arms.repeat(20)})
    found = TransferFunction().fit(courses).counterfactual(courses, {"d": 1}, n_bootstraps=0)
    assert found.effect.iloc[-1].mean() == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("size", [5, -7])
def test_taxa_that_move_one_way_do_not_drag_the_others(size):
    dose, false = np.isin(range(15), range(7, 11)) * 1.0, []
    for seed in range(4):
        logs, *rest = with_levels(20, 15, 60, np.outer(dose, np.arange(60) < 12) * size, seed=seed)
        counts = np.random.default_rng(seed).poisson(np.exp(5 + 0.4 * logs))
        courses = TimeCourses.from_counts(counts, *rest, {"d": np.tile(dose, 20)})
        table = select_features(courses, horizon=1, n_splits=10).table
        assert table["selected"][:12].all()
        assert table["effect"][12:].mean() == pytest.approx(0, abs=0.03)
        false.append(table["selected"][12:].sum() / table["selected"].sum())
    assert np.mean(false) <= 0.2


def test_interventions_that_coincide_or_are_rare():
    table = system(noise=0.3)
    parts = table[list("abc")], table["subject"], table["time"]
    twins = TimeCourses(*parts, {"drug": table["w"], "diet": 2 * table["w"]})
    with pytest.raises(ValueError, match="'drug', 'diet' cannot be told apart"):
        select_features(twins, q=0.5)
    rare = TimeCourses(*parts, {"drug": table["w"], "fever": table.index == 9})
    with pytest.warns(UserWarning, match="Fewer than 2 subjects had 'fever'"):
        found = select_features(rare, q=0.5)
    assert found.selected.index.unique("intervention").tolist() == ["drug"]
