"""Orders, atoms, outliers and groups that could mislead a neighbour estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from isotherm import information as info

X, Y = np.random.default_rng(0).normal(size=(2, 1000, 3))


def test_interleaved_rows_are_sampled_fairly():
    rng, y = np.random.default_rng(0), np.arange(40_000) % 2
    points = rng.normal(size=(40_000, 2)) * (1 + 2 * y[:, None])
    truth = (9 ** (-9 / 8) + 1 - 9 ** (-1 / 8)) / 2
    assert info.bayes_error(points, y).value == pytest.approx(truth, abs=0.015)


def test_a_small_atom_in_both_samples_is_no_difference():
    def pvalue(seed):
        rng = np.random.default_rng(seed)
        samples = rng.normal(5, size=(2, 600, 3)) * (rng.random((2, 600, 1)) > 0.02)
        return info.two_sample_test(*samples, n_permutations=99).pvalue

    assert np.mean([pvalue(seed) <= 0.05 for seed in range(40)]) <= 0.125


@pytest.mark.parametrize("draw", ["poisson", "integers"])
def test_a_sparse_table_of_independent_labels_holds_little_information(draw):
    pairs = (getattr(np.random.default_rng(s), draw)(12, size=(2, 200)) for s in range(20))
    assert np.mean([info.mutual_information(*pair).raw for pair in pairs]) < 0.08


def test_many_numbered_classes_are_labels():
    y = np.random.default_rng(0).permutation(40)[np.arange(1000) % 40]
    x = X[:, :1] + (np.arange(1000) % 40)[:, None]
    assert info.feature_information(x, y) == pytest.approx(
        info.feature_information(x, y.astype(str)), abs=0.02
    )


def test_the_least_error_is_found_among_idle_columns():
    points = np.random.default_rng(0).normal(size=(2000, 20))
    assert info.bayes_error(points, np.abs(points[:, 0]) > 0.6745).upper < 0.02


@pytest.mark.parametrize("measure", ["kl", "henze-penrose", "label", "quantity"])
def test_what_sets_donors_apart_is_not_taken_for_an_effect(measure):
    def found(seed, gap):
        rng, groups = np.random.default_rng(seed), np.arange(480) // 30
        side = groups >= 8
        points = rng.normal(size=(480, 3)) + rng.normal(size=(16, 3))[groups] + gap * side[:, None]
        if measure in ("label", "quantity"):
            y = side if measure == "label" else side + rng.normal(0, 0.1, 16)[groups]
            return info.mutual_information(points, y, groups=groups)
        both = points[~side], points[side]
        return info.divergence(*both, measure, groups=(groups[~side], groups[side]))

    assert sum(found(seed, 0).interval[0] > 0 for seed in range(8)) <= 1
    assert found(0, 6).value > 0.3


@pytest.mark.parametrize(("gap", "truth"), [(0, 0), (0.5, 0.335), (6, 1)])
def test_total_variation_is_right_over_its_range(gap, truth):
    found = info.divergence(X, Y + gap, lambda t: np.abs(t - 1) / 2)
    assert found.value == pytest.approx(truth, abs=0.07)


@pytest.mark.parametrize("kind", ["kl", "henze-penrose"])
def test_one_wild_row_changes_little(kind):
    wild = np.vstack([X, np.full(3, 1e3)])
    clean = info.divergence(X, Y + 0.5, kind).value
    assert info.divergence(wild, Y + 0.5, kind).value == pytest.approx(clean, abs=0.03)
    assert info.entropy(wild).value == pytest.approx(info.entropy(X).value, abs=0.1)


def test_many_full_dimensions_are_no_surface():
    points = np.random.default_rng(0).normal(size=(1000, 20))
    assert info.entropy(points).value == pytest.approx(10 * np.log(2 * np.pi * np.e), abs=0.3)


@pytest.mark.parametrize("sizes", [(2000, 80), (85, 15)], ids=str)
def test_a_small_far_state_is_its_own(sizes):
    truth = np.repeat([0, 1], sizes)
    points = np.random.default_rng(0).normal(size=(len(truth), 2)) + 30 * truth[:, None]
    assert info.mode_clusters(points).tolist() == truth.tolist()


def test_assays_are_matched_by_row_name():
    y = np.arange(1000) % 2
    table = pd.DataFrame(X + 2 * y[:, None], [f"p{i}" for i in range(1000)])
    ranked = info.rank_assays({"a": table, "b": table.sample(frac=1, random_state=0)}, y)
    assert ranked["value"].max() < 0.06


def test_a_pure_interaction_is_selected():
    points = np.random.default_rng(0).normal(size=(500, 15))
    selector = info.InformationSelector(2, criterion="joint")
    assert set(selector.fit(points, points[:, 3] * points[:, 8] > 0).chosen_) == {3, 8}
    with pytest.raises(ValueError, match="one class"):
        selector.fit(points, np.ones(500))


def test_like_samples_are_one_cluster():
    assert not info.cluster_samples(info.sample_distances(X, np.arange(1000) % 8)).any()


def test_a_kernel_density_keeps_falling_far_from_the_data():
    x, new = X[:, 0], np.array([0, 6, 10, 100])
    width = x.std() * 1000**-0.2
    exact = logsumexp(-(((new[:, None] - x) / width) ** 2) / 2, axis=1)
    exact -= np.log(1000 * width * np.sqrt(2 * np.pi))
    assert info.log_density(x, new, method="kde") == pytest.approx(exact, abs=0.01)
