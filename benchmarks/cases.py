"""The rows of the benchmark: an input, who runs on it, and how the output is scored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import inputs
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


def _tree(n_cells, n_genes=2000):
    return f"tree {n_cells:,} x {n_genes:,}", partial(inputs.tree, n_cells, n_genes)


def cases(data_folder):
    """Every case; those on published data only if a folder holds the files."""
    maps = ("isotherm_phate", "phate")
    yield Case("PHATE", *_tree(3000), maps, score_map)
    yield Case("PHATE", *_tree(20_000), maps, score_map)
    yield Case("PHATE", *_tree(100_000), (*maps, "manifolds_rs"), score_map)
    yield Case("PHATE", *_tree(50_000, 20_000), maps, score_map)
    yield Case("MAGIC", *_tree(100_000), ("isotherm_magic", "magic_impute"), score_smoothing)
    yield Case("MELD", *_tree(100_000), ("isotherm_meld", "meld"), score_densities)
    for name, (file, label) in PUBLISHED.items() if data_folder else ():
        for path in data_folder.rglob(file):
            whole = partial(inputs.published, path, label)
            yield Case("PHATE", name, whole, maps, score_map)
            yield Case("PHATE", f"{name}, half the molecules", partial(whole, 0.5), maps, score_map)
