"""Mass cytometry with a known drift."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import ndimage

from isotherm.core import RandomState, as_seed, blocks, check_integer, check_number

_N_POPULATIONS = 8
_ON_BEADS = ["Ce140Di", "Eu151Di", "Eu153Di", "Ho165Di", "Lu175Di"]
_METALS = {
    "Eu": (151, 153),
    "Ho": (165,),
    "Lu": (175,),
    "Pr": (141,),
    "Nd": (142, 143, 144, 145, 146, 148, 150),
    "Sm": (147, 149, 152, 154),
    "Gd": (155, 156, 158, 160),
    "Tb": (159,),
    "Dy": (161, 162, 163, 164),
    "Er": (166, 167, 168, 170),
    "Tm": (169,),
    "Yb": (171, 172, 173, 174, 176),
    "Cd": (106, 110, 111, 112, 113, 114, 116),
}
_MARKERS = [f"{metal}{mass}Di" for metal, masses in _METALS.items() for mass in masses]


def mass_cytometry(
    n_cells: int = 50_000,
    n_markers: int = 30,
    *,
    drift: float = 1.0,
    turnover: float = 0.0,
    n_beads: int = 0,
    random_state: RandomState = 0,
) -> AnnData:
    """Counts of eight populations, during a run in which each channel drifts in its own way.

    At a `drift` of 1 the log gain falls by about 0.5. `turnover` is the spread of the trends in the
    populations' log shares. With beads come the channels Ce140Di and Ir191Di, for DNA.
    `obs` has the `time`, from 0 to 1, and the `population`; the layer "log_gain" has the truth.
    """
    check_integer("n_cells", n_cells)
    check_integer("n_beads", n_beads, 0)
    check_integer("n_markers", n_markers)
    check_number("n_markers", n_markers, 4, len(_MARKERS))
    rng = np.random.default_rng(as_seed(random_state))
    is_positive = rng.random((_N_POPULATIONS, n_markers)) < 0.35
    is_positive[rng.integers(_N_POPULATIONS, size=n_markers), np.arange(n_markers)] = True
    levels = np.where(is_positive, 20 * 15 ** rng.random(is_positive.shape), 0.3)
    channels = pd.Index(_MARKERS[:n_markers] + ["Ce140Di", "Ir191Di"] * (n_beads > 0))
    if n_beads:
        levels = np.hstack([levels, np.tile([0.3, 1000], (_N_POPULATIONS, 1))])
        levels = np.vstack([levels, np.where(channels.isin(_ON_BEADS), 1000, 0.3)])

    time = np.sort(rng.random(n_cells + n_beads))
    shares, trends = rng.dirichlet([3] * _N_POPULATIONS), rng.normal(size=_N_POPULATIONS)
    odds = np.log(shares) + turnover * trends * (time[:, None] - 0.5)
    population = (odds + rng.gumbel(size=odds.shape)).argmax(axis=1)
    population[rng.choice(len(time), n_beads, replace=False)] = _N_POPULATIONS

    slopes, phases = rng.uniform(0.5, 1.5, len(channels)), 2 * np.pi * rng.random(len(channels))
    X, log_gain = np.empty((2, len(time), len(channels)), np.float32)
    for rows in blocks(len(time), 2**15):
        t, is_cell = time[rows, None], population[rows, None] < _N_POPULATIONS
        waves = 0.1 * np.sin(3 * np.pi * t) + 0.08 * np.sin(2 * np.pi * t + phases)
        log_gain[rows] = drift * (waves - 0.5 * slopes * t)
        noise = np.where(is_cell, 0.4, 0.1) * rng.normal(size=waves.shape)
        size = 0.2 * is_cell * rng.normal(size=t.shape)
        X[rows] = rng.poisson(levels[population[rows]] * np.exp(log_gain[rows] + noise + size))
    kinds = pd.Categorical.from_codes(population, [*map(str, range(_N_POPULATIONS)), "bead"])
    obs = pd.DataFrame({"time": time, "population": kinds.remove_unused_categories()})
    var = pd.DataFrame(index=channels)
    return AnnData(X, obs.set_axis(obs.index.astype(str)), var, layers={"log_gain": log_gain})


def mass_image(
    size: int = 400, n_channels: int = 1, *, stripes: float = 0.15, random_state: RandomState = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Counts of patchy tissue, channels by rows by columns, and the log gain of each row.

    `stripes` is the standard deviation of those log gains.
    """
    check_integer("size", size, 2)
    check_integer("n_channels", n_channels)
    rng = np.random.default_rng(as_seed(random_state))
    field = ndimage.gaussian_filter(rng.normal(size=(n_channels, size, size)), (0, 4, 4))
    field /= field.std()
    log_gain = stripes * rng.normal(size=size)
    rate = (5 * np.exp(field) * (field > -0.5) + 0.05) * np.exp(log_gain)[:, None]
    return rng.poisson(rate).astype(np.float32), log_gain
