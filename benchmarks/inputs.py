"""Benchmark inputs. Each function returns named arrays: what contenders get, and the truth."""

import numpy as np

import isotherm as iso


def tree(n_cells, n_genes=2000):
    cells = iso.datasets.tree(n_cells, n_genes)
    design = iso.datasets.assign_samples(cells)
    return {
        "X": iso.counts.normalize(cells.X),
        "truth": cells.obsm["latent"],
        "label": cells.obs["branch"].to_numpy(int),
        "condition": design["condition"].to_numpy(str),
        "region": design["region"].to_numpy(),
    }


def published(path, label, share=1.0):
    """Real counts, or a random share of their molecules. The truth is the full data's 100 PCs."""
    cells = iso.read(path)
    cells = cells[cells.obs[label].notna(), np.asarray((cells.X > 0).sum(axis=0)).ravel() > 10]
    counts = cells.X.copy()
    truth = iso.Neighbors.from_data(iso.counts.normalize(counts)).scores()
    counts.data[:] = np.random.default_rng(0).binomial(counts.data.astype(int), share)
    counts.eliminate_zeros()
    labels = cells.obs[label].to_numpy(str)
    return {"X": iso.counts.normalize(counts), "truth": truth, "label": labels}
