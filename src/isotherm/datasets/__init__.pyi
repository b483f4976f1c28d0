from ._assays import assays, microbiome
from ._brain import BrainPhantom, brain_phantom
from ._cytometry import mass_cytometry, mass_image
from ._earth import glacier_scene, lake_scene
from ._eeg import oscillations
from ._models import dropout, nested, recording, table
from ._other import contacts, genotypes, splicing
from ._simulate import assign_samples, clusters, experiment, tree
from ._solar import active_region

__all__ = [
    "BrainPhantom",
    "active_region",
    "assays",
    "assign_samples",
    "brain_phantom",
    "clusters",
    "contacts",
    "dropout",
    "experiment",
    "genotypes",
    "glacier_scene",
    "lake_scene",
    "mass_cytometry",
    "mass_image",
    "microbiome",
    "nested",
    "oscillations",
    "recording",
    "splicing",
    "table",
    "tree",
]
