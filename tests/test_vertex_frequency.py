import numpy as np
import pytest
import slow
from numpy.testing import assert_allclose, assert_array_equal
from samples import sheet
from scipy import linalg

from isotherm import VertexFrequencyCluster


@pytest.fixture(scope="module")
def regions():
    """A strip from depleted (0) through a transition (1) to enriched (2), and a mixed patch (3)."""
    rng = np.random.default_rng(0)
    X = rng.random((4000, 2)) * [4, 1]
    is_patch = X[:, 0] > 3
    chance = np.where(is_patch, 0.5, np.clip(0.5 + 2 * (X[:, 0] - 1.5), 0.02, 0.98))
    region = np.where(is_patch, 3, np.digitize(X[:, 0], [1.42, 1.58]))
    return (
        X + 5 * is_patch[:, None],
        np.where(rng.random(4000) < chance, "treated", "control"),
        region,
    )


def test_the_spectrogram_matches_the_dense_version():
    X, signal = sheet(150), np.random.default_rng(0).random(150) < 0.3
    W = slow.kernel(X) - np.eye(150)
    windows = [linalg.expm(-t * (np.eye(150) - slow.walk(W))) for t in (1, 4, 16)]
    centered = signal - signal.mean()
    low_passes = np.column_stack(
        [centered, *(window @ centered for window in windows), 0 * centered]
    )
    amplitudes = [np.sqrt(window @ np.diff(low_passes) ** 2) for window in windows]
    squashed = [np.tanh(a / np.linalg.norm(a, axis=1, keepdims=True)) for a in amplitudes]
    expected = np.average(squashed, axis=0, weights=[1, 4, 16])
    model = VertexFrequencyCluster(window_sizes=[1, 4, 16]).fit(X, signal)
    assert_allclose(model.spectrogram_, expected, atol=1e-3)


def test_a_transition_is_told_from_an_even_mix(regions):
    X, labels, region = regions
    clusters = VertexFrequencyCluster(4).fit_predict(X, labels)
    typical = [np.bincount(clusters[region == part]).argmax() for part in range(4)]
    assert sorted(typical) == [0, 1, 2, 3]
    assert (typical[0], typical[2]) == (0, 3)
    assert (clusters[region == 3] == typical[3]).mean() > 0.9


def test_the_labels_shape_the_spectrogram(regions):
    X, labels, _ = regions
    real, shuffled = (
        VertexFrequencyCluster().fit(X, y).spectrogram_
        for y in (labels, np.random.default_rng(0).permutation(labels))
    )
    assert real[:, -1].mean() > 3 * shuffled[:, -1].mean()


def test_clusters_can_be_cut_anew_and_given_to_new_cells(regions):
    X, labels, _ = regions
    model = VertexFrequencyCluster(6).fit(X, labels)
    assert_array_equal(
        model.predict(n_clusters=3), VertexFrequencyCluster(3).fit_predict(X, labels)
    )
    assert (model.predict(X + 1e-4) == model.labels_).mean() > 0.99


def test_a_given_likelihood_is_used(regions):
    X, labels, _ = regions
    clusters = VertexFrequencyCluster(2, likelihood_bias=50).fit_predict(
        X, labels, X[:, 1] % 1 > 0.5
    )
    assert_array_equal(clusters, X[:, 1] % 1 > 0.5)
