"""The network design calculator: its bound, its search, its command and its page."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import isotherm as iso
from isotherm.cli import main
from isotherm.neural import design_network
from isotherm.neural._bounds import CURVATURE, SLOPE
from isotherm.report import Calculator

MNIST = {"n_inputs": 784, "n_outputs": 10, "n_samples": 60_000}
SCRIPT = '"><img src=x onerror=alert(1)>'


def mnist(**options):
    return design_network(**MNIST | options)


def one_layer(n_inputs, n_outputs, n_steps, **options):
    design = design_network(
        n_inputs, n_outputs, n_steps, n_layers=1, epochs=1, batch_size=1, **options
    )
    return design.layers.iloc[0]


def random_settings(seed):
    rng = np.random.default_rng(seed)
    return {
        "n_inputs": rng.integers(1, 2000),
        "n_outputs": rng.integers(1, 50),
        "n_samples": int(10 ** rng.uniform(2, 6)),
        "input_dropout": rng.choice([0, 0.2]),
        "dropout": rng.choice([0, 0.5]),
        "tol": 10 ** rng.uniform(-1, 1),
    }


def test_one_layer_has_the_worked_constants():
    found = one_layer(100, 10, 10_000)["gap":]
    assert_allclose(found, [2.5, 3.875, 21.9479, 0.00242467, 0.207187], rtol=3e-6)
    others = [(100, 10, 40_000), (200, 10, 10_000), (100, 20, 10_000)]
    bounds = [one_layer(*sizes)["bound"] for sizes in others]
    assert_allclose(bounds, [0.103350, 0.414374, 0.414374], atol=1e-6)


def test_the_constants_bound_the_losss_slope_and_curvature():
    z, y = np.linspace(-10, 10, 20_001), np.linspace(0, 1, 11)[:, None]
    slope = np.gradient((y - expit(z)) ** 2, z, axis=1)
    curvature = np.abs(np.gradient(slope, z, axis=1)).max()
    assert_allclose([np.abs(slope).max(), curvature], [SLOPE, 0.15406], atol=1e-5)
    assert curvature < CURVATURE < 1.01 * curvature


def test_the_worked_design():
    design = mnist()
    assert (design.widths, design.n_steps, design.meets) == ((106,), 93_750, True)
    assert design.networks["n_parameters"][2] == 785 * 106 + 107 * 10
    assert design.networks["widths"].tolist()[1:3] == [(106, 25), (106, 35, 12)]
    assert_allclose([design.score, mnist(widths=107).score], [0.99808, 1.00749], atol=1e-5)
    assert repr(design).startswith("784 → 106 → 10 meets the target of 1, with a score of 0.9981")


def test_real_training_stays_within_the_bound():
    rng, n_steps, n_seeds = np.random.default_rng(0), 300, 20
    X, Y = rng.random((60, 8)), rng.random((60, 3)) < 0.1
    layer, W, total = one_layer(8, 3, n_steps, X=X), np.zeros((n_seeds, 8, 3)), 0
    for rows in rng.integers(60, size=(n_steps, n_seeds)):
        output = expit(X @ W)
        slopes = 2 * (output - Y) * output * (1 - output)
        total += ((X.T @ slopes / 60) ** 2).sum() / n_steps / n_seeds
        W -= layer["learning_rate"] * X[rows, :, None] * slopes[range(n_seeds), rows][:, None]
    assert layer["bound"] / 10 < total <= layer["bound"]


@pytest.mark.parametrize("seed", range(8))
def test_designs_are_the_widest_and_more_data_never_narrows_them(seed):
    settings = random_settings(seed)
    design = design_network(**settings)
    richer = design_network(**settings | {"n_samples": 2 * settings["n_samples"]})
    for depth, own in design.networks.iterrows():
        assert np.greater_equal(richer.networks["widths"][depth], own["widths"]).all()
        assert own["meets"] == (own["score"] <= settings["tol"])
        if max(own["widths"]) < 4096:
            assert not design_network(**settings, widths=np.add(own["widths"], 1)).meets


@pytest.mark.parametrize("tol", [0.01, 1, 100, 600])  # the last at the largest step size
def test_the_budget_needed_is_the_least_that_is_enough(tol):
    options = {"widths": [256, 64], "dropout": 0.2, "tol": tol, "epochs": 3, "batch_size": 32}
    needed = mnist(**options).networks["samples_needed"][3]
    assert mnist(**options, n_samples=needed).score <= tol
    assert mnist(**options, n_samples=needed - 1).score > tol


def test_too_small_a_budget_is_said_with_the_one_that_would_do():
    design = mnist(n_samples=100)
    assert (design.widths, design.meets) == ((10,), False)
    needed = design.networks["samples_needed"][2]
    assert "misses the target" in repr(design)
    assert f"{needed:,} samples for 50 epochs" in repr(design)
    assert mnist(n_samples=needed).meets


def test_limits():
    assert mnist(max_width=50).networks["widths"].tolist() == [(50,) * k for k in range(1, 5)]
    assert mnist(min_width=30, n_layers=4).widths == (106, 35, 30)
    assert mnist(max_parameters=795 * 20 + 10).widths == (20,)
    assert mnist(max_parameters=8100).networks.index.tolist() == [2, 3]
    assert mnist(n_outputs=5000).widths == (4096,)


def test_a_reference_sets_the_target():
    assert mnist(reference=300).widths == (300,)
    poorer = mnist(widths=100, n_samples=15_000)
    assert mnist(reference=100, reference_samples=15_000).target == poorer.score
    design = mnist(widths=256, reference=100)
    rate = design.networks["dropout_needed"][2]
    assert mnist(widths=256, dropout=rate).score <= mnist(widths=100).score == design.target
    assert mnist(widths=256, dropout=rate - 0.001).score > design.target
    hopeless = mnist(widths=10**6, reference=1)
    assert json.loads(hopeless.to_json())["networks"][0]["dropout_needed"] is None


def test_confidence_lowers_the_target_and_runs_raise_it():
    assert mnist(confidence=0.99, n_runs=2, tol=3).target == pytest.approx(0.3)
    assert mnist(confidence=0.5).widths == (53,)


def test_dropout_masks_both_sides_of_a_hidden_layer():
    layers = mnist(widths=40, input_dropout=0.2, dropout=0.5).layers
    assert_allclose(layers["gap"], [0.5 * 40 / 4, 10 / 4])
    largest = np.array([0.64 * 784 + 0.16, 0.25 * 40 + 0.25]) / 4
    assert_allclose(layers["smoothness"], 0.155 * largest * [0.5, 1])
    assert_allclose(layers["variance"], 64 / 729 * np.array([20 * 0.8 * 196, 10 * 0.5 * 10]) / 32)


def test_pretraining_is_scored_as_denoising_and_limits_nothing():
    assert mnist().pretraining is None
    design = mnist(n_layers=3, n_unlabeled=1000, denoising=0.4)
    assert design.widths == (106, 25)
    for size, (_, own) in zip([784, 106], design.pretraining.iterrows(), strict=True):
        alone = design_network(size, size, 1000, n_layers=1, input_dropout=0.4)
        assert own["bound"] == pytest.approx(alone.score)
        assert own["unlabeled_needed"] == alone.networks["samples_needed"][1]


@pytest.mark.parametrize("container", [np.float32, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("width", "keep"), [(1, 1), (40, 1), (40, 0.3)])
def test_data_gives_the_moments_of_its_masked_rows(container, width, keep, small_blocks):
    X = np.random.default_rng(0).standard_normal((700, width)).round() * np.linspace(1, 2, width)
    moments = X.T @ X / 700 * np.where(np.eye(width), keep, keep**2)
    layer = one_layer(width, 1, 100, X=container(X), input_dropout=1 - keep)
    expected = 0.155 * np.linalg.eigvalsh(moments)[-1], 64 / 729 * np.trace(moments)
    assert_allclose(layer[["smoothness", "variance"]], expected, rtol=1e-6)


def test_without_data_every_input_is_a_half():
    options = {"input_dropout": 0.3, "n_unlabeled": 1000}
    plain, given = mnist(**options), mnist(**options, X=np.full((3, 784), 0.5))
    assert_allclose(plain.layers, given.layers)
    assert_allclose(plain.pretraining, given.pretraining)


def test_the_curve_and_its_plot():
    design = mnist(widths=[20, 900])
    steps, score = design.curve.index[7], design.curve[3].iloc[7]
    assert mnist(widths=[20, 900], n_samples=int(steps), epochs=32).score == pytest.approx(score)
    ax = iso.pl.convergence(design)
    assert_allclose(ax.lines[0].get_xydata(), design.curve.reset_index())
    assert_allclose(ax.lines[-1].get_xydata(), [[93_750, design.score]])
    assert [text.get_text() for text in ax.get_legend().texts][1:4:2] == ["layer 1", "layer 3"]


def test_json_holds_the_settings_that_give_it():
    text = design_network(**random_settings(1), n_unlabeled=500, n_layers=np.arange(1, 4)).to_json()
    assert design_network(**json.loads(text)["settings"]).to_json() == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": None}, "n_samples must be an integer of at least 1, not None"),
        ({"dropout": 20}, "dropout must be a number of at least 0 and at most 1, not 20"),
        ({"denoising": 1}, "denoising must be below 1"),
        ({"tol": 0}, "tol must be a number"),
        ({"widths": [64, 0.5]}, "widths must be an integer of at least 1, not 0.5"),
        ({"widths": [2] * 50}, "widths makes 51 layers, and the most is 50"),
        ({"n_layers": 10**9}, "n_layers must be at most 50"),
        ({"n_inputs": 10**30}, "n_inputs must be at most"),
        ({"widths": 5, "n_layers": 2}, "Give widths or n_layers"),
        ({"tol": 1, "reference": 5}, "Give tol or reference"),
        ({"reference_samples": 5}, "needs a reference"),
        ({"n_runs": 5}, "needs a confidence"),
        ({"min_width": 5000}, "above max_width of 4096"),
        ({"max_parameters": 100}, "smallest network has 7,960 parameters"),
        ({"n_samples": 10, "epochs": 1}, "too few for one batch of 32"),
        ({"X": np.ones((2, 3))}, "X has 3 features, but n_inputs is 784"),
        ({"X": np.zeros((2, 784))}, "X runs from 0 to 0"),
        ({"X": np.full((2, 784), 255), "n_unlabeled": 9}, "restores values from 0 to 1"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        mnist(**options)


def test_the_command(tmp_path, capsys):
    assert main(["design-network", "784", "10", "60000", "--widths", "256,64"]) == 0
    assert capsys.readouterr().out == f"{mnist(widths=[256, 64])}\n"
    np.save(path := tmp_path / "X.npy", X := np.random.default_rng(0).random((30, 6)))
    assert main(["design-network", "6", "2", "30", "--data", str(path), "--json"]) == 0
    expected = design_network(6, 2, 30, X=X).score
    assert json.loads(capsys.readouterr().out)["score"] == pytest.approx(expected)
    assert main(["design-network", "784"]) == 1
    assert "or pass --serve" in capsys.readouterr().err


@pytest.fixture(scope="module")
def server():
    with Calculator() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def get(port, path, **headers):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def test_the_server_answers_as_python_does_and_only_to_this_computer(server, capsys):
    host, port = server.server_address
    assert host == "127.0.0.1"
    for settings in map(random_settings, range(3)):
        expected = design_network(**settings).to_json()
        assert get(port, f"/design.json?{urlencode(settings)}") == (200, expected)
    assert get(port, "/design.json?n_inputs=0")[0] == 400
    assert get(port, "/", Host="elsewhere.invalid")[0] == 403
    assert get(port, "/page.css")[0] == 404
    assert main(["design-network", "--serve", "--port", str(port)]) == 1
    assert f"Cannot use port {port}" in capsys.readouterr().err


def test_the_most_absurd_sizes_get_an_answer(server):
    sizes = dict.fromkeys([*MNIST, "max_width", "n_unlabeled", "epochs"], 10**15)
    query = urlencode(sizes | {"n_layers": 50, "tol": 1e-30, "confidence": 1 - 1e-15})
    assert "misses the target of" in get(server.server_address[1], f"/?{query}")[1]


def test_serving_opens_a_browser_and_stops_on_ctrl_c(monkeypatch, capsys, request):
    seen = {}

    def visit(url):
        try:
            seen[url] = get(urlsplit(url).port, "/design.json")[1]
        finally:
            signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    monkeypatch.setattr("webbrowser.open", visit)
    assert main(["design-network", "--serve", "--widths", "64,32"]) == 0
    [(url, text)] = seen.items()
    assert text == mnist(widths=[64, 32]).to_json()
    assert capsys.readouterr() == (f"The calculator is at {url} (Ctrl-C stops it).\n", "")


def test_torch_is_never_loaded():
    code = "import sys, isotherm.cli as cli; sys.exit(cli.main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "design-network", "784", "10", "60000"]
    assert "106" in subprocess.check_output(command, text=True)


def test_the_page_in_a_browser(server):
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if path is None:
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        flags, faults = ["--disable-background-networking"], []
        page = playwright.chromium.launch(executable_path=path, args=flags).new_page()
        page.on("request", lambda x: x.url.startswith((server.url, "data:")) or faults.append(x))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))

        def submit(**fields):
            for name, text in fields.items():
                page.fill(f"[name={name}]", text)
            with page.expect_navigation():
                page.click("button")

        page.goto(server.url)
        assert page.inner_text("h2") == mnist().sentences()[0]
        names = page.evaluate("[...new FormData(document.forms[0]).keys()]")
        assert sorted(names) == sorted(vars(mnist().settings))

        submit(widths="256, 64", dropout=".5", n_unlabeled="1e6")
        design = mnist(widths=[256, 64], dropout=0.5, n_unlabeled=10**6)
        cells = [cell for table in design.tables().values() for cell in table.to_numpy().ravel()]
        assert page.locator("td").all_inner_texts() == cells
        assert page.evaluate("document.images[0].naturalWidth") > 0
        with page.expect_download() as download:
            page.click("text=Download as JSON")
        assert download.value.path().read_text() == design.to_json()

        submit(n_samples=SCRIPT)
        with pytest.raises(ValueError, match="n_samples") as error:
            mnist(n_samples=SCRIPT)
        assert page.inner_text("[role=alert]") == str(error.value)
        assert (page.input_value("[name=n_samples]"), page.locator("img").count()) == (SCRIPT, 0)
        assert faults == []
