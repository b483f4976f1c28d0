"""Small inputs with a known shape, and published data sets where they are at hand."""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import procrustes

DATA = Path(os.environ.get("ISOTHERM_DATA", Path(__file__).parents[2] / "shared" / "data"))
HAS_TORCH = find_spec("torch") is not None


def published(name):
    """The path of a published file; the test is skipped without it."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in ISOTHERM_DATA")
    return DATA / name


def curve(n_cells=200, n_genes=20, noise=0.1, seed=0):
    """Cells in order along one path, on which each gene peaks somewhere."""
    offsets = np.linspace(0, 1, n_cells)[:, None] - np.linspace(0, 1, n_genes)
    jitter = noise * np.random.default_rng(seed).normal(size=offsets.shape)
    return np.abs(5 * np.exp(-((offsets / 0.15) ** 2)) + jitter)


def blobs(centers, size=70, width=10, seed=0):
    labels = np.repeat(np.arange(len(centers)), size)
    points = np.random.default_rng(seed).normal(size=(len(labels), width))
    points[:, 0] += np.asarray(centers)[labels]
    return points, labels


def sheet(n_cells, width=30, depth=6, seed=0):
    """Noisy points near a curved surface of `depth` dimensions."""
    rng = np.random.default_rng(seed)
    points = np.sin(rng.normal(size=(n_cells, depth)) @ rng.normal(size=(depth, width)) / 2)
    return points + 0.05 * rng.normal(size=points.shape)


def named(values):
    rows, columns = (range(size) for size in values.shape)
    return pd.DataFrame(values, [f"c{i}" for i in rows], [f"g{j}" for j in columns])


def disparity(a, b):
    return procrustes(a, b)[2]
