"""The settings of the main job. This module imports nothing heavy, so that `--help` is instant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TABLES = ("cells", "cell_counts", "markers", "abundance", "regions", "differential_expression")
MODEL = "model.isotherm"
RESULT_FILES = ("result.h5ad", "map.png", "report.html", MODEL, *(f"{name}.csv" for name in TABLES))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to analyse, and how.

    Parameters
    ----------
    condition
        The column that holds the conditions to compare. With a sample sheet, by default the
        one called condition.
    control
        The baseline condition, with which each other is compared. By default the first.
    sample
        The column that names each cell's replicate. Without it or a sample sheet, no test is run.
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
    cofactor
        Cytometry goes on the scale arcsinh(value / cofactor). By default 5 for mass, and for flow
        150 in a range of 262,144. Giving it marks a table as cytometry.
    channels
        The cytometry channels that define the graph, joined by commas. By default the markers.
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
    cofactor: float | None = None
    channels: tuple[str, ...] = ()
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


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a run may use. None of this changes its results.

    Parameters
    ----------
    memory
        The most to use, such as 4GB. By default what is free. Large inputs stay on disk.
    scheduler
        The address of a Dask scheduler, whose workers read the input and do the heavy steps.
    stages
        A folder in which finished stages are kept, for a later run to reuse. From 20,000 cells, by
        default a hidden one in the output folder.
    """

    memory: str | None = None
    scheduler: str | None = None
    stages: Path | None = None


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read the inputs.

    Parameters
    ----------
    samples
        A spreadsheet with one row a sample, joined to the inputs by name.
    metadata
        A table with one row a cell, joined to the cells by name.
    only_listed
        Leave out the samples or cells that those tables lack.
    genes_in
        Where a table has its genes, if nothing in it shows that.
    labels
        Columns of a table that hold labels although they look like numbers, joined by commas.
    worksheet
        The worksheet to read, of a workbook with several tables.
    genome
        The genome to keep, of a Cell Ranger file with several.
    """

    samples: Path | None = None
    metadata: Path | None = None
    only_listed: bool = False
    genes_in: Literal["rows", "columns"] | None = None
    labels: tuple[str, ...] = ()
    worksheet: str | None = None
    genome: str | None = None
