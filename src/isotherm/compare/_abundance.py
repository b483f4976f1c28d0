"""Which cell states a condition makes more or less common, with samples as the unit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control

from isotherm.compare._neighborhoods import neighborhood_counts
from isotherm.core import (
    RandomState,
    align,
    as_seed,
    check_memory,
    check_number,
    components,
    examples,
    number_by_size,
    positions_of,
    working,
)
from isotherm.graph import Graph, as_graph, identify
from isotherm.inference import Design, count_test


def abundance_test(
    graph: Any,
    condition: Any,
    sample: Any,
    *,
    control: Any = None,
    level: Any = None,
    pair: Any = None,
    covariates: Any = None,
    batch: Any = None,
    reference: Any = None,
    neighborhood_size: float | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: bool | int | None = None,
) -> pd.DataFrame:
    """Test, at each cell, whether its state's share of a sample depends on the condition.

    Each sample's cells are counted in a smooth neighbourhood of the cell, and the counts are tested
    by `inference.count_test`: a moderated statistic, whose null comes from shuffling samples if
    there are enough. Abundance is *relative*: to the whole sample, or to `reference`. Time and
    memory are linear in cells times samples.

    Parameters
    ----------
    graph
        A `Graph`, `Neighbors`, or normalised data from which to build one.
    condition, sample
        Each cell's condition and replicate. Numbers or ordered categories with over two values are
        tested as a trend, per unit or per step, unless `control` or `level` is given.
    control, level
        The baseline (by default the first category), and the level to compare with it. `level` is
        needed only among several. The other levels' samples still inform the variance.
    pair
        Each cell's donor or block, for a paired design.
    covariates
        A table of numbers or categories, with a row a cell, or indexed by sample.
    batch
        Each cell's batch. Unlike a covariate, it may vary within a sample. A graph that is built
        here from data has its batches aligned too.
    reference
        Cells (names, positions or a mask) of a population taken to be unchanged. Without it, one
        population's growth makes all others look depleted.
    neighborhood_size
        The typical number of cells that a neighbourhood counts. By default 70 times the square root
        of the number of samples, or a twentieth of the cells if that is less, but at least 20.
    n_jobs, random_state, verbose
        Threads (None for all cores), seed, and progress (None for only on a terminal).

    Returns
    -------
    DataFrame
        A row a cell: `log2_fold_change`, `se`, `pvalue`, `qvalue` (Benjamini-Hochberg over cells),
        and `n_cells`, the size of its neighbourhood. `attrs["contrast"]` names the baseline.

    Examples
    --------
    >>> import isotherm as iso
    >>> cells = iso.datasets.experiment(4000, 300)
    >>> X, obs = iso.counts.normalize(cells.X), cells.obs
    >>> table = abundance_test(X, obs["condition"], obs["sample"])
    >>> table.attrs["contrast"]
    'treated vs control'
    >>> bool(table["qvalue"][obs["region"].to_numpy()].median() < 0.1)
    True
    """
    check_number("neighborhood_size", neighborhood_size, 1, also=[None])
    seed = as_seed(random_state)
    with working(n_jobs, verbose):
        graph, n_cells, names = identify(graph)
        terms = {"pair": pair, "covariates": covariates, "batch": batch}
        design = Design.from_cells(
            n_cells, names, condition, sample, control=control, level=level, **terms
        )
        graph = as_graph(graph, seed, batch)
        n_samples, totals = len(design.samples), _totals(graph, design, reference)
        check_memory(32 * graph.n_nodes * n_samples, f"A test of {n_samples:,} samples", "")
        size = neighborhood_size or max(20, min(70 * n_samples**0.5, graph.n_cells / 20))
        counts, sizes = neighborhood_counts(graph, design.codes, size, seed)
        at_nodes = count_test(counts, totals, design, seed)
    table = at_nodes.iloc[graph.nodes].reset_index(drop=True)
    table["qvalue"] = false_discovery_control(table["pvalue"])
    table["n_cells"] = graph.spread(sizes).astype(np.float64)
    table.attrs = at_nodes.attrs | {"relative_to": "sample" if reference is None else "reference"}
    return table if graph.names is None else table.set_axis(graph.names)


def _totals(graph: Graph, design: Design, reference: Any) -> np.ndarray:
    cells = design.codes
    if reference is not None:
        if np.shape(reference) == cells.shape and np.isin(reference, (0, 1)).all():
            reference = pd.Series(reference).astype(bool)
        cells = cells[np.unique(positions_of(reference, graph.names, graph.n_cells, "cell"))]
    totals = np.bincount(cells, minlength=len(design.samples))
    if not totals.all():
        empty = examples(design.samples[totals == 0])
        raise ValueError(f"The reference population has no cells in the samples {empty}.")
    return totals.astype(np.float64)


def find_regions(
    graph: Any, test: pd.DataFrame, *, fdr: float = 0.1, min_cells: int = 10
) -> tuple[pd.Series, pd.DataFrame]:
    """Group the cells that `abundance_test` called into connected regions of one direction.

    Returns each cell's region, and a row a region, the largest first: `n_cells`, the median
    `log2_fold_change` and the median `qvalue`. Regions are named "up 1", "down 1" and so on. Cells
    with a q-value of `fdr` or more, and groups of under `min_cells`, are in none.
    """
    check_number("fdr", fdr, 0, 1, exclusive=True)
    check_number("min_cells", min_cells)
    if not {"log2_fold_change", "qvalue"} <= set(getattr(test, "columns", ())):
        raise ValueError("test must be the table that abundance_test returns.")
    graph = as_graph(graph)
    test = test.iloc[align(test, graph.names, "the test")]
    if len(test) != graph.n_cells:
        raise ValueError(f"The graph has {graph.n_cells:,} cells, but the test {len(test):,}.")
    signs = np.sign(test["log2_fold_change"].to_numpy()) * (test["qvalue"].to_numpy() < fdr)
    labels, node_signs = np.full(graph.n_cells, None, object), graph.pool(signs[:, None])[:, 0]
    for direction, sign in (("up", 1), ("down", -1)):
        nodes, cells = np.flatnonzero(node_signs * sign > 0), np.flatnonzero(signs == sign)
        if len(nodes):
            pieces = components(graph.node_kernel[nodes][:, nodes])
            pieces = number_by_size(pieces[np.searchsorted(nodes, graph.nodes[cells])])
            large = np.bincount(pieces)[pieces] >= min_cells
            labels[cells[large]] = [f"{direction} {piece + 1}" for piece in pieces[large]]
    groups = test.groupby(labels)
    table = groups[["log2_fold_change", "qvalue"]].median()
    table.insert(0, "n_cells", groups.size())
    table = table.sort_values("n_cells", ascending=False, kind="stable").rename_axis("region")
    return pd.Series(pd.Categorical(labels, table.index.rename(None)), test.index), table
