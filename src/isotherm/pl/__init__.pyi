from ._brain import lesion_scores, lesions
from ._cytometry import bead_signal, gains, ion_image
from ._dependence import drevi
from ._design import convergence
from ._diagnostics import cells_per_sample, denoising_error, diffusion_time
from ._dynamics import counterfactual, forecast_errors, mirrors, trajectory
from ._earth import class_map, lake_areas, lake_outlines, lake_trends, modality_scores, scene
from ._eeg import hfo_event, hfo_features, hfo_rates, hfo_timeline
from ._groups import abundance_by_group, proportions
from ._inference import (
    allocation,
    batch_effect,
    enrichment,
    harmonization,
    null_distribution,
    peeling,
    selection,
    sites,
)
from ._information import assays, ensemble
from ._maps import abundance, contrast_of, embedding, meld, phate
from ._models import dropout_curve, hierarchy, importances, time_course
from ._multiview import (
    agreement,
    coefficients,
    correlations,
    paired_scores,
    power,
    variance_explained,
    view_weights,
)
from ._neural import training
from ._overview import overview
from ._signals import filter_response, signal, spectrum, velocity
from ._solar import region_clusters, solar_map
from ._style import label_colors
from ._trends import gene_trends
from ._volumes import slices

__all__ = [
    "abundance",
    "abundance_by_group",
    "agreement",
    "allocation",
    "assays",
    "batch_effect",
    "bead_signal",
    "cells_per_sample",
    "class_map",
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
    "gains",
    "gene_trends",
    "harmonization",
    "hfo_event",
    "hfo_features",
    "hfo_rates",
    "hfo_timeline",
    "hierarchy",
    "importances",
    "ion_image",
    "label_colors",
    "lake_areas",
    "lake_outlines",
    "lake_trends",
    "lesion_scores",
    "lesions",
    "meld",
    "mirrors",
    "modality_scores",
    "null_distribution",
    "overview",
    "paired_scores",
    "peeling",
    "phate",
    "power",
    "proportions",
    "region_clusters",
    "scene",
    "selection",
    "signal",
    "sites",
    "slices",
    "solar_map",
    "spectrum",
    "time_course",
    "training",
    "trajectory",
    "variance_explained",
    "velocity",
    "view_weights",
]
