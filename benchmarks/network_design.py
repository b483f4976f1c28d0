"""The design calculator's bound against real runs of stochastic gradient descent."""

import argparse
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.datasets import load_digits
from tables import listed, row, run_cases
from threadpoolctl import threadpool_limits

from isotherm.neural import design_network

N_DESIGNS, N_HELD_OUT = 50, 400


def digits(rng):
    X, labels = load_digits(return_X_y=True)
    order = rng.permutation(len(X))
    return X[order] / 16, np.eye(10)[labels[order]]


def planted(rng):
    """Uniform inputs, and the outputs of a random sigmoid layer; both of random size."""
    X = rng.random((1400, rng.choice([8, 16, 32, 64, 128])))
    weights = rng.standard_normal((X.shape[1], rng.choice([2, 4, 8, 16, 32])))
    return X, expit((X - 0.5) @ weights * 8 / X.shape[1] ** 0.5 + rng.normal(size=len(weights.T)))


def forward(weights, X, keeps, rng):
    """Each layer's input before and after its mask, and the output."""
    layers = []
    for W, keep in zip(weights, keeps, strict=True):
        masked = X if keep == 1 else X * (rng.random(X.shape) < keep)
        layers.append((X, masked))
        X = expit(masked @ W)
    return layers, X


def gradients(weights, X, Y, keeps, rng):
    layers, output = forward(weights, X, keeps, rng)
    error, found = 2 * (output - Y) * output * (1 - output) / len(X), []
    for k in reversed(range(len(weights))):
        whole, masked = layers[k]
        found.append(masked.T @ error)
        if k:
            error = error @ weights[k].T * masked * (1 - whole)
    return found[::-1]


def train(X, Y, rng, boost=1, **options):
    """Train at the design's own learning rates, and measure what it bounds."""
    (X_out, X), (Y_out, Y) = np.split(X, [N_HELD_OUT]), np.split(Y, [N_HELD_OUT])
    design = design_network(X.shape[1], Y.shape[1], len(X), X=X, **options)
    settings, rates = design.settings, design.layers["learning_rate"][design.n_layers].tolist()
    keeps = [1 - settings.input_dropout] + [1 - settings.dropout] * len(design.widths)
    shapes = list(pairwise([X.shape[1], *design.widths, Y.shape[1]]))
    # Zero weights, as the bound assumes, would leave all hidden units alike.
    weights = [rng.normal(0, (2 / sum(s)) ** 0.5, s) * bool(design.widths) for s in shapes]
    squares = dict.fromkeys(np.geomspace(1, design.n_steps, 25).round().astype(int).tolist())
    for step in range(1, design.n_steps + 1):
        if step in squares:  # with two independent masks, whose noise then adds nothing on average
            pair = [gradients(weights, X, Y, keeps, rng) for _ in range(1 + (min(keeps) < 1))]
            squares[step] = [np.vdot(a, b) for a, b in zip(pair[0], pair[-1], strict=True)]
        batch = rng.integers(len(X), size=settings.batch_size)
        found = gradients(weights, X[batch], Y[batch], keeps, rng)
        for W, rate, gradient in zip(weights, rates, found, strict=True):
            W -= boost * rate * gradient
    means = np.trapezoid(list(squares.values()), list(squares), axis=0) / (design.n_steps - 1)
    scaled = [W * keep for W, keep in zip(weights, keeps, strict=True)]
    output = forward(scaled, X_out, [1] * len(keeps), rng)[1]
    loss = ((output - Y_out) ** 2).sum(axis=1).mean()
    return {"score": design.score, "gradient": means.max(), "loss": loss}


def runs(data, is_deep, **fixed):
    rng, found = np.random.default_rng(0), []
    for _ in range(N_DESIGNS):
        n_hidden = rng.integers(1, 4) * is_deep
        options = {
            "widths": np.sort(rng.choice([16, 32, 64, 128], n_hidden))[::-1],
            "epochs": rng.choice([3, 6, 12, 25, 50]),
            "batch_size": rng.choice([8, 16, 32, 64]),
            "input_dropout": rng.choice([0, 0, 0.2, 0.5]),
            "dropout": rng.choice([0, 0, 0.2, 0.5]),
        }
        found.append(train(*data(rng), rng, **options | fixed))
    return pd.DataFrame(found)


def compare(name, table, has_one_task=True):
    ratios = (table["score"] / table["gradient"]).quantile([0, 0.5, 1])
    ranks = table.corr("spearman")["score"]
    row(f"{name}: score / measured (least; median; most)", listed(ratios, 1))
    row(f"{name}: rank correlation with the measured", listed(ranks["gradient"]))
    if has_one_task:
        row(f"{name}: rank correlation with held-out loss", listed(ranks["loss"]))


def one_layer(_):
    compare("One layer, simulated", runs(planted, False), has_one_task=False)
    compare("One layer, digits", runs(digits, False))


def deep(_):
    compare("2 to 4 layers, simulated", runs(planted, True), has_one_task=False)
    compare("2 to 4 layers, digits", runs(digits, True))


def one_budget(_):
    budget = {"epochs": 50, "batch_size": 32, "input_dropout": 0, "dropout": 0}
    compare("2 to 4 layers, digits, one budget", runs(digits, True, **budget))


def depths(_):
    for boost in 1, 30:
        rng = np.random.default_rng(0)
        losses = [train(*digits(rng), rng, boost, n_layers=k)["loss"] for k in range(2, 6)]
        name = f"Held-out loss on digits at 2; 3; 4; 5 layers, learning rates times {boost}"
        row(name, listed(losses), "A constant", "0.90")


if __name__ == "__main__":
    with threadpool_limits(1):
        cases = [one_layer, deep, one_budget, depths]
        run_cases(argparse.ArgumentParser(description=__doc__), cases, [])
