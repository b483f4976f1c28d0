"""Splicing kinetics, and data that is not cells: chromosome contacts and genotypes."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.spatial.distance import cdist

from isotherm.core import RandomState, as_seed, check_integer, check_number


def splicing(
    n_cells: int = 2000, n_genes: int = 300, *, depth: float = 5000, random_state: RandomState = 0
) -> AnnData:
    """Cells along one path, with counts in `layers["spliced"]` (also X) and `layers["unspliced"]`.

    Each gene is switched on and later off, and follows du/dt = a - u and ds/dt = u - gamma s.
    The truth is in `obs["time"]`, `var["gamma"]` and `layers["true_velocity"]`.

    Examples
    --------
    >>> splicing(50, 20).layers["unspliced"].shape
    (50, 20)
    """
    check_integer("n_cells", n_cells)
    check_integer("n_genes", n_genes)
    check_number("depth", depth, exclusive=True)
    rng = np.random.default_rng(as_seed(random_state))
    time, gamma = rng.uniform(0, 20, (n_cells, 1)), rng.uniform(0.25, 0.7, n_genes)
    on = rng.uniform(-10, 15, n_genes)
    off, strength = on + rng.uniform(6, 14, n_genes), rng.lognormal(0, 0.8, n_genes)

    def since(switch: np.ndarray) -> np.ndarray:
        elapsed = np.maximum(time - switch, 0)
        fast, slow = np.exp(-elapsed), np.exp(-gamma * elapsed)
        return np.array([1 - fast, (1 - slow) / gamma + (fast - slow) / (1 - gamma)])

    u, s = strength * np.maximum(since(on) - since(off), 0)
    scale = depth / s.sum(axis=1).mean() * rng.lognormal(0, 0.2, (n_cells, 1))
    spliced, unspliced = (
        sparse.csr_matrix(rng.poisson(scale * x + 0.02), dtype="f4") for x in (s, u / 2)
    )
    return AnnData(
        spliced,
        obs=pd.DataFrame({"time": time[:, 0]}, [f"cell{i}" for i in range(n_cells)]),
        var=pd.DataFrame({"gamma": gamma}, [f"gene{j}" for j in range(n_genes)]),
        layers={"spliced": spliced.copy(), "unspliced": unspliced, "true_velocity": u - gamma * s},
    )


def contacts(n_bins: int = 400, *, random_state: RandomState = 0) -> AnnData:
    """A Hi-C matrix in X: counts of contacts between the bins of a chromosome that winds in space.

    Contacts fall with the cube of the distance between the true positions, `obsm["latent"]`.
    """
    check_integer("n_bins", n_bins, 3)
    rng, along = np.random.default_rng(as_seed(random_state)), np.linspace(0, 1, n_bins)[:, None]
    waves = np.arange(1, 7)
    points = np.sin(np.pi * waves * along + rng.uniform(0, 7, 6)) @ (
        rng.normal(size=(6, 3)) / waves[:, None]
    )
    distances = cdist(points, points) / points.std()
    counts = np.triu(rng.poisson(1 / (distances + 0.1) ** 3), 1)
    obs = pd.DataFrame({"position": along[:, 0]}, [f"bin{i}" for i in range(n_bins)])
    X = sparse.csr_matrix(counts + counts.T, dtype=np.float32)
    return AnnData(X, obs=obs, var=obs[[]], obsm={"latent": points})


def genotypes(
    n_people: int = 600, n_sites: int = 3000, *, random_state: RandomState = 0
) -> AnnData:
    """Allele counts, 0 to 2, of people whose allele frequencies drift with where they live.

    The true places are in `obsm["latent"]`.
    """
    check_integer("n_people", n_people)
    check_integer("n_sites", n_sites)
    rng = np.random.default_rng(as_seed(random_state))
    places = rng.uniform(0, [2, 1], (n_people, 2))
    clines = np.sin(places @ rng.normal(0, 2, (2, n_sites)) + rng.uniform(0, 7, n_sites))
    frequencies = 1 / (1 + np.exp(-rng.normal(size=n_sites) - 0.7 * clines))
    obs = pd.DataFrame(places, [f"person{i}" for i in range(n_people)], ["east", "north"])
    return AnnData(rng.binomial(2, frequencies).astype(np.float32), obs, obsm={"latent": places})
