"""White-matter lesions on FLAIR MRI: their map, and their volume. For research only."""

from isotherm.applications.brain._anatomy import Anatomy, find_anatomy
from isotherm.applications.brain._burden import Lesions, dice, lesion_burden, split_lesions
from isotherm.applications.brain._features import texton_matrix
from isotherm.applications.brain._scan import Scan, read_scan
from isotherm.applications.brain._segmenter import LesionSegmenter

__all__ = [
    "Anatomy",
    "LesionSegmenter",
    "Lesions",
    "Scan",
    "dice",
    "find_anatomy",
    "lesion_burden",
    "read_scan",
    "split_lesions",
    "texton_matrix",
]
