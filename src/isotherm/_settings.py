"""The settings of the main job. This module imports nothing heavy, so that `--help` is instant."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to analyse, and how.

    Parameters
    ----------
    condition
        The column of obs that holds each cell's condition. Without it, nothing is compared.
    control
        The baseline condition, with which each other is compared. By default the first.
    sample
        The column that names each cell's replicate. Without it, no test is run.
    pair
        The column that pairs samples, such as the donor.
    covariates
        Columns to adjust the test for, such as sex or age, joined by commas.
    batch
        The column of batches to align in the graph, and to adjust the test for.
    fdr
        The false discovery rate at which cells are called.
    values
        What the values are, if not what they look like. Log values are "transformed".
    layer
        The layer that holds the counts, if X does not.
    use_rep
        An entry of obsm from which to find neighbours, such as a batch-corrected embedding.
    genes
        Genes to denoise and plot besides the most variable, by name or symbol, joined by commas.
    n_denoised
        How many of the most variable genes to denoise.
    n_variable
        How many of the most variable genes define the graph.
    min_genes
        The fewest genes a cell may have. By default up to 200, and fewer for a panel.
    min_cells
        A gene seen in fewer cells is left out of the analysis.
    max_mito
        The largest mitochondrial share, from 0 to 1. By default 0.2, or more if that is typical.
    knn
        The neighbour whose distance sets each cell's bandwidth. By default 5.
    n_pca
        The number of principal components to search.
    t
        Diffusion steps for the map.
    n_clusters
        The number of clusters.
    beta
        How strongly MELD smooths. The published value is 60.
    n_jobs
        The number of threads. By default all cores.
    random_state
        The seed.
    """

    condition: str | None = None
    control: str | None = None
    sample: str | None = None
    pair: str | None = None
    covariates: tuple[str, ...] = ()
    batch: str | None = None
    fdr: float = 0.1
    values: Literal["counts", "abundances", "transformed"] | None = None
    layer: str | None = None
    use_rep: str | None = None
    genes: tuple[str, ...] = ()
    n_denoised: int = 200
    n_variable: int = 2000
    min_genes: int | None = None
    min_cells: int = 3
    max_mito: float | None = None
    knn: int | None = None
    n_pca: int = 100
    t: Literal["auto", "knee"] | int = "auto"
    n_clusters: Literal["auto"] | int = "auto"
    beta: Literal["auto"] | float = "auto"
    n_jobs: int | None = None
    random_state: int = 0

    def columns(self) -> list[str]:
        """The columns of obs that the job reads."""
        covariates = [self.covariates] if isinstance(self.covariates, str) else self.covariates
        names = [self.condition, self.sample, self.pair, *covariates, self.batch]
        return list(dict.fromkeys(name for name in names if name is not None))
