"""The training loop, and what it is fed."""

from itertools import count, islice

import anndata
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from samples import curve, sheet
from scipy import sparse

import isotherm as iso
from isotherm.core import Matrix, as_matrix
from isotherm.neural import _deep_cca, _grae, _members, _rows, _saucie
from isotherm.neural._code_layer import penalty
from isotherm.neural._network import new_network, tensors
from isotherm.neural._rows import Rows, Scaling
from isotherm.neural._training import train

CPU = torch.device("cpu")
SMALL = {"hidden_layer_sizes": (8,), "max_iter": 10}
X, KINDS = curve(160, 8), np.arange(160) % 2
FITS = {
    "GRAE": lambda **k: iso.neural.GRAE(**k).fit_transform(X, embedding=X[:, :2]),
    "SAUCIE": lambda **k: iso.neural.SAUCIE(**k).fit_transform(X, batch=KINDS),
    "DeepCCA": lambda **k: iso.neural.DeepCCA(**k).fit_transform([X[:, :4], X[:, 4:]])[0],
    "RandomizedNetworks": lambda **k: iso.neural.RandomizedNetworks(**k).fit(X, KINDS).marker_,
}


@pytest.fixture(params=FITS)
def fit(request):
    return lambda **settings: FITS[request.param](**SMALL | settings)


def rows_of(data, beside=()):
    matrix = as_matrix(data)
    return Rows([(matrix, Scaling.of(matrix))], np.random.default_rng(0), CPU, beside)


def test_it_finds_the_least_squares_solution():
    rng = np.random.default_rng(0)
    A, b = tensors([rng.normal(size=(30, 4)), rng.normal(size=(30, 2))], CPU)
    (weights,) = tensors([np.zeros((4, 2), order="F")], CPU)
    losses = ((A @ weights - b).square().mean() for _ in count())
    train([weights], losses, None, learning_rate=0.02, max_iter=400)
    assert_allclose(weights, np.linalg.lstsq(A, b)[0], atol=1e-4)


def test_it_stops_early_with_the_weights_that_suit_held_out_rows():
    weight = torch.zeros(1)
    losses = ((weight - 10).square().sum() for _ in count())
    curves = train(
        [weight], losses, lambda: (weight - 2).abs() + 1, learning_rate=0.02, max_iter=999, every=5
    )
    assert curves.index[-1] < 300
    assert abs(weight.item() - 2) + 1 == pytest.approx(curves["held_out"].min())
    assert weight.item() == pytest.approx(2, abs=0.05)


def test_divergence_is_named():
    with pytest.raises(ValueError, match="diverged at learning_rate"):
        FITS["GRAE"](learning_rate=1e12, max_iter=50)


def test_held_out_rows_and_their_copies_never_train(monkeypatch):
    monkeypatch.setattr(_rows, "_POOL_ROWS", 100)
    monkeypatch.setattr(_rows, "_POOL_STEPS", 20)
    ids = np.arange(600) % 300
    rows = rows_of(sheet(300)[ids], [ids])
    seen = {int(i) for _, own in islice(rows.batches(10), 120) for i in own}
    held = set(rows.held_out[1].tolist())
    assert len(held) == 30
    assert seen == set(range(300)) - held


@pytest.mark.usefixtures("small_blocks")
def test_rows_on_disk_come_a_pool_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(_rows, "_POOL_ROWS", 200)
    monkeypatch.setattr(iso.core.Stream, "_read", None)
    data = sparse.csr_matrix(sheet(900).clip(0))
    anndata.AnnData(data).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    settings = SMALL | {"max_iter": 210, "batch_size": 16}
    for own in (iso.neural.SAUCIE(**settings), iso.neural.SAUCIE(n_pca=5, **settings)):
        assert_allclose(own.fit_transform(backed), own.fit_transform(data), atol=1e-4)
    views = {"a": backed, "b": backed}
    assert iso.neural.DeepCCA(**SMALL).fit(views).score(views) > 0.99
    backed.file.close()


@pytest.mark.parametrize("n_pca", [None, 7])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-12, 0), (1e12, 0), (1, 1e9)])
def test_scaling_removes_units_and_is_undone(n_pca, unit, origin):
    data = np.insert(sheet(50, 7), 2, 5, axis=1) * unit + origin
    scaling = Scaling.of(Matrix(data), n_pca)
    values = scaling.apply(Matrix(data))
    assert (values**2).sum(axis=1).mean() == pytest.approx(7, rel=0.03)
    assert_allclose(scaling.invert(values), data, rtol=0, atol=1e-5 * unit)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_feature_is_scaled_before_its_components_are_found(container):
    data, units = sheet(80), 10.0 ** np.linspace(-3, 3, 30)
    plain, scaled = (as_matrix(container(own)) for own in (data, data * units))
    found = [Scaling.of(own, 4, each=True).apply(own) for own in (plain, scaled)]
    assert_allclose(*found, atol=1e-4)


def doubled(*sizes, stack=()):
    network = new_network(sizes, np.random.default_rng(len(sizes)), CPU, stack)
    return [own.double().requires_grad_() for own in network]


@pytest.mark.parametrize(
    "name", ["plain", "geometry", "mixing", "clusters", "correlation", "dropout"]
)
def test_gradients_match_central_differences(name):
    rng = np.random.default_rng(0)
    values, other = (torch.tensor(rng.normal(size=(12, k))) for k in (3, 2))
    first, second, y = doubled(3, 4, 2), doubled(2, 4, 3), np.arange(12) % 2
    skip = torch.eye(3, 2, dtype=torch.float64)
    lessons = _members.Lessons.draw(
        y, np.ones((1, 12), bool), [3, 4], [0.3], (1, 6), rng, CPU, learning_rate=1, pretrains=False
    )

    def loss(*weights):
        a, b = list(weights[:4]), list(weights[4:])
        match name:
            case "plain" | "geometry":
                return _grae.loss(a, b, 3.0 * (name == "geometry"), values, other)
            case "mixing":
                return _saucie.loss(a, b, 5, values, torch.tensor(y), 0.1 * other)
            case "clusters":
                table = a[2].exp() @ a[2].exp().T
                return penalty(table, 0.5)
            case "correlation":
                views = [values, values.flip(0) ** 2]
                return _deep_cca.loss([[skip, *a]] * 2, [b] * 2, 0.5, views, views)
        return _members.loss(a, values[None], lessons, 0)

    weights = doubled(3, 4, 1, stack=[1]) if name == "dropout" else first + second
    assert torch.autograd.gradcheck(loss, weights, atol=1e-6, rtol=1e-6)


def test_a_seed_repeats_and_touches_no_global_state(fit):
    def state():
        return torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()

    before, expected = state(), fit(random_state=3, n_jobs=2)
    assert state() == before
    with torch.inference_mode():
        assert_array_equal(fit(random_state=3, n_jobs=2), expected)
    assert not np.allclose(fit(random_state=4), expected, atol=1e-6)


def test_progress_shows_only_when_asked(fit, capsys):
    fit()
    assert capsys.readouterr() == ("", "")
    fit(verbose=True)
    assert "%|" in capsys.readouterr().err


@pytest.mark.parametrize("device", ["cuda:99", "nonsense"])
def test_a_device_that_is_absent_is_named(fit, device):
    with pytest.raises(ValueError, match=f"device='{device}' cannot be used"):
        fit(device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_gives_the_processors_result(fit):
    assert_allclose(fit(device="cuda"), fit(device="cpu"), atol=2e-3)
