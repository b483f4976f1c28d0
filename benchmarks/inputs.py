"""Benchmark inputs. Each function returns named arrays: what contenders get, and the truth."""

import numpy as np

import isotherm as iso


def tree(n_cells, n_genes=2000):
    cells = iso.datasets.tree(n_cells, n_genes)
    design = iso.datasets.assign_samples(cells)
    return {
        "X": iso.counts.normalize(cells.X),
        "counts": cells.X,
        "sample": design["sample"].to_numpy(str),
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


def experiments(n_cells, n_draws):
    """One tree, dealt several times to three control and three treated samples."""
    cells = iso.datasets.tree(n_cells)
    draws = [iso.datasets.assign_samples(cells, random_state=seed) for seed in range(n_draws)]
    return {
        "X": iso.counts.normalize(cells.X),
        "conditions": np.array([draw["condition"] for draw in draws], str),
        "samples": np.array([draw["sample"] for draw in draws], str),
        "region": draws[0]["region"].to_numpy(),
        "border": border(cells),
    }


def border(cells):
    """The cells just short of the enriched region, which count neither way."""
    return ((cells.obs["branch"] == 9) & cells.obs["step"].between(85, 99)).to_numpy()


def thinned(path):
    """Genes seen in over 20 cells, with a tenth of the molecules held out."""
    counts = iso.read(path).X.tocsr().astype(np.float32)
    counts = counts[:, np.asarray((counts > 0).sum(axis=0)).ravel() > 20]
    training = counts.copy()
    training.data[:] = np.random.default_rng(0).binomial(counts.data.astype(int), 0.9)
    held_out = counts - training
    training.eliminate_zeros()
    return {"counts": training, "held_out": held_out, "X": iso.counts.normalize(training)}


def cytometry(n_events, n_markers=35, n_types=24):
    """Ion counts on the arcsinh scale, of cell types that span a hundredfold range in size."""
    rng, shape = np.random.default_rng(0), (n_types, n_markers)
    is_on = rng.random(shape) < 0.3
    levels = np.where(is_on, rng.normal(4, 0.8, shape), rng.normal(-0.5, 0.7, shape))
    sizes, slopes = np.geomspace(100, 1, n_types), rng.normal(0, 0.5, shape)
    types, parts = rng.choice(n_types, n_events, p=sizes / sizes.sum()), []
    for own in np.array_split(types, 50):
        maturity, size = rng.uniform(-1, 1, (len(own), 1)), rng.normal(0, 0.2, (len(own), 1))
        ions = rng.poisson(rng.lognormal(levels[own] + maturity * slopes[own] + size, 0.4))
        parts.append(np.arcsinh((ions - rng.random(ions.shape)) / 5).astype(np.float32))
    return {"X": np.vstack(parts), "label": types}
