"""Cells on a tree or in clusters, dealt to the samples of an experiment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm.core import RandomState, as_seed, check_integer, check_number

_STEPS, _PROGRAMS = 200, 30
_BLOCK_ENTRIES = 20_000_000


def tree(
    n_cells: int = 3000,
    n_genes: int = 2000,
    *,
    n_branches: int = 10,
    depth: float = 1500,
    random_state: RandomState = 0,
) -> AnnData:
    """Poisson counts, about `depth` a cell, from cells that differentiate along joined branches.

    Each branch is a drifting random walk of 200 steps through the activities of 30 gene programs.
    The truth is in `obs["branch"]`, `obs["step"]`, `obs["time"]` (steps from the root) and, free of
    noise, `obsm["latent"]`.

    Examples
    --------
    >>> tree(100, 50).shape
    (100, 50)
    """
    check_integer("n_branches", n_branches)
    rng = _generator(n_cells, n_genes, depth, random_state)
    paths, starts = np.zeros((n_branches, _STEPS, _PROGRAMS)), np.zeros(n_branches, int)
    for branch in range(n_branches):
        if branch:
            parent, fork = rng.integers(branch), rng.integers(_STEPS // 5, _STEPS)
            paths[branch], starts[branch] = paths[parent, fork], starts[parent] + fork + 1
        jitter, drift = rng.normal(size=paths.shape[1:]), 0.6 * rng.normal(size=_PROGRAMS)
        paths[branch] += (jitter + drift).cumsum(axis=0)
    paths = (paths - paths.mean(axis=(0, 1))) / paths.std()
    genes = _genes(n_genes, rng)
    branches, steps = rng.integers(n_branches, size=n_cells), rng.integers(_STEPS, size=n_cells)
    obs = {"branch": pd.Categorical(branches), "step": steps, "time": starts[branches] + steps}
    return _measure(paths[branches, steps], genes, depth, obs, rng)


def clusters(
    n_cells: int = 3000,
    n_genes: int = 2000,
    *,
    n_clusters: int = 8,
    separation: float = 0.5,
    depth: float = 1500,
    random_state: RandomState = 0,
) -> AnnData:
    """Poisson counts from cell types whose sizes span a tenfold range, each with a gradient.

    The truth is in `obs["cluster"]`, `obs["gradient"]` and, free of noise, `obsm["latent"]`.
    """
    check_integer("n_clusters", n_clusters)
    check_number("separation", separation)
    rng = _generator(n_cells, n_genes, depth, random_state)
    centers, slopes = rng.normal(size=(2, n_clusters, _PROGRAMS))
    sizes = np.geomspace(10, 1, n_clusters)
    types, gradient = (
        rng.choice(n_clusters, n_cells, p=sizes / sizes.sum()),
        rng.uniform(-1, 1, n_cells),
    )
    latent = separation * centers[types] + 0.25 * gradient[:, None] * slopes[types]
    obs = {"cluster": pd.Categorical(types), "gradient": gradient}
    return _measure(latent, _genes(n_genes, rng), depth, obs, rng)


def assign_samples(
    cells: AnnData,
    replicates: int | tuple[int, int] = 3,
    fold: float = 4,
    *,
    sizes: Sequence[float] | None = None,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """Deal the cells of a `tree` to control and treated samples, whose branch sizes vary by chance.

    Treatment multiplies the outer half of the last branch by `fold`, and `sizes` are the samples'
    relative sizes. Returns each cell's `condition` and `sample`, whether it is in that `region`,
    and its true `log2_fold_change` in relative abundance.
    """
    n_control, n_treated = (replicates, replicates) if isinstance(replicates, int) else replicates
    check_integer("replicates", min(n_control, n_treated))
    check_number("fold", fold, exclusive=True)
    rng, branches = np.random.default_rng(as_seed(random_state)), cells.obs["branch"].to_numpy(int)
    region = (branches == branches.max()) & (cells.obs["step"].to_numpy() >= _STEPS // 2)
    is_treated = np.arange(n_control + n_treated) >= n_control
    effect = np.where(region[:, None] & is_treated, fold, 1.0)
    if sizes is not None:
        if np.shape(sizes) != is_treated.shape or min(sizes) <= 0:
            raise ValueError(f"sizes must be {len(is_treated)} positive numbers, not {sizes!r}.")
        effect *= sizes
    odds = rng.lognormal(0, 0.2, (branches.max() + 1, len(is_treated)))[branches] * effect
    cumulative = (odds / odds.sum(axis=1, keepdims=True)).cumsum(axis=1)
    samples = (cumulative[:, :-1] < rng.random((len(odds), 1))).sum(axis=1)
    expected = effect / effect.sum(axis=1, keepdims=True)
    expected /= expected.sum(axis=0)
    names = [f"control {i + 1}" for i in range(n_control)]
    names += [f"treated {i + 1}" for i in range(n_treated)]
    columns = {
        "condition": pd.Categorical.from_codes(
            is_treated[samples].astype(int), ["control", "treated"]
        ),
        "sample": pd.Categorical.from_codes(samples, names),
        "region": region,
        "log2_fold_change": np.log2(expected[:, -1] / expected[:, 0]),
    }
    return pd.DataFrame(columns, cells.obs_names)


def experiment(
    n_cells: int = 10_000,
    n_genes: int = 1000,
    *,
    replicates: int | tuple[int, int] = 3,
    fold: float = 4,
    random_state: RandomState = 0,
) -> AnnData:
    """A `tree` with the columns of `assign_samples` in `obs`."""
    seed = as_seed(random_state)
    cells = tree(n_cells, n_genes, random_state=seed)
    for name, values in assign_samples(cells, replicates, fold, random_state=seed + 1).items():
        cells.obs[name] = values
    return cells


def _generator(n_cells: int, n_genes: int, depth: float, seed: RandomState) -> np.random.Generator:
    check_integer("n_cells", n_cells)
    check_integer("n_genes", n_genes)
    check_number("depth", depth, exclusive=True)
    return np.random.default_rng(as_seed(seed))


def _genes(n_genes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each program's pull on each gene, and each gene's resting log expression."""
    pulls = 0.35 * rng.normal(size=(_PROGRAMS, n_genes))
    pulls[rng.random(pulls.shape) >= 0.3] = 0
    return pulls, 1.2 * rng.normal(size=n_genes)


def _measure(
    latent: np.ndarray,
    genes: tuple[np.ndarray, np.ndarray],
    depth: float,
    obs: dict[str, Any],
    rng: np.random.Generator,
) -> AnnData:
    """Add biological noise and uneven depth, and count molecules."""
    pulls, resting = genes
    size, parts = max(1, _BLOCK_ENTRIES // len(resting)), []
    for states in np.split(latent, range(size, len(latent), size)):
        rates = np.exp(rng.normal(states, 0.15) @ pulls + resting)
        depths = depth * rng.lognormal(0, 0.3, len(states))
        rates *= (depths / rates.sum(axis=1))[:, None]
        parts.append(sparse.csr_matrix(rng.poisson(rates), dtype=np.float32))
    return AnnData(
        sparse.vstack(parts, format="csr"),
        obs=pd.DataFrame(obs, [f"cell{i}" for i in range(len(latent))]),
        var=pd.DataFrame({"resting": resting}, [f"gene{i}" for i in range(len(resting))]),
        obsm={"latent": latent},
        varm={"programs": pulls.T},
    )
