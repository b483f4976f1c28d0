"""Eigenvectors, the Fourier transform and filters."""

import graphs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

import isotherm as iso
from isotherm import signals

W = graphs.pieces()
F = np.random.default_rng(0).normal(size=(20, 3))


@pytest.fixture(scope="module")
def large():
    """Too large for the exact way to be the quicker, with its eigenpairs."""
    weights = sparse.block_diag([graphs.cloud(2400), graphs.cloud(300, 1), [[0]]], format="csr")
    parts = [
        linalg.eigh(graphs.laplacian(weights[s, s]), driver="evd")
        for s in (slice(2400), slice(2400, None))
    ]
    values = np.concatenate([values for values, _ in parts])
    return weights, np.where(values < 1e-10, 0, values), linalg.block_diag(*(v for _, v in parts))


def test_the_spectra_of_a_path_and_a_cycle():
    k = np.arange(30)
    assert_allclose(
        signals.fourier_basis(graphs.path(30)).frequencies,
        2 - 2 * np.cos(np.pi * k / 30),
        atol=1e-12,
    )
    expected = np.sort(2 - 2 * np.cos(2 * np.pi * k / 30))
    assert_allclose(signals.fourier_basis(graphs.cycle(30)).frequencies, expected, atol=1e-12)
    lowest = signals.fourier_basis(graphs.path(30_000), 6).frequencies
    assert_allclose(lowest, 4 * np.sin(np.pi * k[:6] / 60_000) ** 2, rtol=1e-6)


def test_the_transform_keeps_length_and_energy_and_inverts():
    spectrum = signals.fourier_transform(W, F)
    assert_allclose(np.linalg.norm(spectrum.coefficients, axis=0), np.linalg.norm(F, axis=0))
    assert_allclose(spectrum.frequencies @ spectrum.coefficients**2, signals.global_variation(W, F))
    assert_allclose(signals.inverse_fourier_transform(spectrum), F)
    assert (spectrum.frequencies == 0).sum() == 3
    damped = (
        np.exp(-spectrum.frequencies)
        * signals.fourier_transform(spectrum.basis, F[:, 0]).coefficients
    )
    assert_allclose(
        signals.inverse_fourier_transform(spectrum, damped), signals.heat(W, F[:, 0], 1), atol=1e-6
    )


def test_a_partial_transform_is_the_low_end_of_the_full_one(large):
    weights, values, vectors = large
    f, lowest = np.random.default_rng(0).normal(size=len(values)), np.argsort(values)[:21]
    spectrum = signals.fourier_transform(weights, f, 21)
    assert_allclose(spectrum.frequencies, values[lowest], atol=1e-9)
    expected = vectors[:, lowest] @ (f @ vectors[:, lowest])
    assert_allclose(signals.inverse_fourier_transform(spectrum), expected, atol=1e-6)


def test_two_nodes():
    pair, f = [[0, 1.5], [1.5, 0]], [5.0, 1.0]
    assert_allclose(
        signals.heat(pair, f, 0.4), 3 + np.array([2, -2]) * np.exp(-2 * 1.5 * 0.4), atol=1e-5
    )
    assert_allclose(signals.tikhonov(pair, f, 0.4), 3 + np.array([2, -2]) / (1 + 2 * 0.4 * 1.5))


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "random_walk"])
def test_filters_on_each_laplacian(kind):
    L = graphs.laplacian(W, kind)
    for method in ("chebyshev", "exact"):
        assert_allclose(
            signals.heat(W, F, 2, laplacian=kind, method=method), linalg.expm(-2 * L) @ F, atol=1e-5
        )
    cubic = signals.spectral_filter(W, F, lambda x: x**3 - x, laplacian=kind, order=3)
    assert_allclose(cubic, L @ L @ L @ F - L @ F, atol=1e-10)


RESPONSES = {
    **{f"heat {t:g}": lambda x, t=t: np.exp(-t * x) for t in (0, 1e-3, 1, 300, 1e5, 1e12)},
    **{f"Tikhonov {g:g}": lambda x, g=g: 1 / (1 + g * x) for g in (1, 1e3, 1e8)},
    "narrow band": lambda x: np.exp(-(((x - 4) / 0.1) ** 2)),
    "strong high-pass": lambda x: 1 - np.exp(-1e7 * x),
}


