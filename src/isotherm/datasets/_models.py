"""Data from the models behind ZIFA, RF-PHATE, DIG and MMF."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm.core import RandomState, as_seed, blocks, check_integer, check_memory, check_number


def dropout(
    n_cells: int = 200,
    n_genes: int = 50,
    *,
    n_factors: int = 2,
    n_clusters: int | None = None,
    noise: float = 0.3,
    decay: float = 0.1,
    random_state: RandomState = 0,
) -> AnnData:
    """Log expression from a few factors, in which x is lost with probability exp(-decay x²).

    The factors, `obsm["latent"]`, are standard normal, or lie tightly about `n_clusters` centres
    (`obs["cluster"]`). `varm["loadings"]` and `var["mean"]` lead from them to the genes. This is
    the simulation of Pierson and Yau (2015).
    """
    for name, value in {"n_cells": n_cells, "n_genes": n_genes, "n_factors": n_factors}.items():
        check_integer(name, value)
    check_integer("n_clusters", n_clusters, also=[None])
    check_number("noise", noise)
    check_number("decay", decay)
    rng, obs = np.random.default_rng(as_seed(random_state)), _named("cell", n_cells)
    latent = rng.normal(size=(n_cells, n_factors))
    if n_clusters:
        obs["cluster"] = pd.Categorical(labels := rng.integers(n_clusters, size=n_cells))
        latent = rng.uniform(-2.5, 2.5, (n_clusters, n_factors))[labels] + 0.05**0.5 * latent
    loadings, means = rng.uniform(-0.5, 0.5, (n_genes, n_factors)), rng.uniform(2.7, 3.3, n_genes)
    spreads, parts = noise * rng.uniform(0.9, 1.1, n_genes), []
    for rows in blocks(n_cells, 2**22 // n_genes):
        x = np.maximum(rng.normal(latent[rows] @ loadings.T + means, spreads), 0)
        x[rng.random(x.shape) < np.exp(-decay * x**2)] = 0
        parts.append(sparse.csr_matrix(x.astype(np.float32)))
    var = _named("gene", n_genes).assign(mean=means)
    X = sparse.vstack(parts, format="csr")
    return AnnData(X, obs, var, obsm={"latent": latent}, varm={"loadings": loadings})


def table(
    n_rows: int = 500, n_noise: int = 100, *, random_state: RandomState = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Patients in a table of mixed types, most of whose variance says nothing of their outcomes.

    Returns the table, and the outcomes: a `score`, and a `response` in three classes. Both follow
    from `dose`, `age` and `mutation` alone. A tenth of the ages are missing.
    """
    check_integer("n_rows", n_rows)
    check_integer("n_noise", n_noise, 0)
    rng, patients = np.random.default_rng(as_seed(random_state)), _named("patient", n_rows)
    dose, age, mutation = (
        rng.uniform(0, 10, n_rows),
        rng.uniform(20, 80, n_rows),
        rng.integers(3, size=n_rows),
    )
    score = np.array([1, 0.6, 0])[mutation] * dose - (age - 50) / 15 + rng.normal(0, 0.5, n_rows)
    patients = patients.assign(
        dose=dose,
        age=np.where(rng.random(n_rows) < 0.1, np.nan, age.round()),
        mutation=np.array(["none", "partial", "resistant"])[mutation],
        site=rng.choice(list("ABCD"), n_rows),
    )
    noise = pd.DataFrame(rng.normal(0, 30, (n_rows, n_noise)), patients.index).add_prefix("assay")
    response = pd.cut(score, [-np.inf, 1, 4, np.inf], labels=["none", "some", "full"])
    return patients.join(noise), pd.DataFrame(
        {"score": score, "response": response}, patients.index
    )


def recording(
    n_samples: int = 100_000,
    n_channels: int = 4,
    *,
    n_cycles: float = 5,
    random_state: RandomState = 0,
) -> AnnData:
    """A signal at 100 Hz whose hidden state goes round a cycle, under heavy-tailed noise.

    The state sets each channel's loudness, and slightly its level. A sample alone says almost
    nothing of it. The truth is in `obs["phase"]`, its quarter `obs["stage"]`, and `obsm["latent"]`;
    `obs["time"]` is in seconds.
    """
    check_integer("n_samples", n_samples)
    check_integer("n_channels", n_channels)
    check_number("n_cycles", n_cycles)
    rng, along = np.random.default_rng(as_seed(random_state)), np.arange(n_samples) / n_samples
    phase = (2 * np.pi * n_cycles * along + np.sin(17 * along + rng.uniform(0, 7))) % (2 * np.pi)
    # Set by the channel, so that recordings with different seeds share their states.
    lags = np.pi * np.arange(n_channels) / n_channels
    X = rng.normal(0.5 * np.cos(phase[:, None] + lags), np.exp(0.6 * np.sin(phase[:, None] + lags)))
    X += rng.standard_t(3, X.shape)
    stage = pd.Categorical.from_codes((phase // (np.pi / 2)).astype(int) % 4, list("ABCD"))
    obs = _named("sample", n_samples).assign(
        time=np.arange(n_samples) / 100, phase=phase, stage=stage
    )
    latent = np.column_stack([np.cos(phase), np.sin(phase)])
    return AnnData(
        X.astype(np.float32), obs, _named("channel", n_channels), obsm={"latent": latent}
    )


def nested(
    n_cells: int = 500, depth: int = 4, *, noise: float = 0.0, random_state: RandomState = 0
) -> AnnData:
    """Gaussian values of 2^depth genes, in pairs, pairs of pairs and so on, in a shuffled order.

    The true covariance, `varp["covariance"]`, halves with each step up that tree, on which
    `var["position"]` is each gene's place. `noise` adds independent noise of that size.
    """
    check_integer("n_cells", n_cells)
    check_integer("depth", depth)
    check_number("noise", noise)
    check_memory(24 * 4**depth, f"A covariance of 2^{depth} genes", "Lower depth.")
    rng = np.random.default_rng(as_seed(random_state))
    places = rng.permutation(2**depth)
    covariance = 0.5 ** np.frexp(places ^ places[:, None])[1] + noise**2 * np.eye(len(places))
    X = rng.normal(size=(n_cells, len(places))) @ np.linalg.cholesky(covariance).T
    var = _named("gene", len(places)).assign(position=places)
    return AnnData(X, _named("cell", n_cells), var, varp={"covariance": covariance})


def _named(prefix: str, n: int) -> pd.DataFrame:
    return pd.DataFrame(index=[f"{prefix}{i}" for i in range(n)])
