"""Simulated studies with several assays, or with interventions over time."""

import numpy as np
import pandas as pd

from isotherm.core import RandomState, as_seed, check_integer, check_number


def assays(
    n_samples: int = 200,
    n_features: int = 500,
    *,
    n_factors: int = 30,
    strengths: tuple[float, ...] = (2, 2),
    noise: float = 33,
    random_state: RandomState = 0,
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Views whose first features share factors; and an `outcome` with its noiseless `signal`.

    Each view adds its strength times factor i to feature i, and the signal is 8 times the factors'
    sum. The defaults are those of Ding, Li, Narasimhan and Tibshirani (2022).
    """
    check_integer("n_samples", n_samples)
    check_integer("n_factors", n_factors)
    check_integer("n_features", n_features, n_factors)
    check_number("noise", noise)
    rng = np.random.default_rng(as_seed(random_state))
    factors, views = rng.standard_normal((n_samples, n_factors)), {}
    samples = pd.Index([f"sample {i}" for i in range(n_samples)])
    for m, strength in enumerate(strengths):
        name = ("rna", "protein", "lipid")[m] if m < 3 else f"assay {m}"
        values = rng.standard_normal((n_samples, n_features))
        values[:, :n_factors] += strength * factors
        views[name] = pd.DataFrame(values, samples, [f"{name} {j}" for j in range(n_features)])
    signal = 8 * factors.sum(axis=1)
    outcome = signal + noise * rng.standard_normal(n_samples)
    return views, pd.DataFrame({"outcome": outcome, "signal": signal}, samples)


def microbiome(
    n_subjects: int = 50,
    n_taxa: int = 100,
    *,
    n_times: int = 27,
    share: float = 0.1,
    strength: float = 1.0,
    random_state: RandomState = 0,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Counts of taxa; each sample's `subject`, `time`, `diet` and `host`; and the truth.

    The truth is the diet's effect on log abundance in its first steps, at the mean host. It moves
    the first `share` of the taxa, and others through them (Sankaran and Jeganathan 2024).
    """
    check_integer("n_subjects", n_subjects)
    check_integer("n_taxa", n_taxa, 4)
    check_integer("n_times", n_times, 10)
    check_number("share", share, 0, 1)
    check_number("strength", strength)
    rng, n_moved = np.random.default_rng(as_seed(random_state)), round(share * n_taxa)

    def signed(low: float, *shape: int) -> np.ndarray:
        return rng.uniform(low, 2 * low, shape) * rng.choice([-1, 1], shape)

    links = rng.uniform(-1, 1, (3, n_taxa, 4)) @ signed(0.5, 3, 4, n_taxa)
    links *= rng.random(links.shape) < 0.1
    links *= 0.5 / np.linalg.norm(links, 2, axis=(1, 2), keepdims=True).clip(1e-9)
    direct, by_host = np.zeros((2, 3, n_taxa))
    direct[:, :n_moved] = signed(strength, 3, n_moved)
    by_host[:, :n_moved] = signed(0.5, 3, n_moved) * (rng.random(n_moved) < 0.4)
    hosts, times = rng.standard_normal((n_subjects, 1)), np.arange(-3, n_times)
    first = rng.integers(n_times // 4, n_times - 2, (n_subjects, 1))
    diet = (times >= first) & (times < first + rng.integers(2, 6, (n_subjects, 1)))
    logs, truth = np.full((n_subjects, len(times), n_taxa), 2.0), np.zeros((8, n_taxa))
    for t in range(3, len(times)):
        logs[:, t] = rng.standard_normal((n_subjects, n_taxa))
        for lag in range(3):
            logs[:, t] += logs[:, t - lag - 1] @ links[lag].T
            logs[:, t] += diet[:, [t - lag]] * (direct[lag] + hosts * by_host[lag])
    for h in range(3, len(truth)):
        truth[h] = direct[: h - 2].sum(axis=0) + np.einsum(
            "lij,lj->i", links, truth[h - 3 : h][::-1]
        )
    means = rng.gamma(100, 0.1, n_taxa) * np.exp(logs[:, 3:].clip(None, 12)).reshape(-1, n_taxa)
    sizes, taxa = rng.uniform(1, 5, n_taxa), [f"taxon {j}" for j in range(n_taxa)]
    samples = pd.DataFrame(
        {
            "subject": np.repeat([f"subject {i}" for i in range(n_subjects)], n_times),
            "time": np.tile(times[3:], n_subjects),
            "diet": diet[:, 3:].ravel().astype(int),
            "host": hosts.repeat(n_times),
        },
        pd.Index([f"sample {i}" for i in range(len(means))], name="sample"),
    )
    counts = pd.DataFrame(
        rng.negative_binomial(sizes, sizes / (sizes + means)), samples.index, taxa
    )
    return counts, samples, pd.DataFrame(truth[3:], pd.RangeIndex(1, 6, name="horizon"), taxa)
