"""Designs of experiments, and tests in which the sample is the unit."""

from isotherm.counts import Arcsinh, CenteredLogRatio, LibrarySize, MedianOfRatios
from isotherm.inference._active_set import ActiveSet
from isotherm.inference._allocation import Allocation, allocate
from isotherm.inference._batch_removal import BatchRemover
from isotherm.inference._core import Core, CoreDetector, find_core, visit_trends
from isotherm.inference._count_test import count_test
from isotherm.inference._design import Design, contrasts
from isotherm.inference._enrichment import Trial, enrichment_table, expected_enrichment
from isotherm.inference._harmonize import Harmonization, harmonize
from isotherm.inference._lasso import FEW_FEATURES, Loss, lasso_path
from isotherm.inference._mmd import mmd
from isotherm.inference._multisite import MultisiteLasso, multisite_lasso
from isotherm.inference._permutation import PermutationTest, permutation_test
from isotherm.inference._pooling import PoolingTest, SiteSummary, pooling_test, summarize_site
from isotherm.inference._selection import Selection, select_design

__all__ = [
    "FEW_FEATURES",
    "ActiveSet",
    "Allocation",
    "Arcsinh",
    "BatchRemover",
    "CenteredLogRatio",
    "Core",
    "CoreDetector",
    "Design",
    "Harmonization",
    "LibrarySize",
    "Loss",
    "MedianOfRatios",
    "MultisiteLasso",
    "PermutationTest",
    "PoolingTest",
    "Selection",
    "SiteSummary",
    "Trial",
    "allocate",
    "contrasts",
    "count_test",
    "enrichment_table",
    "expected_enrichment",
    "find_core",
    "harmonize",
    "lasso_path",
    "mmd",
    "multisite_lasso",
    "permutation_test",
    "pooling_test",
    "select_design",
    "summarize_site",
    "visit_trends",
]
