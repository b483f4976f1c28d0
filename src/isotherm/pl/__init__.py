"""Plots of results in an AnnData, in colours that are safe for colour-blind readers."""

from isotherm.pl._dependence import drevi
from isotherm.pl._design import convergence
from isotherm.pl._diagnostics import cells_per_sample, denoising_error, diffusion_time
from isotherm.pl._dynamics import counterfactual, forecast_errors, mirrors, trajectory
from isotherm.pl._groups import abundance_by_group, proportions
from isotherm.pl._inference import (
    allocation,
    batch_effect,
    enrichment,
    harmonization,
    null_distribution,
    peeling,
    selection,
    sites,
)
from isotherm.pl._information import assays, ensemble
from isotherm.pl._maps import abundance, contrast_of, embedding, meld, phate
from isotherm.pl._models import dropout_curve, hierarchy, importances, time_course
from isotherm.pl._multiview import (
    agreement,
    coefficients,
    correlations,
    paired_scores,
    power,
    variance_explained,
    view_weights,
)
from isotherm.pl._neural import training
from isotherm.pl._overview import overview
from isotherm.pl._signals import filter_response, signal, spectrum, velocity
from isotherm.pl._style import label_colors
from isotherm.pl._trends import gene_trends
from isotherm.pl._volumes import slices

__all__ = [
    "abundance",
    "abundance_by_group",
    "agreement",
    "allocation",
    "assays",
    "batch_effect",
    "cells_per_sample",
    "coefficients",
    "contrast_of",
    "convergence",
    "correlations",
    "counterfactual",
    "denoising_error",
    "diffusion_time",
    "drevi",
    "dropout_curve",
    "embedding",
    "enrichment",
    "ensemble",
    "filter_response",
    "forecast_errors",
    "gene_trends",
    "harmonization",
    "hierarchy",
    "importances",
    "label_colors",
    "meld",
    "mirrors",
    "null_distribution",
    "overview",
    "paired_scores",
    "peeling",
    "phate",
    "power",
    "proportions",
    "selection",
    "signal",
    "sites",
    "slices",
    "spectrum",
    "time_course",
    "training",
    "trajectory",
    "variance_explained",
    "velocity",
    "view_weights",
]
from isotherm.pl._brain import *  # noqa: F403
from isotherm.pl._cytometry import *  # noqa: F403
from isotherm.pl._earth import *  # noqa: F403
from isotherm.pl._eeg import *  # noqa: F403
from isotherm.pl._solar import *  # noqa: F403
