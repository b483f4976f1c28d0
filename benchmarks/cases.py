"""The rows of the benchmark: an input, who runs on it, and how the output is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import inputs
import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import isotherm as iso

PUBLISHED = {
    "Paul 2015": ("paul2015.h5ad", "cluster"),
    "worm embryo": ("packer2019_worm_embryo.h5ad", "cell.type"),
    "PBMC 3k": ("pbmc3k.h5ad", "cell_type"),
}


@dataclass(frozen=True)
class Case:
    job: str
    input_name: str
    make_input: Callable[[], dict]
    contenders: tuple[str, ...]
    """Functions of contenders.py, isotherm's first."""
    score: Callable[..., str]


def score_map(embedding, data):
    demap = iso.embed.demap(embedding, data["truth"])
    return f"DEMaP {demap:.3f}, purity {iso.embed.purity(embedding, data['label']):.3f}"


def score_smoothing(values, data):
    """The share of the smoothed values' variance that is linear in the noise-free positions."""
    truth, values = data["truth"][:20_000], values[:20_000]
    return f"R² on the truth {LinearRegression().fit(truth, values).score(truth, values):.3f}"


def score_densities(densities, data):
    return f"AUROC {roc_auc_score(data['region'], densities[:, 1] / densities.sum(axis=1)):.3f}"


def score_counts(expected, data):
    """Nats gained per held-out molecule over giving every cell the average profile."""
    shares = np.maximum(expected.astype(np.float64), 0)
    shares /= shares.sum(axis=1, keepdims=True)
    shares = 0.999 * shares + 0.001 * shares.mean(axis=0)
    totals, seen = np.asarray(data["counts"].sum(axis=0), float).ravel(), data["held_out"].tocoo()
    ratios = (shares[seen.row, seen.col] + 1e-30) / (totals[seen.col] / totals.sum() + 1e-30)
    return f"gain {np.average(np.log(ratios), weights=seen.data):.3f}"


def score_expected(expected, data):
    return score_smoothing(np.sqrt(expected / expected.sum(axis=1, keepdims=True)), data)


def score_qvalues(qvalues, data):
    return f"power {(qvalues[data['region']] < 0.1).mean():.2f}"


def score_clusters(labels, data):
    shares = np.bincount(labels, data["region"]) / np.bincount(labels)
    return f"AUROC {roc_auc_score(data['region'], shares[labels]):.3f}"


def score_calls(calls, data):
    true, false = calls[:, data["region"]], calls[:, ~(data["region"] | data["border"])].sum(axis=1)
    share = np.mean(false / np.maximum(false + true.sum(axis=1), 1))
    return f"power {true.mean():.2f}, false share {share:.3f}"


def _tree(n_cells, n_genes=2000):
    return f"tree {n_cells:,} x {n_genes:,}", partial(inputs.tree, n_cells, n_genes)


def cases(data_folder):
    """Every case; those on published data only if a folder holds the files."""
    maps = ("isotherm_phate", "phate")
    yield Case("PHATE", *_tree(3000), maps, score_map)
    yield Case("PHATE", *_tree(20_000), maps, score_map)
    yield Case("PHATE", *_tree(100_000), (*maps, "manifolds_rs"), score_map)
    yield Case("MAGIC", *_tree(100_000), ("isotherm_magic", "magic_impute"), score_smoothing)
    yield Case("MELD", *_tree(100_000), ("isotherm_meld", "meld"), score_densities)
    for job, contender, score in (
        ("Abundance test", "isotherm_test_on_graph", score_qvalues),
        ("Vertex frequency clustering", "isotherm_clusters_on_graph", score_clusters),
        ("CountDenoiser", "isotherm_counts_on_graph", score_expected),
    ):
        yield Case(f"{job} given the graph", *_tree(100_000), (contender,), score)
    yield Case("PHATE", *_tree(50_000, 20_000), maps, score_map)
    for n_draws, name in ((1, "one experiment"), (50, "50 experiments")):
        draws = f"tree 20,000, {name}", partial(inputs.experiments, 20_000, n_draws)
        yield Case(
            "Abundance test given the graph",
            *draws,
            ("isotherm_tests", "milo", "milo_tuned"),
            score_calls,
        )
    for name, (file, label) in PUBLISHED.items() if data_folder else ():
        for path in data_folder.rglob(file):
            whole = partial(inputs.published, path, label)
            yield Case("PHATE", name, whole, maps, score_map)
            yield Case("PHATE", f"{name}, half the molecules", partial(whole, 0.5), maps, score_map)
            denoisers = ("isotherm_counts", "magic_impute_squared")
            thinned = f"{name}, 90% of the molecules", partial(inputs.thinned, path)
            yield Case("CountDenoiser", *thinned, denoisers, score_counts)
