"""Any value a cell as a signal on the graph: smooth, spread, order, cluster or compare it.

Each function takes the graph first: a `Graph`, `Neighbors`, an AnnData with neighbours, or a
square matrix of weights. Whatever carries names is matched by name.
"""

from isotherm.signals._alignment import Alignment, alignment_quality
from isotherm.signals._boundary import boundary_score
from isotherm.signals._branches import Branches, branch_genes, branches
from isotherm.signals._correction import Correction, correct_batches
from isotherm.signals._cuts import Cut, balanced_cut, spectral_clustering
from isotherm.signals._diffusion import walk_modes, without_density
from isotherm.signals._domain import Domain
from isotherm.signals._filters import (
    band_pass,
    density,
    filter_bank,
    heat,
    high_pass,
    knn_smooth,
    low_pass,
    spectral_filter,
    tikhonov,
)
from isotherm.signals._fourier import (
    FourierBasis,
    Spectrum,
    fourier_basis,
    fourier_transform,
    inverse_fourier_transform,
)
from isotherm.signals._harmonic import (
    Transfer,
    commute_time,
    effective_resistance,
    harmonic,
    transfer_labels,
)
from isotherm.signals._operators import (
    edges,
    global_variation,
    gradient,
    laplacian,
    local_variation,
    smoothness,
)
from isotherm.signals._pagerank import pagerank
from isotherm.signals._pseudotime import pseudotime
from isotherm.signals._velocity import Velocity, arrows, potential, velocity

__all__ = [
    "Alignment",
    "Branches",
    "Correction",
    "Cut",
    "Domain",
    "FourierBasis",
    "Spectrum",
    "Transfer",
    "Velocity",
    "alignment_quality",
    "arrows",
    "balanced_cut",
    "band_pass",
    "boundary_score",
    "branch_genes",
    "branches",
    "commute_time",
    "correct_batches",
    "density",
    "edges",
    "effective_resistance",
    "filter_bank",
    "fourier_basis",
    "fourier_transform",
    "global_variation",
    "gradient",
    "harmonic",
    "heat",
    "high_pass",
    "inverse_fourier_transform",
    "knn_smooth",
    "laplacian",
    "local_variation",
    "low_pass",
    "pagerank",
    "potential",
    "pseudotime",
    "smoothness",
    "spectral_clustering",
    "spectral_filter",
    "tikhonov",
    "transfer_labels",
    "velocity",
    "walk_modes",
    "without_density",
]