@pytest.mark.parametrize("response", RESPONSES.values(), ids=RESPONSES)
@pytest.mark.parametrize("tol", [1e-6, 1e-10])
def test_any_smooth_filter_meets_its_tolerance(large, response, tol):
    small = graphs.laplacian(W)
    values, vectors = np.linalg.eigh(small)
    for weights, eigenvalues, basis in (large, (W, np.where(values < 1e-10, 0, values), vectors)):
        f = np.random.default_rng(1).normal(1, size=(len(eigenvalues), 2)) * [1, 1e-30]
        exact = basis @ (response(eigenvalues)[:, None] * (basis.T @ f))
        errors = signals.spectral_filter(weights, f, response, tol=tol) - exact
        assert (np.linalg.norm(errors, axis=0) <= tol * np.linalg.norm(f, axis=0)).all()


@pytest.mark.parametrize("gamma", [0, 0.1, 100, 1e9, 1e30])
def test_tikhonov_at_any_strength(large, gamma):
    weights, values, vectors = large
    f = np.random.default_rng(1).normal(1, size=len(values))
    exact = vectors @ (f @ vectors / (1 + gamma * values))
    assert np.linalg.norm(signals.tikhonov(weights, f, gamma) - exact) < 1e-6 * np.linalg.norm(f)


def test_a_step_is_taken_exactly_on_a_small_graph_and_refused_on_a_large_one():
    values, vectors = np.linalg.eigh(graphs.laplacian(W))
    kept = vectors[:, values < 2.5]
    assert_allclose(signals.spectral_filter(W, F, lambda x: x < 2.5), kept @ kept.T @ F, atol=1e-10)
    with pytest.raises(ValueError, match="too sharp"):
        signals.spectral_filter(graphs.path(10_001), np.ones(10_001), lambda x: x < 2.5)
    with pytest.raises(ValueError, match="not finite at the eigenvalue 0"):
        signals.spectral_filter(W, F, lambda x: np.where(x > 0, x, np.inf))


def test_low_band_and_high_pass_and_a_bank():
    values, vectors = np.linalg.eigh(graphs.laplacian(W))
    u = values / values[-1]

    def exact(gains):
        return vectors @ (gains[:, None] * (vectors.T @ F))

    assert_allclose(signals.low_pass(W, F, 9), exact(np.exp(-9 * u)), atol=1e-5)
    assert_allclose(signals.high_pass(W, F, 9), F - exact(np.exp(-9 * u)), atol=1e-5)
    assert_allclose(
        signals.band_pass(W, F, 0.4, 30), exact(np.exp(-30 * (u - 0.4) ** 2)), atol=1e-5
    )
    bank = signals.filter_bank(W, F, [np.cos, np.sin])
    assert_allclose(bank, [exact(np.cos(values)), exact(np.sin(values))], atol=1e-5)


def test_knn_smoothing_is_a_power_of_the_walk():
    walk = np.eye(20) - graphs.laplacian(W, "random_walk")
    assert_allclose(signals.knn_smooth(W, F, 3), np.linalg.matrix_power(walk, 3) @ F)


def test_densities_sum_to_one_and_their_ratio_follows_the_odds():
    chances = np.linspace(0.1, 0.9, 4000)
    labels = np.where(np.random.default_rng(0).random(4000) < chances, "b", "a")
    table = signals.density(graphs.path(4000), labels, 2e5)
    assert_allclose(table.sum(), 1)
    assert np.abs(table["b"] / table.sum(axis=1) - chances).mean() < 0.03


def test_eigenvalues_that_repeat_or_crowd_beyond_the_block():
    cube = sparse.csr_array((1, 1))
    for _ in range(11):
        cube = sparse.kronsum(cube, graphs.path(2))
    assert_allclose(signals.fourier_basis(cube, 3).frequencies, [0, 2, 2], atol=1e-9)
    rng = np.random.default_rng(0)
    bridges = np.triu(rng.random((30, 30)), 1) * 1e-6
    weights = np.kron(np.eye(30), 1 - np.eye(60)) + np.kron(bridges + bridges.T, np.eye(60))
    expected = np.linalg.eigvalsh(graphs.laplacian(bridges + bridges.T))[:3]
    assert_allclose(signals.fourier_basis(weights, 3).frequencies, expected, rtol=1e-3, atol=1e-12)


def test_a_small_graph_without_slow_modes():
    weights = iso.Graph.from_data(np.random.default_rng(0).normal(size=(800, 60))).W
    expected = np.linalg.eigvalsh(graphs.laplacian(weights, "normalized"))[:3]
    assert_allclose(
        signals.fourier_basis(weights, 3, laplacian="normalized").frequencies, expected, atol=1e-9
    )
