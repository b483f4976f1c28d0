"""Several assays on the same samples, and samples that depend on each other."""

from isotherm.multiview._bridge import Bridge, bridge
from isotherm.multiview._canonical import correlations
from isotherm.multiview._cca import CCA
from isotherm.multiview._cooperative import CooperativeClassifier, CooperativeRegressor
from isotherm.multiview._imputation import Imputation
from isotherm.multiview._mosaic import MosaicFactors
from isotherm.multiview._power import Power, power
from isotherm.multiview._regression import StructuredRegression
from isotherm.multiview._simulator import Plan, Simulator, Study
from isotherm.multiview._sparse_cca import SparseCCA
from isotherm.multiview._structure import Structure
from isotherm.multiview._views import ViewEstimator, Views

__all__ = [
    "CCA",
    "Bridge",
    "CooperativeClassifier",
    "CooperativeRegressor",
    "Imputation",
    "MosaicFactors",
    "Plan",
    "Power",
    "Simulator",
    "SparseCCA",
    "Structure",
    "StructuredRegression",
    "Study",
    "ViewEstimator",
    "Views",
    "bridge",
    "correlations",
    "power",
]
