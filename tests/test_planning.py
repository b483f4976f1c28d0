"""Trial sizes, batches and normalisers; and the plots of all study statistics."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from samples import named
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import isotherm as iso
from isotherm import inference
from isotherm.inference import BatchRemover, Trial, allocate, enrichment_table, expected_enrichment

RNG = np.random.default_rng(0)
COUNTS = named(RNG.poisson(RNG.gamma(1, 3, 30), (60, 30)).astype(float))
BATCH, ARM = np.arange(60) // 20, np.arange(60) % 2
NORMALIZERS = [
    inference.LibrarySize(scale="log"),
    inference.MedianOfRatios(),
    inference.CenteredLogRatio(),
    inference.Arcsinh(5),
]


def test_sample_sizes_have_their_closed_forms():
    assert Trial().size([1, 1, 0], [1, 2, 1]).tolist() == [252, 1005, np.inf]
    assert Trial(effect=0.125).size(-1, 1) == 1005
    assert Trial(attrition=0.5).size(1, 1) == 503
    assert [Trial(0.5, exact=x).size(1, 1) for x in (False, True)] == [63, 64]


def test_a_large_sample_agrees_with_the_gaussian_plan():
    plan = expected_enrichment(0.5, 1, 0.5, costs=(100, 10))
    assert plan.loc[0.2, ["mean", "sd"]].tolist() == pytest.approx([1.1999, 0.8047**0.5], abs=1e-4)
    assert plan.loc[0.2, ["per_arm", "screened", "cost"]].tolist() == [141, 1410, 42_300]
    marker, noise = np.random.default_rng(0).normal(size=(2, 10**6))
    table = enrichment_table(marker, 0.5 + 0.5 * marker + 0.75**0.5 * noise, n_bootstraps=0)
    assert_allclose(table["per_arm"], plan["per_arm"], rtol=0.03)
    assert expected_enrichment(0.5, 1, 0)["per_arm"].nunique() == 1


def test_the_sizes_intervals_cover():
    def covers(seed):
        marker, noise = np.random.default_rng(seed).normal(size=(2, 300))
        row = enrichment_table(marker, 1 + 0.6 * marker + 0.8 * noise, shares=0.5, n_bootstraps=150)
        return row["low"].iloc[0] <= truth <= row["high"].iloc[0]

    truth = expected_enrichment(1, 1, 0.6).loc[0.5, "per_arm"]
    assert np.mean([covers(seed) for seed in range(60)]) >= 0.87


def test_ties_stay_together_and_no_change_has_no_bound():
    rng = np.random.default_rng(0)
    carrier, noise = pd.Series(np.arange(200) < 70), rng.normal(size=200)
    change = pd.Series(noise - noise.mean() + 2 * (carrier - 0.35))
    table = enrichment_table(carrier, change[::-1])
    assert table["kept"].to_dict() == {1: 200, 0.35: 70}
    assert table.loc[0.35, "sd"] == pytest.approx(change[:70].std())
    assert np.isinf(table["high"]).tolist() == [True, False]
    with pytest.warns(UserWarning, match="only 10"):
        enrichment_table(noise[:50], noise[50:100])


def test_batches_are_balanced_and_keep_subjects_whole():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "arm": ARM[:48].astype(str),
            "sex": rng.choice(["f", "m"], 48),
            "age": rng.normal(60, 9, 48),
        }
    )
    visits = people.assign(person=range(48)).loc[np.arange(48).repeat(2)].reset_index(drop=True)
    found = allocate(visits.assign(tube=[f"t{i}" for i in range(96)]), [24] * 4, subject="person")
    assert found.batch.groupby(visits["person"]).nunique().max() == 1
    assert (pd.crosstab(found.batch, visits["arm"]) == 12).all(axis=None)
    assert found.explained["age"] < 0.003
    assert not found.batch.equals(allocate(visits, 4, subject="person", random_state=1).batch)
    assert allocate(people, [32, 16]).balance["arm: 1"].tolist() == [16, 8]
    with pytest.raises(ValueError, match="do not fit"):
        allocate(visits, [47, 49], subject="person")


def test_normalisers_have_their_closed_forms():
    for zeros, third in (("drop", [3, 6, 12]), ("drop", [0, 6, 3]), ("skip", [0, 6, 3])):
        model = inference.MedianOfRatios(zeros).fit(np.c_[[1, 2, 4], [4, 8, 16], third])
        assert_allclose(model.size_factors_, [0.5, 1, 2])
        assert_allclose(model.transform([[8.0, 32, 0]]), [[2, 8, 0]])
    assert_allclose(
        inference.CenteredLogRatio(0).fit_transform([[1.0, 2, 4]]),
        [np.log([0.5, 1, 2])],
        atol=1e-12,
    )
    assert inference.Arcsinh().fit_transform([[1.0, -1]])[0] == pytest.approx([0.881374, -0.881374])
    assert (
        inference.LibrarySize(scale="sqrt")
        .fit_transform(COUNTS)
        .equals(iso.counts.normalize(COUNTS))
    )


@pytest.mark.parametrize("model", NORMALIZERS, ids=str)
def test_a_normaliser_treats_each_row_alone(model):
    expected = model.fit_transform(COUNTS)
    pd.testing.assert_frame_equal(model.transform(COUNTS.iloc[:3, ::-1]), expected[:3])
    found = model.transform(sparse.csr_array(COUNTS))
    assert sparse.issparse(found) != isinstance(model, inference.CenteredLogRatio)
    assert_allclose(sparse.csr_array(found).toarray(), expected)
    if not isinstance(model, inference.Arcsinh):
        with pytest.raises(ValueError, match="all zero: 'c0'"):
            model.transform(COUNTS.mul(np.arange(60), axis=0))
        with pytest.raises(ValueError, match="Negative"):
            model.fit(COUNTS - 1)


def test_batch_shifts_go_and_the_condition_stays():
    arm = np.arange(60) % 20 < 5 + 5 * BATCH
    for condition, keep in ((ARM, None), (arm, arm)):
        values = np.c_[3.0 * condition + np.array([1, 4, -2])[BATCH]]
        remover = BatchRemover(BATCH, keep=keep)
        assert_allclose(remover.fit_transform(values)[:, 0], 3 * condition + 1)
    remover = BatchRemover(BATCH).fit(np.c_[2.0 * ARM + BATCH])
    assert_allclose(remover.explained_, [[0.4, 0]], atol=1e-12)
    assert_allclose(remover.transform([[5.0]], batch=[2]), [[4]])
    with pytest.raises(ValueError, match="unknown"):
        remover.transform(np.zeros((60, 1)))
    with pytest.raises(ValueError, match="never saw the batch 7"):
        remover.transform([[5.0]], batch=[7])
    with pytest.raises(ValueError, match="confounded"):
        BatchRemover(BATCH, keep=BATCH > 0).fit(COUNTS)


def test_the_steps_work_inside_cross_validation():
    counts = COUNTS.assign(g0=10 * 2.0**ARM * 9.0**BATCH)
    steps = (
        inference.Arcsinh(),
        BatchRemover(pd.Series(BATCH, COUNTS.index)),
        LogisticRegression(alpha=0.1),
    )
    assert cross_val_score(make_pipeline(*steps), counts.iloc[:, :2], ARM, cv=6).mean() > 0.9


def test_every_result_has_a_plot():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    sites = {name: (x, x[:, 0] + rng.normal(size=200)) for name in ("$a$", "b")}
    for draw, result in (
        (iso.pl.null_distribution, inference.permutation_test(x, n_permutations=99)),
        (iso.pl.harmonization, inference.harmonize(x, 2 * x, n_permutations=1)),
        (iso.pl.sites, inference.pooling_test(sites)),
        (iso.pl.sites, inference.multisite_lasso(sites, l1_ratio=0.5)),
        (iso.pl.selection, inference.select_design(x, 9)),
        (iso.pl.peeling, inference.find_core(x)),
        (iso.pl.enrichment, enrichment_table(x[:, 0], x[:, 1], n_bootstraps=20)),
        (iso.pl.allocation, allocate(pd.DataFrame({"arm": ARM}), 3)),
        (iso.pl.batch_effect, BatchRemover(BATCH).fit(COUNTS)),
    ):
        ax = Figure((3, 3), dpi=30).add_subplot()
        assert draw(result, ax=ax) is ax
        assert ax.has_data()
        ax.figure.draw_without_rendering()
        assert "object at" not in repr(result)


def test_subjects_that_fit_only_one_way_are_dealt():
    samples = pd.DataFrame({"id": np.repeat(range(5), [3, 3, 2, 2, 2]), "age": range(12)})
    batch = iso.inference.allocate(samples, [6, 6], subject="id").batch
    assert batch.tolist() in ([1] * 6 + [2] * 6, [2] * 6 + [1] * 6)
    with pytest.raises(ValueError, match="do not fit"):
        iso.inference.allocate(samples, [11, 1], subject="id")
